"""The bootstrap over test items (Koehn, 2004). Every run gets the same resamples, which is what pairs them."""

from typing import Any

import numpy as np

_RESAMPLES = 1000
_SEED = 12345  # sacreBLEU's, so that the resamples are those of its own test.


def resampled_sums(statistics: Any) -> np.ndarray:
    """From a row of additive statistics for each item, their sums over each resample."""
    rows, random = np.asarray(statistics, np.float64), np.random.default_rng(_SEED)
    draws = (np.bincount(random.integers(len(rows), size=len(rows)), minlength=len(rows)) for _ in range(_RESAMPLES))
    return np.stack([times @ rows for times in draws])
