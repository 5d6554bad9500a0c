"""The inputs of one attention, as every kernel takes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from model.bias import Bias
from model.dropout import Noise
from model.sequences import Mask


class Problem(NamedTuple):
    query_BHTK: jax.Array
    key_BHSK: jax.Array  # Keys and values may have fewer heads.
    value_BHSV: jax.Array
    d_k: int
    mask: Mask
    noise: Noise | None = None  # For dropout on the weights,
    place: tuple[str, ...] = ()  # which also depends on the place in the model,
    numbering: Any = None  # and, if this is part of a larger problem, on the weights' indices in that.
    bias: Bias = Bias()


Solve = Callable[[Problem], jax.Array]
