"""The wall time of a sweep of 3 rates and 3 seeds, beside that of nine `train.py` calls.

python -m benchmarks.sweep_speed
python -m benchmarks.sweep_speed --config=small --set=data.train=multi30k_tok
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

import attnlab

_ROOT = Path(__file__).parents[1]
_SEEDS = 3

_CONFIG = flags.DEFINE_string("config", "quickstart", "The preset.")
_SET = flags.DEFINE_multi_string("set", [], "A setting, as in --set=train.steps=500.")


def seconds(commands: list[list[str]]) -> float:
    """From an empty cache, which the commands share."""
    with tempfile.TemporaryDirectory() as folder:
        environment, started = os.environ | {"ATTNLAB_CACHE": f"{folder}/cache"}, time.perf_counter()
        for index, (script, *arguments) in enumerate(commands):
            common = [
                f"--config={_CONFIG.value}",
                f"--workdir={folder}/{index}",
                *(f"--config.{x}" for x in _SET.value),
            ]
            command = [sys.executable, str(_ROOT / script), *common, *arguments]
            subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started


def main(_: list[str]) -> None:
    rates = [attnlab.make_config(_CONFIG.value).optim.lr * factor for factor in (0.5, 1, 2)]
    swept = seconds([["sweep.py", f"--over=optim.lr={','.join(map(str, rates))}", f"--seeds={_SEEDS}"]])
    points = itertools.product(rates, range(_SEEDS))
    apart = seconds([["train.py", f"--config.optim.lr={rate}", f"--config.seed={seed}"] for rate, seed in points])
    print(f"sweep.py {swept:.0f} s; nine train.py calls {apart:.0f} s; the sweep is {apart / swept:.2f}x as fast")


if __name__ == "__main__":
    app.run(main)
