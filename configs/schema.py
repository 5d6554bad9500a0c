"""The config of a run. `task` selects its dataclass, and `model.family` that of its `model` section."""

import dataclasses
from typing import Any, ClassVar

from configs import baselines, decoding, models
from configs.data import (
    AudioConfig,
    DataConfig,
    ImageClassConfig,
    ImageConfig,
    LabelConfig,
    MaskedTextConfig,
    PairConfig,
    QuestionConfig,
    SummaryConfig,
    TextConfig,
)
from configs.errors import UserError
from configs.fields import COMPILE, MEMBER, Section, setting
from configs.training import OptimConfig, TrainConfig

_TASK = "What the model learns."


def _section(kind: type[Section], **defaults: Any) -> Any:
    return dataclasses.field(default_factory=lambda: kind(**defaults))


@dataclasses.dataclass(frozen=True)
class Config(Section):
    # The families that can do the task. The first is the default.
    families: ClassVar[tuple[str, ...]] = ()
    # The scores by which a sweep may compare runs, or a run its checkpoints. The first is a sweep's default.
    metrics: ClassVar[tuple[str, ...]] = ()
    scores_by_length: ClassVar[bool] = False

    task: str = setting("", COMPILE, _TASK)
    seed: int = setting(0, MEMBER, "Seeds the initial weights, the order of batches, dropout and random positions.")
    data: DataConfig = _section(DataConfig)
    model: models.ModelConfig = _section(models.TransformerConfig)
    optim: OptimConfig = _section(OptimConfig)
    train: TrainConfig = _section(TrainConfig)
    decode: decoding.ScoreConfig = _section(decoding.ScoreConfig)

    @property
    def unused(self) -> tuple[str, ...]:
        return () if self.model.has_gradients else ("optim", "train")

    def check(self) -> None:
        if self.model.family not in self.families:
            raise UserError(f"task={self.task} needs model.family={' or '.join(self.families)}.")
        if self.train.r_drop and not isinstance(self.decode, decoding.DecodeConfig):
            raise UserError(f"train.r_drop applies to tasks that write text, and not to task={self.task}.")
        if self.train.select_by not in self.metrics:
            raise UserError(
                f"train.select_by={self.train.select_by} does not apply to task={self.task}, "
                f"which has {', '.join(self.metrics)}."
            )

    def check_lengths(self, lengths: Any) -> None:
        if lengths and not self.scores_by_length:
            raise UserError(f"--lengths does not apply to task={self.task}.")


@dataclasses.dataclass(frozen=True)
class TransductionConfig(Config):
    """Of a task that writes a text for each source."""

    scores_by_length = True

    decode: decoding.TransduceConfig = _section(decoding.TransduceConfig)


@dataclasses.dataclass(frozen=True)
class TranslationConfig(TransductionConfig):
    families = ("transformer", "decoder", "seq2seq")
    metrics = ("bleu", "chrf", "exact_match", "loss")

    task: str = setting("translation", COMPILE, _TASK)
    data: PairConfig = _section(PairConfig)
    decode: decoding.TranslateConfig = _section(decoding.TranslateConfig)


@dataclasses.dataclass(frozen=True)
class SummarizationConfig(TransductionConfig):
    families = ("transformer", "decoder", "seq2seq")
    metrics = ("rouge1", "rouge2", "rougeL", "loss")

    task: str = setting("summarization", COMPILE, _TASK)
    data: SummaryConfig = _section(SummaryConfig)
    decode: decoding.TransduceConfig = _section(decoding.TransduceConfig, length_ratio=0, extra_length=128)


@dataclasses.dataclass(frozen=True)
class SpeechRecognitionConfig(TransductionConfig):
    families = ("speech",)
    metrics = ("wer", "cer", "loss")

    task: str = setting("speech_recognition", COMPILE, _TASK)
    data: AudioConfig = _section(AudioConfig)
    model: models.ModelConfig = _section(models.SpeechTransformerConfig, norm="pre")
    decode: decoding.TransduceConfig = _section(decoding.TransduceConfig, length_ratio=1, extra_length=10)


@dataclasses.dataclass(frozen=True)
class CaptioningConfig(TransductionConfig):
    families = ("captioner",)
    metrics = ("bleu", "chrf", "exact_match", "loss")
    scores_by_length = False

    task: str = setting("captioning", COMPILE, _TASK)
    data: ImageConfig = _section(ImageConfig)
    model: models.ModelConfig = _section(baselines.CaptionerConfig)
    decode: decoding.TranslateConfig = _section(decoding.TranslateConfig, length_ratio=0)


@dataclasses.dataclass(frozen=True)
class LanguageModelConfig(Config):
    families = ("decoder", "recurrent", "feedforward", "ngram")
    metrics = ("loss", "bits_per_byte")
    scores_by_length = True

    task: str = setting("lm", COMPILE, _TASK)
    data: TextConfig = _section(TextConfig)
    model: models.ModelConfig = _section(models.DecoderConfig, norm="pre")
    train: TrainConfig = _section(TrainConfig, label_smoothing=0)
    decode: decoding.ContinueConfig = _section(decoding.ContinueConfig)


@dataclasses.dataclass(frozen=True)
class EncoderTaskConfig(Config):
    families = ("encoder",)

    model: models.ModelConfig = _section(models.EncoderConfig, activation="gelu", position="learned")
    train: TrainConfig = _section(TrainConfig, label_smoothing=0)


@dataclasses.dataclass(frozen=True)
class MaskedLanguageModelConfig(EncoderTaskConfig):
    metrics = ("loss", "accuracy")

    task: str = setting("masked_lm", COMPILE, _TASK)
    data: MaskedTextConfig = _section(MaskedTextConfig)


@dataclasses.dataclass(frozen=True)
class ClassificationConfig(EncoderTaskConfig):
    metrics = ("accuracy", "f1", "loss")

    task: str = setting("classification", COMPILE, _TASK)
    data: LabelConfig = _section(LabelConfig)


@dataclasses.dataclass(frozen=True)
class QuestionAnsweringConfig(EncoderTaskConfig):
    metrics = ("f1", "exact_match", "loss")

    task: str = setting("question_answering", COMPILE, _TASK)
    data: QuestionConfig = _section(QuestionConfig)
    decode: decoding.SpanConfig = _section(decoding.SpanConfig)


@dataclasses.dataclass(frozen=True)
class ImageClassificationConfig(Config):
    families = ("swin",)
    metrics = ("accuracy", "f1", "loss")

    task: str = setting("image_classification", COMPILE, _TASK)
    data: ImageClassConfig = _section(ImageClassConfig)
    # Swin-T.
    model: models.ModelConfig = _section(
        models.SwinConfig, width=96, heads=3, mlp_width=384, activation="gelu", norm="pre", position="relative_2d"
    )
    train: TrainConfig = _section(TrainConfig, batch_tokens=1024)


# Every dataclass above that names a task. The task's code is attnlab/tasks/NAME.py.
TASK_CONFIGS: dict[str, type[Config]] = {
    kind.task: kind
    for kind in list(vars().values())
    if isinstance(kind, type) and issubclass(kind, Config) and kind.task
}
MODEL_CONFIGS: dict[str, type[models.ModelConfig]] = {
    kind.family: kind
    for kind in (
        models.TransformerConfig,
        models.DecoderConfig,
        models.EncoderConfig,
        models.SpeechTransformerConfig,
        models.SwinConfig,
        baselines.Seq2SeqConfig,
        baselines.CaptionerConfig,
        baselines.RecurrentConfig,
        baselines.FeedForwardConfig,
        baselines.NgramConfig,
    )
}
