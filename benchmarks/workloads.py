"""The two training workloads, as configs that attnlab and its peers both follow."""

import attnlab
from configs.schema import Config

WINDOW = 20  # Steps in each timed run.
WINDOWS = 3
WARM_UP_WINDOWS = 2

_MODELS = {
    "base": {"data.train": "news_commentary_20k", "data.vocab_size": 32_000, "train.batch_tokens": 24_576},
    "tiny": {"data.train": "multi30k_tok", "data.vocab_size": 10_000, "train.batch_tokens": 4096},
}
NAMES = tuple(_MODELS)


def workload(name: str) -> Config:
    steps = WINDOW * (WARM_UP_WINDOWS + WINDOWS)
    shared = {
        "model.norm": "pre",
        "optim": {"lr": 5e-4, "warmup": 10, "schedule": "constant", "average_decay": 0},
        "train": {"steps": steps, "log_every": WINDOW, "eval_every": steps, "checkpoint_every": steps},
        # The closing validation is not timed, so it is made as short as it can be.
        "decode": {"beam": 1, "length_ratio": 0, "extra_length": 1},
    }
    preset = attnlab.make_config({"base": "base", "tiny": "multi30k_tiny"}[name], shared)
    return attnlab.make_config(preset, _MODELS[name])
