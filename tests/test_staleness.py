"""A stored run is stale exactly when today's code would compute something else for it.

An edit is made here by patching the code in memory. tests/test_stale_sweeps.py edits real files.
"""

import shutil

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnlab
from attnlab import devices, source
from attnlab.data import batches, pair_corpus, tokenizer_training
from attnlab.runs import checkpoints
from attnlab.runs.computation import differences, relative_distances, sketch
from attnlab.runs.directory import RunDirectory
from attnlab.tasks import text_metrics, writing
from attnlab.training import optimizers, recording, step
from attnlab.training.launch import check_launch
from attnlab.training.staleness import Checker
from configs.errors import UserError
from model import block, dropout
from model.positions import POSITIONS
from model.positions.alibi import ALiBi
from model.positions.rope import RoPE

thorough = pytest.mark.thorough


@pytest.fixture(scope="module")
def config(toy_config):
    return attnlab.make_config(toy_config, {"model.position": "alibi", "train.log_every": 4})


@pytest.fixture(scope="module")
def original(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("original")
    attnlab.train(config, workdir)
    return workdir


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture
def edit(monkeypatch, request):
    """A monkeypatch, with source that looks edited."""

    def forget_digests():
        source.code_digest.cache_clear()
        source.data_code_digest.cache_clear()

    monkeypatch.setitem(source._FILE_DIGESTS, "attnlab/data/edited.py", request.node.nodeid)
    forget_digests()
    request.addfinalizer(forget_digests)
    return monkeypatch


def verdict(config, workdir):
    checker = Checker()
    return checker.verdict(check_launch(config, RunDirectory(workdir), checker.prepare))


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file() and path.name != ".lock"}


def wrap(edit, owner, name, wrapper):
    """Replaces a function by `wrapper(original, ...)`."""
    original = getattr(owner, name)
    edit.setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))


def scale_slopes(edit, factor):
    wrap(edit, ALiBi, "bias_params", lambda old, self: old(self) * factor)


def steeper_slopes(edit):
    scale_slopes(edit, 1.01)


def less_smoothing(edit):
    wrap(edit, writing, "Objective", lambda old, smoothing, r_drop: old(smoothing / 2, r_drop))


def other_dropout_masks(edit):
    wrap(edit, dropout, "salted", lambda old, noise, place: old(noise, (*place, "more")))


def no_gradient_through_the_mlp(edit):
    edit.setitem(block.ACTIVATIONS, "relu", lambda x: jax.lax.stop_gradient(jax.nn.relu(x)))


def other_momentum(edit):
    edit.setitem(optimizers.OPTIMIZERS, "adamw", lambda c, axis: optax.scale_by_adam(0.5, c.beta2, c.epsilon))


def larger_epsilon(edit):
    edit.setitem(optimizers.OPTIMIZERS, "adamw", lambda c, axis: optax.scale_by_adam(c.beta1, c.beta2, 0.1))


def no_weight_decay(edit):
    wrap(edit, step, "make_optimizer", lambda old, config, rate, decay, axis: old(config, rate, 0.0, axis))


def slower_end_of_the_schedule(edit):
    wrap(edit, step, "learning_rate", lambda old, kind, at, hyper: old(kind, at, hyper) * (1 - 0.05 * (at > 9)))


def other_initial_weights(edit):
    wrap(edit, writing.Writing, "init", lambda old, self, seed: old(self, seed + 1))


def other_order_of_batches(edit):
    wrap(edit, batches.Epochs, "take", lambda old, self, batch, size: old(self, batch + 1, size))


def other_tokeniser(edit):
    edit.setitem(tokenizer_training.TRAINERS, "byte_bpe", tokenizer_training.bpe)


def other_tokens(edit):
    wrap(edit, pair_corpus, "encode_sources", lambda old, *rest: [[*ids[-2::-1], ids[-1]] for ids in old(*rest)])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (steeper_slopes, "the model or its loss"),
        (no_weight_decay, "the optimiser"),
        (other_tokeniser, "the tokeniser"),
        pytest.param(less_smoothing, "the model or its loss", marks=thorough),
        pytest.param(other_dropout_masks, "the model or its loss", marks=thorough),
        pytest.param(no_gradient_through_the_mlp, "the model or its loss", marks=thorough),
        pytest.param(other_momentum, "the optimiser", marks=thorough),
        pytest.param(slower_end_of_the_schedule, "the optimiser", marks=thorough),
        pytest.param(other_initial_weights, "the weights start", marks=thorough),
        pytest.param(other_order_of_batches, "the training batches", marks=thorough),
        pytest.param(other_tokens, "the training batches", marks=thorough),
    ],
)
def test_an_edit_that_changes_training_refuses_to_resume_and_touches_nothing(config, run, edit, change, reason):
    before = contents(run)
    change(edit)
    with pytest.raises(UserError, match=f"is stale: .*{reason}"):
        attnlab.train(config, run)
    assert contents(run) == before


def test_other_rounding_and_another_encodings_edit_make_nothing_stale(config, run, edit):
    scale_slopes(edit, 1 + 2**-23)
    edit.setattr(RoPE, "rates", None)
    assert verdict(config, run) == ([], None, "")
    edit.setattr(Checker, "_replay", None)  # The verdict is remembered.
    assert verdict(config, run) == ([], None, "")


def test_unchanged_code_replays_nothing(config, run, monkeypatch):
    monkeypatch.setattr(Checker, "_replay", None)
    monkeypatch.setattr(recording, "probe", None)
    assert attnlab.train(config, run)["valid"]["step"] == 12
    assert "code_changed" not in attnlab.load(run).evaluate("valid").scores


@thorough
def test_beside_an_accelerator_the_sample_is_the_same(config, run, edit):
    edit.setattr(devices, "on_cpu", lambda: False)
    launch = check_launch(config, RunDirectory(run))
    assert not differences(RunDirectory(run).computation(), recording.probed(launch))


def test_scoring_says_when_the_model_has_changed(run, edit, capsys):
    scale_slopes(edit, 4)
    scores = attnlab.load(run).evaluate("valid").scores
    recorded = RunDirectory(run).scores()["valid"]["loss"]
    assert scores["code_changed"]["loss"] == {"recorded": recorded, "present": pytest.approx(scores["loss"])}
    assert "differently from the code that trained it: validation" in capsys.readouterr().err


@thorough
def test_a_changed_metric_is_scored_again_and_trains_nothing(config, run, edit):
    wrap(edit, text_metrics.Bleu, "scores", lambda old, *arguments: old(*arguments) | {"chrf": 99.0})
    found = verdict(config, run)
    assert (found.reasons, found.valid["chrf"]) == ([], 99.0)
    assert "chrF was" in found.rescored


@thorough
def test_a_new_parameter_is_named_by_training_and_by_scoring(config, run, edit):
    class Learnt(ALiBi):
        @nn.compact
        def bias_params(self):
            return self.param("slopes", nn.initializers.ones, (self.site.heads,))

    edit.setitem(POSITIONS, "alibi", Learnt)
    assert verdict(config, run).reasons == ["the model has other parameters, such as decoder/position_0/slopes"]
    with pytest.raises(UserError, match=r"does not fit this run's weights.*slopes"):
        attnlab.load(run).predict(["one"])


class TestWithoutARecord:
    """attnlab 0.3 wrote no computation.json."""

    @pytest.fixture
    def run(self, run):
        (run / "computation.json").unlink()
        return run

    def test_it_resumes_and_gains_one(self, config, run, original):
        attnlab.train(config, run)
        assert RunDirectory(run).computation() == RunDirectory(original).computation()

    @thorough
    @pytest.mark.parametrize(
        ("change", "reason"),
        [
            (lambda edit: scale_slopes(edit, 4), "validation"),
            (less_smoothing, "its training smoothed_loss up to step 4"),
            (larger_epsilon, "its training"),
            (other_order_of_batches, "its training loss"),
        ],
    )
    def test_its_metrics_show_an_edit(self, config, run, edit, change, reason):
        change(edit)
        assert reason in verdict(config, run).reasons[0]


@thorough
def test_a_child_is_stale_once_its_parent_has_other_weights(config, run, tmp_path):
    child = attnlab.make_config(config, init_from=run)
    attnlab.train(child, tmp_path / "child")
    [best], weights = checkpoints.read_weights(RunDirectory(run), "final")

    def save_again(weights):
        shutil.rmtree(run / "checkpoints")
        writer = checkpoints.CheckpointWriter(RunDirectory(run), 1, "loss")
        writer.save(best, weights=weights)
        writer.close()

    save_again(weights)
    assert not verdict(child, tmp_path / "child").reasons
    save_again(jax.tree.map(lambda x: 1.001 * x, weights))
    assert verdict(child, tmp_path / "child").reasons == [f"its parent, {run}, now has other weights"]
    shutil.rmtree(run)
    assert not verdict(child, tmp_path / "child").reasons


@given(st.integers(0, 1000), st.sampled_from([(5,), (3, 1021), (64, 70)]), st.sampled_from([1e-4, 1e-2, 1]))
def test_sketches_are_about_as_far_apart_as_their_arrays(seed, shape, size):
    first, change = np.random.default_rng(seed).normal(size=(2, *shape))
    second = first + size * change
    exact = np.linalg.norm(second - first) / max(map(np.linalg.norm, (first, second)))
    assert exact / 10 < relative_distances({"x": sketch(first)}, {"x": sketch(second)})["x"] < 3 * exact


def test_rounding_at_a_kink_is_no_difference_but_a_small_change_everywhere_is():
    random = np.random.default_rng(0)
    gradients = {name: random.normal(size=500) for name in ("early", "middle", "last")}

    def record(**changes):
        moved = {name: x + changes.get(name, 0) * random.normal(size=500) for name, x in gradients.items()}
        return {"gradients": {name: sketch(x) for name, x in moved.items()}}

    assert not differences(record(), record(early=3e-3, middle=3e-3, last=1e-7))
    assert differences(record(), record(early=1e-4, middle=1e-4, last=1e-4))
    assert differences(record(), record(early=0.5))
