"""What came before the Transformer."""

from typing import Any

from configs.paths import override
from configs.presets.transformers import small
from configs.schema import Config, LanguageModelConfig

_PTB = {"train": "ptb", "tokenizer": "whitespace"}
_PTB_TOKENS = 929_589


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
            "model": {"family": "seq2seq", "width": 192, "embedding_size": 128, "dropout": 0.1},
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
