import jax
import jax.numpy as jnp
import numpy as np
import pytest

from attnlab.decoding.sampling import sampling_state, with_sampling
from attnlab.decoding.search import advance, begin
from configs.decoding import DecodeConfig

PROBABILITIES = np.array([0.4, 0.1, 0.3, 0.05, 0.15])  # Token 0 is the end.
ROWS = 4000


def sample(**settings):
    """The first two tokens of many rows."""
    config = DecodeConfig(beam=1, **{"temperature": 1, "min_length": 0} | settings)

    def extend(state, tokens, parents):
        return jnp.tile(jnp.log(PROBABILITIES), (ROWS, 1, 1)), state

    keys = jnp.stack([jnp.zeros(ROWS, jnp.uint32), jnp.arange(ROWS, dtype=jnp.uint32)], axis=1)
    step, search = (
        with_sampling(extend, 0, config),
        begin(sampling_state((), keys), keys[:, 0].astype(int), jnp.full(ROWS, 2), 2, 1),
    )
    return np.asarray(
        jax.jit(lambda: advance(advance(search, step, 0, config), step, 0, config))().best.tokens_BKT[:, 0]
    )


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, PROBABILITIES),
        ({"temperature": 0.5}, PROBABILITIES**2),
        ({"top_k": 2}, [4, 0, 3, 0, 0]),
        ({"top_k": 99}, PROBABILITIES),
        ({"top_p": 0.75}, [8, 0, 6, 0, 3]),
        ({"top_p": 0.01}, [1, 0, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 0, 3, 0, 0]),
        ({"top_k": 1, "min_length": 1}, [0, 0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_from_the_tempered_and_truncated_distribution(settings, weights):
    found, expected = np.bincount(sample(**settings)[:, 0], minlength=5) / ROWS, np.divide(weights, sum(weights))
    assert (np.abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / ROWS)).all()


def test_successive_draws_are_independent():
    first, second = sample(min_length=2).T
    assert (first == second).mean() == pytest.approx(((PROBABILITIES[1:] / 0.6) ** 2).sum(), abs=0.03)
