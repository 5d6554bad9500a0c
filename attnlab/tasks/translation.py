"""Translation: from one sequence of text to another."""

from collections.abc import Iterable, Sequence
from typing import Any

from attnlab.data.pair_corpus import encode_sources, prepare_pairs
from attnlab.data.sources import Pair, make_pair, open_source, scheme_of
from attnlab.messages import say
from attnlab.tasks.base import are_texts
from attnlab.tasks.text_metrics import Bleu, TextMetrics
from attnlab.tasks.transduction import Transduction
from configs.errors import UserError, WrongType
from configs.schema import TranslationConfig


class Translation(Transduction):
    config: TranslationConfig

    Example = Pair
    prepare = staticmethod(prepare_pairs)

    def encode_sources(self, sources: Sequence[str]) -> list[list[int]]:
        return encode_sources(sources, self.vocabulary, self.config.data)

    def text_metrics(self, references: Sequence[Sequence[str]]) -> TextMetrics:
        return Bleu(self.config.decode.bleu_tokenizer, references)

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Pair]:
        data, trained = self.config.data, tuple(self.facts["column_names"]) if columns is None else None
        source = open_source(
            spec, "test", data.columns if columns is None else columns, encoding, trained, scheme_of(data)
        )
        if columns and not source.takes_columns:
            raise UserError("--columns does not apply to two aligned files. Give the source's file first.")
        pairs = list(source.cleaned(data.cleanings))
        if half_blank := [number for number, pair in enumerate(pairs, 1) if any(pair) and not all(pair)]:
            say(
                f"{len(half_blank):,} pairs, the first being pair {half_blank[0]:,}, are blank on one side. They count."
            )
        return pairs

    def examples(self, given: Iterable[Any]) -> list[Pair]:
        pairs = []
        for pair in given:
            if not are_texts(pair, 2):
                raise WrongType("a list of (source, target) pairs", pair)
            pairs.append(pair if isinstance(pair, Pair) else make_pair(pair[0], pair[1], self.config.data.cleanings))
        return pairs

    def inputs(self, given: Sequence[Any], first_line: int) -> list[str]:
        return [text.strip() for text in super().inputs(given, first_line)]
