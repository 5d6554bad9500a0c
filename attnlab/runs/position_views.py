"""What a run's positional encodings do, found through their hooks. So a user's own encoding needs no code here."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from attnlab.runs.views import PositionView
from attnlab.runs.watching import Watched, Watcher
from attnlab.tasks.base import Task, require_examples
from configs.errors import UserError
from configs.models import AttentionConfig
from model.encoding import Encoding
from model.positions.base import Position

_EXAMPLES = 32
_LONGEST = 512


def position_views(task: Task, params: Any, examples: Sequence[Any]) -> dict[str, PositionView]:
    """By stack. Attention is measured on a few examples, with their references as the decoder's input."""
    model = task.config.model
    if not isinstance(model, AttentionConfig):
        raise UserError(f"model.family={model.family} has no positional encoding over a sequence to show.")
    encodings, watch = task.module.encodings(), Watcher(task, params)
    lengths = {
        name: min(2 * _trained(each), each.position.max_length or _LONGEST, _LONGEST)
        for name, each in encodings.items()
    }
    tallies = {name: _Tally(length) for name, length in lengths.items()}
    spaced = examples[:: math.ceil(len(examples) / _EXAMPLES) or 1]  # A set may be sorted by length.
    for watched in map(watch, filter(None, (task.forward_pass(*task.as_input(example)) for example in spaced))):
        for name, tally in tallies.items():
            tally.add(watched[name])

    def probe(bound: Any) -> dict[str, Any]:
        return {name: [_probe(each, n) for each in getattr(bound, name).positions] for name, n in lengths.items()}

    probes, views = jax.device_get(jax.jit(lambda x: task.module.apply({"params": x}, method=probe))(params)), {}
    for name in sorted(encodings, reverse=True):
        position, tally, length = encodings[name].position, tallies[name], lengths[name]
        require_examples(tally.queries)
        tables, biases, similarities = zip(*probes[name], strict=True)
        shown = slice(length if position.site.causal else None)
        is_measured = position.has_score_hook

        def of_layers(curves: Any, position: Position = position, shown: slice = shown) -> np.ndarray:
            return np.broadcast_to(curves, (position.site.layers, *np.shape(curves)[1:]))[..., shown]

        views[name] = PositionView(
            model.position_paths.get(f"model.{name}_position", model.position),
            _trained(encodings[name]),
            tables[0] if tables[0].any() else None,
            np.arange(1 - length, length)[shown],
            of_layers(tally.mean_bias()) if is_measured else None if biases[0] is None else of_layers(biases),
            is_measured,
            of_layers(similarities) if type(position).qk is not Position.qk else None,
            tally.distance_LH / tally.queries,
        )
    return views


def _trained(encoding: Encoding) -> int:
    """Where ids are remapped, the hooks see ids, and training has drawn from all of them."""
    site = encoding.position.site
    return site.max_length if encoding.remapping else site.trained_length


def _probe(position: Position, length: int) -> tuple[jax.Array, jax.Array | None, jax.Array]:
    """The table, and by offset the bias and the similarity. The last query looks back, and the first ahead."""
    site, positions_1T = position.site, jnp.arange(length)[None]
    zeros_1TD, head = jnp.zeros((1, length, site.width)), jnp.arange(site.heads)[None, :, None, None]
    key_N = jnp.concatenate([jnp.arange(length), jnp.arange(1, length)])
    query_N = jnp.where(jnp.arange(len(key_N)) < length, length - 1, 0)
    bias = position.bias(position.bias_params(), query_N[None, None, None], key_N[None, None, None], head)
    ones = (jnp.ones((1, heads, length, site.key_size)) for heads in (site.heads, site.key_heads))
    [query_HTK], [key_HTK] = position.qk(next(ones), next(ones), zeros_1TD, positions_1T)
    key_HTK = jnp.repeat(key_HTK, site.heads // site.key_heads, axis=0)
    return (
        position.embed(zeros_1TD, positions_1T)[0],
        None if bias is None else jnp.broadcast_to(bias, (1, site.heads, 1, len(key_N)))[0, :, 0],
        (query_HTK[:, query_N] * key_HTK[:, key_N]).sum(axis=-1) * site.key_size**-0.5,
    )


class _Tally:
    """Sums over the examples."""

    def __init__(self, length: int) -> None:
        self.queries, self._offsets = 0, np.arange(1 - length, length)
        self.distance_LH: Any = 0
        self._bias_LHN: Any = 0
        self._pairs_N: Any = 0

    def add(self, watched: Watched) -> None:
        tokens = np.arange(watched.weights_LHTS.shape[-1])
        self.queries += len(tokens)
        self.distance_LH += np.tensordot(watched.weights_LHTS, np.abs(tokens - tokens[:, None]))
        if watched.bias_LHTS is not None:
            self._bias_LHN += np.stack([watched.bias_LHTS.trace(offset, 2, 3) for offset in self._offsets], axis=-1)
            self._pairs_N += np.maximum(len(tokens) - np.abs(self._offsets), 0)

    def mean_bias(self) -> np.ndarray:
        return self._bias_LHN / np.where(self._pairs_N, self._pairs_N, np.nan)
