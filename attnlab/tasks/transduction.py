"""Writing a text for each source, which is another text, a clip or an image."""

import abc
import bisect
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax

from attnlab.data.batches import PackedBatches
from attnlab.data.corpus import Corpus
from attnlab.data.packing import Layout
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, loss_scores, require_examples, spread_samples
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.inference import ToGenerate, ToScore
from attnlab.tasks.text_metrics import TextMetrics
from attnlab.tasks.writing import Writing
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError
from configs.schema import TransductionConfig
from model.sequences import Sequences, shift_right

Encoded = tuple[Any, list[int]]  # A source and a target.


class _Result(NamedTuple):
    references: list[str]
    score: Score
    prediction: Prediction


class Transduction(Writing):
    """An example has a `source` and a `target`."""

    config: TransductionConfig

    layout: ClassVar[Layout] = "usual"

    def encode_sources(self, sources: Sequence[Any]) -> Sequence[Any]:
        return sources

    @abc.abstractmethod
    def text_metrics(self, references: Sequence[Sequence[str]]) -> TextMetrics:
        """Those that suit these references."""

    def identity(self, example: Any) -> Hashable | None:
        """Equal for examples that are one source with several references. None makes each count by itself."""
        return None

    def batches(self, corpus: Corpus) -> PackedBatches:
        sources, targets = (side.lengths for side in corpus.sides)
        longest = (sources.argmax(), targets.argmax(), (sources + targets).argmax())
        sizes = [(int(sources[index]), int(targets[index]), "A training pair") for index in longest]
        for split, pairs in corpus.examples.items():
            for number, (source, target) in enumerate(self._encode(pairs, None), 1):
                sizes.append((len(source), len(target), f"The {split} set's pair {number}"))
        # The worst first, so that the advice for it also serves for the rest.
        for source_length, target_length, what in sorted(sizes, key=lambda size: -self._positions_for(*size[:2])):
            self._check(source_length, target_length, what)
        layout = "short" if self.layout == "usual" and self.module.is_sequential else self.layout
        return PackedBatches(corpus.sides, self.config.train.batch_tokens, self.config.seed, layout, corpus.copies)

    def unpack(self, batch: tuple[Sequences, Sequences]) -> tuple[Sequences, Sequences, jax.Array]:
        source, target = batch
        return source, shift_right(target, self.vocabulary.start), target.tokens

    def score(self, params: Any, examples: Sequence[Any]) -> list[Score]:
        return self._score(params, self._encode(examples, "Pair"))

    def candidates(self, params: Any, inputs: Sequence[Any], first_line: int, count: int) -> list[list[Prediction]]:
        """Each is one line. A blank input has none."""
        filled = {number: each for number, each in enumerate(inputs, first_line) if len(each)}
        sources = dict(zip(filled, self.encode_sources(list(filled.values())), strict=True))
        found = self._generate(params, sources, count)
        return [found.get(number, []) for number, _ in enumerate(inputs, first_line)]

    def forward_pass(self, given: Any, written: Sequence[int]) -> Pass | None:
        if not len(given):
            return None
        [source], target = self.encode_sources([given]), [self.vocabulary.start, *written]
        if self._problem(len(source), len(written)):
            return None
        arguments = self.call_arguments(source, target, source, len(source) / self.lengths.source)
        return Pass(arguments, self.source_positions(source), target)

    def source_positions(self, source: Any) -> Sequence[Any]:
        return source

    def as_input(self, example: Any) -> tuple[Any, Sequence[int]]:
        return example.source, self.vocabulary.encode([example.target])[0]

    def evaluate(
        self, params: Any, examples: Sequence[Any], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """Scores every pair. A line that is blank on both sides is no example, but keeps its place in the outputs."""
        examples, references = self.grouped(examples)
        encoded = dict(enumerate(self._encode(examples, None if lengths else "Pair"), 1))
        sizes = {
            n: tuple(map(len, encoded[n])) for n, each in enumerate(examples, 1) if len(each.source) or each.target
        }
        require_examples(len(sizes))
        problems = {number: problem for number, size in sizes.items() if (problem := self._problem(*size))}
        readable = [number for number in sizes if number not in problems]
        found = self._generate(params, {n: encoded[n][0] for n in readable if len(examples[n - 1].source)}, 1)
        predictions = {number: best for number, [best] in found.items()}
        results = {
            number: _Result(references[number - 1], score, predictions.get(number, Prediction("")))
            for number, score in zip(readable, self._score(params, [encoded[n] for n in readable]), strict=True)
        }
        metrics = self.text_metrics(references)

        def summary(numbers: Sequence[int]) -> dict[str, Any]:
            # A score over only the pairs that can be read would look like one over all of them.
            if first := next((number for number in numbers if number in problems), None):
                return {"examples": len(numbers), "unsupported": f"Pair {first} {problems[first]}"}
            return {"examples": len(numbers)} | (_scores([results[n] for n in numbers], metrics) if numbers else {})

        scores = summary(list(sizes))
        if resample and not problems:
            scores["resampled"] = _resampled(list(results.values()), metrics)
        if lengths:
            side = ("source", "target").index(self.config.decode.lengths_of)
            end_token = isinstance(encoded[1][side], list)  # A clip has none.
            length_of = {number: size[side] - end_token for number, size in sizes.items()}
            # Pairs beyond the last length get a group of their own, so that none is dropped.
            bounds = sorted({*lengths, max(*length_of.values(), *lengths)})
            groups: dict[int, list[int]] = {bound: [] for bound in bounds}
            for number, length in length_of.items():
                groups[bounds[bisect.bisect_left(bounds, length)]].append(number)
            scores["lengths_of"] = self.config.decode.lengths_of
            scores["trained_length"] = (self.lengths.source, self.lengths.target)[side] - end_token
            scores["lengths"] = {str(bound): summary(numbers) for bound, numbers in groups.items()}
        return Evaluation(scores, [predictions.get(number, Prediction("")).text for number in encoded])

    def grouped(self, examples: Sequence[Any]) -> tuple[list[Any], list[list[str]]]:
        """The first example of each source, which is the one that the loss is of, and all its references."""
        groups: dict[Hashable, list[Any]] = {}
        for index, example in enumerate(examples):
            groups.setdefault(self.identity(example) or index, []).append(example)
        references = [[" ".join(each.target.splitlines()) for each in group] for group in groups.values()]
        return [group[0] for group in groups.values()], references

    def samples(self, params: Any, examples: Sequence[Any], outputs: Sequence[str]) -> str:
        examples, _ = self.grouped(examples)
        sources = [getattr(each, "name", each.source) for each in examples]
        return spread_samples(sources, [each.target for each in examples], outputs)

    def _score(self, params: Any, encoded: Sequence[Encoded]) -> list[Score]:
        items = [
            ToScore(source, [self.vocabulary.start, *target[:-1]], target, len(source) / self.lengths.source)
            for source, target in encoded
        ]
        return [Score(-float(nll.sum()), len(nll)) for nll in self.inference.token_losses(params, items)]

    def _generate(self, params: Any, sources: Mapping[int, Any], count: int) -> dict[int, list[Prediction]]:
        """By the number of each source's line."""
        items = []
        for number, source in sources.items():
            self._check(len(source), 1, f"Line {number}")
            limit = int(min(self._output_limit(len(source)), self.max_total - len(source)))
            items.append(ToGenerate(source, self.vocabulary.start, limit, len(source) / self.lengths.source, number))
        generated = self.inference.generate(params, items, self._output_limit, count)
        texts = iter(self.vocabulary.decode(each.tokens for found in generated for each in found))
        # A byte-level vocabulary can emit line breaks.
        return {
            number: [
                Prediction(" ".join(next(texts).splitlines()).strip(), not each.ended, each.tokens, each.score)
                for each in found
            ]
            for number, found in zip(sources, generated, strict=True)
        }

    def _output_limit(self, source_length: int) -> int:
        decode = self.config.decode
        return int(min(decode.length_ratio * source_length + decode.extra_length, self.max_target, LONGEST_SENTENCE))

    def _encode(self, pairs: Sequence[Any], what: str | None) -> list[Encoded]:
        """Refuses a pair that is too long, calling it `what`, if that is given."""
        sources = self.encode_sources([pair.source for pair in pairs])
        encoded = list(zip(sources, self.vocabulary.encode([pair.target for pair in pairs]), strict=True))
        for number, (source, target) in enumerate(encoded if what else (), 1):
            self._check(len(source), len(target), f"{what} {number}")
        return encoded

    def _check(self, source: int, target: int, what: str) -> None:
        if problem := self._problem(source, target):
            raise UserError(f"{what} {problem}")

    def _positions_for(self, source: int, target: int) -> int:
        """A decoder alone counts on from the source into the target."""
        return source + target if self.config.model.family == "decoder" else max(source, target)

    def _problem(self, source: int, target: int) -> str | None:
        if max(source, target) > LONGEST_SENTENCE:
            return (
                f"has {max(source, target):,} tokens, and the limit is {LONGEST_SENTENCE:,}. Split it into sentences."
            )
        for length, limit, where in (
            (source, self.max_source, "its source"),
            (target, self.max_target, "its target"),
            (source + target, self.max_total, "all"),
        ):
            if length > limit:
                reach = f"the positional encoding can represent only {limit:,}"
                advice = self.advice_for_length(self._positions_for(source, target))
                return f"has {length:,} tokens in {where}, but {reach}.{advice}"
        return None


def _scores(results: Sequence[_Result], metrics: TextMetrics) -> dict[str, Any]:
    nll, tokens = -sum(each.score.log_probability for each in results), sum(each.score.tokens for each in results)
    text = metrics.scores([each.prediction.text for each in results], [each.references for each in results])
    return loss_scores(nll, tokens) | text | {"truncated": sum(each.prediction.cut for each in results)}


def _resampled(results: Sequence[_Result], metrics: TextMetrics) -> dict[str, list[float]]:
    outputs, references = [each.prediction.text for each in results], [each.references for each in results]
    log_probability, tokens = resampled_sums([each.score for each in results]).T
    return {"loss": (-log_probability / tokens).tolist()} | metrics.resampled(outputs, references)
