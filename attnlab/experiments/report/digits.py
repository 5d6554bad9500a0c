"""Writing scores with enough digits that what differs looks different."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from attnlab.experiments.comparison import Comparison
from attnlab.experiments.statistics import Estimate, is_tie
from configs.metrics import METRICS

_MOST_DECIMALS = 10


class Digits(NamedTuple):
    """How the numbers of one column or sentence are written."""

    decimals: int

    def number(self, value: float, signed: bool = False) -> str:
        return format(value, f"{'+' if signed else ''}z.{self.decimals}f")

    def with_interval(self, score: Estimate | None, signed: bool = False) -> str:
        if score is None:
            return "-"
        return self.number(score.mean, signed) + ("" if score.margin is None else f" ± {self.number(score.margin)}")


def digits_for(metric: str, scores: Iterable[float], amounts: Iterable[float | None] = ()) -> Digits:
    """The metric's usual decimals, or more: until unequal `scores` differ, and none of `amounts` is rounded to 0."""
    gaps = [high - low for low, high in itertools.pairwise(sorted(scores)) if not is_tie(low, high)]
    smallest = min((abs(amount) for amount in (*gaps, *amounts) if amount), default=1)
    needed = math.ceil(-math.log10(smallest) - 1e-6)  # A gap of 0.01 may come out a hair smaller.
    return Digits(max(METRICS[metric].decimals, min(needed, _MOST_DECIMALS)))


def digits_of(comparison: Comparison, metric: str, length: str | None = None) -> Digits:
    """For the variants' scores in `metric`, overall or at a `length`, and for any differences between them."""
    scores = [score for standing in comparison.scored if (score := standing.score(metric, length))]
    amounts = [score.margin for score in scores]
    if metric == comparison.metric and length is None:
        for standing in comparison.scored:
            amounts += standing.difference.estimate if standing.difference else ()
    return digits_for(metric, [score.mean for score in scores], amounts)
