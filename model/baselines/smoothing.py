"""From n-gram counts to probabilities (Chen and Goodman, 1998), all in the form of a back-off model:

    p(w | h) = a probability of its own, if h w was seen, and otherwise weight(h) · p(w | h less its first token)

Below the unigrams lies the uniform distribution.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from configs.baselines import NgramConfig
from model.baselines.ngram_counts import Grams

_RELIABLE = 5  # Katz's k: a higher count is not discounted.


class Order(NamedTuple):
    grams: Grams
    longer: Grams | None  # Those of the next order, unless this is the highest.
    lower: np.ndarray  # The probability of each gram's suffix.
    contexts: int
    choices: int  # The tokens that can be predicted.

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each context, the sum over its grams."""
        return np.bincount(self.grams.context, values, self.contexts)

    def share(self, parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
        """Each gram's part of its context's whole."""
        return _ratio(parts, wholes[self.grams.context], 0)


# Each gram's probability, and each context's weight.
Estimate = tuple[np.ndarray, np.ndarray]


def maximum_likelihood(order: Order, config: NgramConfig) -> Estimate:
    """c(h w) / c(h). Where h was never seen that is undefined, and a shorter context stands in."""
    seen = order.total(order.grams.times)
    return order.share(order.grams.times, seen), np.where(seen > 0, 0.0, 1.0)


def laplace(order: Order, config: NgramConfig) -> Estimate:
    """(c(h w) + k) / (c(h) + k V), for whole contexts. Their suffixes only pass on the uniform distribution."""
    count = order.grams.times * (order.grams.is_initial | (order.longer is None))
    added = config.add_k * order.choices
    whole = order.total(count) + added
    return order.share(count + config.add_k, whole), added / whole


def katz(order: Order, config: NgramConfig) -> Estimate:
    """Katz (1987). Small counts are discounted by Good-Turing, and what that frees goes to the unseen tokens alone."""
    count, is_seen = order.grams.times, order.grams.times > 0
    kept = count * _good_turing(count)[np.minimum(count, _RELIABLE + 1)]
    seen, all_kept, unseen = order.total(count), order.total(kept), 1 - order.total(order.lower * is_seen)
    # A context that frees nothing is counted once more, as in SRILM. One with nothing unseen keeps it all.
    whole = np.where(order.total(is_seen) == order.choices, all_kept, seen + (seen == all_kept))
    weight = _ratio(1 - all_kept / whole, np.where(whole > all_kept, unseen, 0), 1)
    return np.where(is_seen, order.share(kept, whole), weight[order.grams.context] * order.lower), weight


def kneser_ney(order: Order, config: NgramConfig) -> Estimate:
    """Interpolated and modified: (c(h w) − D) / c(h) + γ(h) p(w | h'), with a D for counts of 1, 2, and 3 or more."""
    grams, count = order.grams, order.grams.times
    if order.longer:  # A lower order counts the distinct tokens that precede a gram, if any can.
        count = np.where(grams.is_initial, count, np.bincount(order.longer.suffix, minlength=len(count)))
    discount, seen = _discounts(count)[np.minimum(count, 3)], order.total(count)
    gamma = _ratio(order.total(discount), seen, 1)
    return order.share(count - discount, seen) + gamma[grams.context] * order.lower, gamma


SMOOTHINGS: dict[str, Callable[[Order, NgramConfig], Estimate]] = {
    "none": maximum_likelihood,
    "laplace": laplace,
    "katz": katz,
    "kneser_ney": kneser_ney,
}


def smooth(orders: list[Grams], can_occur_V: np.ndarray, config: NgramConfig) -> Iterator[Estimate]:
    """For each order, from the unigrams up."""
    choices = int(can_occur_V.sum())
    probability = np.array([1 / choices])
    for grams, longer in zip(orders, [*orders[1:], None], strict=True):
        order = Order(grams, longer, probability[grams.suffix], len(probability), choices)
        probability, weight = SMOOTHINGS[config.smoothing](order, config)
        yield probability * can_occur_V[grams.token], weight


def _good_turing(count: np.ndarray) -> np.ndarray:
    """Katz's d_r for r = 0 to k + 1. Where the counts of counts are too ragged for one in (0, 1), it is 1."""
    n, r = _counts_of_counts(count, _RELIABLE + 1), np.arange(1, _RELIABLE + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        common = (_RELIABLE + 1) * n[_RELIABLE + 1] / n[1]
        d = ((r + 1) * n[r + 1] / (r * n[r]) - common) / (1 - common)
    return np.pad(np.where((d > 0) & (d < 1), d, 1), 1, constant_values=1)


def _discounts(count: np.ndarray) -> np.ndarray:
    """D for counts of 0 to 3. Where the counts of counts are too ragged for one in (0, r), it is r / 2."""
    n, r = _counts_of_counts(count, 4), np.arange(1, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        d = r - (r + 1) * n[1] / (n[1] + 2 * n[2]) * n[r + 1] / n[r]
    return np.pad(np.where((d > 0) & (d < r), d, r / 2), (1, 0))


def _counts_of_counts(count: np.ndarray, highest: int) -> np.ndarray:
    return np.bincount(count[count <= highest], minlength=highest + 1).astype(np.float64)


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), float(otherwise)), where=below > 0)
