"""A sweep, from its description to its report."""

import contextlib
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from attnlab.experiments.comparison import compare
from attnlab.experiments.coordinator import Coordinator, Placed, Resources
from attnlab.experiments.report import Report, write_report
from attnlab.experiments.results import Result, by_variant, choose
from attnlab.experiments.stale_runs import current_plans, dry_plans, require_one_code
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.messages import say
from attnlab.sweep_files import SWEEP_FILE, make_sweep
from configs.errors import UserError
from configs.metrics import METRICS
from configs.schema import Config
from configs.scoring import default_metric
from configs.sweeps import Point, Sweep, Variant


def sweep(
    config: str | os.PathLike[str] | Config,
    workdir: str | os.PathLike[str],
    changes: Mapping[str, Any] | None = None,
    *,
    workers: int = 0,
    group_size: int = 0,
    slurm: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    retrain: bool = False,
    **settings: Any,
) -> Report:
    """Trains whatever is left of a sweep, compares its variants, and writes the report to `workdir`.

    `config` is a study's name or whatever `make_config` takes, and `changes` apply to it. The settings are `over`,
    `variants`, `seeds`, `trials`, `tune`, `baseline`, `metric`, `lengths` and `init_from`, as in docs/sweeps.md:

        attnlab.sweep("lm_small", "runs/positions", over={"model.position": ["rope", "alibi"]}, seeds=3)

    Runs for which today's code would compute something else are refused, or with `retrain` are trained again.
    """
    described = make_sweep(config, changes, trust_code=trust_code, **settings)
    return run_sweep(described, workdir, Resources(workers, group_size, slurm), retrain=retrain)


def run_sweep(
    described: Sweep, workdir: str | os.PathLike[str], resources: Resources, command: str = "", retrain: bool = False
) -> Report:
    """As `sweep`. The report shows `command` as the way to repeat it."""
    directory = SweepDirectory(workdir)
    with directory.locked(), contextlib.closing(_coordinator(described, directory, resources)) as coordinator:
        coordinator.wait_for_earlier_jobs()
        runs = _place(described.grid(), described, directory)
        metric = described.metric or default_metric([point.config for point, _ in runs])
        # A search's grid is only its corners, which need not be among its runs.
        plans = coordinator.plan(runs) if described.trials else current_plans(runs, coordinator, directory, retrain)
        directory.update(sweep=described.to_dict())
        if described.trials:
            runs = _Search(described, directory, coordinator, metric, retrain).run()
        else:
            coordinator.train(runs, plans, metric)
            require_one_code(runs, plans, coordinator)
        if others := {run.path for run in directory.runs()} - {run.path for _, run in runs}:
            say(f"{len(others):,} earlier runs are not part of this sweep. They stay, and the report leaves them out.")
        results = coordinator.score(coordinator.results(runs), metric, described.lengths)
        for result in results:
            _keep_test_scores(result)
        notes = coordinator.rescoring_notes(results)
        comparison = compare(results, described.paths, metric, described.baseline, described.tuned_axes, notes)
        stored = os.path.join(workdir, SWEEP_FILE)  # noqa: PTH118
        again = shlex.join(["attnlab-sweep", f"--config={stored}", f"--workdir={os.fspath(workdir)}"])
        directory.update(chosen={each.name: list(map(directory.name_of, each.chosen)) for each in comparison.scored})
        views = coordinator.position_views(comparison)
        return write_report(comparison, views, directory.path, command or again, described.to_dict())


def plan_sweep(
    described: Sweep, workdir: str | os.PathLike[str], resources: Resources, retrain: bool = False
) -> list[dict[str, Any]]:
    """Each run's `name`, `group` (None if nothing is left to train) and cost. Only prepared data is written."""
    directory = SweepDirectory(workdir)
    runs = _place(described.grid(), described, directory)
    with contextlib.closing(_coordinator(described, directory, resources)) as coordinator:
        plans = coordinator.plan(runs) if described.trials else dry_plans(runs, coordinator, retrain)
        group_of = {index: number for number, group in enumerate(coordinator.groups(plans), 1) for index in group}
    return [
        {"name": str(point), "group": group_of.get(index)}
        | {key: plans[index][key] for key in ("parameters", "steps", "flops", "bytes")}
        for index, (point, _) in enumerate(runs)
    ]


class _Search:
    """Trials run under the first seed. Each variant's best then gets the other seeds."""

    def __init__(
        self, described: Sweep, directory: SweepDirectory, coordinator: Coordinator, metric: str, retrain: bool
    ) -> None:
        self._sweep, self._directory, self._coordinator, self._metric = described, directory, coordinator, metric
        self._retrain = retrain
        self._stored = directory.read().get("trials", {})
        self._runs: dict[str, Placed] = {}  # By name.

    def run(self) -> list[Placed]:
        variants, (first_seed, *other_seeds) = self._sweep.all_variants(), self._sweep.seed_values
        points = [self._sweep.point(v, tuned, first_seed) for v in variants for tuned in self._earlier(v)]
        while True:
            self._train(points)
            tried = by_variant(self._coordinator.results(list(self._runs.values())))
            proposed = {variant: self._propose(variant, tried.get(variant, [])) for variant in variants}
            if not (points := [self._sweep.point(v, each, first_seed) for v in variants for each in proposed[v]]):
                break
            for variant, settings in proposed.items():
                self._stored.setdefault(str(variant), []).extend(settings)
            self._directory.update(trials=self._stored)
        # A best setting that fails under another seed gives way to the next.
        while True:
            results = by_variant(self._coordinator.results(list(self._runs.values())))
            best = [chosen[0].point for runs in results.values() if (chosen := choose(runs, self._metric))]
            points = [self._sweep.point(each.variant, each.tuned, seed) for each in best for seed in other_seeds]
            if not (points := [point for point in points if str(point) not in self._runs]):
                return sorted(self._runs.values(), key=lambda run: variants.index(run[0].variant))
            self._train(points)

    def _earlier(self, variant: Variant) -> list[dict[str, Any]]:
        """The stored trials that still lie in the space."""
        axes, stored = self._sweep.tuned_axes, self._stored.get(str(variant), [])
        inside = (each for each in stored if each.keys() == axes.keys() and all(each[p] in axes[p] for p in axes))
        return [{path: each[path] for path in axes} for each in inside][: self._sweep.trials]

    def _propose(self, variant: Variant, tried: Sequence[Result]) -> list[dict[str, Any]]:
        from attnlab.experiments.search import propose

        def is_valid(tuned: dict[str, Any]) -> bool:
            with contextlib.suppress(UserError):
                return bool(self._sweep.point(variant, tuned, 0))
            return False

        count, sign = min(self._coordinator.trials_at_once, self._sweep.trials - len(tried)), METRICS[self._metric].sign
        history = [(run.point.tuned, sign * run.valid[self._metric] if run.valid else None) for run in tried]
        return propose(self._sweep.tuned_axes, history, count, is_valid) if count else []

    def _train(self, points: Sequence[Point]) -> None:
        if runs := _place(points, self._sweep, self._directory):
            plans = current_plans(runs, self._coordinator, self._directory, self._retrain)
            self._coordinator.train(runs, plans, self._metric)
            require_one_code(runs, plans, self._coordinator)
            self._runs |= {str(run[0]): run for run in runs}


def _coordinator(described: Sweep, directory: SweepDirectory, resources: Resources) -> Coordinator:
    if described.trials:
        import attnlab.experiments.search  # noqa: F401  Says now if Optuna is missing.
    runs = len(described.all_variants()) * described.trials or len(described.grid())
    return Coordinator(directory, resources, runs)


def _place(points: Sequence[Point], described: Sweep, directory: SweepDirectory) -> list[Placed]:
    runs: dict[Any, Placed] = {}
    for point in points:
        run = directory.place(point, described.paths)
        if (first := runs.setdefault(run.path, (point, run))[0]) is not point:
            raise UserError(f"These are one and the same run: {first}; {point}.")
    return list(runs.values())


def _keep_test_scores(result: Result) -> None:
    """In the run's own scores.json, as training it alone would have. Its validation scores stay as recorded."""
    if result.test.get("split") == "test":
        extras = ("split", "resampled", "lengths", "lengths_of", "trained_length")
        test = {name: score for name, score in result.test.items() if name not in extras}
        result.directory.write_scores((result.directory.scores() or {}) | {"test": test})
