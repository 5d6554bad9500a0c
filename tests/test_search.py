"""Search over toy models, whose log-probabilities are a table indexed by row, step and previous token."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.decoding.search import search
from configs.decoding import DecodeConfig

END = 0


@functools.partial(jax.jit, static_argnums=2)
def _search(tables, limits, config):
    def extend(state, tokens, parents):
        # The state holds each hypothesis's sum of tokens, so a search that loses track of parents goes wrong.
        step, sums = state
        sums = jnp.take_along_axis(sums, parents, axis=1) + tokens
        return tables[jnp.arange(len(tables))[:, None], step, sums % tables.shape[2]], (step + 1, sums)

    state = (0, jnp.zeros((len(tables), config.beam), jnp.int32))
    return search(extend, state, jnp.full_like(limits, END), limits, tables.shape[1], END, config)


def decode(tables, limits=None, **settings):
    """For each row: its tokens, its score, and whether it ended."""
    tables = np.asarray(tables, np.float32)
    best = _search(tables, np.array(limits or [tables.shape[1]] * len(tables), np.int32), DecodeConfig(**settings))
    return [(tokens[:n].tolist(), float(score), bool(ended)) for tokens, n, score, ended in zip(*best, strict=True)]


def random_table(seed, steps=5, vocabulary=3):
    return np.log(np.random.default_rng(seed).dirichlet([0.7] * vocabulary, (steps, 7)))


def log_probability(table, tokens):
    return sum(table[step, sum(tokens[:step]) % table.shape[1], token] for step, token in enumerate(tokens))


@pytest.mark.parametrize(
    ("settings", "penalty"),
    [
        ({"length_penalty": 0}, lambda n: 1),
        ({"length_penalty": 0.6}, lambda n: ((5 + n) / 6) ** 0.6),
        ({"length_penalty": 1, "normalization": "length"}, lambda n: n),
    ],
)
@given(seed=st.integers(0, 10**6))
def test_a_wide_beam_equals_exhaustive_search(settings, penalty, seed):
    table = random_table(seed)
    candidates = [[*body, END] for n in range(1, 5) for body in itertools.product((1, 2), repeat=n)]
    score, tokens = max((log_probability(table, each) / penalty(len(each)), each) for each in candidates)
    assert decode([table], beam=48, **settings) == [(tokens, pytest.approx(score, abs=1e-5), True)]


@given(st.integers(0, 10**6))
def test_a_beam_of_one_takes_the_likeliest_token_each_time(seed):
    table, tokens = random_table(seed, steps=6, vocabulary=4), []
    while len(tokens) < 6 and END not in tokens:
        tokens.append(int(table[len(tokens), sum(tokens) % 7].argmax()))
    [(found, _, ended)] = decode([table], beam=1, min_length=0, length_penalty=2)
    assert (found, ended) == (tokens, END in tokens)


@pytest.mark.parametrize(("alpha", "length", "score"), [(0, 2, -2.0), (0.6, 8, -1.509)])
def test_the_length_penalty_lets_a_longer_hypothesis_overtake(alpha, length, score):
    # [1, END] has log-probability -2.0, and seven 2s then END have -2.4. The other 38 tokens share the rest.
    table = np.full((8, 99, 41), 1e-30)
    table[..., 3:] = 1 / 38
    table[0, 0, 1:] = np.exp(-2.0), np.exp(-2.4), *[(1 - np.exp(-2.0) - np.exp(-2.4)) / 38] * 38
    for step, total, token in [(1, 1, END), *((n, 2 * n, 2) for n in range(1, 7)), (7, 14, END)]:
        table[step, total] = np.where(np.arange(41) == token, 1, 1e-30)
    [(tokens, found, _)] = decode([np.log(table)], beam=2, length_penalty=alpha)
    assert (len(tokens), found) == (length, pytest.approx(score, abs=1e-3))


@given(st.integers(0, 10**6), st.lists(st.integers(1, 9), min_size=3, max_size=3))
def test_a_row_gets_the_same_result_alone_and_beside_others(seed, limits):
    tables = [random_table(seed + row, steps=9, vocabulary=5) for row in range(3)]
    alone = [decode([table], [limit], beam=3)[0] for table, limit in zip(tables, limits, strict=True)]
    for (tokens, score, ended), together in zip(alone, decode(tables, limits, beam=3), strict=True):
        assert together == (tokens, pytest.approx(score, abs=1e-6), ended)


def test_the_compiled_search_never_sorts_the_vocabulary():
    compiled = _search.lower(np.zeros((2, 4, 7, 5000), np.float32), np.array([4, 4]), DecodeConfig()).compile()
    assert " sort(" not in compiled.as_text()


@pytest.mark.parametrize("beam", [1, 3])
def test_output_is_not_empty_and_an_endless_one_is_cut_and_marked(beam):
    eager, endless = (np.log(np.tile(row, (4, 1, 1))) for row in ([0.9, 0.02, 0.07, 0.01], [1e-9, 0.2, 0.7, 0.1]))
    found = decode([eager, endless], beam=beam)
    assert [(tokens, ended) for tokens, _, ended in found] == [([2, END], True), ([2, 2, 2, 2], False)]
    assert decode([eager], beam=beam, min_length=0)[0][0] == [END]
