"""Scoring and generating token ids with any family, in sorted batches over all devices."""

import functools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np

from attnlab import devices, sharding
from attnlab.decoding.buckets import SHORTEST_BUCKET, one_a_row, rows_for, sorted_batches
from attnlab.decoding.queue import search_queue
from attnlab.decoding.sampling import sampling_state, with_sampling
from attnlab.decoding.search import Best, Search, advance, begin
from configs.decoding import ScoreConfig
from configs.errors import UserError
from model.positions.remapping import Draw
from model.sequences import Sequences

_SPARE_SLOTS = 4  # In the cache, for each hypothesis, beyond those of one whole output.
_CARRIED = 256  # A model with a carry scores a long text so many tokens at a time.
_QUEUED = 32  # Batches of inputs in one call of the search.


class ToScore(NamedTuple):
    source: Any  # Ids, an array of features, or None.
    inputs: Sequence[int]
    labels: Sequence[int]  # The token after each input.
    stretch: float  # See Draw.


class ToGenerate(NamedTuple):
    source: Any
    first: int  # The decoder's first input.
    limit: int
    stretch: float
    number: int  # Seeds sampling, so that equal inputs get different samples.


class Generated(NamedTuple):
    tokens: list[int]
    ended: bool
    score: float


class OtherParameters(UserError):
    """The model's code has been changed to need weights that a run does not have."""


class Batched(sharding.RowMap):
    """A function of weights and rows, in batches of the size that `decode.batch_tokens` sets."""

    def __init__(self, function: Callable[[Any, Any], Any], config: ScoreConfig) -> None:
        super().__init__(function)
        self._tokens = config.batch_tokens

    @property
    def tokens(self) -> int:
        return self._tokens or jax.device_count() * (1024 if devices.on_cpu() else 8192)

    def rows(self, count: int, slots: int) -> int:
        return rows_for(count, max(1, self.tokens // slots))

    def __call__(self, params: Any, batch: Any) -> Any:
        advice = f"while scoring or decoding. Set decode.batch_tokens below {self.tokens}, or lower any decode.beam."
        with devices.out_of_memory_advice(advice):
            try:
                return super().__call__(params, batch)
            except (flax.errors.ScopeParamNotFoundError, flax.errors.ScopeParamShapeError) as error:
                cause = str(error).partition(" (https:")[0]
                raise OtherParameters(
                    f"Today's model does not fit this run's weights: {cause} Use the code that trained it, whose "
                    "commit is in run.json."
                ) from None


class Inference:
    def __init__(self, module: Any, config: Any, end_token: int) -> None:
        self._module, self._config, self._end = module, config.decode, end_token
        self.seed, self.carries = config.seed, bool(jax.tree.leaves(jax.eval_shape(lambda: module.blank(1))))
        self.scorer = Batched(self._score_batch, config.decode)
        self.searcher = Batched(functools.partial(self._search_batch, roomy=False), config.decode)
        self.roomy_searcher = Batched(functools.partial(self._search_batch, roomy=True), config.decode)

    def token_losses(self, params: Any, items: Sequence[ToScore]) -> list[np.ndarray]:
        """Each label's negative log-probability, in float64."""
        losses = [np.zeros(0)] * len(items)
        lengths = [max(len(each.inputs), 0 if each.source is None else len(each.source)) for each in items]
        for indices, rows, slots in sorted_batches(
            lengths, self.scorer.tokens, most=_CARRIED if self.carries else None
        ):
            chosen, passes = [items[index] for index in indices], -(-max(1, lengths[indices[0]]) // slots)
            source = None if chosen[0].source is None else one_a_row([each.source for each in chosen], rows, slots)
            # A summary is far shorter than its document. One more shape is worth compiling for that.
            if slots // 4 >= max(SHORTEST_BUCKET, *(len(each.inputs) for each in chosen)):
                slots //= 4
            inputs = one_a_row([each.inputs for each in chosen], rows, passes * slots)
            labels = one_a_row([each.labels for each in chosen], rows, passes * slots).tokens
            draw = self.draw([(each.inputs if source is None else each.source, each.stretch) for each in chosen], rows)
            carry, nll_BT = jax.device_get(self._module.blank(rows)), np.zeros(labels.shape)
            for part in (np.s_[:, first : first + slots] for first in range(0, passes * slots, slots)):
                batch = source, Sequences(*(x[part] for x in inputs)), labels[part], draw, carry
                nll_BT[part], carry = self.scorer(params, batch)
            for row, index in enumerate(indices):
                losses[index] = nll_BT[row, : len(items[index].labels)]
        return losses

    def generate(
        self, params: Any, items: Sequence[ToGenerate], room_for: Callable[[int], int], count: int = 1
    ) -> list[list[Generated]]:
        """Up to `count` outputs for each item, best first.

        `room_for` gives the largest limit of any source that fits a number of slots.
        """
        outputs = self._generate(self.searcher, params, items, room_for, count)
        # Hypotheses that part early and run long can overflow the small cache. That is rare.
        lost = [index for index, each in enumerate(outputs) if math.isnan(each[0].score)]
        again = self._generate(self.roomy_searcher, params, [items[index] for index in lost], room_for, count)
        for index, each in zip(lost, again, strict=True):
            outputs[index] = each
        return outputs

    def _generate(
        self, searcher: Batched, params: Any, items: Sequence[ToGenerate], room_for: Callable[[int], int], count: int
    ) -> list[list[Generated]]:
        outputs: list[list[Generated]] = [[]] * len(items)
        # A clip of a word or two is short, and all its cost is in the encoder, which would compute the padding too.
        least = SHORTEST_BUCKET // (2 if items and isinstance(items[0].source, np.ndarray) else 1)
        lengths = [len(each.source) for each in items]
        for indices, rows, slots in sorted_batches(lengths, self.scorer.tokens, _QUEUED, least=least):
            chosen = [items[index] for index in indices]
            columns = np.array([(each.first, each.limit, self._config.seed, each.number) for each in chosen])
            first_B, limit_B, *key = sharding.pad_rows(columns.astype(np.int32), rows).T
            # A mask, whose shape tells the compiled search how many hypotheses to keep, and how much room to make.
            allowed_BKT = np.tile(np.arange(room_for(slots)) < limit_B[:, None, None], (1, count, 1))
            draw = self.draw([(each.source, each.stretch) for each in chosen], rows)
            source = one_a_row([each.source for each in chosen], rows, slots)
            best = searcher(params, (source, first_B, allowed_BKT, draw, np.stack(key, 1).astype(np.uint32)))
            for row, index in enumerate(indices):
                first, *rest = (
                    Generated(tokens[:length].tolist(), bool(ended), float(score))
                    for tokens, length, score, ended in zip(*(x[row] for x in best), strict=True)
                )
                outputs[index] = [first, *(each for each in rest if math.isfinite(each.score))]
        return outputs

    def _score_batch(self, params: Any, batch: tuple[Any, ...]) -> tuple[jax.Array, Any]:
        return self._module.apply({"params": params}, *batch, method="token_losses")

    def _search_batch(
        self, params: Any, batch: tuple[Sequences, jax.Array, jax.Array, Draw, jax.Array], roomy: bool
    ) -> Best:
        config, (_, kept, room), variables = self._config, batch[2].shape, {"params": params}
        free = config.beam * room if roomy else min(config.beam * room, room + _SPARE_SLOTS * config.beam)

        def start(inputs: Any) -> Search:
            source, first_B, allowed_BKT, draw, keys_B2 = inputs
            state = self._module.apply(variables, source, config.beam, room, draw, free, method="start")
            state = sampling_state(state, keys_B2) if config.temperature else state
            return begin(state, first_B, allowed_BKT[:, 0].sum(axis=1), room, config.beam, kept)

        def extend(state: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
            return self._module.apply(variables, state, tokens_BN, parents_BN, method="extend")

        step = with_sampling(extend, self._end, config) if config.temperature else extend
        rows = -(-max(1, self.scorer.tokens // batch[0].tokens.shape[1]) // jax.device_count())
        count = jnp.max(batch[2][:, 0, 0] * jnp.arange(1, len(batch[2]) + 1))
        return search_queue(start, lambda search: advance(search, step, self._end, config), batch, count, rows)

    def draw(self, examples: Sequence[tuple[Sequence[int], float]], rows: int) -> Draw:
        keys = [(self.seed, zlib.crc32(np.array(ids, "<i4").tobytes())) for ids, _ in examples]
        stretches = np.maximum([stretch for _, stretch in examples], 1, dtype=np.float32)
        return Draw(sharding.pad_rows(np.array(keys, np.uint32), rows), sharding.pad_rows(stretches, rows))
