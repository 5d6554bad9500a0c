"""What one run of a sweep came to, read from its directory, and the choice among runs on validation."""

import dataclasses
import functools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from attnlab.experiments import comparability
from attnlab.experiments.comparability import Scored
from attnlab.runs.directory import Metrics, RunDirectory
from configs.errors import UserError
from configs.metrics import METRICS
from configs.sweeps import Point, Variant


@dataclasses.dataclass(frozen=True)
class Result:
    point: Point
    directory: RunDirectory
    status: Literal["finished", "failed", "unfinished"]
    error: str
    manifest: dict[str, Any]  # Empty if the run never started.
    valid: Metrics  # Of the best checkpoint. Empty unless the run finished.
    test: Metrics = dataclasses.field(default_factory=dict)  # Only for a chosen run.

    @classmethod
    def read(cls, point: Point, directory: RunDirectory, crash: str = "") -> "Result":
        manifest = directory.manifest() if directory.exists else {}
        if scores := directory.scores():
            return cls(point, directory, "finished", "", manifest, scores["valid"])
        error = manifest.get("diverged") or crash
        return cls(point, directory, "failed" if error else "unfinished", error, manifest, {})

    @property
    def seed(self) -> int:
        return self.point.config.seed

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.manifest["data"]["fingerprints"]

    @functools.cached_property
    def on_validation(self) -> Scored:
        return Scored(str(self.point), self.point.config, self.directory, "valid", self.valid)

    @functools.cached_property
    def on_test(self) -> Scored:
        """Only of a chosen run. Without a test set, it is of the validation set."""
        return Scored(str(self.point.variant), self.point.config, self.directory, self.test["split"], self.test)

    def tokens_per_second(self) -> float | None:
        """The median, of the whole group that the run trained in: what the devices can do with this model."""
        speeds = [line["tokens_per_second"] * line.get("members", 1) for line in self.directory.metrics("train")]
        return statistics.median(speeds) if speeds else None


def by_variant(results: Iterable[Result]) -> dict[Variant, list[Result]]:
    grouped: dict[Variant, list[Result]] = {}
    for result in results:
        grouped.setdefault(result.point.variant, []).append(result)
    return grouped


def by_setting(results: Iterable[Result]) -> list[list[Result]]:
    """The seeds of each setting of a variant's hyperparameters."""
    grouped: dict[Any, list[Result]] = {}
    for result in results:
        grouped.setdefault((result.point.variant, *result.point.tuned.items()), []).append(result)
    return list(grouped.values())


def validation_means(results: Sequence[Result], metric: str) -> list[tuple[float, float, list[Result]]]:
    """The mean score and loss of each of one variant's settings, over the seeds that all of them have.

    A setting with a run that did not finish has none: leaving that run out would reward being unstable.
    """
    settings = [runs for runs in by_setting(results) if all(run.status == "finished" for run in runs)]
    shared = set.intersection(*({run.seed for run in runs} for runs in settings)) if settings else set()

    def mean(runs: list[Result], name: str) -> float:
        return statistics.fmean(run.valid[name] for run in runs if run.seed in shared or not shared)

    return [(mean(runs, metric), mean(runs, "loss"), runs) for runs in settings]


def choose(results: Sequence[Result], metric: str) -> list[Result]:
    """The runs of one variant's best setting, or none. The loss breaks ties, as between two perfect scores.

    Raises:
        UserError: If the settings were not validated on the same items, so that none can be called the best.
    """
    candidates = validation_means(results, metric)
    if not candidates:
        return []
    validated = [runs[0].on_validation for _, _, runs in candidates]
    if reasons := comparability.of_scores(validated, metric):
        raise UserError(
            f"No setting can be chosen on validation. {reasons[0]} Leave what differs out of --tune, or give --tune= "
            "to tune nothing."
        )
    # A token of probability 0 makes the true loss infinite, whatever number stands for that.
    finite = [(score, loss, runs) for score, loss, runs in candidates if not runs[0].valid.get("impossible")]
    candidates = finite or candidates
    sign = METRICS[metric].sign
    best = max(sign * score for score, _, _ in candidates)
    tied = [(loss, runs) for score, loss, runs in candidates if sign * score == best]
    if comparability.of_scores([runs[0].on_validation for _, runs in tied], "loss"):
        return tied[0][1]
    return min(tied, key=lambda candidate: candidate[0])[1]
