import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attnlab
from attnlab.decoding.sampling import sampling_state, temper, truncate, with_sampling
from attnlab.decoding.search import advance, begin
from configs.decoding import DecodeConfig
from configs.errors import UserError

PROBABILITIES = np.array([0.4, 0.1, 0.3, 0.05, 0.15])  # Token 0 is the end.
ROWS = 4000


def sample(probabilities=PROBABILITIES, **settings):
    """The first two tokens of many rows."""
    config = DecodeConfig(beam=1, **{"temperature": 1, "min_length": 0} | settings)

    def extend(state, tokens, parents):
        return jnp.tile(jnp.log(probabilities), (ROWS, 1, 1)), state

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


@pytest.mark.parametrize(
    ("probabilities", "settings", "weights"),
    [
        ([0.2] * 5, {"top_k": 2}, [1, 1, 0, 0, 0]),
        ([0.1, 0.4, 0.1, 0.4], {"top_k": 3}, [1, 4, 0, 4]),
        ([0.1] * 10, {"top_p": 0.5}, [1] * 5 + [0] * 5),
        ([0.005] * 200, {"top_p": 0.9}, [1] * 180 + [0] * 20),
        ([0.2, 0.5, 0.3], {"top_p": 1e-60}, [0, 1, 0]),
        ([0.2, 0.5, 0.3], {"temperature": 1e-60}, [0, 1, 0]),
        ([0.4, 0.2, 0.4], {"temperature": 1e-38}, [1, 0, 1]),
        ([0.2, 0.5, 0.3], {"temperature": 2e9, "top_k": 2}, [0, 1, 1]),
        ([0.9, 1e-99, 0.1], {"temperature": 2e9}, [1, 0, 1]),  # 1e-99 is how an n-gram model writes 0.
    ],
)
def test_ties_and_extremes_leave_the_right_distribution(probabilities, settings, weights):
    config = DecodeConfig(beam=1, **{"temperature": 1} | settings)
    distribution = jax.jit(lambda logits: jax.nn.softmax(truncate(temper(logits, config.temperature), config)))
    found = distribution(np.log(probabilities).astype(np.float32) + 30)
    np.testing.assert_allclose(found, np.divide(weights, sum(weights)), atol=1e-5)


def test_a_temperature_near_zero_is_greedy_and_the_limit_goes_before_min_length():
    assert (sample(temperature=1e-60, min_length=99) == 2).all()


def test_top_k_holds_among_the_equal_words_of_a_bigram_model(tmp_path):
    (tmp_path / "go.txt").write_text("".join(f"go w{n}\n" for n in range(200)) + "go home\n" * 3)
    text = str(tmp_path / "go.txt")
    attnlab.train(
        attnlab.make_config("ptb_kn5", {"data": {"train": text, "valid": text}, "model.order": 2}), tmp_path / "run"
    )
    words = set(attnlab.load(tmp_path / "run", temperature=1, top_k=2, max_tokens=1).predict(["go"] * 100))
    assert len(words) == 2 and " home" in words


@pytest.mark.parametrize("settings", [{"top_k": 5}, {"top_p": 0.5, "beam": 1}, {"temperature": 1}])
def test_the_advice_on_sampling_settings_works_at_once(settings):
    with pytest.raises(UserError) as refusal:
        DecodeConfig(**settings)
    for advice in str(refusal.value).partition("Set ")[2].split(", or "):
        DecodeConfig(**settings | dict(re.findall(r"decode\.(\w+)=(\d+)", advice)))
