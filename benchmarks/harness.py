"""What the benchmarks share: their rows, and ways to run a contender with the machine to itself."""

import concurrent.futures
import json
import math
import multiprocessing
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnlab import host
from attnlab.runs.directory import RunDirectory
from configs.paths import to_dict
from configs.schema import Config

ROOT = Path(__file__).parents[1]
REPEATS = 3
# Keeps glibc from returning freed memory, which PyTorch would then fault in again on every step.
_TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


class Machine(NamedTuple):
    has_gpu: bool
    toy: bool  # Tiny sizes, which show only that a benchmark runs.
    changes: Mapping[str, str]  # To attnlab's settings, and not to a peer's.
    scratch: Path


class Row(NamedTuple):
    work: str
    unit: str  # One that ends in /s is a speed, and any other a cost.
    ours: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    note: str = ""


def alone(function: Callable[..., Any], *arguments: Any, is_peer: bool = False) -> Any:
    """Calls a function in a process of its own, so that it has the whole device."""
    before = dict(os.environ)
    os.environ.update(_TUNED_ALLOCATOR if is_peer else {})
    try:
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(function, *arguments).result()
    finally:
        os.environ.clear()
        os.environ.update(before)


def hardware() -> tuple[bool, str]:
    import jax

    described = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    cpu = next((line.partition(": ")[2] for line in described if line.startswith("model name")), platform.processor())
    gpus = [device.device_kind for device in jax.local_devices() if device.platform == "gpu"]
    return bool(gpus), ", ".join([*gpus, f"{len(host.usable_cores())} cores of {cpu}"])


def command(script: str, *flags: str, status: int = 0, **environment: str) -> float:
    """The seconds that one of the launchers takes."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, ROOT / script, *flags], capture_output=True, env=os.environ | environment)
    if done.returncode != status:
        raise SystemExit(done.stderr.decode())
    return time.perf_counter() - started


def flags_for(config: Config, workdir: Path, machine: Machine) -> list[str]:
    path = workdir.with_suffix(".json")
    path.write_text(json.dumps(to_dict(config)))
    return [f"--config={path}", f"--workdir={workdir}", *(f"--config.{k}={v}" for k, v in machine.changes.items())]


def train(config: Config, name: str, machine: Machine) -> RunDirectory:
    command("train.py", *flags_for(config, machine.scratch / name, machine))
    return RunDirectory(machine.scratch / name)


def timed(function: Callable[[], Any]) -> tuple[list[float], Any]:
    """The seconds of each repeat after a first call, and that call's result."""
    result, seconds = function(), []
    for _ in range(REPEATS):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return seconds, result


def require_learning(contender: str, first: float, last: float) -> None:
    if not (math.isfinite(first) and last < first):
        raise SystemExit(f"The loss of {contender} went from {first} to {last}.")
