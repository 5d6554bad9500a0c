"""Validation and test slices cut from the training data, and what given ones share with it."""

import array
import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from configs.data import LONGEST_SENTENCE
from configs.errors import UserError


class Digests(NamedTuple):
    """Of each side of each example, case and spacing aside."""

    sides_N2: np.ndarray
    too_long_N: np.ndarray


def digests_of(pairs: Iterable[tuple[str, str]], may_be_long: bool = False) -> Digests:
    most_bytes = math.inf if may_be_long else LONGEST_SENTENCE - 2
    digests, too_long = array.array("Q"), bytearray()
    for source, target in pairs:
        digests.append(first := digest(source))
        digests.append(first if target is source else digest(target))
        too_long.append(len(source.encode()) > most_bytes or len(target.encode()) > most_bytes)
    return Digests(np.asarray(digests).reshape(-1, 2), np.frombuffer(too_long, bool))


def seen_in_training(pairs: Iterable[tuple[str, str]], trained_N2: np.ndarray) -> dict[str, int]:
    """How many of `pairs` are trained on, in either direction, and how many more have only their source there.

    Args:
        pairs: The sources and targets of a validation or test set.
        trained_N2: The digests of the training pairs.

    Returns:
        The number of such `pairs`, and the number of `sources`, which includes those.
    """
    sides_N2 = digests_of(pairs).sides_N2
    alike = set(map(tuple, trained_N2[np.isin(trained_N2[:, 0], sides_N2)].tolist()))
    trained_sources = {source for source, _ in alike}
    seen = {"sources": 0, "pairs": 0}
    for source, target in sides_N2.tolist():
        is_trained = (source, target) in alike or (target, source) in alike
        seen["pairs"] += is_trained
        seen["sources"] += is_trained or source in trained_sources
    return seen


def hold_out(digests: Digests, slices: int, most: int) -> np.ndarray:
    """For each pair, the number of its slice from 1, or 0 if it stays in training.

    Pairs that share either side stay together: a held-out sentence is never one that was trained on. The choice
    depends on the text alone, not on a seed or the order of the lines. A pair that might be too long to score stays
    in training.
    """
    too_long = digests.too_long_N
    if not slices:
        return np.zeros(len(too_long), np.uint8)
    sentences, ends = np.unique(digests.sides_N2.ravel(), return_inverse=True)
    links = scipy.sparse.coo_array((np.ones(len(too_long), bool), (ends[::2], ends[1::2])), (len(sentences),) * 2)
    group_of_pair = connected_components(links, directed=False)[1][ends[::2]]

    # Ranked by a digest of all members. Their least digest would put large groups first.
    sizes = np.bincount(group_of_pair)
    rank = np.zeros(len(sizes), np.uint64)
    np.add.at(rank, group_of_pair, sentences[ends[::2]])
    wanted = max(1, min(most, len(group_of_pair) // 20))
    eligible = (sizes <= wanted) & (np.bincount(group_of_pair, too_long) == 0)
    queue = np.flatnonzero(eligible)[np.argsort(rank[eligible])]

    slice_of_group = np.zeros(len(sizes), np.uint8)
    for number in range(1, slices + 1):
        taken = np.searchsorted(np.cumsum(sizes[queue]), wanted) + 1
        slice_of_group[queue[:taken]], queue = number, queue[taken:]
    if len(np.unique(slice_of_group)) <= slices:
        raise UserError(
            f"Cannot hold out a slice of {len(group_of_pair):,} examples: nearly all share a text with others. "
            "Set data.valid."
        )
    return slice_of_group[group_of_pair]


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(text.casefold().split()).encode(), digest_size=8).digest())
