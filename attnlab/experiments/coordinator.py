"""Getting a sweep's runs planned, checked, grouped, trained and scored by a pool of workers."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attnlab.experiments import progress
from attnlab.experiments.comparison import Comparison
from attnlab.experiments.local import Answer, LocalPool, Worker
from attnlab.experiments.results import Result, by_variant, choose
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.experiments.worker import Job, group_size
from attnlab.messages import say
from attnlab.runs.computation import has_same_code
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.runs.views import PositionView
from attnlab.storage import read_json
from configs.errors import UserError
from configs.models import AttentionConfig
from configs.paths import values
from configs.sweeps import Point

Placed = tuple[Point, RunDirectory]

_MOST_MEMBERS = 16
# A step of about this size keeps a modern GPU busy. Past it, members gain nothing, and they rule out cuDNN.
_FULL_STEP_FLOPS = 2e12


@dataclasses.dataclass(frozen=True)
class Resources:
    """Where and how a sweep runs. None of this changes what it computes, up to rounding."""

    workers: int = 0
    group_size: int = 0
    slurm: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if min(self.workers, self.group_size) < 0:
            raise UserError("--workers and --group_size must be at least 0.")


class Coordinator:
    def __init__(self, directory: SweepDirectory, resources: Resources, parallel_runs: int) -> None:
        self._directory, self._resources, self._parallel_runs = directory, resources, parallel_runs
        self._crashes: dict[Any, str] = {}  # By a run's path. They are not stored, so the next launch tries again.
        self._rescored: dict[Path, tuple[Metrics, str]] = {}  # Today's validation scores, and how they differ.
        self._pool: Any = None
        if resources.slurm is not None:
            from attnlab.experiments.slurm import SlurmPool

            self._pool = SlurmPool(resources.slurm, directory.path / "slurm")

    @property
    def trials_at_once(self) -> int:
        return self._resources.group_size or (4 if self._pool.on_cpu else 8)

    def plan(self, runs: Sequence[Placed]) -> list[dict[str, Any]]:
        """Refuses a run that cannot be trained or resumed, and gives each one's cost and what it can share."""
        job = {"kind": "plan", "runs": [_order(*run) for run in runs], "here": self._resources.slurm is None}
        if self._pool:
            return _value(self._pool.ask(job))["runs"]
        # The first worker sees every device, and leaves before the others share them out.
        planner = Worker()
        try:
            plan = _value(planner.ask(job))
        finally:
            planner.close()
        self._pool = LocalPool(plan, self._parallel_runs, self._resources.workers, self._directory.path / "logs")
        return plan["runs"]

    def find_stale(
        self, runs: Sequence[Placed], plans: Sequence[Mapping[str, Any]], on_planner: bool = False
    ) -> dict[int, list[str]]:
        """Why each stale run is so, by its index. Workers replay those whose plans do not say, or else the planner."""
        verdicts = {index: plan["verdict"] for index, plan in enumerate(plans)}
        unknown = collections.defaultdict(list)
        for index, plan in enumerate(plans):
            if plan["verdict"] is None:
                unknown[plan["program"]].append(index)
        verdicts |= self._replay("check", runs, list(unknown.values()), on_planner)
        return self._stale_among(runs, verdicts)

    def find_stale_stored(self, runs: Sequence[Placed]) -> dict[int, list[str]]:
        """The same, for runs that are only reported on."""
        unknown = collections.defaultdict(list)
        for index, (point, directory) in enumerate(runs):
            if point.config.train.init_from or not has_same_code(directory, point.config):
                unknown[point.variant].append(index)
        return self._stale_among(runs, self._replay("check_stored", runs, list(unknown.values()), on_planner=False))

    def rescoring_notes(self, results: Sequence[Result]) -> list[str]:
        """For the report: the runs that today's code trains alike but scores differently."""
        return [
            f"{result.point}: today's code scores it differently from the code that trained it: "
            f"{self._rescored[result.directory.path][1]}. This report has today's scores."
            for result in results
            if result.directory.path in self._rescored
        ]

    def wait_for_earlier_jobs(self) -> None:
        if self._resources.slurm is not None:
            self._pool.wait_for_earlier_jobs()

    def groups(self, plans: Sequence[Mapping[str, Any]]) -> list[list[int]]:
        """The runs that are left, by index, in the groups that train together. A worker may halve one to fit."""
        alike = collections.defaultdict(list)
        for index, plan in enumerate(plans):
            if not plan["is_over"]:
                alike[plan["group"]].append(index)
        groups, share = [], math.ceil(sum(map(len, alike.values())) / self._pool.width)
        for indices in alike.values():
            filling = max(1, int(_FULL_STEP_FLOPS / (plans[indices[0]]["step_flops"] or math.inf)))
            # A CPU is slower with a member axis than with runs that take turns on one compiled step.
            most = self._resources.group_size or (1 if self._pool.on_cpu else min(_MOST_MEMBERS, filling, share))
            size = group_size(len(indices), most)
            groups += [indices[first : first + size] for first in range(0, len(indices), size)]
        return groups

    def train(self, runs: Sequence[Placed], plans: Sequence[Mapping[str, Any]], metric: str) -> None:
        if not (groups := self.groups(plans)):
            return
        left = sum(map(len, groups))
        together = f", up to {largest} in a group" if (largest := max(map(len, groups))) > 1 else ""
        say(f"Training {left:,} of {len(runs):,} runs{together}.")
        jobs = [
            (plans[group[0]]["program"], {"kind": "train", "runs": [_order(*runs[i]) for i in group], "then": []})
            for group in groups
        ]
        for index in (index for group in groups for index in group):
            runs[index][1].forget_scores()  # Any that it has are of other settings.
            self._rescored.pop(runs[index][1].path, None)
        with progress.showing(runs, metric) as tick:
            answers = self._pool.run(jobs, tick)
        for group, answer in zip(groups, answers, strict=True):
            if "error" in answer:
                say(f"{'; '.join(str(runs[index][0]) for index in group)}: failed: {answer['error']}")
                self._crashes |= {runs[index][1].path: answer["error"] for index in group}

    def results(self, runs: Sequence[Placed]) -> list[Result]:
        results = [Result.read(point, directory, self._crashes.get(directory.path, "")) for point, directory in runs]
        return [
            dataclasses.replace(result, valid=self._rescored[result.directory.path][0])
            if result.valid and result.directory.path in self._rescored
            else result
            for result in results
        ]

    def score(self, results: Sequence[Result], metric: str, lengths: Sequence[int]) -> list[Result]:
        """The same results, with test scores for the runs that are chosen on validation, and for no others."""
        chosen = [choose(runs, metric) for runs in by_variant(results).values()]
        files = {run.directory.path: self._directory.scores_file(run, lengths) for runs in chosen for run in runs}
        errors: dict[Any, str] = {}
        if missing := [left for runs in chosen if (left := [r for r in runs if not files[r.directory.path].exists()])]:
            say(f"Scoring {sum(map(len, missing)):,} runs, of the settings that were best on validation.")
            (self._directory.path / "scores").mkdir(exist_ok=True)
            jobs: list[tuple[str, Job]] = []
            for runs in missing:
                orders = [_order(r.point, r.directory) | {"scores": str(files[r.directory.path])} for r in runs]
                jobs.append(("", {"kind": "score", "runs": orders, "lengths": list(lengths)}))
            for runs, answer in zip(missing, self._scoring_pool(len(jobs)).run(jobs, lambda: None), strict=True):
                if "error" in answer:
                    say(f"{runs[0].point.variant}: scoring failed: {answer['error']}")
                    errors |= {run.directory.path: answer["error"] for run in runs}

        def with_scores(result: Result) -> Result:
            if (path := result.directory.path) not in files:
                return result
            if files[path].exists():
                return dataclasses.replace(result, test=read_json(files[path]))
            return dataclasses.replace(result, error=f"Scoring failed: {errors[path]}")

        return [with_scores(result) for result in results]

    def position_views(self, comparison: Comparison) -> dict[str, dict[str, PositionView]]:
        """Of each variant's first chosen run, if their positional encodings differ. Heads match in no two seeds."""
        runs = {each.name: each.chosen[0] for each in comparison.scored}
        runs = {name: run for name, run in runs.items() if isinstance(run.point.config.model, AttentionConfig)}
        if len({repr(run.point.config.model.position_paths) for run in runs.values()}) < 2:
            return {}
        files = {name: self._directory.positions_file(run) for name, run in runs.items()}
        if missing := [name for name in runs if not files[name].exists()]:
            orders = (_order(runs[name].point, runs[name].directory) | {"file": str(files[name])} for name in missing)
            jobs = [("", {"kind": "positions", "runs": [order]}) for order in orders]
            for name, answer in zip(missing, self._scoring_pool(len(jobs)).run(jobs, lambda: None), strict=True):
                if "error" in answer:
                    say(f"{name}: its positions cannot be drawn: {answer['error']}")
        stored = {name: read_json(path) for name, path in files.items() if path.exists()}
        return {name: {stack: PositionView(**x) for stack, x in each.items()} for name, each in stored.items()}

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _replay(self, kind: str, runs: Sequence[Placed], groups: list[list[int]], on_planner: bool) -> dict[int, Any]:
        """The verdict on each run of `groups`, by its index. Each group is one job of this `kind`."""
        if not groups:
            return {}
        say(f"The code, its libraries or a parent may have changed. Replaying {sum(map(len, groups)):,} runs.")
        jobs = [("", {"kind": kind, "runs": [_order(*runs[index]) for index in group]}) for group in groups]
        pool = self._scoring_pool(len(jobs))
        answers = [pool.ask(job) for _, job in jobs] if on_planner else pool.run(jobs, lambda: None)
        return {
            index: verdict
            for group, answer in zip(groups, answers, strict=True)
            for index, verdict in zip(group, _value(answer), strict=True)
        }

    def _stale_among(self, runs: Sequence[Placed], verdicts: Mapping[int, Any]) -> dict[int, list[str]]:
        """A verdict is the three fields of `attnlab.training.staleness.Verdict`."""
        stale = {}
        for index, (reasons, valid, change) in sorted(verdicts.items()):
            if reasons:
                stale[index] = reasons
            elif valid:
                self._rescored[runs[index][1].path] = valid, change
        return stale

    def _scoring_pool(self, jobs: int) -> Any:
        if not self._pool:  # Nothing was planned, because the runs are another's.
            self._parallel_runs = jobs
            self.plan([])
        return self._pool


def _order(point: Point, directory: RunDirectory) -> dict[str, Any]:
    return {"name": str(point), "workdir": str(directory.path), "config": values(point.config)}


def _value(answer: Answer) -> Any:
    if "error" in answer:
        raise (UserError if answer["is_users"] else ChildProcessError)(answer["error"])
    return answer["value"]
