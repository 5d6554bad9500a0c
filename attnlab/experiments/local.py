"""Running a sweep's jobs on this machine, in a worker process for each share of its GPUs or cores."""

import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from attnlab import host
from attnlab.experiments.worker import Job

Answer = dict[str, Any]

_MOST_CPU_WORKERS = 16
_SECONDS_TO_SAVE = 120
_WORKER_BYTES = 2**30  # Besides its arrays.


def source_environment() -> dict[str, str]:
    """What lets another Python process import this very attnlab, which may be a checkout that is not installed."""
    root = Path(__file__).resolve().parents[2]
    is_checkout = (root / "setup.cfg").is_file()
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(root), os.getenv("PYTHONPATH")]))} if is_checkout else {}


class Worker:
    """Its process starts with the first job, and again after one that it died in."""

    def __init__(
        self, log: Path | None = None, cores: Sequence[int] = (), environment: Mapping[str, str] | None = None
    ) -> None:
        self.programs: set[str] = set()  # Those that it has compiled, or is about to.
        self._log, self._cores, self._environment = log, cores, environment or {}
        self._process: Any = None

    def ask(self, job: Job) -> Answer:
        self._process = self._process or self._start()
        process: Any = self._process
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job).encode() + b"\n")
            process.stdin.flush()
        if line := process.stdout.readline():
            return json.loads(line)
        status = process.wait()
        self.close()
        how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        return {"error": f"The worker {how}.{f' See logs/{self._log.name}.' if self._log else ''}", "is_users": False}

    def stop(self) -> None:
        """Asks it to save its runs and leave."""
        if process := self._process:
            process.terminate()

    def close(self) -> None:
        process, self._process, self.programs = self._process, None, set()
        if process:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def _start(self) -> subprocess.Popen[bytes]:
        # -P keeps the working directory, where a user's model.py may lie, off the path.
        command = [sys.executable, "-P", "-m", "attnlab.experiments.worker", *map(str, self._cores)]
        environment = {**os.environ, **source_environment(), **self._environment}
        if self._log:
            self._log.parent.mkdir(exist_ok=True)
        with self._log.open("ab") if self._log else contextlib.nullcontext() as log:
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment)


class LocalPool:
    """The count of workers depends on the whole sweep and not on what is left, so a resumed one rounds alike."""

    def __init__(self, plan: Mapping[str, Any], runs: int, wanted: int, logs: Path) -> None:
        self.on_cpu = plan["platform"] == "cpu"
        units: list[Any] = [None]  # A TPU's chips belong to one process.
        if self.on_cpu:
            # One core for each run beats all cores for one: compiling, scoring and the optimiser do not divide.
            units = host.usable_cores()
            needed = _WORKER_BYTES + max((run["bytes"] for run in plan["runs"]), default=0)
            wanted = wanted or min(_MOST_CPU_WORKERS, max(1, host.memory_bytes() // 2 // needed))
        elif plan["platform"] == "gpu":
            visible = os.getenv("CUDA_VISIBLE_DEVICES")
            units = (visible.split(",") if visible else list(map(str, range(plan["devices"]))))[: plan["devices"]]
        count = min(wanted or len(units), len(units), runs)
        self.workers = []
        for index, share in enumerate(np.array_split(units[: len(units) // count * count], count)):
            gpus = {"CUDA_VISIBLE_DEVICES": ",".join(share)} if plan["platform"] == "gpu" else {}
            self.workers.append(Worker(logs / f"worker-{index}.log", share.tolist() if self.on_cpu else (), gpus))
        self.width = count

    def ask(self, job: Job) -> Answer:
        return self.workers[0].ask(job)

    def run(self, jobs: Sequence[tuple[str, Job]], tick: Callable[[], None]) -> list[Answer]:
        """Each job comes with the name of its program. `tick` is called about once a second."""
        waiting, answers, turn = dict(enumerate(jobs)), {}, threading.Lock()
        leaving = threading.Event()

        def take(worker: Worker) -> tuple[int, Job] | None:
            """A job that this worker has compiled, else one that none has, else any."""
            with turn:
                if not waiting or leaving.is_set():
                    return None
                held = {program for each in self.workers for program in each.programs}
                index = min(waiting, key=lambda i: (waiting[i][0] not in worker.programs, waiting[i][0] in held))
                program, job = waiting.pop(index)
                worker.programs = {program}
                is_last = all(other != program for other, _ in waiting.values())
                if job["kind"] == "train" and is_last and len(waiting) >= len(self.workers):
                    for other, upcoming in waiting.values():
                        if other not in held:
                            worker.programs.add(other)
                            return index, job | {"then": upcoming["runs"]}
                return index, job

        def work(worker: Worker) -> None:
            while taken := take(worker):
                index, job = taken
                answers[index] = worker.ask(job)
                if "error" in answers[index] and job.get("then") and not leaving.is_set():
                    # The fault may have been in compiling the next group.
                    answers[index] = worker.ask(job | {"then": []})

        with concurrent.futures.ThreadPoolExecutor(len(self.workers)) as threads:
            futures = [threads.submit(work, worker) for worker in self.workers]
            try:
                while concurrent.futures.wait(futures, timeout=1).not_done:
                    tick()
            except BaseException:
                leaving.set()
                try:
                    for worker in self.workers:
                        worker.stop()
                    concurrent.futures.wait(futures, _SECONDS_TO_SAVE)
                finally:
                    self.close()
                raise
        for future in futures:
            future.result()
        return [answers[index] for index in range(len(jobs))]

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
