"""Feed-forward and recurrent models against float64 loops and PyTorch, and their state across pairs and batches."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attnlab
from attnlab.data.batches import StreamBatches
from attnlab.data.token_arrays import TokenArray
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError
from model.baselines.cells import CELLS
from model.baselines.layer import Layer
from model.compute import Compute
from model.dropout import Noise
from model.losses import Objective
from tests import recurrent_reference as reference
from tests.toys import assert_trees_close, assert_trees_equal, random_model, rows

SOURCES, TARGETS = [[3, 0, 5, 10, 4, 4, 9], [7, 2], [8]], [[1, 4, 8], [1, 6, 1, 2, 2, 9], [1, 5]]
# A pair follows another, padding follows a pair, and a row has only padding.
PACKED = rows(SOURCES[:2], SOURCES[2:], [], slots=10), rows(TARGETS[:2], TARGETS[2:], [], slots=9)
# Each has the choices that it must be seen to have among its parameters, and those that it must not.
TRANSLATORS = {
    "first_state": ({"context": "first_state", "bidirectional": False, "cell": "rnn"}, {"readout"}),
    "every_step": ({"context": "every_step", "embedding_size": 7}, {"readout", "context"}),
    "bahdanau": ({"context": "bahdanau", "cell": "gru"}, {"readout", "context", "key", "query"}),
    "dot": ({"score": "dot", "input_feeding": False, "tie_embeddings": False}, set()),
    "monotonic": ({"score": "concat", "window": "monotonic", "window_radius": 1}, {"context", "key", "query"}),
    "predictive": ({"window": "predictive", "window_radius": 2, "embedding_size": 7}, {"context", "key", "centre"}),
}
LANGUAGE_MODELS = [
    {"family": "recurrent", "cell": "lstm", "embedding_size": 7},
    {"family": "recurrent", "cell": "gru", "tie_embeddings": False},
    {"family": "feedforward", "order": 4, "embedding_size": 7},
    {"family": "feedforward", "order": 3, "combine": "average"},
]


def decoded(model, params, source, first):
    """The last logits of two hypotheses that swap places at every step: `first, 4, 5` and `first, 7, 8`."""

    @jax.jit
    def decode(params):
        def extend(state, tokens):
            twice = jnp.tile(tokens, (len(source.tokens), 1))
            return model.apply(params, state, twice, twice * 0 + np.int32([1, 0]), method="extend")[::-1]

        state = model.apply(params, source, 2, 3, method="start")
        return jax.lax.scan(extend, state, np.int32([[first, first], [7, 4], [5, 8]]))[1][-1]

    return decode(params)


@pytest.mark.parametrize("name", TRANSLATORS)
def test_packed_pairs_and_beams_get_what_each_pair_gets_alone(name):
    settings, parts = TRANSLATORS[name]
    model, params = random_model(family="seq2seq", **settings)
    assert params["params"]["decoder"].keys() & {"readout", "context", "key", "query", "centre"} == parts

    def alone(source, target):
        return reference.translator(model.config, params["params"], source, target)

    logits = jax.jit(model.apply)(params, *PACKED)
    assert np.isfinite(logits).all()
    assert_trees_close(logits[PACKED[1].segments > 0], np.concatenate(list(map(alone, SOURCES, TARGETS))), atol=1e-4)
    expected = np.array([[alone(source, target)[-1] for target in ([1, 4, 5], [1, 7, 8])] for source in SOURCES])
    assert_trees_close(decoded(model, params, rows(*([each] for each in SOURCES), slots=8), 1), expected, atol=1e-4)


@pytest.mark.parametrize("settings", LANGUAGE_MODELS, ids=str)
def test_a_language_model_forgets_between_documents_and_remembers_a_padded_prompt(settings):
    model, params = random_model(**settings)

    def alone(tokens):
        return reference.language_model(model.config, params["params"], tokens)

    logits = jax.jit(model.apply)(params, None, PACKED[1])
    assert_trees_close(logits[PACKED[1].segments > 0], np.concatenate(list(map(alone, TARGETS))), atol=1e-4)
    expected = np.array([[alone([*prompt, 2, *rest])[-1] for rest in ([4, 5], [7, 8])] for prompt in ([3, 9], [])])
    assert_trees_close(decoded(model, params, rows([[3, 9]], [], slots=4), 2), expected, atol=1e-4)


def test_the_gradient_taken_after_the_loop_equals_the_plain_one_for_each_member():
    settings = {"window": "predictive", "window_radius": 2, "score": "concat", "cell": "gru", "encoder_layers": 1}
    model, params = random_model(family="seq2seq", **settings)
    keys, members = np.arange(6, dtype=np.uint32).reshape(3, 2), jax.tree.map(lambda x: np.stack([x, -x]), params)

    def gradient(compute):
        def loss(params):
            inputs = *PACKED, PACKED[1].tokens, Objective(0.1), Noise(keys, 0.2), ()
            return model.clone(compute=compute).apply(params, *inputs, method="losses")[0][0]

        return jax.jit(jax.vmap(jax.grad(loss)))

    plain = gradient(Compute(attention="plain"))(members)
    assert all(np.any(x) for x in jax.tree.leaves(plain))
    assert_trees_close(gradient(Compute())(members), plain, atol=1e-4)
    lowered = gradient(Compute(jnp.bfloat16)).trace(members).lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert all("bf16" in line for line in lowered.splitlines() if "dot_general" in line)


@pytest.mark.parametrize("name", CELLS)
def test_cells_equal_pytorchs_on_the_same_weights(name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs, x = getattr(torch.nn, name.upper())(5, 7, batch_first=True), torch.randn(3, 11, 5)
    (outputs := theirs(x)[0]).square().sum().backward()
    w_input, w_state, b_input, b_state = (each.detach().numpy() for each in theirs.parameters())
    # PyTorch has two biases that only add up, except under the GRU's reset gate.
    merged = b_input + b_state * (np.arange(len(b_state)) < 14 if name == "gru" else 1)
    params = {"input": {"kernel": w_input.T, "bias": np.float32(merged)}, "recurrent": {"kernel": w_state.T}}
    params |= {"bias": b_state[14:]} if name == "gru" else {}

    def loss(params):
        inputs = x.numpy(), np.zeros((3, 11), bool), CELLS[name].blank(3, 7)
        ours, _ = Layer(CELLS[name], 7, Compute()).apply({"params": params}, *inputs)
        return jnp.square(ours).sum(), ours

    gradient, ours = jax.jit(jax.grad(loss, has_aux=True))(params)
    assert_trees_close(ours, outputs.detach().numpy())
    assert_trees_close(gradient["recurrent"]["kernel"].T, theirs.weight_hh_l0.grad.numpy())
    assert_trees_close(gradient["input"]["kernel"].T, theirs.weight_ih_l0.grad.numpy())


def test_each_stream_goes_on_where_it_stopped_and_an_epoch_has_every_token_once():
    documents = TokenArray(np.arange(2, 62), np.array([25, 35]))
    batches = [StreamBatches(documents, 0, 4, 12, seed=3)[step] for step in range(5)]
    inputs, labels = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *batches)
    assert sorted(labels.ravel()) == list(range(2, 62))
    assert (np.diff(labels) % 60 == 1).all()
    begins = np.isin(labels, [2, 27])
    assert_trees_equal((inputs.tokens, inputs.positions == 0), (np.where(begins, 0, labels - 1), begins))


def test_training_carries_state_across_batches_devices_parts_and_restarts(tmp_path):
    """The rate is too small to matter, so each stream's losses are those of one long sequence."""
    (tmp_path / "text.txt").write_text(" ".join(np.random.default_rng(0).choice(list("abcdefg"), 6000)))
    changes = {
        "data": {"train": str(tmp_path / "text.txt"), "max_length": 4},
        "model": {"width": 8, "decoder_layers": 1},
        "optim.lr": 1e-9,
        "train": {"steps": 6, "batch_tokens": 20, "accumulation": 2, "log_every": 1},
    }
    config = attnlab.make_config("ptb_lstm_small", changes)
    attnlab.train(attnlab.make_config(config, {"train.steps": 3}), tmp_path / "run")
    scores, run = attnlab.train(config, tmp_path / "run")["valid"], attnlab.load(tmp_path / "run")

    def losses(inputs, labels):
        logits = reference.language_model(config.model, jax.device_get(run.params), inputs)
        return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels]

    batches = run.task.batches(run.task.prepare(config.data))
    inputs, labels = jax.tree.map(lambda *x: np.concatenate(x, axis=1), *(batches[step] for step in range(6)))
    expected = np.array(list(map(losses, inputs.tokens, labels))).reshape(5, 6, 4).mean(axis=(0, 2))
    assert [line["loss"] for line in run.directory.metrics("train")] == pytest.approx(expected, rel=1e-5)
    assert checkpoints.restore(run.directory, 6, "training")["carry"]["layer_0"]["1"].shape == (5, 8)
    [ids] = run.vocabulary.encode([run.examples("valid")[0].text], end=False)
    assert len(ids) > 256
    assert scores["loss"] == pytest.approx(losses([run.vocabulary.start, *ids[:-1]], ids).mean(), rel=1e-6)


def test_recurrent_translation_learns_with_the_transformers_loop_and_search(trained, tmp_path):
    changes = {"model": {"family": "seq2seq", "cell": "gru", "context": "bahdanau"}, "train.eval_every": 300}
    scores = attnlab.train(attnlab.make_config(RunDirectory(trained).config(), changes), tmp_path / "run")
    assert scores["test"]["exact_match"] > 80


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": "dot"}, "model.score applies only to model.context=luong"),
        ({"window_radius": 3}, "model.window=monotonic or predictive"),
        ({"width": 7}, "Make it even"),
        ({"freeze_word_vectors": True}, "needs model.word_vectors"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        dataclasses.replace(attnlab.make_config("multi30k_bahdanau").model, **changes)
