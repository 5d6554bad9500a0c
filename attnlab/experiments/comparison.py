"""From the runs of a sweep to a ranking of its variants, with what can and cannot be said of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from attnlab.experiments import caveats, statistics
from attnlab.experiments.results import Result, by_variant, choose
from attnlab.experiments.statistics import Difference, Estimate, Sample
from configs.axes import Axis
from configs.metrics import METRICS


@dataclasses.dataclass(frozen=True)
class Standing:
    """One variant. If it has no score, `chosen` is empty."""

    name: str
    runs: list[Result]
    chosen: list[Result]  # The seeds of the setting that was best on validation.
    difference: Difference | None = None  # From the baseline.

    @property
    def tuned(self) -> dict[str, Any]:
        return self.chosen[0].point.tuned if self.chosen else {}

    def score(self, metric: str, length: str | None = None) -> Estimate | None:
        """Over seeds. None unless every seed has it."""
        scores = [run.test["lengths"].get(length, {}) if length else run.test for run in self.chosen]
        values: list[Any] = [each.get(metric) for each in scores]
        return statistics.estimate(values) if values and None not in values else None


@dataclasses.dataclass(frozen=True)
class Comparison:
    results: list[Result]
    paths: list[str]  # The settings that were swept.
    metric: str
    standings: list[Standing]  # Best first, and those without a score last.
    baseline: str
    rivals: list[str]  # Those that the first does not clearly beat.
    is_fair: bool  # Whether all variants were scored on the same data, in the same unit.
    warnings: list[str]

    @property
    def scored(self) -> list[Standing]:
        return [each for each in self.standings if each.chosen]

    @property
    def winner(self) -> str | None:
        return self.scored[0].name if len(self.scored) > 1 and self.is_fair and not self.rivals else None

    @property
    def split(self) -> str:
        return "test" if all(each.chosen[0].test["split"] == "test" for each in self.scored) else "validation"

    @property
    def lengths(self) -> list[str]:
        """Those with anything to score."""
        entries = (entry for each in self.scored for entry in each.chosen[0].test.get("lengths", {}).items())
        return sorted({length for length, scores in entries if scores.get("examples") != 0}, key=int)

    @property
    def length_metrics(self) -> tuple[str, str]:
        by_group = "lengths_of" in self.scored[0].chosen[0].test
        return (self.metric, "length_ratio") if by_group else ("loss", "sliding_loss")


def compare(
    results: Sequence[Result], paths: list[str], metric: str, baseline: str, axes: Mapping[str, Axis] | None = None
) -> Comparison:
    """`results` hold the test scores of the runs that `choose` picks. `axes` are those that were searched."""
    sign, standings = METRICS[metric].sign, {}
    for variant, runs in by_variant(results).items():
        chosen = choose(runs, metric)
        standings[str(variant)] = Standing(str(variant), runs, chosen if all(run.test for run in chosen) else [])
    baseline, chosen_runs = baseline or next(iter(standings)), [each.chosen for each in standings.values()]
    unfair = caveats.unfairness([run for runs in chosen_runs for run in runs], metric)
    samples = {name: _sample(each.chosen, metric) for name, each in standings.items() if each.chosen}

    differences = statistics.against(baseline, samples) if baseline in samples and not unfair else {}
    rivals = statistics.leader_and_rivals(samples, baseline, sign)[1] if samples and not unfair else []
    means = {name: statistics.estimate(list(sample.by_seed.values())).mean for name, sample in samples.items()}
    order = sorted(standings, key=lambda name: (name not in means, -sign * means.get(name, 0)))
    ranked = [dataclasses.replace(standings[name], difference=differences.get(name)) for name in order]

    warnings = unfair + caveats.of_sweep(results, metric)
    for each in ranked:
        warnings += caveats.of_variant(each.name, each.runs, each.chosen, axes or {})
    rivals = [name for name in order if name in rivals]
    return Comparison(list(results), paths, metric, ranked, baseline, rivals, not unfair, warnings)


def _sample(runs: Sequence[Result], metric: str) -> Sample:
    return Sample(
        {run.seed: run.test[metric] for run in runs}, {run.seed: run.test["resampled"][metric] for run in runs}
    )
