"""Showing a comparison: in words, tables and figures, for a terminal, a spreadsheet, a paper and a browser."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attnlab.experiments.comparison import Comparison, Standing
from attnlab.experiments.report import figures, finding, formats, page, tables
from attnlab.plots.positions import Views
from attnlab.storage import write_text


@dataclasses.dataclass(frozen=True)
class Report:
    """What `attnlab.sweep` and `attnlab.report` return. `str` of it is what the terminal shows."""

    finding: str
    winner: str | None  # Only where it clearly beats every other variant.
    metric: str
    baseline: str
    variants: list[dict[str, Any]]  # Best first, if they can be compared.
    runs: list[dict[str, Any]]  # The rows of results.csv.
    warnings: list[str]
    text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self.text


def write_report(
    comparison: Comparison, views: Views, folder: Path, command: str, sweep: Mapping[str, Any] | None = None
) -> Report:
    rows, sentences, every = tables.rows(comparison), finding.sentences(comparison), tables.tables(comparison)
    write_text(folder / "results.csv", formats.as_csv(rows))
    write_text(folder / "results.md", formats.as_markdown(sentences, comparison.warnings, every.values()))
    write_text(folder / "results.tex", formats.as_latex(every.values()))
    drawn = figures.draw(comparison, views, folder / "figures")
    write_text(folder / "report.html", page.render(comparison, sentences, every, drawn, command, sweep))
    shown = [table for name, table in every.items() if name in ("ranking", "length_0", "failures")]
    return Report(
        " ".join(sentences),
        comparison.winner,
        comparison.metric,
        comparison.baseline,
        [_summary(standing, comparison) for standing in comparison.standings],
        rows,
        comparison.warnings,
        formats.as_text(sentences, comparison.warnings, shown),
    )


def _summary(standing: Standing, comparison: Comparison) -> dict[str, Any]:
    def interval(score: Any) -> dict[str, Any] | None:
        return score and score._asdict()

    metric, difference = comparison.metric, standing.difference
    return {
        "name": standing.name,
        "chosen": standing.tuned,
        "by_seed": {run.seed: run.test[metric] for run in standing.chosen},
        "score": interval(standing.score(metric)),
        "difference": difference
        and difference.estimate._asdict()
        | {"paired": difference.paired, "p": difference.p, "p_holm": difference.p_holm}
        | {"items": interval(difference.items)},
        "verdict": finding.verdict(standing, comparison),
        "lengths": {n: interval(standing.score(comparison.length_metrics[0], n)) for n in comparison.lengths},
    }
