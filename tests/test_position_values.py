"""Each encoding's values: golden numbers from other implementations, and float64 loops over its formula."""

import dataclasses
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax

from configs.models import DecoderConfig
from model.attention import MultiHeadAttention
from model.bias import position_bias
from model.compute import Compute
from model.dropout import Noise
from model.encoding import make_encoding
from model.placement import Placement
from model.positions import POSITIONS
from model.positions.base import Content, Site
from model.positions.remapping import Draw
from model.sequences import Mask
from tests.toys import random_model

T, D, H, K = 7, 10, 3, 4
SITE = Site(D, H, H, K, K, layers=1, causal=True, trained_length=8, max_length=16)


def encoding(spec, **site):
    return make_encoding(spec, dataclasses.replace(SITE, **site))


def hook(spec, name, *arguments, params=None, **site):
    return encoding(spec, **site).position.apply({"params": params or {}}, *arguments, method=name)


@pytest.mark.parametrize(
    ("spec", "position", "expected"),
    [
        ("sinusoidal", 3, [0.141120, -0.989992, 0.029996, 0.999550]),
        ("sinusoidal:layout=concatenated", 3, [0.141120, 0.029996, -0.989992, 0.999550]),
        ("sinusoidal:layout=tensor2tensor", 3, [0.141120, 0.000300, -0.989992, 1.000000]),
        ("sinusoidal:layout=tensor2tensor:start=2", 1, [0.141120, 0.000300, -0.989992, 1.000000]),
    ],
)
def test_sinusoids(spec, position, expected):
    encoded = hook(spec, "embed", jnp.zeros((1, 1, 4)), jnp.array([[position]]), width=4)
    np.testing.assert_allclose(encoded[0, 0], expected, atol=1e-5)


def test_bfloat16_keeps_every_sinusoid_apart():
    encoded = hook("sinusoidal", "embed", jnp.zeros((1, 1024, 64), jnp.bfloat16), jnp.arange(1024)[None], width=64)
    assert len(np.unique(np.float32(encoded[0]), axis=0)) == 1024


@pytest.mark.parametrize(
    ("causal", "expected"),
    [(False, [15, 14, 12, 10, 8, 1, 0, 17, 24, 26, 30, 31]), (True, [31, 26, 21, 16, 8, 1, 0, 0, 0, 0, 0, 0])],
)
def test_t5_buckets(causal, expected):
    offsets = jnp.array([-200, -64, -32, -16, -8, -1, 0, 1, 8, 16, 64, 200])
    assert hook("t5", "bucket", offsets, causal=causal).tolist() == expected


@pytest.mark.parametrize("expected", [[2, 4, 6, 8, 1, 3], [1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5], [8]])
def test_alibi_slopes(expected):
    np.testing.assert_allclose(-np.log2(hook("alibi", "bias_params", heads=len(expected))), expected, atol=1e-5)


def rotated(spec, vector, position, **site):
    x = jnp.array(vector, jnp.float32).reshape(1, 1, 1, -1)
    return hook(spec, "qk", x, x, None, jnp.array([[position]]), key_size=len(vector), **site)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("rope", [-1.413353, 1.879118, -2.828857, 4.058191]),
        ("rope:layout=interleaved", [-1.272233, -1.838865, 2.878668, 4.088187]),
        ("rope:fraction=0.5", [-1.272233, -1.838865, 3, 4]),
    ],
)
def test_rope(spec, expected):
    np.testing.assert_allclose(np.ravel(rotated(spec, [1, 2, 3, 4], 3)), expected * 2, atol=1e-5)


@pytest.mark.parametrize(
    ("extension", "expected", "gain"),
    [
        ("linear", [0.25, 0.025, 0.0025, 0.00025], 1),
        ("ntk", [1, 0.06299605, 0.003968503, 0.00025], 1),
        ("yarn", [1, 0.3162278, 0.1, 0.02569351, 0.00625, 0.001383497, 0.00025, 7.905695e-5], 1.138629),
    ],
)
def test_rope_extensions(extension, expected, gain):
    pairs = len(expected)
    for x in rotated(f"rope:extension={extension}:factor=4", [1] * pairs + [0] * pairs, 1, trained_length=2048):
        turned = np.ravel(x)[:pairs] + 1j * np.ravel(x)[pairs:]
        np.testing.assert_allclose(np.angle(turned), expected, rtol=1e-5)
        np.testing.assert_allclose(np.abs(turned), gain, rtol=1e-5)


def test_rope_scores_survive_a_shift_of_100000_in_bfloat16():
    query, key = jnp.asarray(np.random.default_rng(0).normal(size=(2, 1, 1, 32, 64)), jnp.bfloat16)
    near, far = (
        Content(*hook("rope", "qk", query, key, None, jnp.arange(32)[None] + shift, key_size=64), None, 0).logits()
        for shift in (0, 100_000)
    )
    assert np.abs(far - near).max() < 0.1


def test_cope():
    content = Content(jnp.ones((1, 1, 1, 1)), jnp.zeros((1, 1, 3, 1)), jnp.ones((1, 1, 3), bool), 0)
    table = {"table": jnp.array([[0.0], [1], [4], [9]])}
    assert hook("cope:positions=4", "score", None, None, content, params=table, key_size=1).ravel().tolist() == [
        2.5,
        1,
        0.5,
    ]


def test_learned_adds_its_rows():
    table = np.arange(16.0 * D).reshape(16, D)
    added = hook("learned", "embed", jnp.ones((1, 2, D)), jnp.array([[15, 2]]), params={"embedding": table})
    np.testing.assert_array_equal(added[0], table[[15, 2]] + 1)


# Each of these gives score_ij for head h, from parameters p, the layer's input x, and q and k as [T, H, K].
S, OMEGA = K**-0.5, 10000.0 ** (-np.arange(0, K, 2) / K)


def plain(p, x, q, k, i, j, h):
    return S * q[i, h] @ k[j, h]


def shaw(p, x, q, k, i, j, h):
    return S * q[i, h] @ (k[j, h] + p["key_table"][h, np.clip(j - i, -2, 2) + 2])


def transformer_xl(p, x, q, k, i, j, h):
    turned = (i - j) * 10000.0 ** (-np.arange(0, D, 2) / D)
    relative = p["projections"][0, h] @ np.concatenate([np.sin(turned), np.cos(turned)])
    return S * ((q[i, h] + p["u"][h, 0]) @ k[j, h] + (q[i, h] + p["v"][h, 0]) @ relative)


def rotary(p, x, q, k, i, j, h, decay=1):
    query, key = (y[::2] + 1j * y[1::2] for y in (q[i, h], k[j, h]))
    return S * (query * key.conj() * np.exp(1j * (i - j) * OMEGA) * decay).real.sum()


def xpos(p, x, q, k, i, j, h):
    return rotary(p, x, q, k, i, j, h, decay=((np.arange(0, K, 2) / K + 0.4) / 1.4) ** ((i - j) / 512))


def fire(p, x, q, k, i, j, h):
    distance, reach = (np.log(1 + abs(p["c"] * y)) for y in (i - j, max(i, abs(4 * p["lambda"]))))
    hidden = np.maximum(0, distance / (reach + 1e-6) * p["hidden_weights"] + p["hidden_bias"])
    return plain(p, x, q, k, i, j, h) + hidden @ p["output_weights"][h]


def cope(p, x, q, k, i, j, h):
    count = min(2, sum(expit(plain(p, x, q, k, i, t, h)) for t in range(j, i + 1)))
    return plain(p, x, q, k, i, j, h) + S * np.interp(count, range(3), p["table"] @ q[i, h])


def forgetting(p, x, q, k, i, j, h):
    gates = expit(x @ p["gate_weights"] + p["gate_bias"])[:, h]
    return plain(p, x, q, k, i, j, h) + np.log(gates[j + 1 : i + 1].prod())


def pope(p, x, q, k, i, j, h):
    phase = (j - i) * 10000.0 ** (-np.arange(K) / K) + p["delta"][h, 0]
    return S * (np.log1p(np.exp(q[i, h])) * np.log1p(np.exp(k[j, h])) * np.cos(phase)).sum()


def biased(bias):
    return lambda p, x, q, k, i, j, h: plain(p, x, q, k, i, j, h) + bias(p, j - i, h)


FORMULAS = {
    "none": plain,
    "shaw:clip=2:per_head=true": shaw,
    "transformer_xl": transformer_xl,
    "t5:scale=2": biased(lambda p, r, h: 2 * p["table"][-r if r <= 0 else 16 + r, h]),
    "alibi": biased(lambda p, r, h: -(2.0 ** -[4, 8, 2][h]) * abs(r)),
    "rope:layout=interleaved": rotary,
    "xpos": xpos,
    "kerple": biased(lambda p, r, h: -p["b"][h] * np.log(1 + p["a"][h] * abs(r))),
    "kerple:kernel=power": biased(lambda p, r, h: -p["a"][h] * abs(r) ** p["b"][h]),
    "fire:threshold=4": fire,
    "cope:positions=3": cope,
    "forgetting": forgetting,
    "pope": pope,
}


class Layer(nn.Module):
    spec: str
    causal: bool

    @nn.compact
    def __call__(self, x):
        position = encoding(self.spec, causal=self.causal).position.clone(parent=self, name="position")
        ids, mask = jnp.arange(T)[None], jnp.ones((1, T, T), bool)
        place = Placement(position, ids, ids, position_bias(position, ids, ids, consecutive=True), 0)
        attention = MultiHeadAttention(DecoderConfig(width=D, heads=H, key_size=K, value_size=K), Compute(), name="a")
        return attention.self_attend(x[None], Mask(jnp.tril(mask) if self.causal else mask), None, place, None)[0][0]


@pytest.mark.parametrize(
    ("spec", "causal"),
    [
        (spec, causal)
        for spec in FORMULAS
        for causal in (True, False)
        if causal or not encoding(spec).position.causal_only
    ],
)
def test_attention_equals_a_float64_loop_over_the_formula(spec, causal):
    random, layer = np.random.default_rng(0), Layer(spec, causal)
    x, shapes = random.normal(size=(T, D)), jax.eval_shape(layer.init, jax.random.key(0), np.zeros((T, D)))["params"]
    params = jax.tree.map(lambda each: random.normal(0, 0.6, each.shape), shapes)
    p = {name: abs(value) if "kerple" in spec else value for name, value in params.get("position", {}).items()}
    a = params["a"]
    q, k, v = ((x @ a[name]["kernel"] + a[name]["bias"]).reshape(T, H, K) for name in ("query", "key", "value"))
    heads = np.zeros((T, H, K))
    for i, h in itertools.product(range(T), range(H)):
        keys = np.arange(i + 1 if causal else T)
        values = v[keys, h] + (p["value_table"][h, np.clip(keys - i, -2, 2) + 2] if "value_table" in p else 0)
        heads[i, h] = softmax([FORMULAS[spec](p, x, q, k, i, j, h) for j in keys]) @ values
    expected = heads.reshape(T, -1) @ a["output"]["kernel"] + a["output"]["bias"]
    np.testing.assert_allclose(jax.jit(layer.apply)({"params": {"a": a, "position": p}}, x), expected, atol=3e-5)


def test_every_encoding_has_its_values_checked():
    assert {spec.partition(":")[0] for spec in FORMULAS} | {"sinusoidal", "learned", "randomized", "shape"} == set(
        POSITIONS
    )


def keys(count, seed=0):
    return jax.random.key_data(jax.random.split(jax.random.key(seed), count))


def test_randomized_draws_a_uniform_sorted_sample_that_stretches():
    remapping, positions = encoding("randomized:range=40").remapping, jnp.tile(jnp.arange(18), (4000, 1))
    ids = np.asarray(remapping.in_evaluation(positions, Draw(keys(4000), jnp.repeat(jnp.array([1.0, 2.0]), 2000))))
    assert (np.diff(ids) > 0).all()
    for sample, size in ((ids[:2000], 8), (ids[2000:], 16)):
        assert (sample[:, size:] == 40 + np.arange(18 - size)).all()
        np.testing.assert_allclose(np.bincount(sample[:, :size].ravel()) / 2000, np.full(40, size / 40), atol=0.04)


def test_randomized_draws_once_for_each_batch_and_stack_in_training():
    positions = jnp.array([[0, 1, 2, 0, 1], [0, 1, 0, 1, 2]])

    def ids(step, causal=True):
        remapping = encoding("randomized", causal=causal).remapping
        return remapping.in_training(positions, None, Noise(keys(2), 0.0, keys(1, step)[0])).tolist()

    (a, b, c, *rest), second = ids(0)
    assert (rest, second) == ([a, b], [a, b, a, b, c])
    assert ids(1) != ids(0) != ids(0, causal=False)


def test_shape_draws_an_offset_for_each_sequence_and_stack_and_evaluates_at_the_largest():
    positions, segments = (jnp.tile(jnp.array(row), (2000, 1)) for row in ([0, 1, 2, 0, 1], [1, 1, 1, 2, 2]))
    decoder, encoder = (encoding("shape:max_offset=5", causal=causal).remapping for causal in (True, False))
    target, source = (
        np.asarray(each.in_training(positions, segments, Noise(keys(2000), 0.0)) - positions)
        for each in (decoder, encoder)
    )
    assert (target[:, :3] == target[:, :1]).all() and (target[:, 3] == target[:, 4]).all()
    for other in (target[:, 3], source[:, 0]):
        np.testing.assert_allclose(np.bincount(5 * target[:, 0] + other) / 2000, np.full(25, 1 / 25), atol=0.02)
    assert (decoder.in_evaluation(positions, None) == positions + 5).all()


@pytest.mark.parametrize(
    ("spec", "name", "limits"),
    [("kerple", "a", (0.01, 9)), ("kerple:kernel=power", "b", (0.01, 2)), ("pope", "delta", (-2 * np.pi, 0))],
)
def test_limits_clamp_their_own_parameters_and_no_others(spec, name, limits):
    model, variables = random_model(position=spec)
    for value, expected in zip((-9.0, 9.0), limits, strict=True):
        params = model.constrain(jax.tree.map(lambda x, value=value: np.full_like(x, value), variables["params"]))
        for stack in ("encoder", "decoder"):
            np.testing.assert_allclose(params[stack]["position_0"][name], expected, rtol=1e-6)
            assert all((x == value).all() for x in jax.tree.leaves(params[stack]["layers_0"]))
