"""A sweep's report on runs that were trained in any way. What was swept is whatever differs between them."""

import contextlib
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from attnlab.experiments.comparison import compare
from attnlab.experiments.coordinator import Coordinator, Resources
from attnlab.experiments.report import Report, write_report
from attnlab.experiments.stale_runs import stale_error
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.runs.directory import RunDirectory
from attnlab.runs.finding import Names, find_runs, listed
from attnlab.runs.resume import resolve
from configs.axes import is_usually_tuned
from configs.data import MEDIA_FORM
from configs.errors import UserError, unknown
from configs.fields import parse_lengths
from configs.paths import override, values, with_own_code
from configs.schema import Config
from configs.scoring import default_metric
from configs.sweeps import Point, Variant, check_metric

# These change how a run is computed or watched, and not what it is.
_INCIDENTAL = (
    "seed",
    "data.encoding",
    "model.position_file",
    "train.accumulation",
    "train.rematerialize",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
    "train.keep_checkpoints",
    "decode.batch_tokens",
)


def report(
    runs: Names,
    workdir: str | os.PathLike[str],
    *,
    tune: Sequence[str] | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    lengths: Iterable[int] | None = None,
    trust_code: bool = False,
    command: str = "",
) -> Report:
    """Compares run directories, given as paths, patterns or the directories that hold them. They are only read.

    Stale runs are refused, and so are runs of one variant whose copies of the user's code compute different things.
    """
    names = listed(runs)
    directories = find_runs(names, "--runs")
    configs = [directory.usable_config(trust_code) for directory in directories]
    if len({config.task for config in configs}) > 1:
        raise UserError("These runs are of different tasks, which have no score in common.")
    check_metric(metric or "", configs[0])
    configs[0].check_lengths(lengths)
    metric, paths = metric or default_metric(configs), _differing(configs, directories)
    points = _with_one_code(_points(configs, directories, paths, tune))
    if baseline and baseline not in (labels := {str(point.variant) for point in points}):
        raise unknown("baseline", baseline, sorted(labels))

    target = SweepDirectory(workdir)
    if target.read().get("sweep"):
        raise UserError(f"{target.path} holds a sweep, whose report this would replace. Choose another --workdir.")
    with target.locked(), contextlib.closing(Coordinator(target, Resources(), 1)) as coordinator:
        target.update(runs=names)
        placed = list(zip(points, directories, strict=True))
        if stale := coordinator.find_stale_stored(placed):
            raise stale_error(placed, stale, "Leave them out of --runs, or train them again.")
        results = coordinator.score(coordinator.results(placed), metric, parse_lengths(lengths or ()))
        comparison = compare(results, paths, metric, baseline or "", notes=coordinator.rescoring_notes(results))
        flags = {"runs": names, "workdir": [os.fspath(workdir)], "tune": tune, "lengths": lengths, "metric": [metric]}
        flags["baseline"] = [comparison.baseline]
        again = [f"--{name}={','.join(map(str, value))}" for name, value in flags.items() if value is not None]
        views = coordinator.position_views(comparison)
        return write_report(comparison, views, target.path, command or shlex.join(["attnlab-sweep", *again]))


def _differing(configs: Sequence[Config], directories: Sequence[RunDirectory]) -> list[str]:
    """Data counts by what it holds. A setting that only follows from others, or that some runs lack, is left out."""
    rows = [values(config) | run.fingerprints() for config, run in zip(configs, directories)]  # noqa: B905
    paths = dict.fromkeys(path for row in rows for path in row if path not in _INCIDENTAL)
    differing = [path for path in paths if len({row[path] for row in rows if path in row}) > 1]
    # Images and clips are fingerprinted as decoded. If their files are the same, only the decoding is swept.
    if set(differing) & set(MEDIA_FORM):
        named = [values(config) for config in configs]
        differing = [path for path in differing if len({row.get(path) for row in named}) > 1]
    return [path for path in differing if not all(_is_derived(path, config) for config in configs)]


def _with_one_code(points: Sequence[Point]) -> list[Point]:
    """Each run has its own copy of the user's code. The newest among a variant's runs stands for today's."""
    copies: dict[Variant, list[Path]] = {}
    for point in points:
        if point.config.model.own_code:
            copies.setdefault(point.variant, []).append(Path(point.config.model.own_code))
    newest = {variant: max(paths, key=lambda path: path.stat().st_mtime_ns) for variant, paths in copies.items()}
    return [
        point._replace(config=with_own_code(point.config, str(newest[point.variant])))
        if point.variant in newest
        else point
        for point in points
    ]


def _is_derived(path: str, config: Config) -> bool:
    if path == "optim.decay_steps":
        return config.optim.decay_steps in (0, config.train.steps)
    return path == "optim.lr" and bool(config.optim.warmup) and config == resolve(override(config, {path: 0}))


def _points(
    configs: Sequence[Config], directories: Sequence[RunDirectory], paths: list[str], tune: Sequence[str] | None
) -> list[Point]:
    if strays := [path for path in tune or () if path not in paths]:
        raise UserError(f"--tune names {strays[0]}, in which these runs do not differ.")
    tuned = [path for path in paths if (is_usually_tuned(path) if tune is None else path in tune)]
    points, seen = [], dict[Any, RunDirectory]()
    for config, directory in zip(configs, directories, strict=True):
        own = values(config)
        variant = Variant("", tuple((path, own[path]) for path in paths if path in own and path not in tuned))
        points.append(Point(variant, {path: own[path] for path in tuned if path in own}, config))
        if (first := seen.setdefault(str(points[-1]), directory)) is not directory:
            raise UserError(
                f"{first.path} and {directory.path} have the same settings and seed, so they would count one run "
                "twice, or differ only in their data or code. Leave one out."
            )
    return points
