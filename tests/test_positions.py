"""One suite for every positional encoding: the seven properties, in every architecture."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnlab
from attnlab.testing import PROPERTIES, Probe
from configs.errors import UserError
from model.encoding import adjust, make_encoding
from model.positions import POSITIONS
from model.positions.base import Site
from model.positions.rope import rotate
from tests.toys import random_model, rows

VARIANTS = [
    "rope:layout=interleaved:fraction=0.5:extension=yarn:factor=4",
    "shaw:clip=2:values=false:per_head=true",
    "kerple:kernel=power",
    "randomized:range=64:of=t5",
]
# An encoder would not see these: it is given another encoding, and the decoder is tested alone.
CAUSAL_ONLY = [spec for spec, kind in POSITIONS.items() if getattr(kind, "causal_only", False)]
CASES = [(spec, "decoder") for spec in (*CAUSAL_ONLY, *VARIANTS, "learned")]
for spec in (spec for spec in POSITIONS if spec not in CAUSAL_ONLY):
    # A decoder alone adds only prompts to an encoder-decoder, and the cases above give those to every kind of hook.
    CASES += [(spec, "transformer"), *[pytest.param(spec, "decoder", marks=pytest.mark.thorough)] * (spec != "learned")]
probe = functools.lru_cache(1)(Probe)
SITE = Site(
    width=8, heads=2, key_heads=2, key_size=4, value_size=4, layers=1, causal=True, trained_length=8, max_length=9
)


@pytest.mark.parametrize("name", PROPERTIES)
@pytest.mark.parametrize(("spec", "family"), CASES)
def test_property(spec, family, name):
    getattr(probe(spec, family), name)()


class ClaimsInvariance(attnlab.Position):
    shift_invariant = True

    def embed(self, x, positions):
        return x + jnp.sin(positions[..., None] * jnp.arange(x.shape[-1]))


class CountsSlots(attnlab.Position):
    def embed(self, x, positions):
        return x + jnp.sin(jnp.arange(x.shape[1])[:, None] * jnp.arange(x.shape[2]))


class Peeks(attnlab.Position):
    def embed(self, x, positions):
        return x + jnp.roll(x, -1, axis=1)


class RoundsPositions(attnlab.Position):
    shift_invariant = True

    def qk(self, query, key, x, positions):
        turned = positions[..., None].astype(query.dtype).astype(jnp.float32) * 0.5 ** jnp.arange(4)
        return rotate(query, turned, False), rotate(key, turned, False)


class Clamps(attnlab.Position):
    @nn.compact
    def embed(self, x, positions):
        return x + self.param("table", nn.initializers.zeros, (64, x.shape[-1]))[positions]


class HidesAnAbsoluteBias(attnlab.Position):
    shift_invariant = True

    def bias(self, params, query_position, key_position, head):
        return jnp.sin(query_position * key_position * 1.0)


@pytest.mark.parametrize(
    ("broken", "name"),
    [
        (ClaimsInvariance, "shift"),
        (CountsSlots, "cache"),
        (CountsSlots, "packing"),
        (Peeks, "causality"),
        (RoundsPositions, "precision"),
        (Clamps, "beyond_training"),
        (HidesAnAbsoluteBias, "fusion"),
    ],
)
def test_each_property_catches_its_classic_mistake(broken, name):
    with pytest.raises(AssertionError):
        getattr(probe(broken.__name__, "decoder", (broken,)), name)()


def test_check_position_names_what_failed():
    with pytest.raises(AssertionError, match=r"ClaimsInvariance fails `shift` .* declares shift_invariant"):
        attnlab.testing.check_position(ClaimsInvariance)


@pytest.mark.parametrize("spec", ["shaw", "transformer_xl"])
def test_no_array_is_length_by_length_by_head_size(spec):
    length, heads, head_size = 256, 2, 32
    model, variables = random_model(
        position=spec, heads=heads, width=heads * head_size, encoder_layers=1, decoder_layers=1
    )
    row = rows([[1] * length], slots=length)

    def sizes(jaxpr):
        for equation in jaxpr.eqns:
            yield from (output.aval.size for output in equation.outvars)
            for inner in equation.params.values():
                yield from sizes(inner.jaxpr) if hasattr(inner, "jaxpr") else ()

    traced = jax.make_jaxpr(jax.grad(lambda variables: model.apply(variables, row, row).sum()))(variables)
    assert heads * length**2 <= max(sizes(traced.jaxpr)) <= 4 * heads * length**2 < length**2 * head_size


@pytest.mark.parametrize("name", POSITIONS)
def test_only_encodings_that_read_weights_leave_the_fused_path(name, monkeypatch):
    fused, attend = [], jax.nn.dot_product_attention
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *a, **k: fused.append(1) or attend(*a, **k))
    model, variables = random_model(family="decoder", position=name, key_size=8, value_size=8)
    fusing = model.clone(compute=type(model.compute)(attention="emulated"))
    jax.eval_shape(fusing.apply, variables, None, rows([[1, 2]], slots=4))
    assert len(fused) == (0 if name in ("shaw", "cope") else 2)


@pytest.mark.parametrize("name", ["xpos", "fire", "cope", "forgetting", "shape:of=xpos"])
def test_a_causal_encoding_is_refused_for_an_encoder_with_the_flag_that_fixes_it(name):
    with pytest.raises(UserError, match=r"needs a causal mask.*--config\.model\.encoder_position=rope"):
        random_model(position=name)
    random_model(position=name, encoder_position="rope")


def test_stacks_and_layers_own_the_parameters_that_they_should():
    def owners(spec):
        params = random_model(position=spec)[1]["params"]
        return [sum(name.startswith("position_") for name in params[stack]) for stack in ("encoder", "decoder")]

    assert [owners(spec) for spec in ("t5", "pope", "rope")] == [[1, 1], [2, 2], [0, 0]]


def test_settings_are_parsed_by_type():
    assert make_encoding("rope:base=5e5:fraction=0.5", SITE).position.base == 500_000
    assert [make_encoding(spec, SITE).max_length for spec in ("learned:length=1e2", "learned", "rope")] == [
        100,
        9,
        np.inf,
    ]
    assert make_encoding("shape:max_offset=3:of=learned:length=10", SITE).max_length == 7


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ("sinusiodal", "sinusoidal"),
        ("learned:lenght=4", "length"),
        ("learned:length=2.5", "learned:length"),
        ("learned:length=-1", "learned:length"),
        ("learned:length=1:length=2", "twice"),
        ("sinusoidal:base", "sinusoidal:base"),
        ("sinusoidal:base=0", "base must be above 1"),
        ("rope:factor=4", "extension and a factor"),
        ("rope:layout=diagonal", "half, interleaved"),
        ("shape:of=randomized", "only once"),
        ("rope:of=alibi", "'of'"),
        ("none:site=1", "site"),
    ],
)
def test_a_bad_position_is_named(spec, named):
    with pytest.raises(UserError, match=named):
        make_encoding(spec, SITE)


PIECES = [*POSITIONS, "of", "base", "length", "range", "clip", "factor", "0", "-1", "2.5", "1e99", "nan", "x"]


@given(
    st.sampled_from(list(POSITIONS)), st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(PIECES)), max_size=3)
)
def test_any_spec_gives_an_encoding_or_a_clear_error(name, assignments):
    try:
        assert make_encoding(":".join([name, *map("=".join, assignments)]), SITE).max_length > 0
    except UserError as error:
        assert name in str(error) or "of" in dict(assignments)


def test_only_adjustable_settings_change_after_training():
    adjusted = adjust("rope:base=500:fraction=0.5", "rope:extension=ntk:factor=2:layout=half")
    assert adjusted == "rope:base=500.0:fraction=0.5:extension=ntk:factor=2.0"
    with pytest.raises(UserError, match="layout of rope cannot change"):
        adjust("rope", "rope:layout=interleaved")
