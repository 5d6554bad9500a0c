import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from attnlab.experiments.statistics import Sample, against, difference, estimate, holm, leader_and_rivals
from attnlab.tasks.text_metrics import Bleu


def sample(scores, first_seed=0):
    return Sample(dict(enumerate(scores, first_seed)))


@given(st.integers(2, 12), st.integers(0, 2**32 - 1))
def test_intervals_and_paired_tests_equal_scipys(seeds, entropy):
    a, b = np.random.default_rng(entropy).normal([[30], [31]], 2, (2, seeds))
    for (mean, margin), expected in [
        (estimate(a), scipy.stats.ttest_1samp(a, 0)),
        (difference(sample(a), sample(b)).estimate, scipy.stats.ttest_rel(a, b)),
    ]:
        assert (mean - margin, mean + margin) == pytest.approx(tuple(expected.confidence_interval()))
    assert difference(sample(a), sample(b)).p == pytest.approx(scipy.stats.ttest_rel(a, b).pvalue)


def test_pairs_are_by_seed_and_runs_that_share_none_get_welchs_test():
    a, b = [1.0, 5.0, 9.5, 100.0], [0.0, 4.5, 8.0]
    shuffled = Sample({2: b[2], 0: b[0], 1: b[1]})
    assert difference(sample(a), shuffled).p == pytest.approx(scipy.stats.ttest_rel(a[:3], b).pvalue)
    found, expected = difference(sample(a), sample(b, 10)), scipy.stats.ttest_ind(a, b, equal_var=False)
    assert (found.paired, found.p) == (False, pytest.approx(expected.pvalue))
    assert sum(found.estimate) == pytest.approx(expected.confidence_interval().high)


def test_one_seed_gives_no_interval_and_no_winner():
    found = difference(sample([50.0]), sample([1.0]))
    assert (estimate([3.0]), found.estimate, found.p) == ((3, None), (49, None), None)
    assert leader_and_rivals({"a": sample([1.0]), "b": sample([50.0])}, "a", 1) == ("b", ["a"])


def test_identical_scores_are_never_separated():
    assert leader_and_rivals({"a": sample([100.0] * 3), "b": sample([100.0] * 3)}, "a", 1) == ("a", ["b"])


def test_seeds_that_do_not_vary_get_no_interval_and_no_test():
    assert estimate([3.5, 3.5, 3.5]) == (3.5, None)
    for theirs in (sample([3.0, 3.0]), sample([3.0, 3.0], first_seed=10)):
        [found] = against("b", {"a": sample([4.0, 4.0]), "b": theirs}).values()
        assert (found.p, found.p_holm, found.estimate.margin, found.is_clear) == (None, None, None, False)


def test_a_gap_that_happens_to_be_the_same_under_each_seed_is_not_certain():
    a, b = [0.5, 0.7], [0.4, 0.6]
    assert difference(sample(a), sample(b)).p == pytest.approx(scipy.stats.ttest_ind(a, b, equal_var=False).pvalue)


@pytest.mark.parametrize(("spread", "is_clear"), [(0.1, True), (1, False)])
def test_between_models_without_a_seed_the_test_items_decide(spread, is_clear):
    noise = np.random.default_rng(0).normal(0, spread, 1000)
    samples = {"a": Sample({0: 11.0}, {0: 11 + noise}, False), "b": Sample({0: 10.0}, {0: np.full(1000, 10)}, False)}
    found = against("b", samples)["a"]
    assert (found.p, found.is_clear) == (None, is_clear)


def test_one_run_of_a_model_without_a_seed_stands_for_every_seed():
    scores = [4.1, 4.3, 4.0]
    found = difference(sample(scores), Sample({7: 4.5}, is_seeded=False))
    assert found.p == pytest.approx(scipy.stats.ttest_1samp(scores, 4.5).pvalue)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_stepwise_procedure_does(p_values, alpha):
    rejected = set()
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] * (len(p_values) - rank) >= alpha:
            break
        rejected.add(index)
    assert {index for index, p in enumerate(holm(p_values)) if p < alpha} == rejected


def simulated(random, gaps, seeds):
    """Seeds have an effect that variants share. A paired difference has a standard deviation of 1."""
    scores = random.normal(0, 3, seeds) + random.normal(np.array(gaps)[:, None], 0.5**0.5, (len(gaps), seeds))
    return {str(index): sample(row) for index, row in enumerate(scores)}


@pytest.mark.parametrize(("variants", "seeds"), [(2, 3), (2, 5), (4, 3), (6, 5)])
def test_equal_variants_get_a_claim_in_about_one_sweep_of_twenty_at_most(variants, seeds):
    random, claims = np.random.default_rng(0), 0
    for _ in range(1000):
        samples = simulated(random, [0] * variants, seeds)
        has_winner = not leader_and_rivals(samples, "0", 1)[1]
        claims += has_winner or any(each.is_clear for each in against("0", samples).values())
    assert 10 < claims <= 64  # 50, and two standard errors.


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gap_of_three_deviations_is_found_with_five_seeds(sign):
    random = np.random.default_rng(1)
    found = [leader_and_rivals(simulated(random, [0, 3 * sign], 5), "0", sign) == ("1", []) for _ in range(300)]
    assert np.mean(found) >= 0.9


def test_a_gap_that_other_test_items_could_reverse_is_not_clear():
    noise = np.random.default_rng(0).normal(0, 1, 1000)
    for spread, is_clear in ((0.1, True), (1, False)):
        ours = Sample({0: 1.0, 1: 1.01, 2: 0.99}, dict.fromkeys(range(3), 1 + spread * noise))
        found = against("b", {"a": ours, "b": Sample(dict.fromkeys(range(3), 0.0), dict.fromkeys(range(3), 0 * noise))})
        assert (found["a"].holds_over_seeds, found["a"].is_clear) == (True, is_clear)


def test_the_bootstrap_equals_sacrebleus():
    random = np.random.default_rng(0)
    references = [" ".join(f"w{n}" for n in random.integers(30, size=random.integers(4, 15))) for _ in range(61)]
    systems = {
        name: [" ".join(word if random.random() > rate else "x" for word in line.split()) for line in references]
        for name, rate in (("baseline", 0.22), ("other", 0.2))
    }
    metrics = {"bleu": BLEU(), "chrf": CHRF()}
    _, expected = PairedTest(list(systems.items()), metrics, [references], "bs", 1000)()
    bleu, each_alone = Bleu("13a", []), [[each] for each in references]
    resampled = {name: bleu.resampled(lines, each_alone) for name, lines in systems.items()}
    for metric, key in (("bleu", "BLEU"), ("chrf", "chrF2")):
        baseline, other = (
            Sample({0: bleu.scores(lines, each_alone)[metric]}, {0: resampled[name][metric]})
            for name, lines in systems.items()
        )
        items = difference(other, baseline).items
        assert 0.01 < items.p == pytest.approx(expected[key][1].p_value)
        assert np.mean(other.resampled[0]) == pytest.approx(expected[key][1].mean, rel=1e-5)
        assert items.low < other.by_seed[0] - baseline.by_seed[0] < items.high
