"""Search over toy models, whose log-probabilities are a table indexed by row, step and previous token."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.decoding.queue import search_queue
from attnlab.decoding.search import advance, begin
from attnlab.decoding.top import best_continuations
from configs.decoding import DecodeConfig

END = 0
STEPS = []  # The rows that each step of a queue has paid for.


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _search(tables, limits, config, rows=99, kept=1):
    def start(inputs):
        zeros = jnp.zeros((len(inputs[1]), config.beam), jnp.int32)
        return begin((inputs[0], zeros[:, :1], zeros), zeros[:, 0] + END, inputs[1], tables.shape[1], config.beam, kept)

    def extend(state, tokens, parents):
        # The state holds each hypothesis's sum of tokens, so a search that loses track of parents goes wrong.
        own, step, sums = state
        sums = jnp.take_along_axis(sums, parents, axis=1) + tokens
        return own[jnp.arange(len(own))[:, None], step, sums % own.shape[2]], (own, step + 1, sums)

    def counted(search):
        if rows < 99:
            jax.debug.callback(lambda: STEPS.append(rows))
        return advance(search, extend, END, config)

    return search_queue(start, counted, (tables, limits), len(limits), rows)


def decode(tables, limits=None, rows=99, **settings):
    """For each row: its tokens, its score, and whether it ended."""
    tables = np.asarray(tables, np.float32)
    best = _search(
        tables, np.array(limits or [tables.shape[1]] * len(tables), np.int32), DecodeConfig(**settings), rows
    )
    return [
        (tokens[:n].tolist(), float(score), bool(ended)) for [tokens], [n], [score], [ended] in zip(*best, strict=True)
    ]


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


@given(seed=st.integers(0, 10**6), limit=st.integers(2, 5))
def test_an_n_best_list_is_that_of_exhaustive_search_and_cut_outputs_come_last(seed, limit):
    table, config = random_table(seed), DecodeConfig(beam=48, normalization="length", length_penalty=1)

    def ranked(candidates):
        return sorted(candidates, key=lambda each: -log_probability(table, each) / len(each))

    ended = ranked([*body, END] for n in range(1, limit) for body in itertools.product((1, 2), repeat=n))
    expected = (ended + ranked(map(list, itertools.product((1, 2), repeat=limit))))[:7]
    tokens, lengths, scores, _ = (x[0] for x in _search(np.float32([table]), np.array([limit]), config, 99, 7))
    assert [tokens[k, : lengths[k]].tolist() for k in range(7) if scores[k] > -np.inf] == expected
    assert scores[: len(expected)].tolist() == pytest.approx(
        [log_probability(table, x) / len(x) for x in expected], 1e-4
    )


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


@pytest.mark.parametrize("rows", [1, 3, 16])
def test_a_queue_gives_the_same_results_and_does_not_pay_for_finished_rows(rows):
    tables, limits = [random_table(seed, steps=30, vocabulary=5) for seed in range(45)], [30, 0, 2, 2, 3] * 9
    STEPS.clear()
    queued = decode(tables, limits, rows, beam=3, min_length=30)
    assert sum(STEPS) <= 1.2 * sum(limits) + 30 * (rows - 1) < 30 * len(limits)
    assert queued == decode(tables, limits, beam=3, min_length=30)


@pytest.mark.parametrize("vocabulary", [3, 131, 640])
@given(seed=st.integers(0, 10**6))
def test_ranking_by_blocks_equals_ranking_every_token(vocabulary, seed):
    random, end = np.random.default_rng(seed), 2
    logits, so_far = np.float32(random.normal(0, 3, (2, 4, vocabulary))), np.float32(random.normal(0, 1, (2, 4)))
    logits[..., end] += 9 * random.integers(2, size=(2, 4))
    totals = so_far[..., None] + np.array(jax.nn.log_softmax(logits))
    live, parents, tokens, ending = jax.jit(best_continuations, static_argnums=2)(logits, so_far, end)
    np.testing.assert_allclose(ending, totals[..., end], atol=1e-5)
    totals[..., end] = -np.inf
    np.testing.assert_allclose(live, -np.sort(-totals.reshape(2, -1))[:, :4], atol=1e-5)
    np.testing.assert_allclose(live, totals[np.arange(2)[:, None], parents, tokens], atol=1e-5)


def test_the_compiled_search_never_sorts_the_vocabulary():
    compiled = _search.lower(np.zeros((2, 4, 7, 5000), np.float32), np.array([4, 4]), DecodeConfig()).compile()
    assert " sort(" not in compiled.as_text()


@pytest.mark.parametrize("beam", [1, 3])
def test_output_is_not_empty_and_an_endless_one_is_cut_and_marked(beam):
    eager, endless = (np.log(np.tile(row, (4, 1, 1))) for row in ([0.9, 0.02, 0.07, 0.01], [1e-9, 0.2, 0.7, 0.1]))
    found = decode([eager, endless], beam=beam)
    assert [(tokens, ended) for tokens, _, ended in found] == [([2, END], True), ([2, 2, 2, 2], False)]
    assert decode([eager], beam=beam, min_length=0)[0][0] == [END]
