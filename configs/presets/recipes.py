"""Whole recipes for public data, each with a published score to reach."""

from configs.paths import override
from configs.presets.transformers import base, big, lm_small
from configs.schema import Config, TranslationConfig

_WMT14 = {"train": "wmt14_en_de", "valid": "newstest2013", "test": "newstest2014"}


def wmt14_en_de_base() -> Config:
    """Vaswani et al. (2017), sections 5 and 6.1. At their 0.4 s a step, a checkpoint every ten minutes."""
    return override(base(), {"data": _WMT14, "train.average_last": 5})


def wmt14_en_de_big() -> Config:
    """The same for the big model, at 1 s a step."""
    return override(big(), {"data": _WMT14, "train.average_last": 20})


def multi30k_tiny() -> Config:
    """Transformer-Tiny of Wu et al. (2021), on tokenised Multi30k, English to German. For a GPU."""
    return override(
        TranslationConfig(),
        {
            "data": {"train": "multi30k_tok", "vocab_size": 10_000},
            "model": {"width": 128, "mlp_width": 256, "heads": 4, "dropout": 0.3},
            "model.encoder_layers": 4,
            "model.decoder_layers": 4,
            "optim": {"lr": 0.005, "warmup": 2000, "epsilon": 1e-8, "average_decay": 0.998},
            "train": {"steps": 8000, "batch_tokens": 8192, "eval_every": 1000, "checkpoint_every": 1000},
            "decode": {"beam": 5, "normalization": "length", "length_penalty": 1.0, "bleu_tokenizer": "none"},
        },
    )


def multi30k_fast() -> Config:
    """The same size, with pre-norm and Muon, in a quarter of the steps. 41.3 BLEU on test2016."""
    return override(
        multi30k_tiny(),
        {
            "model.norm": "pre",
            "optim": {"name": "muon", "lr": 0.024, "warmup": 100, "schedule": "linear", "weight_decay": 0.1},
            "optim.clip_norm": 1.0,
            "optim.average_decay": 0.99,
            "train": {"steps": 2000, "eval_every": 2000, "checkpoint_every": 250, "select_by": "bleu"},
        },
    )


def multi30k_best() -> Config:
    """Twice as wide, with R-Drop and BPE dropout. For a GPU."""
    return override(
        multi30k_fast(),
        {
            "data.bpe_dropout": 0.02,
            "model": {"width": 256, "mlp_width": 512},
            "optim": {"lr": 0.005, "warmup": 400, "average_decay": 0.998},
            "train": {"steps": 6000, "r_drop": 2.5, "eval_every": 1000, "checkpoint_every": 1000},
        },
    )


def tatoeba_zh_en() -> Config:
    """Chinese to English, with 1,000 pairs held out for each of validation and test. For a GPU."""
    return override(
        multi30k_fast(),
        {
            "data": {"train": "tatoeba_zh_en", "vocab_size": 8000},
            "optim.lr": 0.006,
            "train": {"steps": 4000, "batch_tokens": 4096, "r_drop": 1.0, "eval_every": 1000},
            "decode.bleu_tokenizer": "auto",
        },
    )


def shakespeare_char() -> Config:
    """The size, context, batch and split of nanoGPT's character model of Tiny Shakespeare. For a GPU."""
    return override(
        lm_small(),
        {
            "data": {"train": "tinyshakespeare_90_10", "max_length": 256},
            "model": {"width": 384, "mlp_width": 1536, "heads": 6, "decoder_layers": 6, "dropout": 0.3},
            "model.position": "rope",
            "model.activation": "gelu",
            "optim": {"lr": 0.003, "warmup": 100, "weight_decay": 1.0, "average_decay": 0.99},
            "train": {"steps": 3000, "batch_tokens": 16_384},
        },
    )
