"""Settings of decoding and scoring."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import FREE, Section, setting


@dataclasses.dataclass(frozen=True)
class ScoreConfig(Section):
    prefix: ClassVar[str] = "decode."

    batch_tokens: int = setting(0, FREE, "Slots in each batch that is scored or decoded; 0 suits the device.")


@dataclasses.dataclass(frozen=True)
class SpanConfig(ScoreConfig):
    max_answer: int = setting(30, FREE, "The most tokens in an answer.", least=1)
    abstain: Literal["auto", "yes", "no"] = setting(
        "auto", FREE, "Whether an answer may be empty; auto is yes if a training or scored question has no answer."
    )


@dataclasses.dataclass(frozen=True)
class DecodeConfig(ScoreConfig):
    beam: int = setting(4, FREE, "Hypotheses kept for each input; 1 is greedy search.", least=1, most=256)
    length_penalty: float = setting(0.6, FREE, "The exponent alpha of the length normalisation.", below=10)
    normalization: Literal["gnmt", "length"] = setting(
        "gnmt", FREE, "Divide a hypothesis's log-probability by ((5 + n) / 6) ** alpha, or by n ** alpha."
    )
    temperature: float = setting(0.0, FREE, "Sample, with logits divided by this; 0 searches instead.")
    top_k: int = setting(0, FREE, "Sample among this many likeliest tokens; 0 is all.")
    top_p: float = setting(1.0, FREE, "Sample among the fewest likeliest tokens that have this much probability.")
    seed: int = setting(0, FREE, "Seeds sampling.")
    min_length: int = setting(1, FREE, "The fewest tokens in an output, before its end token.")

    def check(self) -> None:
        if not 0 < self.top_p <= 1:
            raise UserError(f"decode.top_p must be above 0 and at most 1; got {self.top_p}.")
        if not self.temperature and (self.top_k or self.top_p < 1):
            needed = "decode.temperature=1" + (" and decode.beam=1" if self.beam > 1 else "")
            raise UserError(f"decode.top_k and decode.top_p apply only to sampling. Set {needed}.")
        if self.temperature and self.beam > 1:
            raise UserError(
                f"decode.temperature samples one hypothesis, but decode.beam is {self.beam}. "
                "Set decode.beam=1 to sample, or decode.temperature=0 to search."
            )


@dataclasses.dataclass(frozen=True)
class TransduceConfig(DecodeConfig):
    length_ratio: float = setting(2.0, FREE, "An output has at most length_ratio * source + extra_length tokens.")
    extra_length: int = setting(50, FREE, "See length_ratio.", least=1)
    lengths_of: Literal["source", "target"] = setting(
        "source", FREE, "The side by whose length --lengths groups pairs."
    )


@dataclasses.dataclass(frozen=True)
class TranslateConfig(TransduceConfig):
    bleu_tokenizer: Literal["auto", "13a", "intl", "zh", "char", "none"] = setting(
        "auto", FREE, "sacreBLEU's tokeniser; auto suits the script of the references."
    )


@dataclasses.dataclass(frozen=True)
class ContinueConfig(DecodeConfig):
    beam: int = setting(1, FREE, "Hypotheses kept for each input; 1 is greedy search.", least=1, most=256)
    max_tokens: int = setting(100, FREE, "The most tokens that a language model adds to a prompt.", least=1)
    stride: int = setting(0, FREE, "Tokens that a sliding window of --lengths moves by; 0 is half its length.")
