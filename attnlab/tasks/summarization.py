"""Summarisation: translation from a document that may be cut, scored by ROUGE against any of its references."""

import re
from collections.abc import Sequence
from typing import Any

from attnlab.data.sources import Pair
from attnlab.tasks.base import Evaluation
from attnlab.tasks.text_metrics import Rouge, TextMetrics
from attnlab.tasks.translation import Translation

# A full stop ends a sentence before a capital or, in lower-cased text, after a space.
_SENTENCE_END = re.compile(r"(?<=[。！？])|(?<=[.!?])\s+(?![a-z0-9])|(?<=\s[.!?])\s")


class Summarization(Translation):
    layout = "short"

    def text_metrics(self, references: Sequence[Sequence[str]]) -> TextMetrics:
        return Rouge(references)

    def identity(self, example: Pair) -> str:
        return example.source

    def evaluate(
        self, params: Any, examples: Sequence[Pair], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """Also scores the baseline that takes each document's first sentence, and counts the documents that are cut."""
        scores, outputs = super().evaluate(params, examples, lengths, resample)
        documents, references = self.grouped([each for each in examples if any(each)])
        firsts = [_SENTENCE_END.split(each.source, 1)[0] for each in documents]
        baseline = self.text_metrics(references).scores(firsts, references)
        scores["first_sentence"] = {name: score for name, score in baseline.items() if name in self.config.metrics}
        encoded = self.encode_sources([each.source for each in documents])
        return Evaluation(scores | {"cut": sum(len(ids) == self.config.data.max_length for ids in encoded)}, outputs)
