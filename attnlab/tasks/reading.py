"""What the tasks of an encoder alone share. An example is an array with a row for each token: id, part and label."""

import abc
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import sharding
from attnlab.data.batches import Batches, PackedBatches
from attnlab.data.cleaning import clean
from attnlab.data.corpus import Corpus
from attnlab.data.packing import fill
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.decoding.buckets import alone
from attnlab.tasks.base import Pass, Sums, Task
from attnlab.tasks.inference import Batched
from configs.errors import UserError
from model.dropout import Noise
from model.sequences import Sequences

ID, PART, LABEL = range(3)
_SHORTEST_ROW = 64


def framed(vocabulary: Vocabulary, first: Sequence[int], second: Sequence[int] | None = None) -> np.ndarray:
    """`start A end`, or `start A end B end`, with labels of 0."""
    ids = [vocabulary.start, *first, vocabulary.end, *([] if second is None else [*second, vocabulary.end])]
    example = np.zeros((len(ids), 3), np.int32)
    example[:, ID], example[len(first) + 2 :, PART] = ids, 1
    return example


def pass_over(example: np.ndarray) -> Pass:
    return Pass(_call_arguments(alone(example)), example[:, ID].tolist())


def _call_arguments(text: Sequences) -> tuple[Sequences, jax.Array]:
    return text._replace(tokens=text.tokens[..., ID]), text.tokens[..., PART] > 0


def example_sums(text: Sequences, objective: jax.Array, loss: jax.Array) -> Sums:
    """For losses that are one for each example."""
    examples, tokens = text.segments.max(axis=1).sum(dtype=jnp.float32), (text.segments > 0).sum(dtype=jnp.float32)
    return {"objective": objective, "loss": loss, "predictions": examples, "tokens": tokens}


class Reading(Task):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outputs = Batched(
            lambda params, text: self.module.apply({"params": params}, text, method=self.outputs), self.config.decode
        )

    @abc.abstractmethod
    def head(self, model: Any, x_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        """[B, T, ...]"""

    def outputs(self, model: Any, text: Sequences, noise: Noise | None = None) -> jax.Array:
        x_BTD = model(*_call_arguments(text), noise)
        return self.head(model, x_BTD, noise).astype(jnp.float32)

    def init(self, seed: int) -> Any:
        text = Sequences(*(jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((1, 1, 3), (1, 1), (1, 1))))
        return self.module.lazy_init(jax.random.key(seed), text, method=self.outputs)["params"]

    def batches(self, corpus: Corpus) -> Batches:
        self.check_length()
        return PackedBatches(corpus.sides, self.config.train.batch_tokens, self.config.seed)

    def check_length(self) -> None:
        if (length := self.config.data.max_length) > self.max_source:
            raise UserError(
                f"data.max_length is {length:,}, but the positional encoding can represent {self.max_source:,}."
                + self.advice_for_length(length)
            )

    def run(self, params: Any, examples: Sequence[np.ndarray], kept: slice = slice(None)) -> list[np.ndarray]:
        """The `kept` tokens' outputs for each example. They are packed as in training, in rows of one size."""
        if not examples:
            return []
        side, outputs = TokenArray.joined(examples), [np.zeros(0)] * len(examples)
        slots = min(max(_SHORTEST_ROW, 1 << int(side.lengths.max() - 1).bit_length()), self.config.data.max_length)
        packed = fill(side.lengths, np.arange(len(examples)), slots)
        rows = self._outputs.rows(len(packed), slots)
        for first in range(0, len(packed), rows):
            last = min(first + rows, len(packed))
            [text] = packed.gather([side], np.arange(first, last))
            found = self._outputs(params, jax.tree.map(lambda x: sharding.pad_rows(x, rows), text))
            indices = packed.examples[packed.offsets[first] : packed.offsets[last]]
            each = np.split(found[: last - first][text.segments > 0], np.cumsum(side.lengths[indices])[:-1])
            for index, output in zip(indices, each, strict=True):
                outputs[index] = output[kept].copy()
        return outputs

    def split_inputs(self, given: Sequence[Any], parts: int, first_line: int) -> list[list[str]]:
        """Each input as its texts, or as none if it is blank. In a line, a tab separates two."""
        inputs = []
        for number, each in enumerate(given, first_line):
            texts = each.split("\t", parts - 1) if isinstance(each, str) else list(each)
            if len(texts) != parts and any(map(str.strip, texts)):
                raise UserError(f"Line {number} has {len(texts)} texts, not {parts}. Put a tab between two.")
            inputs.append([clean(text, self.config.data.cleanings) for text in texts] * any(map(str.strip, texts)))
        return inputs
