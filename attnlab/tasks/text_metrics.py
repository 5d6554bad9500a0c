"""Scores of generated text against references. Each output has a list of those."""

import collections
import importlib.metadata
import itertools
import re
import string
import types
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from attnlab.data.scripts import HAN, UNSPACED, is_unspaced
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.language import is_english, split_words

References = Sequence[Sequence[str]]

_ROUGES = ("rouge1", "rouge2", "rougeL")


class TextMetrics(Protocol):
    def scores(self, outputs: Sequence[str], references: References) -> dict[str, Any]: ...

    def resampled(self, outputs: Sequence[str], references: References) -> dict[str, list[float]]: ...


def bleu_tokenizer_for(references: Sequence[str]) -> str:
    """sacreBLEU's default splits at spaces, so in a script without them it would score whole sentences as words."""
    text = " ".join(references)
    if not is_unspaced(text):
        return "13a"
    han = len(HAN.findall(text))
    others = len(UNSPACED.findall(text)) - han
    return "zh" if han > 10 * others else "char"


class Bleu(TextMetrics):
    """With chrF and exact match."""

    def __init__(self, tokenizer: str, references: References) -> None:
        self._tokenizer = bleu_tokenizer_for([each[0] for each in references]) if tokenizer == "auto" else tokenizer

    def scores(self, outputs: Sequence[str], references: References) -> dict[str, Any]:
        exact, (bleu, chrf) = sum(_exact(outputs, references)), self._metrics().values()
        result = bleu.corpus_score(outputs, _streams(references))
        return {
            "bleu": result.score,
            "chrf": chrf.corpus_score(outputs, _streams(references)).score,
            "exact_match": 100 * exact / len(references),
            "length_ratio": result.sys_len / max(1, result.ref_len),
            "signature": str(bleu.get_signature()),
            "chrf_signature": str(chrf.get_signature()),
        }

    def resampled(self, outputs: Sequence[str], references: References) -> dict[str, list[float]]:
        """From each sentence's n-gram counts, through the two methods that sacreBLEU's own significance tests call."""
        resampled = {"exact_match": (100 * resampled_sums(_exact(outputs, references)) / len(outputs)).tolist()}
        for name, metric in self._metrics().items():
            sums = resampled_sums(metric._extract_corpus_statistics(outputs, _streams(references)))
            resampled[name] = [metric._compute_score_from_stats(each).score for each in sums.tolist()]
        return resampled

    def _metrics(self) -> dict[str, Any]:
        return {"bleu": BLEU(tokenize=self._tokenizer, force=True), "chrf": CHRF()}


class Rouge(TextMetrics):
    """The mean F-measure (Lin, 2004), each against the reference that it is highest for."""

    def __init__(self, references: References) -> None:
        from rouge_score.rouge_scorer import RougeScorer  # Slow to import.

        text = " ".join(alternatives[0] for alternatives in references)
        if is_english(text):
            self._scorer = RougeScorer(_ROUGES, use_stemmer=True)
            tokens = "stemmed"
        else:
            # Its own tokeniser drops every letter that English lacks.
            self._scorer = RougeScorer(_ROUGES, tokenizer=types.SimpleNamespace(tokenize=split_words))
            tokens = "characters" if is_unspaced(text) else "words"
        self._signature = f"F|refs:best|tok:{tokens}|version:{importlib.metadata.version('rouge-score')}"

    def scores(self, outputs: Sequence[str], references: References) -> dict[str, Any]:
        means = dict(zip(_ROUGES, self._rows(outputs, references).mean(axis=0).tolist(), strict=True))
        return means | {"length_ratio": _length_ratio(outputs, references), "rouge_signature": self._signature}

    def resampled(self, outputs: Sequence[str], references: References) -> dict[str, list[float]]:
        means = resampled_sums(self._rows(outputs, references)) / len(outputs)
        return dict(zip(_ROUGES, means.T.tolist(), strict=True))

    def _rows(self, outputs: Sequence[str], references: References) -> np.ndarray:
        scores = itertools.starmap(self._scorer.score_multi, zip(references, outputs, strict=True))
        return np.array([[100 * each[name].fmeasure for name in _ROUGES] for each in scores])


class ErrorRates(TextMetrics):
    """Substitutions, deletions and insertions, over the references' words or characters."""

    def scores(self, outputs: Sequence[str], references: References) -> dict[str, Any]:
        rates = self._rates(self._rows(outputs, references).sum(axis=0))
        return rates | {"length_ratio": _length_ratio(outputs, references)}

    def resampled(self, outputs: Sequence[str], references: References) -> dict[str, list[float]]:
        return self._rates(resampled_sums(self._rows(outputs, references)))

    def _rates(self, sums: np.ndarray) -> dict[str, Any]:
        wer, cer = (100 * sums[..., ::2] / np.maximum(sums[..., 1::2], 1)).T.tolist()
        return {"wer": wer, "cer": cer}

    def _rows(self, outputs: Sequence[str], references: References) -> np.ndarray:
        import jiwer

        def counts(found: Any) -> tuple[int, int]:
            missed = found.substitutions + found.deletions
            return missed + found.insertions, missed + found.hits

        pairs = [
            (" ".join(each[0].split()), " ".join(text.split())) for each, text in zip(references, outputs, strict=True)
        ]
        return np.array([[*counts(jiwer.process_words(*p)), *counts(jiwer.process_characters(*p))] for p in pairs])


def answer_scores(output: str, answers: Sequence[str], by_character: bool = False) -> tuple[float, float]:
    """SQuAD's exact match and F1, from 0 to 1, against the best answer. Case, punctuation and articles do not count.

    With `by_character`, each character of a script without spaces is a word. Otherwise F1 would be all or nothing.
    """

    def words(text: str) -> list[str]:
        if by_character:
            return split_words(text)
        return re.sub(
            r"\b(a|an|the)\b", " ", text.lower().translate(dict.fromkeys(map(ord, string.punctuation)))
        ).split()

    def f1(ours: list[str], theirs: list[str]) -> float:
        shared = (collections.Counter(ours) & collections.Counter(theirs)).total()
        return 2 * shared / (len(ours) + len(theirs)) if ours or theirs else 1.0

    expected = list(filter(None, map(words, answers))) or [[]]
    return float(words(output) in expected), max(f1(words(output), each) for each in expected)


def _exact(outputs: Sequence[str], references: References) -> list[bool]:
    # Strict, because sacreBLEU scores lists of unequal lengths without complaint.
    return [output in each for output, each in zip(outputs, references, strict=True)]


def _streams(references: References) -> list[Any]:
    """sacreBLEU takes all first references, then all second ones, with None where one is lacking."""
    return list(map(list, itertools.zip_longest(*references)))


def _length_ratio(outputs: Sequence[str], references: References) -> float:
    return sum(map(len, outputs)) / max(1, sum(sum(map(len, each)) / len(each) for each in references))
