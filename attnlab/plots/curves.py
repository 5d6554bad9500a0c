"""A run's loss by step, and its scores by length."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator, StrMethodFormatter

from attnlab.runs.directory import RunDirectory
from configs.metrics import METRICS, PERCENTAGES

_LOSS = "loss (nats per token)"
_BINS = 32


def draw_loss_curve(directory: RunDirectory) -> None:
    """Writes loss.png: both losses, beside any scores of generated text."""
    train, valid = directory.metrics("train"), directory.metrics("valid")
    if not train:  # The model was counted.
        return
    figure, panels = _figure(2 if valid[0].keys() & PERCENTAGES else 1)
    losses = panels[0]
    for lines, label, style in ((train, "training", ".-"), (valid, "validation", "o-")):
        losses.plot(
            [line["step"] for line in lines], [line["loss"] for line in lines], style, label=label, markersize=4
        )
    losses.set(ylabel=_LOSS if "tokens" in valid[0] else "loss (nats)")
    loss_axis(losses)
    for scores in panels[1:]:
        _plot_text_scores(scores, {line["step"]: line for line in valid})
        scores.set(ylabel="validation score (0 to 100)")
    for axes in panels:
        axes.set(xlabel="step", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    _save(figure, directory.path / "loss.png")


def draw_lengths(scores: Mapping[str, Any], path: Path) -> None:
    """The `lengths` of an evaluation: loss by position and by length, or text scores and length ratio by length."""
    by_length = {int(length): each for length, each in scores["lengths"].items() if each.get("loss") is not None}
    figure, (left, right) = _figure(2)
    if "lengths_of" in scores:
        _plot_text_scores(left, by_length)
        right.plot(list(by_length), [each["length_ratio"] for each in by_length.values()], "o-", markersize=4)
        right.axhline(1, color="black", linewidth=0.5)
        label = f"{scores['lengths_of']} length in tokens, up to"
        left.set(xlabel=label, ylabel="score (0 to 100)")
        right.set(xlabel=label, ylabel="output length / reference length")
    else:
        # Longest first, so that shorter curves, which lie on the same path, stay visible.
        for length, each in reversed(by_length.items()):
            if curve := each["loss_by_position"]:
                binned = by_position(curve, max(by_length))
                left.plot(list(binned), list(binned.values()), label=f"windows of {length}")
        for key, label in (("loss", "non-overlapping windows"), ("sliding_loss", "sliding windows")):
            right.plot(list(by_length), [each[key] for each in by_length.values()], "o-", label=label, markersize=4)
        left.set(xlabel="position in the window", ylabel=_LOSS)
        right.set(xlabel="window length", ylabel=_LOSS, xscale="log")
        right.set_xticks(list(by_length), list(map(str, by_length)))
        right.xaxis.set_minor_locator(NullLocator())
    for axes in (left, right):
        axes.axvline(scores["trained_length"], color="gray", linestyle="--", linewidth=1, label="trained length")
    if unsupported := [length for length, each in scores["lengths"].items() if "unsupported" in each]:
        figure.suptitle(f"Cannot be represented: {', '.join(unsupported)}", fontsize="medium")
    _save(figure, path)


def loss_axis(axes: Any) -> None:
    """Logarithmic, with plain numbers."""
    axes.set(yscale="log")
    low, high = axes.get_ylim()
    decades = LogLocator(subs=(1, 3) if high < 1e3 * low else (1,))
    axes.yaxis.set_major_locator(MaxNLocator(6) if high < 10 * low else decades)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def by_position(losses: Sequence[float], longest: int) -> dict[float, float]:
    """Single positions are noisy, so neighbours are averaged, alike for every curve up to the longest."""
    bins = np.array_split(np.arange(len(losses)), max(1, min(len(losses), _BINS * len(losses) // longest)))
    return {each.mean(): np.take(losses, each).mean() for each in bins}


def _plot_text_scores(axes: Any, lines: Mapping[int, Mapping[str, Any]]) -> None:
    names = [name for name in PERCENTAGES if any(name in line for line in lines.values())]
    for index, (name, label) in enumerate(((name, METRICS[name].title) for name in names), 2):
        axes.plot(
            list(lines), [line[name] for line in lines.values()], "o-", label=label, color=f"C{index}", markersize=4
        )


def _figure(panels: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4 * panels + 1, 3.5), dpi=120, layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.savefig(path)
