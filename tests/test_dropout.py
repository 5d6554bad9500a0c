import jax
import jax.numpy as jnp
import numpy as np
import pytest

from model.dropout import Noise, dropout
from tests.toys import random_model, rows

KEYS = jax.random.key_data(jax.random.split(jax.random.key(0), 4))
ONES = jnp.ones((4, 256, 128))


def correlation(a, b):
    return abs(np.corrcoef(np.ravel(a), np.ravel(b))[0, 1])


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 0.9])
def test_the_traced_rate_is_the_share_dropped_and_the_mean_is_kept(rate):
    dropped = jax.jit(lambda rate: dropout(ONES, Noise(KEYS, rate), ("a",)))(rate)
    assert abs((dropped == 0).mean() - rate) <= 4 * np.sqrt(rate * (1 - rate) / ONES.size)
    np.testing.assert_allclose(dropped.max(), 1 / (1 - rate), rtol=1e-6)


def test_masks_are_independent_across_rows_places_and_neighbours():
    first, second = (dropout(ONES, Noise(KEYS, 0.5), (f"layers_{n}", "mlp")) for n in (0, 1))
    pairs = [(first, second), (first[:2], first[2:]), (first[:, 1:], first[:, :-1]), (first[..., 1:], first[..., :-1])]
    assert all(correlation(a, b) < 4 / np.sqrt(a.size) for a, b in pairs)


def test_a_rows_mask_depends_on_its_key_and_not_on_its_batch():
    np.testing.assert_array_equal(
        dropout(ONES[:1], Noise(KEYS[2:3], 0.3), ("a",))[0], dropout(ONES, Noise(KEYS, 0.3), ("a",))[2]
    )


def test_bfloat16_does_not_shrink_the_mean():
    x = jnp.asarray(np.random.default_rng(0).uniform(1, 2, ONES.shape), jnp.bfloat16)
    dropped = np.float64(dropout(x, Noise(KEYS, 0.1), ("a",)))
    assert dropped.sum() / np.float64(x)[dropped > 0].sum() == pytest.approx(1 / 0.9, rel=3e-4)


def test_attention_dropout_acts_in_training_only():
    inputs = rows(*[[[3, 4, 5, 6]]] * 4, slots=4), rows(*[[[7, 8, 9]]] * 4, slots=3)
    (plain, variables), (dropping, _) = (random_model(attention_dropout=rate, encoder_layers=1) for rate in (0, 0.5))
    np.testing.assert_array_equal(jax.jit(dropping.apply)(variables, *inputs), jax.jit(plain.apply)(variables, *inputs))
    noisy = jax.jit(dropping.apply)(variables, *inputs, Noise(KEYS, 0.0))
    assert len(np.unique(noisy, axis=0)) == 4
