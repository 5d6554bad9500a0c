import importlib.util
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from attnlab.devices import choose_compute
from configs.training import TrainConfig
from model.attention import attention_weights
from model.bias import Bias
from model.compute import Compute
from model.dropout import Noise
from model.kernels import cudnn_attention
from model.kernels.chunked_loss import summed_losses
from model.kernels.cross_entropy import lean_cross_entropy
from model.kernels.problem import Problem
from model.kernels.relu import relu
from model.losses import Objective, cross_entropy
from model.sequences import Mask, segment_mask
from tests.toys import assert_trees_close, random_model, rows

RANDOM = np.random.default_rng(0)


@pytest.fixture
def cudnn_through_xla(monkeypatch):
    """Runs the cuDNN branch on XLA, holding each call to what cuDNN itself demands. Gives the calls."""
    calls, attend = [], jax.nn.dot_product_attention

    def strictly(query, key, value, *, bias, mask, scale, implementation):
        assert implementation == "cudnn"
        assert mask.shape == (len(query), 1, query.shape[1], key.shape[1])
        assert query.shape[1] % 2 == key.shape[1] % 2 == query.shape[-1] % 8 == 0
        assert key.shape == value.shape
        calls.append(mask.shape)
        poison = jnp.where(mask.any(-1).all(), 1, jnp.nan)  # cuDNN's answer to a query with no key
        return attend(query * poison, key, value, bias=bias, mask=mask, scale=scale, implementation="xla")

    monkeypatch.setattr(jax.nn, "dot_product_attention", strictly)
    return calls


@pytest.mark.parametrize(("dtype", "atol"), [(jnp.float32, 1e-5), (jnp.bfloat16, 1e-2)])
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_lean_loss_equals_the_plain_one(dtype, atol, smoothing):
    logits, targets = jnp.asarray(RANDOM.normal(0, 5, (2, 3, 11)), dtype), RANDOM.integers(0, 11, (2, 3))
    cotangents = tuple(RANDOM.uniform(size=(2, 2, 3)).astype(np.float32))

    def values_and_gradient(loss):
        losses, pull = jax.vjp(lambda logits: loss(logits, targets, smoothing), logits)
        return losses, np.float32(pull(cotangents)[0])

    assert_trees_close(values_and_gradient(lean_cross_entropy), values_and_gradient(cross_entropy), atol)


def test_smoothing_changes_the_objective_and_not_the_perplexity():
    smoothed, nll = lean_cross_entropy(jnp.log(jnp.array([0.7, 0.1, 0.1, 0.1])), jnp.array(0), 0.1)
    assert (np.exp(nll), np.exp(smoothed)) == pytest.approx((1.429, 1.653), abs=1e-3)


def test_relu_equals_jaxs_own():
    x = jnp.array([-2.0, 0.0, 3.0])
    assert_trees_close(*(jax.vmap(jax.value_and_grad(each))(x) for each in (relu, jax.nn.relu)))


def test_cudnn_branch_equals_plain_attention_with_bias_and_queries_without_keys(cudnn_through_xla):
    mask = segment_mask(jnp.array([[1, 1, 2, 0], [0, 0, 0, 0]]), jnp.array([[1, 2, 2, 2, 2, 2], [0] * 6]))
    inputs = [RANDOM.normal(size=(2, 3, *shape)).astype(np.float32) for shape in ((4, 8), (6, 8), (6, 8), (4, 6))]

    def values_and_gradients(attend):
        output, pull = jax.vjp(lambda *inputs: attend(*inputs) * mask.any(-1)[:, None, :, None], *inputs)
        return output, pull(jnp.cos(output))

    assert_trees_close(
        values_and_gradients(
            lambda q, k, v, bias: cudnn_attention.attend(
                Compute(attention="cudnn"), Problem(q, k, v, 8, Mask(mask), bias=Bias(bias))
            )
        ),
        values_and_gradients(lambda q, k, v, bias: attention_weights(q, k, 8, mask, bias) @ v),
    )


@pytest.mark.parametrize(
    ("settings", "target_slots", "fused_calls"),
    [
        ({}, 6, 3),
        ({"value_size": 5}, 6, 3),
        ({}, 7, 1),
        ({"key_size": 12, "value_size": 12}, 6, 0),
        ({"value_size": 16}, 6, 0),
    ],
)
def test_the_model_gives_cudnn_only_shapes_that_it_accepts(cudnn_through_xla, settings, target_slots, fused_calls):
    settings = {"key_size": 8, "value_size": 8, "encoder_layers": 1, "decoder_layers": 1} | settings
    inputs = rows([[3, 4], [5, 6]], [], slots=4), rows([[7, 8, 9], [2]], [], slots=target_slots)
    model, variables = random_model(**settings)
    fused, plain = (
        jax.jit(each.apply)(variables, *inputs) for each in (model.clone(compute=Compute(attention="cudnn")), model)
    )
    assert len(cudnn_through_xla) == fused_calls
    assert np.isfinite(fused).all()
    assert_trees_close(fused[inputs[1].segments > 0], plain[inputs[1].segments > 0])


@pytest.mark.parametrize(
    ("platform", "version", "capability", "members", "expected"),
    [
        ("cpu", "cpu", None, 1, ("float32", "xla")),
        ("tpu", "libtpu", None, 1, ("bfloat16", "xla")),
        ("gpu", "PJRT C API\ncuda 13000", "9.0", 1, ("bfloat16", "auto")),
        ("gpu", "PJRT C API\ncuda 13000", "9.0", 8, ("bfloat16", "xla")),
        ("gpu", "PJRT C API\ncuda 12090", "7.0", 1, ("float32", "xla")),
        ("gpu", "PJRT C API\nrocm 7", "gfx942", 1, ("float32", "xla")),
    ],
)
def test_each_device_gets_its_own_defaults(platform, version, capability, members, expected):
    client = types.SimpleNamespace(platform_version=version)
    device = types.SimpleNamespace(platform=platform, client=client, compute_capability=capability)
    compute = choose_compute(TrainConfig(), device, members)
    assert (compute.dtype.name, compute.attention) == expected


@pytest.mark.parametrize("most_logits", [20, 50, 1000])
def test_the_loss_in_chunks_equals_the_plain_one_for_each_member(most_logits):
    x, table, bias = (np.float32(RANDOM.normal(size=shape)) for shape in ((2, 7, 5), (2, 11, 5), (2, 11)))
    labels, real = RANDOM.integers(0, 11, 7), np.arange(7) != 3

    def plain(x, layer, smoothing):
        return [each[real].sum() for each in cross_entropy(x @ layer[0].T + layer[1], labels, smoothing)]

    def chunked(x, layer, smoothing):
        return list(summed_losses((x,), layer, labels, real, Objective(smoothing), most_logits))

    def results(loss):
        tripled = jax.grad(lambda *inputs: 3 * loss(*inputs)[0], (0, 1))
        return jax.jit(jax.vmap(lambda *inputs: (loss(*inputs), tripled(*inputs))))(
            x, (table, bias), np.float32([0, 0.2])
        )

    assert_trees_close(results(chunked), results(plain))


FAST = {"tiles": Compute(tile=16), "pallas": Compute(attention="pallas", interpret=True)}
# Lengths that no tile divides, sequences that cross tiles, a tile of padding and a row of it.
LONG = rows([[3] * 9, [4, 5] * 35], [], slots=85), rows([[6, 7, 8] * 23, [2, 9] * 4], [], slots=140)


def training_gradient(model, source, target):
    def loss(params, keys):
        return model.apply(
            params, source, target, target.tokens, Objective(0.1), Noise(keys, 0.1, keys[0]), (), method="losses"
        )[0][0]

    return jax.value_and_grad(loss)


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ("tiles", {"position": "kerple", "encoder_position": "t5", "attention_dropout": 0.3, "kv_heads": 1}),
        ("pallas", {"position": "kerple", "encoder_position": "t5", "attention_dropout": 0.3, "kv_heads": 1}),
        ("tiles", {"family": "decoder", "position": "fire"}),
        ("pallas", {"family": "decoder", "position": "pope", "value_size": 5}),
    ],
)
def test_fast_attention_equals_the_plain_one_in_loss_and_gradients_for_each_member(kernel, settings):
    layers = {"decoder_layers": 1} | ({} if "family" in settings else {"encoder_layers": 1})
    model, variables = random_model(**settings | layers)
    members = jax.tree.map(lambda x: np.abs(x) if x.size == 3 else x, variables)  # KERPLE's must be positive.
    members, keys = (
        jax.tree.map(lambda x: np.stack([x, x / 2]), members),
        RANDOM.integers(99, size=(2, 2, 2), dtype=np.uint32),
    )
    fast, plain = (
        jax.jit(jax.vmap(training_gradient(model.clone(compute=compute), *LONG)))(members, keys)
        for compute in (FAST[kernel], Compute(attention="plain"))
    )
    assert_trees_close(fast, plain, atol=2e-4)


@pytest.mark.parametrize("position", ["alibi", "t5", "fire"])
@pytest.mark.parametrize(("attention", "tile"), [("xla", 16), ("pallas", 16), ("plain", 0)])
def test_only_the_plain_path_has_arrays_that_grow_with_the_square_of_the_length(attention, tile, position):
    compute = Compute(attention=attention, tile=tile, interpret=True)
    model, variables = random_model(family="decoder", position=position, decoder_layers=1, compute=compute)
    row = rows([[1] * 1000], slots=1000)
    lowered = jax.jit(training_gradient(model, None, row)).lower(variables, np.zeros((1, 2), np.uint32))
    assert bool(re.search(r"10\d\dx(10|19|20)\d\dx", lowered.as_text())) == (attention == "plain")


@pytest.mark.skipif(not importlib.util.find_spec("jax.experimental.pallas.triton"), reason="this jax has no Triton")
def test_the_pallas_kernels_lower_for_cuda_under_vmap():
    compute = Compute(jnp.bfloat16, "pallas")
    model, variables = random_model(
        position="t5", attention_dropout=0.1, kv_heads=1, encoder_layers=1, decoder_layers=1, compute=compute
    )
    step = jax.jit(jax.vmap(training_gradient(model, *LONG), (None, 0)))
    text = step.trace(variables, np.zeros((2, 2, 2), np.uint32)).lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("xla.gpu.triton") == 4 + 4 + 3  # Cross-attention has no bias, and so no kernel for its gradient.


@pytest.mark.parametrize("position", ["t5", "transformer_xl"])
def test_rematerialising_keeps_the_gradient_and_less_for_the_backward_pass(position):
    model, variables = random_model(position=position, attention_dropout=0.2, encoder_layers=1)
    keys, found = np.ones((2, 2), np.uint32), []
    for each in (model, model.clone(compute=Compute(rematerialize=True))):

        def loss(variables, each=each):
            return each.apply(
                variables, *LONG, LONG[1].tokens, Objective(0.1), Noise(keys, 0.1, keys[0]), (), method="losses"
            )[0][0]

        kept = jax.tree.leaves(jax.eval_shape(lambda variables: jax.vjp(loss, variables), variables))
        found.append((jax.jit(jax.grad(loss))(variables), sum(x.size for x in kept)))
    assert_trees_close(found[1][0], found[0][0], atol=1e-4)
    assert found[1][1] < found[0][1] / 3
