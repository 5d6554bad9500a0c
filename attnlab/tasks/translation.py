"""Translation: from one sequence of text to another."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import devices
from attnlab.data.batches import PackedBatches
from attnlab.data.corpus import Corpus, prepare
from attnlab.data.packing import first_fit
from attnlab.data.sources import Pair
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.decoding.buckets import buckets, rows_per_batch, sorted_batches
from attnlab.decoding.search import Best, search
from attnlab.tasks.text_metrics import text_metrics
from configs.errors import UserError
from configs.schema import LONGEST_SENTENCE, Config
from model.compute import Compute
from model.dropout import Noise
from model.families import FAMILIES
from model.kernels.cross_entropy import lean_cross_entropy
from model.sequences import Sequences, shift_right

Batch = tuple[Sequences, ...]  # Source and target.


class Prediction(NamedTuple):
    text: str
    cut: bool = False  # The output reached its length limit without an end token.


class Score(NamedTuple):
    log_probability: float  # Of the target given the source, in nats.
    tokens: int  # In the target, its end token included.


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    outputs: list[str]  # One for each pair.


class Translation:
    prepare = staticmethod(prepare)

    def __init__(self, config: Config, vocabulary: Vocabulary, compute: Compute) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.module = FAMILIES[config.model.family](config.model, vocabulary.size, config.data.max_length, compute)
        self._max_source, self._max_target = self.module.max_lengths()
        self._token_losses = devices.RowMap(lambda params, batch: self._cross_entropy(params, batch, None, 0.0)[1])
        self._search = devices.RowMap(self._search_batch)

    @staticmethod
    def check(config: Config) -> None:
        """Refuses a model that cannot be built, before any time goes into data."""
        FAMILIES[config.model.family](config.model, config.data.vocab_size, config.data.max_length).max_lengths()

    def init(self, seed: int) -> Any:
        """Initial weights. Flax derives each one's key from the seed and its path, whatever else the model holds."""
        row = Sequences(*[jax.ShapeDtypeStruct((1, 1), jnp.int32)] * 3)
        return self.module.lazy_init(jax.random.key(seed), row, row)["params"]

    def batches(self, corpus: Corpus) -> PackedBatches:
        """The training batches. Refuses, before training starts, any sentence of the corpus that cannot be read."""
        for side, limit, name in zip(corpus.sides, (self._max_source, self._max_target), Pair._fields, strict=True):
            _check_length(int(side.lengths.max()), limit, f"The longest training {name}")
        for split, pairs in corpus.examples.items():
            self._encode_pairs(pairs, f"{split} pair")
        return PackedBatches(corpus.sides, self.config.train.batch_tokens, self.config.seed)

    def loss(
        self, params: Any, carry: Any, batch: Batch, keys_B2: jax.Array, hyper: Mapping[str, jax.Array]
    ) -> tuple[dict[str, jax.Array], Any]:
        """Sums over the batch's target tokens. `objective` is what training minimises; `loss` is unsmoothed."""
        noise = Noise(keys_B2, hyper["model.dropout"])
        smoothed_BT, nll_BT = self._cross_entropy(params, batch, noise, hyper["train.label_smoothing"])
        tokens = (batch[1].segments > 0).sum(dtype=jnp.float32)
        return {"objective": smoothed_BT.sum(), "loss": nll_BT.sum(), "tokens": tokens}, carry

    def score(self, params: Any, pairs: Sequence[Pair]) -> list[Score]:
        sides = [TokenArray.of(side) for side in self._encode_pairs(pairs, "pair")]
        nll = np.zeros(len(pairs))
        sizes = np.stack([side.lengths for side in sides], axis=1)
        for slots, members in buckets(sizes.max(axis=1), shortest=64):
            rows = first_fit(sizes, members, np.array([slots, slots]))
            size = rows_per_batch(len(rows), slots, self._batch_tokens)
            for first in range(0, len(rows), size):
                chosen = np.arange(first, min(first + size, len(rows)))
                batch = jax.tree.map(lambda x, size=size: devices.pad_rows(x, size), rows.gather(sides, chosen))
                examples = rows.members(chosen)[0]
                lengths = sides[1].lengths[examples]
                token_nll = self._run(self._token_losses, params, batch)[batch[1].segments > 0]
                nll[examples] = np.add.reduceat(token_nll.astype(np.float64), np.cumsum(lengths) - lengths)
        return [Score(-loss, tokens) for loss, tokens in zip(nll.tolist(), sides[1].lengths.tolist(), strict=True)]

    def predict(self, params: Any, texts: Sequence[str], first_line: int = 1) -> list[Prediction]:
        """One line for each text. A blank text gets a blank line."""
        texts = [text.strip() for text in texts]
        encoded = self._encode(texts, self._max_source, "Line", first_line)
        filled = [index for index, text in enumerate(texts) if text]
        predictions = [Prediction("")] * len(texts)
        for indices, source in sorted_batches([encoded[index] for index in filled], self._batch_tokens):
            lengths = source.segments.sum(axis=1)
            limits = np.where(lengths > 0, self._output_limit(lengths), 0).astype(np.int32)
            best: Best = self._run(self._search, params, (source, limits))
            outputs = self.vocabulary.decode(
                ids[:n].tolist() for ids, n in zip(best.tokens_BT, best.length_B, strict=True)
            )
            for row, index in enumerate(indices):
                # A byte-level vocabulary can emit line breaks.
                predictions[filled[index]] = Prediction(
                    " ".join(outputs[row].splitlines()).strip(), not best.ended_B[row]
                )
        return predictions

    def evaluate(self, params: Any, pairs: Sequence[Pair]) -> Evaluation:
        """Scores every pair. A line that is blank on both sides is no example, but keeps its place in the outputs."""
        examples = [index for index, pair in enumerate(pairs) if any(pair)]
        if not examples:
            raise UserError("The data to score is empty.")
        scored = self.score(params, pairs)
        predictions = self.predict(params, [pair.source for pair in pairs])
        tokens = sum(scored[index].tokens for index in examples)
        loss = -sum(scored[index].log_probability for index in examples) / tokens
        # Past exp(700) a float overflows, and JSON has no infinity.
        scores = {"examples": len(examples), "tokens": tokens, "loss": loss, "perplexity": math.exp(min(loss, 700))}
        scores |= text_metrics(
            [predictions[index].text for index in examples],
            [" ".join(pairs[index].target.splitlines()) for index in examples],
            self.config.decode.bleu_tokenizer,
        )
        scores["truncated"] = sum(prediction.cut for prediction in predictions)
        return Evaluation(scores, [prediction.text for prediction in predictions])

    def _cross_entropy(
        self, params: Any, batch: Batch, noise: Noise | None, smoothing: jax.Array | float
    ) -> list[jax.Array]:
        source, target = batch
        logits_BTV = self.module.apply({"params": params}, source, shift_right(target, self.vocabulary.start), noise)
        losses = lean_cross_entropy(logits_BTV, target.tokens, smoothing)
        return [jnp.where(target.segments > 0, loss_BT, 0) for loss_BT in losses]

    def _search_batch(self, params: Any, batch: tuple[Sequences, jax.Array]) -> Best:
        source, limit_B = batch
        model, config = self.module.bind({"params": params}), self.config.decode
        room = int(self._output_limit(np.array(source.tokens.shape[1])))
        state = model.start(source, config.beam, room)

        def extend(state: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
            return self.module.apply({"params": params}, state, tokens_BN, parents_BN, method="extend")

        return search(extend, state, limit_B, room, self.vocabulary.start, self.vocabulary.end, config)

    def _output_limit(self, source_lengths: np.ndarray) -> np.ndarray:
        limit = np.floor(self.config.decode.length_ratio * source_lengths) + self.config.decode.extra_length
        return np.minimum(limit, min(self._max_target or LONGEST_SENTENCE, LONGEST_SENTENCE))

    @property
    def _batch_tokens(self) -> int:
        return self.config.decode.batch_tokens or jax.local_device_count() * (1024 if devices.on_cpu() else 8192)

    def _run(self, function: devices.RowMap, params: Any, batch: Any) -> Any:
        advice = f"while scoring or decoding. Set decode.batch_tokens below {self._batch_tokens}, or lower decode.beam."
        with devices.out_of_memory_advice(advice):
            return function(params, batch)

    def _encode_pairs(self, pairs: Sequence[Pair], what: str) -> list[list[list[int]]]:
        return [
            self._encode([pair.source for pair in pairs], self._max_source, f"The source of {what}"),
            self._encode([pair.target for pair in pairs], self._max_target, f"The target of {what}"),
        ]

    def _encode(self, texts: Sequence[str], limit: int | None, what: str, first_number: int = 1) -> list[list[int]]:
        encoded = self.vocabulary.encode(texts)
        for number, ids in enumerate(encoded, first_number):
            _check_length(len(ids), limit, f"{what} {number}")
        return encoded


def _check_length(length: int, positions: int | None, what: str) -> None:
    if length > LONGEST_SENTENCE:
        raise UserError(
            f"{what} has {length:,} tokens, and the limit is {LONGEST_SENTENCE:,}. Split it into sentences."
        )
    if positions is not None and length > positions:
        raise UserError(f"{what} has {length:,} tokens, but model.position can represent only {positions:,} positions.")
