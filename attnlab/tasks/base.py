"""What every task must give."""

import abc
import copy
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from attnlab.data.batches import Batches
from attnlab.data.cleaning import clean
from attnlab.data.corpus import Corpus
from attnlab.data.vocabulary import Vocabulary
from configs.errors import UserError
from configs.schema import Config
from model.compute import Compute
from model.dropout import Noise
from model.encoding import Own, with_room_for
from model.families import FAMILIES
from model.family import Lengths

Sums = dict[str, jax.Array]

_SAMPLES = 3


class Prediction(NamedTuple):
    text: str
    cut: bool = False  # The output should have ended, but reached its length limit first.
    # Of an output that was searched for:
    ids: Sequence[int] = ()
    score: float = 0.0


class Pass(NamedTuple):
    """A forward pass over one input, to look into."""

    arguments: tuple[Any, ...]  # Of the module's call.
    source: Sequence[Any] = ()  # An id for each position, or a name where they are no tokens.
    target: Sequence[int] = ()  # The decoder's inputs, and then the token that follows the last.


class Score(NamedTuple):
    log_probability: float  # In nats.
    tokens: int  # That were predicted, any end token included.


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    outputs: list[str]  # One for each example, if the task has any.


class Task(abc.ABC):
    Example: ClassVar[Any]  # The named tuple that a run's validation and test sets are stored as.
    input_form: ClassVar[str] = "a text"  # What `predict` takes for each input, in words.
    has_outputs: ClassVar[bool] = True  # Whether evaluation gives any.
    outputs_have_line_breaks: ClassVar[bool] = False
    # Enough to sort into full batches of like lengths, and few enough for memory to stay flat on any input.
    inputs_at_once: ClassVar[int] = 8192

    def __init__(
        self, config: Config, vocabulary: Vocabulary, facts: Mapping[str, Any], compute: Compute, own: Own = ()
    ) -> None:
        self.config, self.vocabulary, self.facts = config, vocabulary, facts
        original = tuple(facts.get("original_longest", (0, 0)))
        self.lengths = Lengths(facts["longest"][0], facts["longest"][1], config.data.max_length, original)
        model = _sized_for(config.model, facts["word_vectors"]["size"]) if "word_vectors" in facts else config.model
        self.classes: list[str] = facts.get("classes", [])
        self.module: Any = FAMILIES[model.family](model, vocabulary.size, self.lengths, compute, own, len(self.classes))
        self.max_source, self.max_target, self.max_total = self.module.max_lengths()

    def for_member(self, config: Config) -> Self:
        """The task of a run that differs only in what is not compiled in. The two share their compiled programs."""
        other = copy.copy(self)
        other.config = config
        return other

    def advice_for_length(self, positions: int) -> str:
        """The flags that would let a new run represent so many positions, as a sentence to append, if any would."""
        specs = self.config.model.position_paths
        longer = {path: with_room_for(spec, positions, self.module.own_positions) for path, spec in specs.items()}
        flags = [f"--config.{path}={spec}" for path, spec in longer.items() if spec]
        return f" To reach that far, train with {' '.join(flags)}" if flags else ""

    @classmethod
    def check(cls, config: Config, own: Own) -> None:
        """Refuses a model that cannot be built, before any time goes into data."""
        longest = getattr(config.data, "image_size", config.data.max_length)
        lengths = Lengths(longest, longest, longest)
        FAMILIES[config.model.family](config.model, config.data.vocab_size, lengths, own_positions=own).max_lengths()

    @staticmethod
    @abc.abstractmethod
    def prepare(data: Any, vocabulary: Vocabulary | None = None) -> Corpus:
        """The corpus that `data` describes, in `vocabulary` if one is given."""

    @abc.abstractmethod
    def batches(self, corpus: Corpus) -> Batches:
        """The training batches. Refuses, before training starts, anything in the corpus that cannot be read."""

    @abc.abstractmethod
    def init(self, seed: int) -> Any:
        """Initial weights. Flax derives each one's key from the seed and its path, whatever else the model holds."""

    def shortened(self, batch: Any) -> Any:
        """Rows of a training batch, cut to a length that a CPU can differentiate in seconds."""
        return batch

    def fit(self, corpus: Corpus) -> Any:
        """The parameters of a family that has no gradients."""
        raise NotImplementedError

    def loss(
        self, params: Any, carry: Any, batch: Any, keys: tuple[jax.Array, jax.Array], hyper: Mapping[str, jax.Array]
    ) -> tuple[Sums, Any]:
        noise, smoothing = Noise(keys[0], hyper["model.dropout"], keys[1]), hyper["train.label_smoothing"]
        return self.module.apply({"params": params}, batch, noise, smoothing, carry, method=self.sums)

    @abc.abstractmethod
    def sums(self, model: Any, batch: Any, noise: Noise | None, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        """Over a batch: the `objective` to minimise, the unsmoothed `loss`, the `tokens`, and any other `predictions`.

        Means are over the predictions, which by default are the tokens. `model` is the module, bound to its weights.
        """

    @abc.abstractmethod
    def read(self, spec: str, columns: str | None, encoding: str) -> list[Any]:
        """The examples in files or a known set. Without `columns`, those of training apply."""

    @abc.abstractmethod
    def examples(self, given: Iterable[Any]) -> list[Any]:
        """The examples that a Python caller means. One that is already an `Example` has been cleaned."""

    def is_input(self, given: Any) -> bool:
        """Whether a Python caller's value has the `input_form`."""
        return isinstance(given, str)

    def inputs(self, given: Sequence[Any], first_line: int) -> list[Any]:
        """What `predict` takes, from lines or from what a Python caller means."""
        return [clean(text, self.config.data.cleanings) for text in given]

    @abc.abstractmethod
    def score(self, params: Any, examples: Sequence[Any]) -> list[Score]: ...

    @abc.abstractmethod
    def predict(self, params: Any, inputs: Sequence[Any], first_line: int = 1) -> list[Prediction]: ...

    @abc.abstractmethod
    def evaluate(
        self, params: Any, examples: Sequence[Any], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """With `lengths`, the scores gain `lengths`: an entry for each, which has `unsupported` if it is.

        With `resample`, they gain `resampled`: each metric on the bootstrap's resamples of the examples.
        """

    @abc.abstractmethod
    def forward_pass(self, given: Any, written: Sequence[int]) -> Pass | None:
        """Over one of `inputs`, and any tokens that were written for it. A blank one has none."""

    @abc.abstractmethod
    def as_input(self, example: Any) -> tuple[Any, Sequence[int]]:
        """An example, as `forward_pass` takes it."""

    @abc.abstractmethod
    def samples(self, params: Any, examples: Sequence[Any], outputs: Sequence[str]) -> str:
        """A few outputs, to show at a validation."""


def are_texts(given: Any, *counts: int) -> bool:
    """Whether `given` is a sequence of texts, as many as one of `counts`."""
    is_sequence = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    return is_sequence and len(given) in counts and all(isinstance(text, str) for text in given)


def spread_samples(sources: Sequence[str], references: Sequence[str], outputs: Sequence[str]) -> str:
    shown = sorted({len(outputs) * (2 * n + 1) // (2 * _SAMPLES) for n in range(_SAMPLES)})
    return "\n".join(
        f"  source     {sources[i][:300]}\n  reference  {references[i]}\n  output     {outputs[i]}\n" for i in shown
    )


def loss_scores(nll: float, tokens: int) -> dict[str, Any]:
    # Past exp(700) a float overflows, and JSON has no infinity.
    return {"tokens": tokens, "loss": nll / tokens, "perplexity": math.exp(min(nll / tokens, 700))}


def require_examples(count: int) -> None:
    if not count:
        raise UserError("The data to score is empty.")


def _sized_for(model: Any, vector_size: int) -> Any:
    if model.embedding_size not in (0, vector_size):
        raise UserError(
            f"model.word_vectors are of size {vector_size}, but model.embedding_size is {model.embedding_size}. "
            "Set that to 0."
        )
    return dataclasses.replace(model, embedding_size=vector_size)
