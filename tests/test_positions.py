"""Properties that hold under every positional encoding, and under one that uses every hook at once."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from configs.errors import UserError
from model.positions import POSITIONS, make_position
from model.positions.base import Position, Site
from model.sequences import shift_right
from tests.toys import START, VOCAB, assert_trees_close, random_model, rows

SOURCES, TARGETS = [[3, 0, 5, 12], [7, 2]], [[4, 8, 0], [6, 11, 2, 2, 9]]
HOOKS = ("qk", "bias", "score", "value")


class EveryHook(Position):
    without: str = ""
    layer_shared = False

    def setup(self):
        self.slopes = self.param("slopes", nn.initializers.ones, (self.site.heads,))

    def qk(self, query, key, x, positions):
        scale = 1 + 0.2 * positions[:, None, :, None] * (self.without != "qk")
        return query * scale, key / scale

    def bias_params(self):
        return self.slopes

    def bias(self, slopes, query_position, key_position, head):
        return None if self.without == "bias" else jnp.take(slopes, head) * (key_position - query_position)

    def score(self, query_positions, key_positions, content):
        return None if self.without == "score" else content.query_BHTK[..., :1] * key_positions[:, None, None, :]

    def value(self, weights, query_positions, key_positions):
        return None if self.without == "value" else (weights * key_positions[:, None, None, :]).sum(-1, keepdims=True)


@pytest.fixture(autouse=True)
def every_hook(monkeypatch):
    monkeypatch.setitem(POSITIONS, "every_hook", EveryHook)


each_encoding = pytest.mark.parametrize("position", [*POSITIONS, "every_hook"])


def site(width=4):
    return Site(width, heads=1, key_size=width, value_size=width, causal=True, trained_length=8)


@each_encoding
def test_packed_equals_unpacked_in_losses_and_gradients(position):
    model, variables = random_model(position=position, encoder_layers=1)

    def losses(variables, source, target):
        log_probabilities = jax.nn.log_softmax(model.apply(variables, source, shift_right(target, START)))
        each = -jnp.take_along_axis(log_probabilities, target.tokens[..., None], -1)[..., 0] * (target.segments > 0)
        return each.sum(), each

    gradient = jax.jit(jax.grad(losses, has_aux=True))
    packed = rows(SOURCES, [], slots=7), rows(TARGETS, [], slots=9)
    apart = rows(*[[s] for s in SOURCES], slots=7), rows(*[[t] for t in TARGETS], slots=9)
    (packed_gradient, packed_losses), (apart_gradient, apart_losses) = (
        gradient(variables, *x) for x in (packed, apart)
    )
    assert_trees_close(packed_losses[packed[1].segments > 0], apart_losses[apart[1].segments > 0])
    assert_trees_close(packed_gradient, apart_gradient, atol=1e-4)


@each_encoding
def test_a_token_sees_its_source_and_its_past_and_nothing_else(position):
    model, variables = random_model(position=position)
    apply = jax.jit(lambda s, t: model.apply(variables, rows_of(s, 7), shift_right(rows_of(t, 9), START))[0])

    def rows_of(tokens, slots):
        return rows(SOURCES if slots == 7 else TARGETS, slots=slots)._replace(tokens=tokens)

    source, target = rows(SOURCES, slots=7).tokens, rows(TARGETS, slots=9).tokens

    def slots_affected_by(side, slot):
        edited = [source.copy(), target.copy()]
        edited[side][0, slot] = 10
        return np.flatnonzero((apply(*edited) != apply(source, target)).any(-1)[:8]).tolist()

    assert [slots_affected_by(0, slot) for slot in (3, 4, 6)] == [[0, 1, 2], [3, 4, 5, 6, 7], []]
    assert [slots_affected_by(1, slot) for slot in (0, 2, 5, 8)] == [[1, 2], [], [6, 7], []]


@each_encoding
def test_cached_equals_uncached_while_hypotheses_are_reordered(position):
    model, variables = random_model(position=position, key_size=6, value_size=2, norm="pre")
    hypotheses, steps, random = 3, 5, np.random.default_rng(0)
    state = jax.jit(lambda source: model.apply(variables, source, hypotheses, steps, method="start"))(
        rows(*[[s] for s in SOURCES], slots=6)
    )
    extend, full = jax.jit(lambda *inputs: model.apply(variables, *inputs, method="extend")), jax.jit(model.apply)
    histories = [[[]] * hypotheses] * 2
    for step in range(steps):
        tokens, parents = (random.integers(0, high, (2, hypotheses), np.int32) for high in (VOCAB, hypotheses))
        histories = [[[*histories[b][parents[b, n]], tokens[b, n]] for n in range(hypotheses)] for b in range(2)]
        logits, state = extend(state, tokens, parents)
        sources = rows(*[[s] for s in SOURCES for _ in range(hypotheses)], slots=4)
        expected = full(variables, sources, rows(*[[h] for row in histories for h in row], slots=steps))
        assert_trees_close(logits.reshape(-1, VOCAB), expected[:, step], atol=2e-5)


def test_each_hook_reaches_the_output_and_layers_own_their_parameters():
    def logits(position):
        model, variables = random_model(position=position, encoder_layers=1)
        assert {"layer_positions_0", "layer_positions_1"} <= set(variables["params"]["decoder"])
        return jax.jit(model.apply)(variables, rows(SOURCES, slots=6), rows(TARGETS, slots=8))

    complete = logits("every_hook")
    for hook in HOOKS:
        assert np.abs(logits(f"every_hook:without={hook}") - complete).max() > 1e-3, hook


def test_sinusoids_have_their_published_values():
    encoded = make_position("sinusoidal", site()).apply({}, jnp.zeros((1, 1, 4)), jnp.array([[3]]), method="embed")
    np.testing.assert_allclose(encoded[0, 0], [0.141120, -0.989992, 0.029996, 0.999550], atol=1e-6)


def test_bfloat16_keeps_every_position_apart():
    zeros = jnp.zeros((1, 1024, 64), jnp.bfloat16)
    encoded = make_position("sinusoidal", site(64)).apply({}, zeros, jnp.arange(1024)[None], method="embed")
    assert len(np.unique(np.float32(encoded[0]), axis=0)) == 1024


def test_settings_are_parsed_by_type():
    assert make_position("sinusoidal:base=5e5", site()).base == 500_000
    assert make_position("learned:length=1e2", site()).max_length == 100
    assert make_position("learned", site()).max_length == 8


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ("sinusiodal", "sinusoidal"),
        ("learned:lenght=4", "length"),
        ("learned:length=2.5", "learned:length"),
        ("learned:length=-1", "learned:length"),
        ("learned:length=1:length=2", "twice"),
        ("sinusoidal:base", "sinusoidal:base"),
        ("sinusoidal:base=0", "sinusoidal:base"),
        ("none:site=1", "site"),
    ],
)
def test_a_bad_position_is_named(spec, named):
    with pytest.raises(UserError, match=named):
        make_position(spec, site())
