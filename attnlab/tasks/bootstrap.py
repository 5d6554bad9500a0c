"""The bootstrap over test items (Koehn, 2004). Every run gets the same resamples, which is what pairs them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_RESAMPLES = 1000
_SEED = 12345  # sacreBLEU's, so that the resamples are those of its own test.


def resamples(count: int) -> Iterator[np.ndarray]:
    """How many times each item is drawn."""
    random = np.random.default_rng(_SEED)
    return (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES))


def resampled_sums(statistics: Any) -> np.ndarray:
    """From a row of additive statistics for each item, their sums over each resample."""
    rows = np.asarray(statistics, np.float64)
    return np.stack([times @ rows for times in resamples(len(rows))])
