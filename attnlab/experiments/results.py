"""What one run of a sweep came to, read from its directory, and the choice among runs on validation."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from attnlab.runs.directory import Metrics, RunDirectory
from configs.metrics import METRICS
from configs.schema import Config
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
    """The runs of one variant's best setting, or none. The loss breaks ties, as between two perfect scores."""
    candidates = validation_means(results, metric)
    return max(candidates, key=lambda each: (METRICS[metric].sign * each[0], -each[1]))[2] if candidates else []


def default_metric(configs: Sequence[Config]) -> str:
    """The task's first. Losses per token cannot be compared between tokenisers, and so give way to its second."""
    metrics = configs[0].metrics
    tokenizers = {(each.data.tokenizer, each.data.vocab_size, each.data.train) for each in configs}
    return metrics[1] if metrics[0] == "loss" and len(tokenizers) > 1 else metrics[0]
