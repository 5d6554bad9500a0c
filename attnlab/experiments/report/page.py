"""report.html: one file, with no script, that fetches nothing."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from attnlab.experiments.comparison import Comparison
from attnlab.experiments.report.digits import digits_for
from attnlab.experiments.report.tables import Table
from configs.metrics import METRICS


def render(
    comparison: Comparison,
    sentences: Sequence[str],
    tables: Mapping[str, Table],
    figures: Mapping[str, bytes],
    command: str,
    sweep: Mapping[str, Any] | None,
) -> str:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    started = next((run.manifest for run in comparison.results if run.manifest), {})
    return environment.get_template("report.html.jinja").render(
        sentences=sentences,
        comparison=comparison,
        tables={**tables, "runs": _runs(comparison)},
        figures={name: base64.b64encode(svg).decode() for name, svg in figures.items()},
        command=command,
        sweep=sweep and json.dumps(sweep, indent=2, ensure_ascii=False),
        versions=started.get("versions", {}),
        git=started.get("git", {}),
    )


def _runs(comparison: Comparison) -> Table:
    metric = comparison.metric
    on_validation = digits_for(metric, [run.valid[metric] for run in comparison.results if run.valid])
    on_test = digits_for(metric, [run.test[metric] for run in comparison.results if run.test])
    rows = [
        [
            str(run.point),
            run.status,
            str(run.valid.get("step", "")),
            on_validation.number(run.valid[metric]) if run.valid else "",
            on_test.number(run.test[metric]) if run.test else "",
        ]
        for run in comparison.results
    ]
    header = ["run", "status", "best step", "validation", comparison.split]
    caption = f"Each run's {METRICS[metric].title}. Only the runs of a chosen setting are scored on the test set."
    return Table(caption, header, rows, [False, False, True, True, True])
