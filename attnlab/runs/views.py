"""What looking into a model gives. Drawing these needs no JAX."""

from typing import NamedTuple

import numpy as np


class AttentionMap(NamedTuple):
    weights: np.ndarray  # [layers, heads, queries, keys]
    queries: list[str]
    keys: list[str]


class Attention(NamedTuple):
    """Of one input."""

    input: str
    output: str
    maps: dict[str, AttentionMap]  # Those of `encoder`, `decoder` and `cross` that the model has.


class PositionView(NamedTuple):
    """Of one stack. Tables and curves reach to twice the trained length, if the encoding can, and at most to 512."""

    encoding: str
    trained_length: int
    table: np.ndarray | None  # [positions, width]: what is added to the input.
    offsets: np.ndarray  # A key's position less its query's.
    # [layers, heads, offsets]: what is added to the scaled scores. If that depends on content, it is the mean over
    # the examples, and NaN at an offset that they lack.
    bias: np.ndarray | None
    bias_is_measured: bool
    # [layers, heads, offsets]: for an encoding that changes queries and keys, their score if both start as all ones.
    similarity: np.ndarray | None
    mean_distance: np.ndarray  # [layers, heads]: in tokens, between a query and what it attends to.
