"""From the runs of a sweep to a ranking of its variants, with what can and cannot be said of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from attnlab.experiments import caveats, comparability, statistics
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

    @property
    def has_infinite_loss(self) -> bool:
        """Whether some test token has probability 0. Its scores then hold an arbitrary number for infinity."""
        return any(run.test.get("impossible") for run in self.chosen)

    def mean(self, metric: str) -> float:
        return sum(run.test[metric] for run in self.chosen) / len(self.chosen)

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
    standings: list[Standing]  # Best first if they can be compared, and those without a score last.
    baseline: str
    rivals: list[str]  # Those that the first does not clearly beat.
    is_fair: bool  # Whether all variants were scored on the same data, in the same unit.
    warnings: list[str]
    lengths: list[str]  # Those with anything to score. None, unless each means the same items in every variant.

    @property
    def scored(self) -> list[Standing]:
        return [each for each in self.standings if each.chosen]

    @property
    def winner(self) -> str | None:
        return self.scored[0].name if len(self.scored) > 1 and self.is_fair and not self.rivals else None

    @property
    def leaders(self) -> list[Standing]:
        """The variant with the best mean, and any that tie with it. None, if the variants cannot be compared."""
        if not self.is_fair:
            return []
        means = [standing.mean(self.metric) for standing in self.scored]
        return [
            standing for standing, mean in zip(self.scored, means, strict=True) if statistics.is_tie(mean, means[0])
        ]

    def is_comparable(self, metric: str) -> bool:
        """Whether every variant's test score in `metric` is of the same items, in the same units."""
        return not comparability.of_scores([run.on_test for run in _chosen(self.standings)], metric)

    def is_comparable_on_validation(self, metric: str) -> bool:
        return not comparability.of_scores([run.on_validation for run in _chosen(self.standings)], metric)

    @property
    def split(self) -> str:
        return "test" if all(each.chosen[0].test["split"] == "test" for each in self.scored) else "validation"

    @property
    def length_metrics(self) -> list[str]:
        """Those that are shown by length."""
        return [
            metric for metric in _length_metrics(self.scored[0].chosen[0], self.metric) if self.is_comparable(metric)
        ]


def compare(
    results: Sequence[Result],
    paths: list[str],
    metric: str,
    baseline: str,
    axes: Mapping[str, Axis] | None = None,
    notes: Sequence[str] = (),
) -> Comparison:
    """Ranks the variants, and tests their differences.

    Args:
        results: Every run. Those that `choose` picks hold their test scores.
        paths: The settings that were swept.
        metric: What chooses and ranks.
        baseline: The variant that differences are from. If empty, the first.
        axes: The settings that were searched, with their values or ranges.
        notes: Further warnings for the report.
    """
    standings = []
    for variant, runs in by_variant(results).items():
        chosen = choose(runs, metric)
        standings.append(Standing(str(variant), runs, chosen if all(run.test for run in chosen) else []))
    baseline = baseline or standings[0].name
    unfair = comparability.of_scores([run.on_test for run in _chosen(standings)], metric)

    rivals: list[str] = []
    scored = [standing for standing in standings if standing.chosen]
    finite = [standing for standing in scored if not standing.has_infinite_loss]
    if len(scored) > 1 and not finite:
        unfair.append("Every variant has an infinite loss.")
    if finite and not unfair:
        sign = METRICS[metric].sign
        samples = {standing.name: _sample(standing.chosen, metric) for standing in finite}
        differences = statistics.against(baseline, samples) if baseline in samples else {}
        _, unbeaten = statistics.leader_and_rivals(samples, baseline, sign)
        scored = [dataclasses.replace(standing, difference=differences.get(standing.name)) for standing in scored]
        scored.sort(key=lambda standing: (standing.has_infinite_loss, -sign * standing.mean(metric)))
        rivals = [standing.name for standing in scored if standing.name in unbeaten]
    standings = scored + [standing for standing in standings if not standing.chosen]

    lengths = _lengths(_chosen(standings))
    warnings = [*unfair, *notes, *caveats.of_sweep(results, metric)]
    if lengths:
        first_metric = _length_metrics(scored[0].chosen[0], metric)[0]
        if reasons := comparability.of_lengths([run.on_test for run in _chosen(standings)], first_metric):
            warnings.append(f"Scores by length are not compared, and are only in results.csv. {reasons[0]}")
            lengths = []
    for standing in standings:
        warnings += caveats.of_variant(standing.name, standing.runs, standing.chosen, metric, axes or {})
    return Comparison(list(results), paths, metric, standings, baseline, rivals, not unfair, warnings, lengths)


def _chosen(standings: Sequence[Standing]) -> list[Result]:
    return [run for standing in standings for run in standing.chosen]


def _lengths(runs: Sequence[Result]) -> list[str]:
    entries = (entry for run in runs for entry in run.test.get("lengths", {}).items())
    return sorted({length for length, scores in entries if scores.get("examples") != 0}, key=int)


def _length_metrics(run: Result, metric: str) -> tuple[str, str]:
    return (metric, "length_ratio") if "lengths_of" in run.test else ("loss", "sliding_loss")


def _sample(runs: Sequence[Result], metric: str) -> Sample:
    return Sample(
        by_seed={run.seed: run.test[metric] for run in runs},
        resampled={run.seed: run.test["resampled"][metric] for run in runs},
        is_seeded=runs[0].point.config.model.has_gradients,
    )
