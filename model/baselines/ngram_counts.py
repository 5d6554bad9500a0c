"""Counting the n-grams of a text by sorting. Each is numbered by its place among those of its order."""

from typing import NamedTuple

import numpy as np


class Grams(NamedTuple):
    """The distinct n-grams of one order, sorted by context and then by token. Unigrams are the whole vocabulary."""

    context: np.ndarray  # All but the last token, as the number of an (n - 1)-gram.
    token: np.ndarray
    times: np.ndarray
    suffix: np.ndarray  # All but the first token, as the number of an (n - 1)-gram.
    is_initial: np.ndarray  # Whether its context begins with the start token, so that nothing can precede it.


def count_grams(inputs: np.ndarray, labels: np.ndarray, start: int, vocab_size: int, order: int) -> list[Grams]:
    """`labels[i]` follows `inputs[i]`, which is `labels[i - 1]` unless it is `start`. No context reaches past that."""
    nothing = np.zeros(vocab_size, np.int32)
    orders = [Grams(nothing, np.arange(vocab_size), np.bincount(labels, minlength=vocab_size), nothing, nothing > 0)]
    # For each label with enough context: its place, its context's number, and that of the shorter gram that it ends.
    places, context, shorter = np.arange(len(labels)), inputs, labels
    is_initial = np.arange(vocab_size) == start
    for _ in range(order - 1):
        keys = context.astype(np.int64) * vocab_size + labels[places]
        keys, number, count = np.unique(keys, return_inverse=True, return_counts=True)
        suffix = np.empty(len(keys), np.int32)
        suffix[number] = shorter
        contexts, tokens = (each.astype(np.int32) for each in np.divmod(keys, vocab_size))
        is_initial = is_initial[contexts]
        orders.append(Grams(contexts, tokens, count, suffix, is_initial))
        goes_on = (np.diff(places) == 1) & (inputs[places[1:]] != start)
        places, context, shorter = places[1:][goes_on], number[:-1][goes_on], number[1:][goes_on]
    return orders
