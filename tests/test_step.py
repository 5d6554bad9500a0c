import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attnlab
from attnlab import sharding
from attnlab.runs.resume import resolve
from attnlab.tasks.translation import Translation
from attnlab.training.state import group, hyperparameters, initial_state, member
from attnlab.training.step import make_step
from model.compute import Compute
from model.dropout import Noise, dropout
from tests.toys import assert_trees_close, assert_trees_equal


def run(step, config, params, members, steps=1):
    """`members` are (changes to the config, batches as [devices, steps, parts, rows, ...])."""
    hyper = group([hyperparameters(resolve(attnlab.make_config(config, changes))) for changes, _ in members])
    batches = jax.tree.map(lambda *arrays: np.stack(arrays, 1), *(batches for _, batches in members))
    state = sharding.replicate(group([initial_state(config.optim, params)] * len(members)))
    state, metrics = step(state, hyper, batches, np.int32(steps))
    for array in jax.tree.leaves((state, metrics)):  # pmap does not check that its devices agree.
        assert_trees_equal(*(shard.data for shard in array.addressable_shards))
    return [(member(state, n), member(metrics, n)) for n in range(len(members))]


def linear_loss(params, carry, batch, keys, hyper):
    """Each positive entry of the batch is a token whose loss is that entry times the weight."""
    total = (batch * params["weight"]).sum()
    return {"objective": total, "loss": total, "tokens": (batch != 0).sum(dtype=jnp.float32)}, carry


WEIGHT = {"weight": np.float32(1)}
PLAIN = attnlab.make_config("base", {"optim": {"lr": 0.1, "warmup": 0, "schedule": "constant", "average_decay": 0.15}})
LINEAR_STEP = make_step(linear_loss, PLAIN.optim)


@pytest.mark.parametrize("layout", [(2, 1, 1, 4), (2, 1, 2, 2)])
@pytest.mark.parametrize("tokens", [[4, 0, 0, 0, 1, 1, 1, 0], [4, 0, 1, 1, 1, 0, 0, 0], [4, 1, 1, 1, 0, 0, 0, 0]])
def test_every_token_weighs_the_same_on_any_device_and_in_any_part(tokens, layout):
    [(_, metrics)] = run(LINEAR_STEP, PLAIN, WEIGHT, [({}, np.float32(tokens).reshape(layout))])
    assert (metrics["loss"] / metrics["tokens"], metrics["grad_norm"]) == (1.75, 1.75)


def test_a_batch_of_padding_contributes_zero():
    [(state, metrics)] = run(LINEAR_STEP, PLAIN, WEIGHT, [({}, np.zeros((2, 1, 1, 4), np.float32))])
    assert (state.step, state.params, metrics["loss"], metrics["grad_norm"]) == (1, WEIGHT, 0, 0)


def test_members_clip_finish_and_fail_on_their_own():
    threes = np.full((2, 4, 1, 1), 3, np.float32)
    poisoned = np.where(np.arange(4)[:, None, None] == 1, np.nan, threes).astype(np.float32)
    members = [({}, threes), ({"optim.clip_norm": 0.5}, threes), ({"train.steps": 2}, threes), ({}, poisoned)]
    states, metrics = zip(*run(LINEAR_STEP, PLAIN, WEIGHT, members, steps=3), strict=True)
    assert [(state.step, state.active) for state in states] == [(3, True), (3, True), (2, False), (1, False)]
    assert [each["updated"].tolist() for each in metrics] == [[1, 1, 1, 0], [1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    # Under a constant gradient, Adam moves by its rate each step, and its first moment is (1 - 0.9 ** n) of it.
    assert [state.params["weight"] for state in states] == pytest.approx([0.7, 0.7, 0.8, 0.9], abs=1e-5)
    assert [state.optimizer[0].mu["weight"] for state in states[:2]] == pytest.approx([3 * 0.271, 0.5 * 0.271])
    # The average's decay is 1/10 at step 1, and 0.15 from step 2.
    assert [state.average["weight"] for state in states[2:]] == pytest.approx(
        [0.15 * 0.91 + 0.85 * 0.8, 0.91], abs=1e-5
    )


def test_dropout_differs_by_device_part_step_and_seed_but_not_by_layout():
    def loss(params, carry, batch, keys, hyper):
        kept = dropout(jnp.ones((len(batch), 20)), Noise(keys[0], 0.5), ("place",)) > 0
        code = (batch * (kept @ 2.0 ** jnp.arange(20))).sum()  # The chosen row's mask, as a number.
        return {"objective": params["weight"], "loss": code, "tokens": jnp.float32(1)}, carry

    step = make_step(loss, PLAIN.optim)

    def masks(parts, seed):
        chosen = np.tile(np.eye(4, dtype=np.float32).reshape(4, 2, 1, parts, -1), (1, 1, 2, 1, 1))
        results = run(step, PLAIN, WEIGHT, [({"seed": seed}, rows) for rows in chosen], steps=2)
        return [code for _, metrics in results for code in metrics["loss"].tolist()]

    assert masks(parts=2, seed=0) == masks(parts=1, seed=0)
    assert len({*masks(parts=2, seed=0), *masks(parts=2, seed=1)}) == 16


@pytest.fixture(scope="module")
def translation(toy_config):
    """The task, its initial weights, and three batches of six rows."""
    corpus = Translation.prepare(toy_config.data)
    task = Translation(toy_config, corpus.vocabulary, corpus.facts, Compute())
    batches = task.batches(corpus)
    return task, task.init(0), group([batches[step] for step in range(3)])


def lay_out(batches, parts):
    return jax.tree.map(lambda x: x.reshape(3, 2, parts, -1, x.shape[-1]).swapaxes(0, 1), batches)


def test_accumulating_and_grouping_change_nothing_even_with_dropout(translation):
    task, params, batches = translation
    step, other = make_step(task.loss, task.config.optim), {"seed": 5, "optim.lr": 0.03, "model.dropout": 0.4}
    alone = [run(step, task.config, params, [(changes, lay_out(batches, 3))], 3)[0] for changes in ({}, other)]
    together = run(step, task.config, params, [(changes, lay_out(batches, 1)) for changes in ({}, other)], 3)
    for (state, metrics), (expected_state, expected_metrics) in zip(together, alone, strict=True):
        assert_trees_close(metrics, expected_metrics)
        assert_trees_close(state.optimizer, expected_state.optimizer)
    assert not np.allclose(together[0][1]["loss"], together[1][1]["loss"])


def test_per_member_settings_are_not_compiled_in(translation):
    task, params, batches = translation
    changes = {"seed": 1, "model.dropout": 0.5, "train": {"label_smoothing": 0.3, "steps": 5}}
    changes["optim"] = {"lr": 0.5, "warmup": 2, "weight_decay": 0.3, "clip_norm": 9}
    changed = Translation(attnlab.make_config(task.config, changes), task.vocabulary, task.facts, Compute())
    assert trace(changed, params, batches).lower().as_text() == trace(task, params, batches).lower().as_text()


def trace(task, params, batches):
    config = resolve(task.config)
    inputs = group([initial_state(config.optim, params)]), group([hyperparameters(config)])
    batches = jax.tree.map(lambda x: x[:, None], lay_out(batches, 1))
    return jax.jit(make_step(task.loss, config.optim)).trace(*inputs, batches, np.int32(1))


@pytest.mark.filterwarnings("ignore:.*includes a pmap")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_bfloat16_step_lowers_for_accelerators(translation, platform):
    task, params, batches = translation
    narrow = Translation(
        attnlab.make_config(task.config, {"optim.name": "muon"}), task.vocabulary, task.facts, Compute(jnp.bfloat16)
    )
    text = trace(narrow, params, batches).lower(lowering_platforms=(platform,)).as_text()
    assert "all_reduce" in text
    assert any("dot_general" in line and "xbf16>" in line for line in text.splitlines())
    assert "callback" not in text
