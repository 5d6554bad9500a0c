"""Validation and test slices cut from the training data."""

import array
import hashlib
from collections.abc import Iterable

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from configs.data import LONGEST_SENTENCE
from configs.errors import UserError


def hold_out(
    pairs: Iterable[tuple[str, str]], slices: int, most: int, most_bytes: float = LONGEST_SENTENCE - 2
) -> np.ndarray:
    """For each pair, the number of its slice from 1, or 0 if it stays in training.

    Pairs that share either side, case and spacing aside, stay together: a held-out sentence is never one that was
    trained on. The choice depends on the text alone, not on a seed or the order of the lines. A pair with a side of
    more than `most_bytes` might be too long to score, and stays in training.
    """
    digests, too_long = array.array("Q"), bytearray()
    for pair in pairs:
        digests.extend(map(_digest, pair))
        too_long.append(max(len(side.encode()) for side in pair) > most_bytes)
    sentences, ends = np.unique(np.asarray(digests), return_inverse=True)
    links = scipy.sparse.coo_array((np.ones(len(too_long), bool), (ends[::2], ends[1::2])), (len(sentences),) * 2)
    group_of_pair = connected_components(links, directed=False)[1][ends[::2]]

    # Ranked by a digest of all members. Their least digest would put large groups first.
    sizes = np.bincount(group_of_pair)
    rank = np.zeros(len(sizes), np.uint64)
    np.add.at(rank, group_of_pair, sentences[ends[::2]])
    wanted = max(1, min(most, len(group_of_pair) // 20))
    eligible = (sizes <= wanted) & (np.bincount(group_of_pair, np.frombuffer(too_long, bool)) == 0)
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


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(text.casefold().split()).encode(), digest_size=8).digest())
