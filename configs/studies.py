"""Ready sweeps. Each is a config, and a function from that config, with the user's changes, to the sweep's settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

from configs.errors import UserError
from configs.models import TransformerConfig
from configs.paths import override, values
from configs.presets import baselines, transformers
from configs.schema import Config


class Study(NamedTuple):
    config: Callable[[], Config]
    settings: Callable[[Config], dict[str, Any]]


def _copying() -> Config:
    return override(
        transformers.quickstart(),
        {
            "data.train": "copy:train=12:test=24",
            "model": {"family": "decoder", "decoder_layers": 2},
            "train": {"steps": 2000, "batch_tokens": 512, "log_every": 100, "eval_every": 250},
            "decode.extra_length": 2,
            "decode.length_ratio": 1.0,
        },
    )


def positions_quick(config: Config) -> dict[str, Any]:
    """Copy up to 12 letters in training, and up to 24 in the test. Only a model that uses its context can."""
    return {
        "over": {"model.position": ["sinusoidal", "rope", "alibi", "t5"]},
        "seeds": 3,
        "metric": "exact_match",
        "lengths": [8, 12, 14, 16, 20, 24],
    }


def _scan_by_length() -> Config:
    return override(
        transformers.quickstart(),
        {
            "data.train": "scan:cutoff=26",
            "model": {"width": 128, "mlp_width": 256, "dropout": 0.1},
            "train": {"steps": 2000},
            "decode.lengths_of": "target",
        },
    )


def positions_scan(config: Config) -> dict[str, Any]:
    """SCAN commands of up to 26 actions in training, and longer ones in the test (Csordás et al., 2021)."""
    return {
        "over": {
            "model.position": ["sinusoidal", "rope", "alibi", "t5", "shaw", "transformer_xl"],
            "optim.lr": [0.003, 0.006, 0.012],
        },
        "seeds": 5,
        "metric": "exact_match",
        "lengths": [28, 32, 36, 40, 48],
    }


def positions_lm(config: Config) -> dict[str, Any]:
    """A language model, scored at up to eight times its trained length (Press et al., 2022)."""
    return {
        "over": {
            "model.position": ["sinusoidal", "learned", "none", "rope", "alibi", "t5", "kerple", "fire"],
            "optim.lr": _around(config.optim.lr),
        },
        "seeds": 3,
        "lengths": [config.data.max_length * times for times in (1, 2, 4, 8)],
    }


def _short_sentences() -> Config:
    changes = {"data": {"train": "multi30k_tok", "max_length": 20}, "decode.bleu_tokenizer": "none"}
    return override(transformers.small(), changes)


def positions_translation(config: Config) -> dict[str, Any]:
    """Translation trained on short sentences, and scored by source length (Neishi and Yoshinaga, 2019)."""
    longest = config.data.max_length - 1  # Less the end token.
    return {
        "over": {"model.position": ["sinusoidal", "shaw", "t5", "alibi", "rope"], "optim.lr": _around(config.optim.lr)},
        "seeds": 3,
        "lengths": [max(1, longest * quarters // 4) for quarters in (2, 3, 4, 5, 6)],
    }


def paper_table3(config: Config) -> dict[str, Any]:
    """Table 3 of Vaswani et al. (2017). Sizes are in proportion to the config's, so a smaller base scales every row."""
    model = config.model
    if not isinstance(model, TransformerConfig) or model.heads % 8 or model.d_k % 4 or model.decoder_layers % 3:
        raise UserError(
            "paper_table3 needs an encoder, and multiples of 8 heads, of 4 in a head's size and of 3 layers."
        )
    rows: dict[str, dict[str, Any]] = {"base": {}}
    rows |= {f"A: h={h}": {"model.heads": h} for h in (model.heads * eighths // 8 for eighths in (1, 4, 16, 32))}
    rows |= {f"B: dk={size}": {"model.key_size": size} for size in (model.d_k // 4, model.d_k // 2)}
    for n in (model.decoder_layers * thirds // 3 for thirds in (1, 2, 4)):
        rows[f"C: N={n}"] = {"model.encoder_layers": n, "model.decoder_layers": n}
    rows |= {f"C: d={width}": {"model.width": width} for width in (model.width // 2, model.width * 2)}
    rows |= {f"C: ff={width}": {"model.mlp_width": width} for width in (model.mlp_width // 2, model.mlp_width * 2)}
    rows |= {f"D: dropout={rate}": {"model.dropout": rate} for rate in (0.0, 0.2)}
    rows |= {f"D: smoothing={share}": {"train.label_smoothing": share} for share in (0.0, 0.2)}
    rows["E: learned"] = {"model.position": "learned"}
    rows["big"] = {
        "model": {"width": 2 * model.width, "mlp_width": 2 * model.mlp_width, "heads": 2 * model.heads, "dropout": 0.3},
        "train.steps": 3 * config.train.steps,
    }
    return {"variants": rows}


def lm_history(config: Config) -> dict[str, Any]:
    """From n-grams to the Transformer. The neural models share the config's optimiser, budget and embedding size."""
    size = values(config).get("model.embedding_size") or values(config).get("model.width")
    if not size:
        raise UserError("lm_history starts from a neural model, and makes its own n-gram models.")
    recurrent = {"family": "recurrent", "decoder_layers": 1}
    decoder = {"family": "decoder", "width": size, "mlp_width": 3 * size, "heads": 4, "decoder_layers": 2}
    variants = {
        "Katz 3-gram": {"model": {"family": "ngram", "order": 3, "smoothing": "katz"}},
        "Kneser-Ney 5-gram": {"model": {"family": "ngram", "order": 5}},
        "feed-forward": {"model.family": "feedforward"},
        "RNN": {"model": recurrent | {"cell": "rnn"}},
        "LSTM": {"model": recurrent | {"cell": "lstm"}},
        "Transformer": {
            "model": decoder | {"embedding_size": 0, "norm": "pre", "position": "alibi"},
            "data.max_length": 4 * config.data.max_length,  # It carries nothing from one window to the next.
        },
    }
    return {"variants": variants, "seeds": 3, "baseline": "Kneser-Ney 5-gram"}


def attention_history(config: Config) -> dict[str, Any]:
    """From a fixed context vector to the Transformer, scored by source length (Bahdanau et al., 2015, figure 2)."""
    transformer = {"family": "transformer", "width": 128, "mlp_width": 256, "heads": 4, "norm": "pre"}
    transformer |= {"embedding_size": 0, "encoder_layers": 2, "decoder_layers": 2}
    variants = {
        "no attention": {"model": {"cell": "gru", "context": "every_step"}},
        "Bahdanau": {"model": {"cell": "gru", "context": "bahdanau"}},
        "Luong": {"model": {"cell": "lstm", "context": "luong"}},
        "Transformer": {"model": transformer},
    }
    return {"variants": variants, "seeds": 3, "baseline": "no attention", "lengths": [10, 13, 16, 20]}


def _around(rate: float) -> list[float]:
    return [rate / 2, rate, rate * 2] if rate else [rate]


STUDIES = {
    settings.__name__: Study(config, settings)
    for config, settings in (
        (_copying, positions_quick),
        (_scan_by_length, positions_scan),
        (transformers.lm_small, positions_lm),
        (_short_sentences, positions_translation),
        (transformers.base, paper_table3),
        (baselines.ptb_feedforward, lm_history),
        (baselines.multi30k_luong, attention_history),
    )
}
