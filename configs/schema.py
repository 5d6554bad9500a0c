"""The config of a run. `task` selects its dataclass, and `model.family` that of its `model` section."""

import dataclasses
from typing import ClassVar

from configs.baselines import FeedForwardConfig, NgramConfig, RecurrentConfig, Seq2SeqConfig
from configs.data import DataConfig, TextConfig
from configs.decoding import ContinueConfig, DecodeConfig, TranslateConfig
from configs.errors import UserError
from configs.fields import COMPILE, MEMBER, Section, setting
from configs.models import DecoderConfig, ModelConfig, TransformerConfig
from configs.training import OptimConfig, TrainConfig

_TASK = "What the model learns: translation, or lm for a language model."


@dataclasses.dataclass(frozen=True)
class Config(Section):
    # The families that can do the task. The first is the default.
    families: ClassVar[tuple[str, ...]] = ()
    # The scores by which a sweep may compare runs. The first is the default.
    metrics: ClassVar[tuple[str, ...]] = ()

    task: str = setting("", COMPILE, _TASK)
    seed: int = setting(0, MEMBER, "Seeds the initial weights, the order of batches, dropout and random positions.")
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    model: ModelConfig = dataclasses.field(default_factory=TransformerConfig)
    optim: OptimConfig = dataclasses.field(default_factory=OptimConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    decode: DecodeConfig = dataclasses.field(default_factory=DecodeConfig)

    @property
    def unused(self) -> tuple[str, ...]:
        return () if self.model.has_gradients else ("optim", "train")

    def check(self) -> None:
        if self.model.family not in self.families:
            raise UserError(f"task={self.task} needs model.family={' or '.join(self.families)}.")


@dataclasses.dataclass(frozen=True)
class TranslationConfig(Config):
    families = ("transformer", "decoder", "seq2seq")
    metrics = ("bleu", "chrf", "exact_match", "loss")

    task: str = setting("translation", COMPILE, _TASK)
    decode: TranslateConfig = dataclasses.field(default_factory=TranslateConfig)


@dataclasses.dataclass(frozen=True)
class LanguageModelConfig(Config):
    families = ("decoder", "recurrent", "feedforward", "ngram")
    metrics = ("loss", "bits_per_byte")

    task: str = setting("lm", COMPILE, _TASK)
    data: TextConfig = dataclasses.field(default_factory=TextConfig)
    model: ModelConfig = dataclasses.field(default_factory=lambda: DecoderConfig(norm="pre"))
    train: TrainConfig = dataclasses.field(default_factory=lambda: TrainConfig(label_smoothing=0))
    decode: ContinueConfig = dataclasses.field(default_factory=ContinueConfig)

    def check(self) -> None:
        super().check()
        if self.train.select_by != "loss":
            raise UserError(f"train.select_by={self.train.select_by} does not apply to task=lm, which has only loss.")


TASK_CONFIGS: dict[str, type[Config]] = {"translation": TranslationConfig, "lm": LanguageModelConfig}
MODEL_CONFIGS: dict[str, type[ModelConfig]] = {
    kind.family: kind
    for kind in (TransformerConfig, DecoderConfig, Seq2SeqConfig, RecurrentConfig, FeedForwardConfig, NgramConfig)
}
