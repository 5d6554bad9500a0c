"""The training workloads, as configs that attnlab and its peers both follow."""

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

import attnlab
from benchmarks.harness import REPEATS, Machine
from configs.schema import Config

WINDOW = 20  # Steps in each timed run.
WARM_UP_WINDOWS = 2
STEPS = WINDOW * (WARM_UP_WINDOWS + REPEATS)

_SHARED = {
    "model.norm": "pre",
    "optim": {"name": "adam", "lr": 5e-4, "warmup": 10, "schedule": "constant"},
    "train": {"steps": STEPS, "log_every": WINDOW, "eval_every": STEPS, "checkpoint_every": STEPS},
    **{"optim.average_decay": 0, "optim.weight_decay": 0, "optim.clip_norm": 0},
}
# The closing validation is not timed, so it is made as short as it can be.
_NO_DECODING = {"decode": {"beam": 1, "length_ratio": 0, "extra_length": 1}}
_TOY = {"model": {"width": 32, "heads": 2, "mlp_width": 32, "decoder_layers": 1}, "train.batch_tokens": 256}


def tiny(machine: Machine) -> Config:
    return _translation("multi30k_tiny", {"train.batch_tokens": 4096}, machine)


def base(machine: Machine) -> Config:
    return _translation("base", {"data": {"train": "news_commentary_20k", "vocab_size": 32_000}}, machine)


def gpt2(machine: Machine) -> Config:
    """GPT-2's smallest size, 124M parameters, on made-up words that follow Zipf's law."""
    words, text, tokenizer_file = (
        300 if machine.toy else 50_303,
        machine.scratch / "zipf.txt",
        machine.scratch / "zipf.json",
    )
    tokenizer = Tokenizer(models.WordLevel({f"w{id}": id for id in range(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tokenizer_file))
    text.write_text(" ".join(f"w{id}" for id in np.random.default_rng(0).zipf(1.1, 2_000_000) % words))
    changes = {
        "data": {"train": str(text), "tokenizer": str(tokenizer_file), "max_length": 1024, "holdout": 10_000},
        "model": {"width": 768, "heads": 12, "mlp_width": 3072, "decoder_layers": 12, "activation": "gelu"},
        "model.position": "learned",
        "train.batch_tokens": 32 * 1024,
    }
    config = attnlab.make_config(attnlab.make_config("lm_small", _SHARED), changes)
    return attnlab.make_config(config, _TOY | {"data.max_length": 64}) if machine.toy else config


def lstm(size: str, machine: Machine) -> Config:
    """The preset's own recipe, with a validation set that takes no time."""
    (valid := machine.scratch / "valid.txt").write_text("the company said\n")
    changes = {"train": _SHARED["train"], "data": {"valid": str(valid), "test": str(valid)}}
    return attnlab.make_config(f"ptb_lstm_{size}", changes | ({"model.width": 16} if machine.toy else {}))


def _translation(preset: str, changes: dict, machine: Machine) -> Config:
    config = attnlab.make_config(attnlab.make_config(preset, _SHARED | _NO_DECODING), changes)
    toy = _TOY | {"model.encoder_layers": 1, "data": {"train": "scan", "holdout": 64}}
    return attnlab.make_config(config, toy) if machine.toy else config
