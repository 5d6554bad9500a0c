"""Intervals over seeds, differences between variants, and which of them to believe."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # Half the 95% interval. One seed gives none.


class Sample(NamedTuple):
    """One variant's scores."""

    by_seed: Mapping[int, float]
    resampled: Mapping[int, Sequence[float]] | None = None  # Each seed's, on the bootstrap's resamples of test items.


class ItemTest(NamedTuple):
    """The paired bootstrap. It sees the noise of the test set, and not that of training."""

    low: float
    high: float
    p: float


@dataclasses.dataclass(frozen=True)
class Difference:
    estimate: Estimate
    paired: bool  # False where the two share fewer than two seeds.
    p: float | None
    items: ItemTest | None
    p_holm: float | None = None

    @property
    def holds_over_seeds(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def is_clear(self) -> bool:
        """Whether neither other seeds nor other test items are likely to reverse it."""
        return self.holds_over_seeds and not (self.items and self.items.low <= 0 <= self.items.high)


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, with Student's t interval."""
    return Estimate(float(np.mean(values)), _margin(_variance_of_mean(values), len(values) - 1))


def difference(ours: Sample, theirs: Sample) -> Difference:
    """`ours` less `theirs`: the paired t test on the seeds that they share, or else Welch's on all."""
    shared = [seed for seed in ours.by_seed if seed in theirs.by_seed]
    paired = len(shared) > 1 or ours.by_seed.keys() == theirs.by_seed.keys()
    seeds = [shared if paired else list(each.by_seed) for each in (ours, theirs)]
    a, b = (np.array([each.by_seed[seed] for seed in its]) for each, its in zip((ours, theirs), seeds, strict=True))
    mean = float(a.mean() - b.mean())
    if paired:
        variance, freedom = _variance_of_mean(a - b), len(a) - 1.0
    elif min(len(a), len(b)) > 1:
        variance = (va := _variance_of_mean(a)) + (vb := _variance_of_mean(b))
        freedom = variance**2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1)) if variance else 1.0
    else:
        variance = freedom = 0.0
    p = None
    if freedom:
        p = float(2 * stdtr(freedom, -abs(mean) / variance**0.5)) if variance else float(mean == 0)
    items = None
    if ours.resampled and theirs.resampled:
        here = np.mean([ours.resampled[seed] for seed in seeds[0]], axis=0)
        items = _item_test(here - np.mean([theirs.resampled[seed] for seed in seeds[1]], axis=0), mean)
    return Difference(Estimate(mean, _margin(variance, freedom)), paired, p, items)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm (1979). Rejecting where these are below alpha makes any false claim at most that likely."""
    order = np.argsort(p_values, kind="stable")
    ascending = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(ascending, 1)[np.argsort(order)].tolist()


def against(reference: str, samples: Mapping[str, Sample]) -> dict[str, Difference]:
    """Each other variant less the reference, corrected for their number."""
    found = {name: difference(sample, samples[reference]) for name, sample in samples.items() if name != reference}
    tested = {name: each.p for name, each in found.items() if each.p is not None}
    corrected = dict(zip(tested, holm(list(tested.values())), strict=True))
    return {name: dataclasses.replace(each, p_holm=corrected.get(name)) for name, each in found.items()}


def leader_and_rivals(samples: Mapping[str, Sample], baseline: str, sign: int) -> tuple[str, list[str]]:
    """The variant with the best mean, and those that it does not clearly beat. With none, it is the winner."""
    leader = max(samples, key=lambda name: sign * np.mean(list(samples[name].by_seed.values())))
    beaten = {name: d.is_clear and sign * d.estimate.mean < 0 for name, d in against(leader, samples).items()}
    if baseline in beaten:  # That pair is in the table of differences, and must not get two verdicts.
        over_baseline = against(baseline, samples)[leader]
        beaten[baseline] = over_baseline.is_clear and sign * over_baseline.estimate.mean > 0
    return leader, [name for name, is_beaten in beaten.items() if not is_beaten]


def _variance_of_mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values) if len(values) > 1 else 0.0


def _margin(variance: float, freedom: float) -> float | None:
    return float(stdtrit(freedom, 1 - ALPHA / 2)) * variance**0.5 if freedom else None


def _item_test(differences: np.ndarray, observed: float) -> ItemTest:
    """The percentile interval, and the p value as sacreBLEU computes it."""
    low, high = np.quantile(differences, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    by_chance = abs(differences) - abs(differences).mean()
    return ItemTest(low, high, float(((by_chance >= abs(observed)).sum() + 1) / (len(differences) + 1)))
