"""Translation: from one sequence of text to another."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax

from attnlab.data.batches import PackedBatches
from attnlab.data.corpus import Corpus
from attnlab.data.pair_corpus import prepare_pairs
from attnlab.data.sources import Pair, make_pair, open_source
from attnlab.messages import say
from attnlab.tasks.base import Evaluation, Prediction, Score, Task, loss_scores
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.inference import ToGenerate, ToScore
from attnlab.tasks.text_metrics import bleu_tokenizer_for, resampled_text_metrics, text_metrics
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError
from configs.schema import TranslationConfig
from model.sequences import Sequences, shift_right

_SAMPLES = 3


class _Result(NamedTuple):
    reference: str
    score: Score
    prediction: Prediction


class Translation(Task):
    config: TranslationConfig

    Example = Pair
    outputs_have_line_breaks = False
    prepare = staticmethod(prepare_pairs)

    def batches(self, corpus: Corpus) -> PackedBatches:
        sources, targets = (side.lengths for side in corpus.sides)
        for index in (sources.argmax(), targets.argmax(), (sources + targets).argmax()):
            self._check(int(sources[index]), int(targets[index]), "A training pair")
        for split, pairs in corpus.examples.items():
            self._encode(pairs, f"The {split} set's pair")
        return PackedBatches(corpus.sides, self.config.train.batch_tokens, self.config.seed, self.module.is_sequential)

    def unpack(self, batch: tuple[Sequences, Sequences]) -> tuple[Sequences, Sequences, jax.Array]:
        source, target = batch
        return source, shift_right(target, self.vocabulary.start), target.tokens

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Pair]:
        if columns is None:
            source = open_source(spec, "test", self.config.data.columns, encoding, tuple(self.facts["column_names"]))
        elif not (source := open_source(spec, "test", columns, encoding)).takes_columns and columns:
            raise UserError("--columns does not apply to two aligned files. Give the source's file first.")
        pairs = list(source.cleaned(self.config.data.cleanings))
        if half_blank := [number for number, pair in enumerate(pairs, 1) if any(pair) and not all(pair)]:
            say(
                f"{len(half_blank):,} pairs, the first being pair {half_blank[0]:,}, are blank on one side. They count."
            )
        return pairs

    def examples(self, given: Iterable[Any]) -> list[Pair]:
        pairs = []
        for pair in given:
            if isinstance(pair, str) or len(pair) != 2:
                raise TypeError(f"Expected a list of (source, target) pairs, but one item is {pair!r}.")
            pairs.append(pair if isinstance(pair, Pair) else make_pair(pair[0], pair[1], self.config.data.cleanings))
        return pairs

    def score(self, params: Any, examples: Sequence[Pair]) -> list[Score]:
        items = [
            ToScore(source, [self.vocabulary.start, *target[:-1]], target, len(source) / self.lengths.source)
            for source, target in self._encode(examples, "Pair")
        ]
        return [Score(-float(nll.sum()), len(nll)) for nll in self.inference.token_losses(params, items)]

    def predict(self, params: Any, texts: Sequence[str], first_line: int = 1) -> list[Prediction]:
        """One line for each text. A blank text gets a blank line."""
        filled = {number: text.strip() for number, text in enumerate(texts, first_line) if text.strip()}
        items = []
        for number, ids in zip(filled, self.vocabulary.encode(list(filled.values())), strict=True):
            self._check(len(ids), 1, f"Line {number}")
            limit = int(min(self._output_limit(len(ids)), self.max_total - len(ids)))
            items.append(ToGenerate(ids, self.vocabulary.start, limit, len(ids) / self.lengths.source, number))
        generated = self.inference.generate(params, items, self._output_limit)
        predictions = [Prediction("")] * len(texts)
        for number, text, each in zip(
            filled, self.vocabulary.decode(g.tokens for g in generated), generated, strict=True
        ):
            # A byte-level vocabulary can emit line breaks.
            predictions[number - first_line] = Prediction(" ".join(text.splitlines()).strip(), not each.ended)
        return predictions

    def evaluate(
        self, params: Any, examples: Sequence[Pair], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """Scores every pair. A line that is blank on both sides is no example, but keeps its place in the outputs."""
        real = [index for index, pair in enumerate(examples) if any(pair)]
        if not real:
            raise UserError("The data to score is empty.")
        sizes = [(len(source), len(target)) for source, target in self._encode(examples, None if lengths else "Pair")]
        problems = {index: problem for index in real if (problem := self._problem(*sizes[index]))}
        readable = [Pair("", "") if index in problems else pair for index, pair in enumerate(examples)]
        references = [" ".join(pair.target.splitlines()) for pair in examples]
        predictions = self.predict(params, [pair.source for pair in readable])
        results = list(map(_Result, references, self.score(params, readable), predictions))
        tokenizer = self.config.decode.bleu_tokenizer
        bleu_tokenizer = bleu_tokenizer_for(references) if tokenizer == "auto" else tokenizer

        def summary(indices: list[int]) -> dict[str, Any]:
            # A score over only the pairs that can be read would look like one over all of them.
            if first := next((index + 1 for index in indices if index in problems), None):
                return {"examples": len(indices), "unsupported": f"Pair {first} {problems[first - 1]}"}
            return {"examples": len(indices)} | (
                _scores([results[i] for i in indices], bleu_tokenizer) if indices else {}
            )

        scores = summary(real)
        if resample and not problems:
            scores["resampled"] = _resampled([results[index] for index in real], bleu_tokenizer)
        if lengths:
            side = Pair._fields.index(self.config.decode.lengths_of)
            length_of = {index: sizes[index][side] - 1 for index in real}  # Less the end token.
            # Pairs beyond the last length get a group of their own, so that none is dropped.
            bounds = sorted({*lengths, max(*length_of.values(), *lengths)})
            groups: dict[int, list[int]] = {bound: [] for bound in bounds}
            for index, length in length_of.items():
                groups[bounds[bisect.bisect_left(bounds, length)]].append(index)
            scores["lengths_of"] = self.config.decode.lengths_of
            scores["trained_length"] = self.lengths[side] - 1
            scores["lengths"] = {str(bound): summary(indices) for bound, indices in groups.items()}
        return Evaluation(scores, [prediction.text for prediction in predictions])

    def samples(self, params: Any, examples: Sequence[Pair], outputs: Sequence[str]) -> str:
        shown = sorted({len(examples) * (2 * n + 1) // (2 * _SAMPLES) for n in range(_SAMPLES)})
        return "\n".join(
            f"  source     {examples[i].source}\n  reference  {examples[i].target}\n  output     {outputs[i]}\n"
            for i in shown
        )

    def _output_limit(self, source_length: int) -> int:
        decode = self.config.decode
        return int(min(decode.length_ratio * source_length + decode.extra_length, self.max_target, LONGEST_SENTENCE))

    def _encode(self, pairs: Sequence[Pair], what: str | None) -> list[tuple[list[int], list[int]]]:
        """Refuses a pair that is too long, calling it `what`, if that is given."""
        encoded = list(zip(*(self.vocabulary.encode([pair[side] for pair in pairs]) for side in (0, 1)), strict=True))
        for number, (source, target) in enumerate(encoded if what else (), 1):
            self._check(len(source), len(target), f"{what} {number}")
        return encoded

    def _check(self, source: int, target: int, what: str) -> None:
        if problem := self._problem(source, target):
            raise UserError(f"{what} {problem}")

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
                return f"has {length:,} tokens in {where}, but the positional encoding can represent only {limit:,}."
        return None


def _scores(results: Sequence[_Result], bleu_tokenizer: str) -> dict[str, Any]:
    nll, tokens = -sum(each.score.log_probability for each in results), sum(each.score.tokens for each in results)
    text = text_metrics(
        [each.prediction.text for each in results], [each.reference for each in results], bleu_tokenizer
    )
    return loss_scores(nll, tokens) | text | {"truncated": sum(each.prediction.cut for each in results)}


def _resampled(results: Sequence[_Result], bleu_tokenizer: str) -> dict[str, list[float]]:
    outputs, references = [each.prediction.text for each in results], [each.reference for each in results]
    log_probability, tokens = resampled_sums([each.score for each in results]).T
    return {"loss": (-log_probability / tokens).tolist()} | resampled_text_metrics(outputs, references, bleu_tokenizer)
