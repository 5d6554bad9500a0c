import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attnlab
from model.attention import attention_weights
from model.compute import Compute
from model.family import Lengths
from model.sequences import shift_right
from model.transformer import Transformer
from tests import reference
from tests.toys import START, assert_trees_close, assert_trees_equal, random_model, rows

SOURCE, TARGET = [3, 0, 5, 12, 7, 2, 9], [4, 8, 0, 6, 11]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"norm": "pre", "position": "learned"},
        {"key_size": 5, "value_size": 7, "heads": 5, "encoder_layers": 3, "decoder_layers": 1},
        {"tie_embeddings": False, "scale_embeddings": False, "position": "none", "encoder_position": "learned"},
        {"heads": 6, "kv_heads": 2, "activation": "gelu"},
        {"family": "decoder", "norm": "pre", "norm_type": "rms", "activation": "swiglu", "kv_heads": 1},
        {"family": "decoder", "position": "learned", "tie_embeddings": False},
    ],
)
def test_forward_pass_equals_the_papers_equations(settings):
    model, variables = random_model(**settings)
    logits = jax.jit(model.apply)(variables, rows([SOURCE], slots=9), shift_right(rows([TARGET], slots=6), START))
    expected = reference.logits(model.config, variables["params"], SOURCE, [START, *TARGET[:-1]])
    np.testing.assert_allclose(logits[0, :5], expected, atol=2e-5)


@pytest.mark.parametrize(("preset", "count"), [("base", 63_082_496), ("big", 214_245_376)])
def test_presets_have_the_published_number_of_parameters(preset, count):
    config, row = attnlab.make_config(preset), rows([[1]], slots=1)
    shapes = jax.eval_shape(
        Transformer(config.model, config.data.vocab_size, Lengths(9, 9, 9)).init, jax.random.key(0), row, row
    )
    assert sum(x.size for x in jax.tree.leaves(shapes)) == count


def test_a_query_without_keys_weighs_every_key_zero():
    query, key = np.random.default_rng(0).normal(size=(2, 1, 2, 3, 4)).astype(np.float32)
    mask = np.array([[[True, True, False], [False] * 3, [True] * 3]])
    np.testing.assert_allclose(attention_weights(query, key, 4, mask).sum(-1), [[[1, 0, 1]] * 2], atol=1e-6)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_row_of_padding_is_finite_and_changes_no_other_row(dtype):
    model, variables = random_model(compute=Compute(dtype), encoder_layers=1, decoder_layers=1)

    @jax.jit
    @jax.grad
    def gradient_of_everything(variables, source, target):
        return model.apply(variables, source, target).sum()

    padded = rows([SOURCE], [], slots=8), rows([TARGET], [], slots=6)
    filled = rows([SOURCE], [TARGET], slots=8), rows([TARGET], [TARGET], slots=6)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradient_of_everything(variables, *padded)))
    logits = jax.jit(model.apply)
    assert np.isfinite(logits(variables, *padded)).all()
    np.testing.assert_array_equal(logits(variables, *padded)[0], logits(variables, *filled)[0])


def test_bfloat16_is_close_to_float32():
    inputs = rows([SOURCE], slots=8), rows([TARGET], slots=5)
    wide, narrow = (
        jax.jit(model.apply)(variables, *inputs)
        for model, variables in (random_model(), random_model(compute=Compute(jnp.bfloat16)))
    )
    assert 0 < np.linalg.norm(narrow - wide) / np.linalg.norm(wide) < 0.03


def test_variants_share_the_initial_weights_that_they_have_in_common():
    row = rows([[1]], slots=1)

    def init(seed, **settings):
        return random_model(**settings)[0].lazy_init(jax.random.key(seed), row, row)["params"]

    plain, variant = init(0, decoder_layers=1), init(0, position="learned", norm="pre")
    assert_trees_equal(variant["decoder"]["layers_0"], plain["decoder"]["layers_0"])
    assert_trees_equal(variant["embedding"], plain["embedding"])
    first, second = (plain["encoder"][name]["mlp"]["hidden"]["kernel"] for name in ("layers_0", "layers_1"))
    assert not np.allclose(first, second)
    with pytest.raises(AssertionError):
        assert_trees_close(init(1, decoder_layers=1), plain)


@pytest.mark.parametrize("family", ["transformer", "decoder"])
def test_a_token_sees_its_source_and_its_past_and_nothing_else(family):
    model, variables = random_model(family=family)
    sides = rows([[3, 0, 5, 12], [7, 2]], slots=7), rows([[4, 8, 0], [6, 11, 2, 2, 9]], slots=9)
    apply = jax.jit(lambda source, target: model.apply(variables, source, shift_right(target, START))[0, :8])

    def slots_affected_by(side, slot):
        edited = jax.tree.map(np.copy, sides)
        edited[side].tokens[0, slot] = 10
        return np.flatnonzero((apply(*edited) != apply(*sides)).any(-1)).tolist()

    assert [slots_affected_by(0, slot) for slot in (3, 4, 6)] == [[0, 1, 2], [3, 4, 5, 6, 7], []]
    assert [slots_affected_by(1, slot) for slot in (0, 2, 5, 8)] == [[1, 2], [], [6, 7], []]
