"""What happens around the training step: packing, starting up, sweeping, and whether the fast paths cost quality."""

import importlib
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import attnlab
from attnlab.storage import read_json, write_json
from benchmarks import workloads
from benchmarks.harness import REPEATS, ROOT, Machine, Row, alone, command, flags_for, timed

_SEEDS = 3


def packing(machine: Machine) -> Iterator[Row]:
    tokens, seconds = alone(_pack_an_epoch, 10_000 if machine.toy else 500_000)
    yield Row("pack and batch an epoch, one core", "tokens/s", [tokens / each for each in seconds])


def start_up(machine: Machine) -> Iterator[Row]:
    for flag, status in (("--help", 0), ("--config.model.widht=8", 2)):
        scripts = ("train.py", "eval.py", "predict.py", "sweep.py")
        slowest = [max(command(script, flag, status=status) for script in scripts) for _ in range(REPEATS)]
        yield Row(f"{flag}, the slowest command", "s", slowest)
    # A CPU gets a small batch, or the step itself would hide the start.
    changes = {"train.log_every": 1} | ({} if machine.has_gpu else {"train.batch_tokens": 256})
    flags = flags_for(attnlab.make_config(workloads.base(machine), changes), machine.scratch / "start", machine)
    seconds = []
    for _ in range(1 + REPEATS):
        shutil.rmtree(machine.scratch / "start", ignore_errors=True)
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, ROOT / "train.py", *flags], stderr=subprocess.PIPE) as process:
            if not any(line.startswith(b"step 1/") for line in process.stderr or ()):
                raise SystemExit("train.py ended before its first step.")
            seconds.append(time.perf_counter() - started)
            process.kill()
    yield Row("first step of a repeated base run", "s", seconds[1:], note=f"the first launch took {seconds[0]:.0f} s")


def sweep(machine: Machine) -> Iterator[Row]:
    """Each side starts from an empty cache of its own."""
    config = attnlab.make_config("quickstart", {"train.steps": 20 if machine.toy else 300})
    rates = [config.optim.lr * factor for factor in (0.5, 1, 2)]
    grid = f"--over=optim.lr={','.join(map(str, rates))}", f"--seeds={_SEEDS}"
    flags, cache = flags_for(config, machine.scratch / "grid", machine), str(machine.scratch / "cache")
    swept, apart = command("sweep.py", *flags, *grid, ATTNLAB_CACHE=f"{cache}_of_sweep"), 0.0
    for index, (rate, seed) in enumerate(itertools.product(rates, range(_SEEDS))):
        point = attnlab.make_config(config, {"optim.lr": rate, "seed": seed})
        apart += command("train.py", *flags_for(point, machine.scratch / str(index), machine), ATTNLAB_CACHE=cache)
    yield Row("sweep 3 rates x 3 seeds", "s", [swept], "nine train.py calls", [apart])


def staleness(machine: Machine) -> Iterator[Row]:
    """What it costs to record what a run computes, and to check that in a finished sweep of twelve runs."""
    workdir = machine.scratch / "stale"
    flags = "--config=positions_quick", "--config.train.steps=20", f"--workdir={workdir}"
    command("sweep.py", *flags)
    yield Row("check 12 runs, code unchanged", "ms", alone(_check_unchanged_runs, workdir))
    unchanged = [command("sweep.py", *flags) for _ in range(REPEATS)]
    yield Row("repeat the sweep, code unchanged", "s", unchanged)
    for path in workdir.glob("runs/*/computation.json"):  # As an edit to the source would.
        write_json(path, read_json(path) | {"code": "edited"})
    yield Row(
        "repeat the sweep after an edit, with an empty cache",
        "s",
        [command("sweep.py", *flags, ATTNLAB_CACHE=str(machine.scratch / "cache"))],
    )
    yield Row("record quickstart's sample", "s", [alone(_record_a_sample, machine.scratch) for _ in range(REPEATS)])


def quality(machine: Machine) -> Iterator[Row]:
    data = {"train": "scan"} if machine.toy else {"train": "multi30k_tok"}
    steps = 20 if machine.toy else 1500 if machine.has_gpu else 200
    changes = {"data": data, "train": {"steps": steps, "eval_every": steps}, "decode": {"beam": 1, "extra_length": 1}}
    kernels = [machine.changes.get("train.attention", "auto"), "plain"]
    runs = attnlab.sweep(
        "small", machine.scratch / "quality", changes, over={"train.attention": kernels}, seeds=_SEEDS
    ).runs
    fast, plain = ([run["valid_loss"] for run in runs if run["train.attention"] == kernel] for kernel in kernels)
    gap, spread = abs(np.mean(fast) - np.mean(plain)), np.ptp(plain)
    if gap > spread:
        raise SystemExit(f"The fast paths change the validation loss: {fast} against {plain}.")
    note = f"the means differ by {gap:.4f}, and the seeds by {spread:.4f}"
    yield Row(f"validation loss of small after {steps} steps", "nats", fast, "fast paths off", plain, note)


def _check_unchanged_runs(workdir: Path) -> list[float]:
    """The milliseconds for all runs, digesting the source included."""
    from attnlab import source
    from attnlab.runs.directory import RunDirectory
    from attnlab.training.launch import check_launch
    from attnlab.training.staleness import Checker, Verdict

    checker = Checker()
    runs = [RunDirectory(path) for path in workdir.glob("runs/*")]
    launches = [check_launch(run.config(), run, checker.prepare) for run in runs]

    def check() -> None:
        importlib.reload(source)
        if any(checker.known_verdict(launch) != Verdict() for launch in launches):
            raise SystemExit("A run whose code has not changed needs a replay.")

    return [1000 * seconds for seconds in timed(check)[0]]


def _record_a_sample(scratch: Path) -> float:
    """Without a compilation cache. As in a launch, the weights have already been initialised once."""
    from attnlab.runs.directory import RunDirectory
    from attnlab.training.launch import check_launch
    from attnlab.training.probe import probe, probe_compute

    launch = check_launch(attnlab.make_config("quickstart"), RunDirectory(scratch / "unused"))
    task = launch.task(probe_compute(launch.config))
    task.init(0)
    started = time.perf_counter()
    probe(task, launch.corpus)
    return time.perf_counter() - started


def _pack_an_epoch(pairs: int) -> tuple[int, list[float]]:
    """Pairs of about WMT's lengths. The tokens are those of both sides."""
    from attnlab.data.batches import PackedBatches
    from attnlab.data.token_arrays import TokenArray

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    random = np.random.default_rng(0)
    lengths = np.clip(random.gamma(3, 9, pairs) * random.normal(1, 0.15, (2, pairs)) + 1, 2, 256).astype(np.int32)
    sides = [TokenArray(random.integers(32_000, size=side.sum(), dtype=np.uint16), side) for side in lengths]

    def epoch() -> None:
        batches = PackedBatches(sides, 24_576, seed=0)
        for step in range(round(batches.steps_per_epoch)):
            batches[step]

    return int(lengths.sum()), timed(epoch)[0]
