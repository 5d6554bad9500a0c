"""Running a sweep's jobs on a Slurm cluster, as a job array through submitit."""

import getpass
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attnlab.experiments.local import Answer, Worker, source_environment
from attnlab.experiments.worker import Job, answer
from attnlab.messages import say
from attnlab.storage import digest, read_json, write_json
from configs.errors import UserError

try:
    import submitit
except ImportError:
    raise UserError('--slurm needs submitit: pip install ".[slurm]"') from None

_DEFAULTS = {"cpus_per_task": 4, "time": 24 * 60}
_REQUEUES = 20
_SECONDS_BETWEEN_QUERIES = 30


class _Task(submitit.helpers.Checkpointable):
    """Slurm requeues it when it is pre-empted or out of time, and its runs then resume."""

    def __call__(self, job: Job, path: str) -> None:
        from attnlab.experiments.jobs import Jobs

        write_json(Path(path), answer(Jobs(), job))


class SlurmPool:
    """Jobs outlive the process that submitted them. They are found again by their name, which is the sweep's."""

    on_cpu = False

    def __init__(self, parameters: Mapping[str, Any], folder: Path) -> None:
        if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
            raise UserError("--slurm needs sbatch, srun and squeue on the PATH. Launch from the cluster's login node.")
        if not isinstance(parameters.get("time", 0), int):
            raise UserError(f"--slurm=time is a number of minutes; got {parameters['time']!r}.")
        gpus = {} if parameters.keys() & {"gres", "gpus_per_task"} else {"gpus_per_node": 1}
        chosen = {name: value for name, value in {**_DEFAULTS, **gpus, **parameters}.items() if value != 0}
        self._folder, self._name = folder, f"attnlab-{digest(str(folder))[:12]}"
        self._executor = submitit.SlurmExecutor(folder, _REQUEUES, python=shlex.join([sys.executable, "-P"]))
        try:
            self._executor.update_parameters(**chosen | {"job_name": self._name})
        except ValueError as error:
            raise UserError(f"--slurm: {' '.join(str(error).split())}") from None
        self._planner = Worker(environment={"JAX_PLATFORMS": "cpu"})
        self.width = 1

    def ask(self, job: Job) -> Answer:
        return self._planner.ask(job)

    def wait_for_earlier_jobs(self) -> None:
        if self._has_jobs():
            say(f"Waiting for the jobs of an earlier launch. To end them: scancel --name={self._name}")
            self._wait(lambda: False, lambda: None)

    def run(self, jobs: Sequence[tuple[str, Job]], tick: Callable[[], None]) -> list[Answer]:
        paths = [self._folder / f"answer-{digest(job)}.json" for _, job in jobs]
        for path in paths:
            path.unlink(missing_ok=True)
        try:
            with submitit.helpers.clean_env(), submitit.core.utils.environment_variables(**source_environment()):
                submitted = self._executor.map_array(_Task(), [job for _, job in jobs], list(map(str, paths)))
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
        say(f"Submitted {len(jobs)} jobs. They go on if this command ends. To end them: scancel --name={self._name}")
        self._wait(lambda: all(path.exists() for path in paths), tick)
        return [
            read_json(path)
            if path.exists()
            else {"error": f"Slurm job {job.job_id} ended early. See slurm/{job.paths.stderr.name}.", "is_users": False}
            for job, path in zip(submitted, paths, strict=True)
        ]

    def close(self) -> None:
        self._planner.close()

    def _wait(self, is_done: Callable[[], bool], tick: Callable[[], None]) -> None:
        seconds, next_query = 0, 2
        while not is_done():
            time.sleep(1)
            tick()
            if (seconds := seconds + 1) >= next_query:
                if not self._has_jobs():
                    return
                next_query = seconds + min(seconds, _SECONDS_BETWEEN_QUERIES)

    def _has_jobs(self) -> bool:
        """squeue, because sacct knows nothing on a cluster without accounting. No answer is not an empty queue."""
        command = ["squeue", "--noheader", f"--user={getpass.getuser()}", f"--name={self._name}"]
        queue = subprocess.run(command, capture_output=True, check=False)
        return bool(queue.returncode or queue.stdout.strip())
