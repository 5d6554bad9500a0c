"""Training speed beside `torch.nn.Transformer`, in real target tokens a second.

python -m benchmarks.train_speed --model=tiny
python -m benchmarks.train_speed --model=base --peers=compiled
"""

import concurrent.futures
import dataclasses
import importlib.metadata
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

from benchmarks.workloads import NAMES, WARM_UP_WINDOWS, WINDOWS, workload

PEERS: dict[str, dict[str, Any]] = {
    "eager": {"packed": False, "compile_mode": None},
    "eager_parts": {"packed": False, "compile_mode": None, "parts": 4},
    "compiled": {"packed": True, "compile_mode": "default"},
    "cuda_graphs": {"packed": True, "compile_mode": "reduce-overhead"},
}
# Keeps glibc from returning freed memory, which PyTorch would then fault in again on every step.
_PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}

_TRAIN = Path(__file__).parents[1] / "train.py"

_MODEL = flags.DEFINE_enum("model", "tiny", NAMES, "The workload.")
_PEERS = flags.DEFINE_list("peers", "eager,compiled", f"Any of: {', '.join(PEERS)}.")
_SET = flags.DEFINE_multi_string("set", [], "A setting for attnlab alone, as in --set=train.attention=xla.")
flags.register_validator("peers", lambda names: set(names) <= set(PEERS), f"Peers are {', '.join(PEERS)}.")


def time_attnlab(name: str) -> tuple[list[dict[str, float]], str]:
    """Runs the real command and reads its own metrics, so data, logging and the host's work all count."""
    with tempfile.TemporaryDirectory() as folder:
        config, workdir = Path(folder, "config.json"), Path(folder, "run")
        config.write_text(json.dumps(dataclasses.asdict(workload(name))))
        command = [sys.executable, str(_TRAIN), f"--config={config}", f"--workdir={workdir}"]
        subprocess.run([*command, *(f"--config.{each}" for each in _SET.value)], check=True, stdout=subprocess.DEVNULL)
        lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
        device = json.loads((workdir / "run.json").read_text())["devices"][0]
    return [line for line in lines if line["split"] == "train"], device


def time_peer(name: str, peer: str) -> list[dict[str, float]]:
    from benchmarks import torch_peer

    return torch_peer.train(workload(name), **PEERS[peer])


def speeds(contender: str, windows: list[dict[str, float]]) -> list[float]:
    """The timed windows' speeds. A contender that does not learn gets none."""
    timed = windows[WARM_UP_WINDOWS : WARM_UP_WINDOWS + WINDOWS]
    first, last = windows[0]["smoothed_loss"], timed[-1]["smoothed_loss"]
    if not (math.isfinite(first) and last < first):
        raise SystemExit(f"The loss of {contender} went from {first} to {last}.")
    print(f"{contender}: loss {first:.2f} -> {last:.2f}", file=sys.stderr)
    return [window["tokens_per_second"] for window in timed]


def main(_: list[str]) -> None:
    windows, device = time_attnlab(_MODEL.value)
    results = {"attnlab": speeds("attnlab", windows)}
    os.environ.update(_PEER_ENVIRONMENT)
    for peer in _PEERS.value:
        # A process of its own, so that each has the whole device.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[f"torch {peer}"] = speeds(peer, process.submit(time_peer, _MODEL.value, peer).result())

    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch"))
    print(f"{_MODEL.value} on {device}, {os.cpu_count()} cores; {versions}")
    print(f"{'':20}{'tokens/s':>10}{'range':>22}{'attnlab is':>12}")
    for contender, timed in results.items():
        median, spread = statistics.median(timed), f"{min(timed):,.0f} to {max(timed):,.0f}"
        print(f"{contender:20}{median:10,.0f}{spread:>22}{statistics.median(results['attnlab']) / median:11.2f}x")


if __name__ == "__main__":
    app.run(main)
