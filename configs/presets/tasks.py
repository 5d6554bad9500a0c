"""What came after the Transformer: a preset for each task. Those named after a model need --init_from."""

from typing import Any

from configs import schema
from configs.paths import override
from configs.schema import Config
from configs.training import A_RUN


def bert_small() -> Config:
    """BERT's pre-training at a size for a laptop, on the Penn Treebank's text or yours."""
    return override(
        schema.MaskedLanguageModelConfig(),
        {
            "data": {"train": "ptb", "tokenizer": "wordpiece", "vocab_size": 4000, "max_length": 64},
            "model": _blocks(128, encoder_layers=2) | {"position": "rope", "dropout": 0.0},
            **_from_scratch(lr=0.01, steps=1500, batch_tokens=2048),
        },
    )


def sst2() -> Config:
    """Sentiment of film reviews (Socher et al., 2013), from scratch."""
    return override(
        schema.ClassificationConfig(),
        {
            "data": {"train": "sst2", "tokenizer": "word", "max_length": 128},
            "model": _blocks(64, encoder_layers=1) | {"position": "alibi", "dropout": 0.4},
            **_from_scratch(lr=0.003, steps=400, batch_tokens=2048, validations=8),
            "optim.name": "adamw",
            "train.select_by": "accuracy",
        },
    )


def sst2_bert() -> Config:
    """The same, by fine-tuning an encoder such as bert-base-uncased for one epoch."""
    return override(
        schema.ClassificationConfig(),
        {"data": {"train": "sst2", "max_length": 128}, **_fine_tuning(lr=5e-5, steps=180, batch_tokens=1024)},
    )


def xquad_bert() -> Config:
    """Question answering on the English XQuAD (Artetxe et al., 2020), by fine-tuning an encoder for one epoch."""
    return override(
        schema.QuestionAnsweringConfig(),
        {
            "data": {"train": "xquad", "max_length": 256, "overlap": 64},
            **_fine_tuning(lr=1e-4, steps=170, batch_tokens=1024),
        },
    )


def scitldr_t5() -> Config:
    """One-sentence summaries of abstracts (Cachola et al., 2020), by fine-tuning a model such as t5-small."""
    return override(
        schema.SummarizationConfig(),
        {
            "data": {"train": "scitldr", "max_length": 256, "source_prefix": "summarize:"},
            **_fine_tuning(lr=5e-4, steps=70, batch_tokens=256),
            "train.label_smoothing": 0.0,
            "decode": {"beam": 1, "extra_length": 64},
        },
    )


def spoken_digits() -> Config:
    """Speech recognition on 540 clips of the Free Spoken Digit Dataset."""
    return override(
        schema.SpeechRecognitionConfig(),
        {
            "data": {"train": "spoken_digits", "vocab_size": 1000, "mels": 40},
            "model": _blocks(64, encoder_layers=2, decoder_layers=1),
            **_from_scratch(lr=0.005, steps=500, batch_tokens=128),
        },
    )


def fashion_swin() -> Config:
    """A Swin of two stages, on 5,000 images of Fashion-MNIST (Xiao et al., 2017)."""
    return override(
        schema.ImageClassificationConfig(),
        {
            "data": {"train": "fashion_mnist_6k", "image_size": 32, "channels": 1, "flip": True, "shift": 1},
            "model": {"width": 32, "heads": 2, "mlp_width": 64, "dropout": 0.0, "depths": "2,2", "window_size": 4},
            **_from_scratch(lr=0.01, steps=1200, batch_tokens=64),
        },
    )


def fashion_captions() -> Config:
    """Which two items of Fashion-MNIST stand side by side, with Bahdanau's attention over the image."""
    return override(
        schema.CaptioningConfig(),
        {
            "data": {"train": "fashion_pairs", "tokenizer": "whitespace", "image_size": 28, "image_width": 56},
            "data.channels": 1,
            "model": {"width": 64, "encoder_layers": 3, "filters": 16, "decoder_layers": 1},
            "model.cell": "gru",
            "model.context": "bahdanau",
            **_from_scratch(lr=0.01, steps=800, batch_tokens=448),
            "decode": {"beam": 1, "extra_length": 20},
        },
    )


def _blocks(width: int, **layers: int) -> dict[str, Any]:
    return {"width": width, "heads": 4, "mlp_width": 2 * width, "norm": "pre", **layers}


def _from_scratch(lr: float, steps: int, batch_tokens: int, validations: int = 4) -> dict[str, Any]:
    every = steps // validations
    return {
        "optim": {"name": "muon", "lr": lr, "warmup": 50, "schedule": "linear", "weight_decay": 0.1, "clip_norm": 1.0},
        "train": {
            "steps": steps,
            "batch_tokens": batch_tokens,
            "log_every": 25,
            "eval_every": every,
            "checkpoint_every": every,
        },
    }


def _fine_tuning(lr: float, steps: int, batch_tokens: int) -> dict[str, Any]:
    """Few tokens occur in so short a run, and their table is a fifth to a quarter of the weights, so it is frozen."""
    return {
        "optim": {
            "name": "adamw",
            "lr": lr,
            "warmup": steps // 10,
            "schedule": "linear",
            "weight_decay": 0.01,
            "beta2": 0.999,
            "epsilon": 1e-8,
            "clip_norm": 1.0,
            "freeze": "*embedding",
        },
        "train": {
            "steps": steps,
            "batch_tokens": batch_tokens,
            "log_every": 10,
            "keep_checkpoints": 1,
            "init_from": A_RUN,
        },
    }
