"""A comparison's figures, each as a PDF for a paper and as SVG for the page."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from attnlab.experiments.comparison import Comparison, Standing
from attnlab.experiments.results import by_variant, validation_means
from attnlab.plots.curves import by_position, loss_axis
from attnlab.plots.positions import Views, positions_figure
from attnlab.plots.style import NO_DATE, label, styled
from configs.metrics import METRICS

# Okabe and Ito's colours, which the colour-blind can tell apart. Markers and dashes do so in black and white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS, _DASHES = "os^Dv<>P", ("-", "--", ":", "-.")
_WIDTH = 7.5  # inches

Curves = Sequence[Mapping[Any, float]]  # For each seed, the score at each x.


def draw(comparison: Comparison, views: Views, folder: Path) -> dict[str, bytes]:
    """Writes NAME.pdf for each figure that applies, and gives its SVG by name."""
    folder.mkdir(exist_ok=True)
    drawn = {}
    with styled(each.name for each in comparison.standings):
        for name, function in (_FIGURES | {"positions": lambda _: positions_figure(views) if views else None}).items():
            (folder / f"{name}.pdf").unlink(missing_ok=True)
            if comparison.scored and (figure := function(comparison)):
                figure.savefig(folder / f"{name}.pdf", metadata=NO_DATE["pdf"])
                figure.savefig(svg := io.BytesIO(), format="svg", metadata=NO_DATE["svg"])
                drawn[name] = svg.getvalue()
    return drawn


def _ranking(comparison: Comparison) -> Figure | None:
    if not comparison.is_fair:
        return None
    metric, count = comparison.metric, len(comparison.standings)
    has_differences = any(each.difference for each in comparison.standings)
    figure = Figure((_WIDTH, 0.8 + 0.3 * count), layout="constrained")
    scores, *differences = figure.subplots(1, 1 + has_differences, sharey=True, squeeze=False)[0]
    for row, each in enumerate(comparison.standings):
        style = _style_of(each, comparison) | {"linestyle": "none", "markersize": 5, "capsize": 3}
        if score := each.score(metric):
            seeds = [run.test[metric] for run in each.chosen]
            scores.plot(seeds, [row] * len(seeds), "|", color=style["color"], alpha=0.5, markersize=11)
            scores.errorbar(score.mean, row, xerr=score.margin, **style)
        else:
            scores.text(0.5, row, "no score", transform=scores.get_yaxis_transform(), ha="center", va="center")
        if each.difference:
            differences[0].errorbar(each.difference.estimate.mean, row, xerr=each.difference.estimate.margin, **style)
    scores.set_yticks(range(count), [label(each.name) for each in comparison.standings])
    scores.set(xlabel=f"{comparison.split} {METRICS[metric].title}", ylim=(count - 0.4, -0.6))
    for axes in differences:
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlabel=f"difference from {label(comparison.baseline)}")
    return figure


def _learning(comparison: Comparison) -> Figure | None:
    if not any(each.chosen[0].point.config.model.has_gradients for each in comparison.scored):
        return None
    panels = list(dict.fromkeys([("train", "loss"), ("valid", "loss"), ("valid", comparison.metric)]))
    # Curves in different units must not share an axis.
    panels = [(split, metric) for split, metric in panels if comparison.is_comparable_on_validation(metric)]
    if not panels:
        return None
    figure, every = _panels(len(panels), comparison)
    for axes, (split, metric) in zip(every, panels, strict=True):
        for each in comparison.scored:
            curves = [{line["step"]: line[metric] for line in run.directory.metrics(split)} for run in each.chosen]
            if each.chosen[0].point.config.model.has_gradients:
                _band(axes, curves, _style_of(each, comparison) | ({"marker": ""} if split == "train" else {}))
            elif split == "valid":  # A counted model has no curve, only a level to beat.
                axes.axhline(each.chosen[0].valid[metric], markevery=[0], clip_on=False, **_style_of(each, comparison))
        axes.set(xlabel="step", xlim=(0, None))
        axes.set(ylabel=f"{'training' if split == 'train' else 'validation'} {METRICS[metric].title}")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))
        if metric == "loss":
            loss_axis(axes)
    return figure


def _lengths(comparison: Comparison) -> Figure | None:
    if not comparison.lengths:
        return None
    test, ticks = comparison.scored[0].chosen[0].test, list(map(int, comparison.lengths))
    by_group = "lengths_of" in test
    figure, every = _panels(len(comparison.length_metrics) if by_group else 3, comparison)
    for each in comparison.scored:
        style, by_length = _style_of(each, comparison), [run.test["lengths"] for run in each.chosen]
        for axes, metric in zip(every, comparison.length_metrics, strict=False):
            curves = [{int(n): x[metric] for n, x in seed.items() if x.get(metric) is not None} for seed in by_length]
            _band(axes, curves, style)
        if not by_group and (full := [n for n, x in by_length[0].items() if x.get("loss_by_position")]):
            binned = [by_position(seed[full[-1]]["loss_by_position"], max(ticks)) for seed in by_length]
            _band(every[2], binned, style | {"marker": ""})
    for axes, metric in zip(every, comparison.length_metrics, strict=False):
        axes.set(ylabel=METRICS[metric].title, xscale="linear" if by_group else "log")
        axes.set(xlabel=f"{test['lengths_of']} length in tokens, up to" if by_group else "window length")
        _tick(axes, ticks)
    for axes in every[2:]:
        axes.set(xlabel="position in the longest window", ylabel="loss")
    for axes in every:
        for trained in {standing.chosen[0].test["trained_length"] for standing in comparison.scored}:
            axes.axvline(trained, color="gray", linestyle="--", linewidth=1)
    return figure


def _sensitivity(comparison: Comparison) -> Figure | None:
    """For each swept setting, a line for each variant: its best validation score at each value."""
    metric, sign = comparison.metric, METRICS[comparison.metric].sign
    settings = [
        (runs[0].point, dict(runs[0].point.variant.compared) | runs[0].point.tuned, score)
        for variant_runs in by_variant(comparison.results).values()
        for score, _, runs in validation_means(variant_runs, metric)
    ]
    paths = [path for path in comparison.paths if len({at[path] for _, at, _ in settings if path in at}) > 1]
    if not paths or not comparison.is_comparable_on_validation(metric):
        return None
    columns = min(len(paths), 2)
    figure = Figure(
        (_WIDTH if columns > 1 else 0.7 * _WIDTH, 2.7 * math.ceil(len(paths) / columns)), layout="constrained"
    )
    styles = {each.name: _style_of(each, comparison) for each in comparison.standings}
    for index, path in enumerate(paths, 1):
        axes: Any = figure.add_subplot(math.ceil(len(paths) / columns), columns, index)
        lines: dict[str, dict[Any, list[float]]] = {}
        for point, at, score in (each for each in settings if path in each[1]):
            rest = point.variant._replace(compared=tuple(each for each in point.variant.compared if each[0] != path))
            lines.setdefault(str(rest) if any(rest) else "", {}).setdefault(at[path], []).append(score)
        values = list(dict.fromkeys(value for line in lines.values() for value in line))
        is_numeric = all(type(value) in (int, float) for value in values)
        place = (lambda value: value) if is_numeric else values.index
        handles = []
        for number, (name, line) in enumerate(lines.items()):
            # A line that is not one variant's must not borrow a variant's colour.
            plain = _style(number) | {"color": "0.3", "linestyle": _DASHES[number % len(_DASHES)]}
            style: Any = styles.get(name, plain) | ({} if is_numeric else {"linestyle": "none"})
            best = sorted((place(value), sign * max(sign * x for x in scores)) for value, scores in line.items())
            handles += axes.plot(*zip(*best, strict=True), **style)
            others = [(place(value), score) for value, scores in line.items() for score in scores]
            axes.plot(*zip(*others, strict=True), **style | {"linestyle": "none", "alpha": 0.25})
        axes.set(xlabel=path, ylabel=f"validation {METRICS[metric].title}")
        if not is_numeric:
            axes.set_xticks(range(len(values)), [label(str(x)) for x in values], rotation=20, ha="right")
        else:
            axes.set(xscale="log" if max(values) >= 4 * min(values) > 0 else "linear")
            _tick(axes, values)
        if 1 < len(lines) <= len(_MARKERS):
            axes.legend(handles, map(label, lines), frameon=False, fontsize=8)
    return figure


_FIGURES: dict[str, Callable[[Comparison], Figure | None]] = {
    "ranking": _ranking,
    "learning": _learning,
    "lengths": _lengths,
    "sensitivity": _sensitivity,
}


def _panels(count: int, comparison: Comparison) -> tuple[Figure, Any]:
    """Side by side, under one legend."""
    names = [label(each.name) for each in comparison.scored]
    columns = min(len(names), max(1, 100 // (max(map(len, names)) + 8)))
    figure = Figure((_WIDTH, 2.6 + 0.2 * math.ceil(len(names) / columns)), layout="constrained")
    if len(comparison.standings) > 1:
        handles = [Line2D([], [], **_style_of(each, comparison)) for each in comparison.scored]
        figure.legend(handles, names, loc="outside upper center", ncols=columns, frameon=False)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _band(axes: Any, curves: Curves, style: Mapping[str, Any]) -> None:
    """The mean of the seeds, and their range, wherever all have a score."""
    if xs := sorted(set.intersection(*map(set, curves))):
        scores = np.array([[curve[x] for x in xs] for curve in curves])
        axes.plot(xs, scores.mean(axis=0), **{**style, "markevery": max(1, len(xs) // 12)})
        axes.fill_between(xs, scores.min(axis=0), scores.max(axis=0), color=style["color"], alpha=0.15, linewidth=0)


def _tick(axes: Any, values: Sequence[float]) -> None:
    """At the values themselves, or at round ones if they would crowd."""
    if len(values) > 8:
        spaced = np.geomspace if axes.get_xscale() == "log" else np.linspace
        values = [float(f"{value:.2g}") for value in spaced(min(values), max(values), 5)]
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.xaxis.set_minor_locator(NullLocator())


def _style_of(standing: Standing, comparison: Comparison) -> dict[str, Any]:
    """By the order in which variants were given, so that a new ranking does not change their colours."""
    return _style([str(variant) for variant in by_variant(comparison.results)].index(standing.name))


def _style(index: int) -> dict[str, Any]:
    dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)], "linestyle": dashes}
