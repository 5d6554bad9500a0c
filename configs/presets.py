"""Named configs, each written as a difference from another. docs/results.md has their scores and times."""

from collections.abc import Callable
from typing import Any

from configs.paths import override
from configs.schema import Config, LanguageModelConfig, TranslationConfig

_PTB = {"train": "ptb", "tokenizer": "whitespace"}
_PTB_TOKENS = 929_589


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


def ptb_kn5() -> Config:
    """A 5-gram model with interpolated modified Kneser-Ney smoothing, on the Penn Treebank. Seconds."""
    return override(LanguageModelConfig(), {"data": _PTB, "model.family": "ngram"})


def ptb_lstm_small() -> Config:
    """The small LSTM of Zaremba et al. (2014). Their loss is summed over 20 steps, so their rate of 1 is 20 here."""
    return override(
        LanguageModelConfig(),
        {
            "data": _PTB | {"max_length": 20},
            "model": {"family": "recurrent", "width": 200, "decoder_layers": 2, "dropout": 0.0},
            "model.tie_embeddings": False,
            "model.scale_embeddings": False,
            "optim": {"name": "sgd", "lr": 20.0, "warmup": 0, "schedule": "step", "clip_norm": 5 / 20},
            **_by_epochs(batch_tokens=20 * 20, at_full_rate=4, epochs=13),
        },
    )


def ptb_lstm_medium() -> Config:
    """The medium LSTM of Zaremba et al. (2014). For a GPU."""
    return override(
        ptb_lstm_small(),
        {
            "data.max_length": 35,
            "model": {"width": 650, "dropout": 0.5},
            "optim": {"lr": 35.0, "decay_factor": 0.8, "clip_norm": 5 / 35},
            **_by_epochs(batch_tokens=20 * 35, at_full_rate=6, epochs=39),
        },
    )


def ptb_feedforward() -> Config:
    """The feed-forward model of Bengio et al. (2003), on the Penn Treebank. Minutes on a laptop."""
    return override(
        LanguageModelConfig(),
        {
            "data": _PTB | {"max_length": 32},
            "model": {"family": "feedforward", "width": 256, "embedding_size": 128, "dropout": 0.1},
            "optim": {"name": "muon", "lr": 0.01, "warmup": 50, "schedule": "linear", "weight_decay": 0.1},
            "optim.clip_norm": 1.0,
            "train": {"steps": 1500, "batch_tokens": 2048, "log_every": 50, "eval_every": 500},
            "train.checkpoint_every": 250,
        },
    )


def ptb_transformer() -> Config:
    """A small decoder, with the data and the budget of ptb_feedforward."""
    return override(
        ptb_feedforward(),
        {
            "data.max_length": 128,
            "model": {"family": "decoder", "width": 128, "mlp_width": 384, "heads": 4, "decoder_layers": 2},
            "model.embedding_size": 0,
            "model.norm": "pre",
            "model.position": "alibi",
        },
    )


def multi30k_luong() -> Config:
    """Luong et al. (2015): LSTMs, global attention and input feeding. Tokenised Multi30k, with the budget of small."""
    return override(
        small(),
        {
            "data.train": "multi30k_tok",
            "model": {"family": "seq2seq", "width": 192, "embedding_size": 128, "dropout": 0.2},
            "model.encoder_layers": 1,
            "model.decoder_layers": 1,
            "decode.bleu_tokenizer": "none",
        },
    )


def multi30k_bahdanau() -> Config:
    """Bahdanau et al. (2015): GRUs and additive attention. Otherwise as multi30k_luong."""
    return override(multi30k_luong(), {"model": {"cell": "gru", "context": "bahdanau"}})


def _by_epochs(batch_tokens: int, at_full_rate: int, epochs: int) -> dict[str, Any]:
    steps = _PTB_TOKENS // batch_tokens
    return {
        "optim.decay_after": at_full_rate * steps,
        "optim.decay_every": steps,
        "train": {
            "batch_tokens": batch_tokens,
            "steps": epochs * steps,
            "eval_every": steps,
            "checkpoint_every": steps,
        },
    }


PRESETS: dict[str, Callable[[], Config]] = {
    preset.__name__: preset
    for preset in (
        quickstart,
        small,
        multi30k_tiny,
        base,
        big,
        lm_small,
        shakespeare_char,
        ptb_kn5,
        ptb_lstm_small,
        ptb_lstm_medium,
        ptb_feedforward,
        ptb_transformer,
        multi30k_bahdanau,
        multi30k_luong,
    )
}
