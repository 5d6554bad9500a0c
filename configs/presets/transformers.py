"""The Transformer, for translation and as a language model."""

from configs.paths import override
from configs.schema import Config, LanguageModelConfig, TranslationConfig


def base() -> Config:
    """Vaswani et al. (2017), the base model. Needs data.train."""
    return override(TranslationConfig(), {"decode.length_ratio": 1.0})


def big() -> Config:
    """Vaswani et al. (2017), the big model. Needs data.train."""
    return override(
        base(),
        {
            "model": {"width": 1024, "mlp_width": 4096, "heads": 16, "dropout": 0.3},
            "train": {"steps": 300_000, "checkpoint_every": 600, "eval_every": 3000, "keep_checkpoints": 20},
        },
    )


def small() -> Config:
    """For tens of thousands of your own pairs. Minutes on a laptop. Needs data.train."""
    return override(
        TranslationConfig(),
        {
            "data.vocab_size": 5000,
            "model": {"width": 128, "mlp_width": 256, "heads": 4, "norm": "pre"},
            "model.encoder_layers": 2,
            "model.decoder_layers": 2,
            "optim": {"name": "muon", "lr": 0.01, "warmup": 100, "schedule": "linear", "weight_decay": 0.1},
            "optim.clip_norm": 1.0,
            "train": {"steps": 1500, "batch_tokens": 2048, "log_every": 50, "eval_every": 500},
            "train.checkpoint_every": 250,
            "decode": {"beam": 5, "normalization": "length", "length_penalty": 1.0},
        },
    )


def quickstart() -> Config:
    """SCAN commands to actions (Lake and Baroni, 2018), generated on the spot. No download."""
    return override(
        small(),
        {
            "data.train": "scan",
            "model": {"width": 64, "mlp_width": 128, "dropout": 0.0},
            "optim.lr": 0.006,
            "train": {"steps": 1000, "label_smoothing": 0.0},
            "decode.beam": 1,
        },
    )


def lm_small() -> Config:
    """A character model of the size of nanoGPT's CPU preset, on as many tokens. Minutes on a laptop."""
    return override(
        LanguageModelConfig(),
        {
            "data": {"train": "tinyshakespeare", "tokenizer": "char", "max_length": 64},
            "model": {"width": 128, "mlp_width": 512, "heads": 4, "decoder_layers": 4, "dropout": 0.0},
            "model.position": "alibi",
            "optim": {"name": "muon", "lr": 0.01, "warmup": 50, "schedule": "linear", "weight_decay": 0.1},
            "optim.clip_norm": 1.0,
            "train": {"steps": 750, "batch_tokens": 2048, "log_every": 50, "eval_every": 250, "checkpoint_every": 250},
        },
    )
