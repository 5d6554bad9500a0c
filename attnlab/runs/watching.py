"""The attention weights of a forward pass, by token and by word."""

import collections
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from attnlab.data.images import place_names
from attnlab.data.vocabulary import Vocabulary
from attnlab.data.words import Unit, Word, words
from attnlab.runs.views import AttentionMap
from attnlab.tasks.base import Pass, Task
from configs.errors import UserError
from configs.models import SwinConfig

_MOST_WEIGHTS = 2**28  # For one input, padding included. They take a gigabyte.


class Watched(NamedTuple):
    """One kind of attention. Queries and keys are ids or names, and may list more than the weights have."""

    weights_LHTS: np.ndarray
    bias_LHTS: np.ndarray | None  # What the positional encoding added to the scores.
    queries: list[Any]
    keys: list[Any]


class Watcher:
    def __init__(self, task: Task, params: Any) -> None:
        if not task.config.model.has_attention:
            raise UserError("This model has no attention to show.")
        self._is_swin, self._params = isinstance(task.config.model, SwinConfig), params
        self._call = jax.jit(lambda params, *x: task.module.apply({"params": params}, *x, mutable="intermediates")[1])

    def __call__(self, watched: Pass) -> dict[str, Watched]:
        """By kind: `encoder`, `decoder` and `cross`, or for Swin `stage_0`, `stage_1` and so on."""
        shapes = flatten_dict(self._call.eval_shape(self._params, *watched.arguments))
        if (count := sum(x.size for path, [x] in shapes.items() if path[-1] == "weights")) > _MOST_WEIGHTS:
            raise UserError(f"An input has {count:,} attention weights, and the limit is {_MOST_WEIGHTS:,}.")
        sown = _by_kind(jax.device_get(self._call(self._params, *watched.arguments))["intermediates"])
        source, target, found = list(watched.source), list(watched.target), {}
        for kind, (weights_LBHTS, bias_LBHTS) in sown.items():
            if self._is_swin:  # Each row is a window.
                places = place_names(*[math.isqrt(weights_LBHTS.shape[-1])] * 2)
                found[kind] = Watched(weights_LBHTS.mean(axis=1), None, places, places)
            elif kind == "cross":  # A query is named after the token that it goes on to write.
                found[kind] = Watched(
                    weights_LBHTS[:, 0, :, : len(target) - 1, : len(source)], None, target[1:], source
                )
            else:
                text = source if kind == "encoder" else target if "cross" in sown else source + target
                [real] = weights_LBHTS[0, 0, 0].any(axis=-1).nonzero()
                part = np.s_[:, 0, :, real[0] : real[-1] + 1, real[0] : real[-1] + 1]
                found[kind] = Watched(weights_LBHTS[part], None if bias_LBHTS is None else bias_LBHTS[part], text, text)
        return found


def attention_map(watched: Watched, vocabulary: Vocabulary, by: Unit) -> AttentionMap:
    """A word gets the sum of what its tokens get, and gives the mean of what they give (Clark et al., 2019)."""
    _, _, rows, columns = watched.weights_LHTS.shape
    queries, query_starts = _grouped(watched.queries, rows, vocabulary, by)
    keys, key_starts = _grouped(watched.keys, columns, vocabulary, by)
    summed = np.add.reduceat(np.add.reduceat(watched.weights_LHTS, key_starts, axis=3), query_starts, axis=2)
    return AttentionMap(summed / np.diff(query_starts, append=rows)[:, None].astype(np.float32), queries, keys)


def _grouped(positions: Sequence[Any], count: int, vocabulary: Vocabulary, by: Unit) -> tuple[list[str], np.ndarray]:
    """The words that begin among the first `count` positions, and where each does."""
    found = [Word(name, 1) for name in positions] if isinstance(positions[0], str) else words(vocabulary, positions, by)
    starts = np.cumsum([0, *(word.tokens for word in found)])
    return [word.text for word in found[: (starts < count).sum()]], starts[starts < count]


def _by_kind(intermediates: Any) -> dict[str, tuple[Any, Any]]:
    """Weights and any bias, with the layers stacked."""
    arrays: dict[tuple[str, str], dict[int, np.ndarray]] = collections.defaultdict(dict)
    for path, [array] in flatten_dict(intermediates).items():
        layer = re.fullmatch(r"layers_(\d+)", path[1])  # A recurrent decoder has one attention, to its source.
        if array is not None:
            arrays[path[0] if "self_attention" in path else "cross", path[-1]][int(layer[1]) if layer else 0] = array
    stacked = {key: np.stack([each[n] for n in sorted(each)], dtype=np.float32) for key, each in arrays.items()}
    kinds = sorted({kind for kind, _ in stacked}, key=lambda kind: ({"decoder": 1, "cross": 2}.get(kind, 0), kind))
    return {kind: (stacked[kind, "weights"], stacked.get((kind, "bias"))) for kind in kinds}
