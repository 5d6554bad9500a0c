"""What the tasks that predict tokens share, and what every task must give."""

import abc
import copy
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from attnlab.data.batches import Batches
from attnlab.data.corpus import Corpus
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.inference import Inference
from configs.data import DataConfig
from configs.errors import UserError
from configs.schema import Config
from model.compute import Compute
from model.dropout import Noise
from model.encoding import Own
from model.families import FAMILIES
from model.family import Lengths
from model.sequences import Sequences


class Prediction(NamedTuple):
    text: str
    cut: bool = False  # The output should have ended, but reached its length limit first.


class Score(NamedTuple):
    log_probability: float  # In nats.
    tokens: int  # That were predicted, any end token included.


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    outputs: list[str]  # One for each example, if the task has any.


class Task(abc.ABC):
    Example: ClassVar[Any]  # The named tuple that a run's validation and test sets are stored as.
    outputs_have_line_breaks: ClassVar[bool]

    def __init__(
        self, config: Config, vocabulary: Vocabulary, facts: Mapping[str, Any], compute: Compute, own: Own = ()
    ) -> None:
        self.config, self.vocabulary, self.facts = config, vocabulary, facts
        self.lengths = Lengths(facts["longest"][0], facts["longest"][1], config.data.max_length)
        model = _sized_for(config.model, facts["word_vectors"]["size"]) if "word_vectors" in facts else config.model
        self.module: Any = FAMILIES[model.family](model, vocabulary.size, self.lengths, compute, own)
        self.max_source, self.max_target, self.max_total = self.module.max_lengths()
        self.inference = Inference(self.module, config, vocabulary.end)

    def for_member(self, config: Config) -> Self:
        """The task of a run that differs only in what is not compiled in. The two share their compiled programs."""
        other = copy.copy(self)
        other.config, other.inference = config, copy.copy(self.inference)
        other.inference.seed = config.seed
        return other

    @staticmethod
    def check(config: Config, own: Own) -> None:
        """Refuses a model that cannot be built, before any time goes into data."""
        lengths = Lengths(*[config.data.max_length] * 3)
        FAMILIES[config.model.family](config.model, config.data.vocab_size, lengths, own_positions=own).max_lengths()

    def init(self, seed: int) -> Any:
        """Initial weights. Flax derives each one's key from the seed and its path, whatever else the model holds."""
        row = Sequences(*[jax.ShapeDtypeStruct((1, 1), jnp.int32)] * 3)
        return self.module.lazy_init(jax.random.key(seed), row if self.lengths.source else None, row)["params"]

    def fit(self, corpus: Corpus) -> Any:
        """The parameters of a family that has no gradients."""
        raise NotImplementedError

    def loss(
        self, params: Any, carry: Any, batch: Any, keys: tuple[jax.Array, jax.Array], hyper: Mapping[str, jax.Array]
    ) -> tuple[dict[str, jax.Array], Any]:
        """Sums over the batch's target tokens. `objective` is what training minimises; `loss` is unsmoothed."""
        source, inputs, labels_BT = self.unpack(batch)
        noise, smoothing = Noise(keys[0], hyper["model.dropout"], keys[1]), hyper["train.label_smoothing"]
        (objective, loss), carry = self.module.apply(
            {"params": params}, source, inputs, labels_BT, smoothing, noise, carry, method="losses"
        )
        return {"objective": objective, "loss": loss, "tokens": (inputs.segments > 0).sum(dtype=jnp.float32)}, carry

    @staticmethod
    @abc.abstractmethod
    def prepare(data: DataConfig, vocabulary: Vocabulary | None = None) -> Corpus: ...

    @abc.abstractmethod
    def batches(self, corpus: Corpus) -> Batches:
        """The training batches. Refuses, before training starts, anything in the corpus that cannot be read."""

    @abc.abstractmethod
    def unpack(self, batch: Any) -> tuple[Sequences | None, Sequences, jax.Array]:
        """A training batch as its source, the decoder's inputs, and the token after each input."""

    @abc.abstractmethod
    def read(self, spec: str, columns: str | None, encoding: str) -> list[Any]:
        """The examples in files or a known set. Without `columns`, those of training apply."""

    @abc.abstractmethod
    def examples(self, given: Iterable[Any]) -> list[Any]:
        """The examples that a Python caller means. One that is already an `Example` has been cleaned."""

    @abc.abstractmethod
    def score(self, params: Any, examples: Sequence[Any]) -> list[Score]: ...

    @abc.abstractmethod
    def predict(self, params: Any, texts: Sequence[str], first_line: int = 1) -> list[Prediction]: ...

    @abc.abstractmethod
    def evaluate(
        self, params: Any, examples: Sequence[Any], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """With `lengths`, the scores gain `lengths`: an entry for each, which has `unsupported` if it is.

        With `resample`, they gain `resampled`: each metric on the bootstrap's resamples of the examples.
        """

    @abc.abstractmethod
    def samples(self, params: Any, examples: Sequence[Any], outputs: Sequence[str]) -> str:
        """A few outputs, to show at a validation."""


def _sized_for(model: Any, vector_size: int) -> Any:
    if model.embedding_size not in (0, vector_size):
        raise UserError(
            f"model.word_vectors are of size {vector_size}, but model.embedding_size is {model.embedding_size}. "
            "Set that to 0."
        )
    return dataclasses.replace(model, embedding_size=vector_size)


def loss_scores(nll: float, tokens: int) -> dict[str, Any]:
    # Past exp(700) a float overflows, and JSON has no infinity.
    return {"tokens": tokens, "loss": nll / tokens, "perplexity": math.exp(min(nll / tokens, 700))}
