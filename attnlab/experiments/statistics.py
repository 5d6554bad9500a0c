"""Intervals over seeds, differences between variants, and which of them to believe."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
_ROUNDING = 1e-9  # Scores that differ by less, relative to their size, are equal.


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # Half the 95% interval. One seed gives none, nor do seeds that all score the same.


class Sample(NamedTuple):
    """One variant's scores."""

    by_seed: Mapping[int, float]
    resampled: Mapping[int, Sequence[float]] | None = None  # Each seed's, on the bootstrap's resamples of test items.
    is_seeded: bool = True  # A counted model is not: its one run stands for every seed.

    @property
    def is_constant(self) -> bool:
        """Whether the seed is known to make no difference, to the score or to any resample of it."""
        if not self.is_seeded:
            return True
        first, *others = self.by_seed
        if not others or _varies(list(self.by_seed.values())):
            return False
        resampled = self.resampled
        return not resampled or all(np.allclose(resampled[n], resampled[first], _ROUNDING, 0) for n in others)


class ItemTest(NamedTuple):
    """The paired bootstrap. It sees the noise of the test set, and not that of training."""

    low: float
    high: float
    p: float


@dataclasses.dataclass(frozen=True)
class Difference:
    estimate: Estimate
    paired: bool  # False where Welch's test stands in, as when the two share fewer than two seeds.
    p: float | None  # Over seeds. None where they are too few, or show no spread to test against.
    items: ItemTest | None
    p_holm: float | None = None
    is_constant: bool = False  # The seed changes neither variant's score, so the test set is the only noise.
    items_p_holm: float | None = None  # Only then.

    @property
    def holds_over_seeds(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def is_clear(self) -> bool:
        """Whether neither other seeds nor other test items are likely to reverse it."""
        if self.estimate.mean == 0 or (self.items and self.items.low <= 0 <= self.items.high):
            return False
        if self.is_constant:
            return self.items_p_holm is not None and self.items_p_holm < ALPHA
        return self.holds_over_seeds


def is_tie(a: float, b: float) -> bool:
    """Whether two scores differ by no more than rounding."""
    return math.isclose(a, b, rel_tol=_ROUNDING)


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, with Student's t interval."""
    margin = _margin(_variance_of_mean(values), len(values) - 1) if _varies(values) else None
    return Estimate(float(np.mean(values)), margin)


def difference(ours: Sample, theirs: Sample) -> Difference:
    """`ours` less `theirs`: the paired t test on the seeds that they share, or else Welch's on all."""
    if not ours.is_seeded:
        ours = _for_seeds(ours, list(theirs.by_seed))
    if not theirs.is_seeded:
        theirs = _for_seeds(theirs, list(ours.by_seed))
    shared = [seed for seed in ours.by_seed if seed in theirs.by_seed]
    paired = len(shared) > 1 or ours.by_seed.keys() == theirs.by_seed.keys()
    our_seeds = shared if paired else list(ours.by_seed)
    their_seeds = shared if paired else list(theirs.by_seed)
    a = np.array([ours.by_seed[seed] for seed in our_seeds])
    b = np.array([theirs.by_seed[seed] for seed in their_seeds])
    mean = 0.0 if is_tie(a.mean(), b.mean()) else float(a.mean() - b.mean())

    spread = _paired_spread(a, b) if paired else _welch_spread(a, b)
    if not spread and mean and (spread := _welch_spread(a, b)):
        # Scores that count items can differ by the same amount under each seed by chance, which proves no certainty.
        paired = False
    p = margin = None
    if spread:
        variance, freedom = spread
        p = float(2 * stdtr(freedom, -abs(mean) / variance**0.5))
        margin = _margin(variance, freedom)
    items = None
    if ours.resampled and theirs.resampled:
        here = np.mean([ours.resampled[seed] for seed in our_seeds], axis=0)
        there = np.mean([theirs.resampled[seed] for seed in their_seeds], axis=0)
        items = _item_test(here - there, mean)
    return Difference(Estimate(mean, margin), paired, p, items, is_constant=ours.is_constant and theirs.is_constant)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm (1979). Rejecting where these are below alpha makes any false claim at most that likely."""
    order = np.argsort(p_values, kind="stable")
    ascending = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(ascending, 1)[np.argsort(order)].tolist()


def against(reference: str, samples: Mapping[str, Sample]) -> dict[str, Difference]:
    """Each other variant less the reference, corrected for their number."""
    found = {name: difference(sample, samples[reference]) for name, sample in samples.items() if name != reference}
    over_seeds = {name: gap.p for name, gap in found.items() if gap.p is not None}
    over_items = {name: gap.items.p for name, gap in found.items() if gap.is_constant and gap.items}
    tested = over_seeds | over_items
    for name, p in zip(tested, holm(list(tested.values())), strict=True):
        if name in over_items:
            found[name] = dataclasses.replace(found[name], items_p_holm=p)
        else:
            found[name] = dataclasses.replace(found[name], p_holm=p)
    return found


def leader_and_rivals(samples: Mapping[str, Sample], baseline: str, sign: int) -> tuple[str, list[str]]:
    """The variant with the best mean, and those that it does not clearly beat. With none, it is the winner."""
    leader = max(samples, key=lambda name: sign * np.mean(list(samples[name].by_seed.values())))
    beaten = {name: d.is_clear and sign * d.estimate.mean < 0 for name, d in against(leader, samples).items()}
    if baseline in beaten:  # That pair is in the table of differences, and must not get two verdicts.
        over_baseline = against(baseline, samples)[leader]
        beaten[baseline] = over_baseline.is_clear and sign * over_baseline.estimate.mean > 0
    return leader, [name for name, is_beaten in beaten.items() if not is_beaten]


def _for_seeds(sample: Sample, seeds: Sequence[int]) -> Sample:
    """A model that has no seed, as if it had been run under these."""
    own = next(iter(sample.by_seed))
    resampled = dict.fromkeys(seeds, sample.resampled[own]) if sample.resampled else None
    return sample._replace(by_seed=dict.fromkeys(seeds, sample.by_seed[own]), resampled=resampled)


def _paired_spread(a: np.ndarray, b: np.ndarray) -> tuple[float, float] | None:
    """The variance of the mean difference and its degrees of freedom. None if every seed has the same difference."""
    if np.ptp(a - b) <= 2 * _ROUNDING * np.abs([a, b]).max():
        return None
    return _variance_of_mean(a - b), len(a) - 1


def _welch_spread(a: np.ndarray, b: np.ndarray) -> tuple[float, float] | None:
    if min(len(a), len(b)) < 2 or not (_varies(a) or _varies(b)):
        return None
    of_a = _variance_of_mean(a)
    of_b = _variance_of_mean(b)
    return of_a + of_b, (of_a + of_b) ** 2 / (of_a**2 / (len(a) - 1) + of_b**2 / (len(b) - 1))


def _varies(values: Sequence[float] | np.ndarray) -> bool:
    return not is_tie(min(values), max(values))


def _variance_of_mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values)


def _margin(variance: float, freedom: float) -> float:
    return float(stdtrit(freedom, 1 - ALPHA / 2)) * variance**0.5


def _item_test(differences: np.ndarray, observed: float) -> ItemTest:
    """The percentile interval, and the p value as sacreBLEU computes it."""
    low, high = np.quantile(differences, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    by_chance = abs(differences) - abs(differences).mean()
    return ItemTest(low, high, float(((by_chance >= abs(observed)).sum() + 1) / (len(differences) + 1)))
