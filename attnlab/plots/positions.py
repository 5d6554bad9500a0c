"""Positional encodings side by side: what each adds, and how far its heads then look."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from attnlab.plots.style import FORMATS, NO_DATE, label, styled
from attnlab.runs.views import PositionView
from attnlab.storage import user_path
from configs.errors import UserError

Views = Mapping[str, Mapping[str, PositionView]]  # By a run's name, and then by stack.

_COLUMNS = 4
_MOST_NUMBERS = 8  # With more heads or layers, the numbers do not fit in their cells.


def draw_positions(views: Views, path: str | os.PathLike[str]) -> None:
    """Writes a .png, .pdf or .svg with a column for each name in `views`, whose values come from `Run.positions`."""
    path = user_path(path)
    if path.suffix.lower() not in FORMATS or not views:
        raise UserError(f"Positions need at least one run, and a file that ends in .png, .pdf or .svg; got {path}.")
    with styled(views):
        positions_figure(views).savefig(path, metadata=NO_DATE[path.suffix.lower()[1:]])


def positions_figure(views: Views) -> Figure:
    """Two rows for each stack. Distances share one scale within a stack."""
    stacks = sorted({stack for each in views.values() for stack in each}, reverse=True)
    blocks = -(-len(views) // _COLUMNS)
    columns = -(-len(views) // blocks)
    figure = Figure((0.9 + 2.7 * columns, 0.4 + 3.9 * len(stacks) * blocks), layout="constrained")
    grid = figure.add_gridspec(2 * len(stacks) * blocks, columns, height_ratios=[3, 2] * len(stacks) * blocks)
    heads = 0
    for number, stack in enumerate(stacks):
        shown = [(index, name, each[stack]) for index, (name, each) in enumerate(views.items()) if stack in each]
        farthest = max(np.max(view.mean_distance) for *_, view in shown)
        for index, name, view in shown:
            row, column = 2 * (number * blocks + index // columns), index % columns
            above, below = figure.add_subplot(grid[row, column]), figure.add_subplot(grid[row + 1, column])
            heads = max(heads, _what_it_adds(above, view, f"{label(name, 30)}, {stack}"))
            _distances(below, np.asarray(view.mean_distance), farthest)
    if 0 < heads <= _MOST_NUMBERS * 2:
        lines = [Line2D([], [], color=_colour(head), label=f"head {head}") for head in range(heads)]
        figure.legend(handles=lines, loc="outside upper center", ncols=2 * columns, frameon=False, fontsize=8)
    return figure


def _what_it_adds(axes: Any, view: PositionView, title: str) -> int:
    """Gives the number of heads that have a line."""
    axes.set_title(title, fontweight="bold", fontsize=9)
    if view.bias is None and view.table is not None:
        table = np.asarray(view.table)
        largest = np.quantile(np.abs(table), 0.99)  # A learned table has a few huge entries.
        image = axes.imshow(table.T, "RdBu_r", vmin=-largest, vmax=largest, aspect="auto", interpolation="nearest")
        axes.figure.colorbar(image, ax=axes)
        axes.set(xlabel="position", ylabel="channel of the table")
        axes.grid(False)
        edges, curves_HN = [view.trained_length] * (view.trained_length < len(table)), np.zeros((0, 0))
    elif view.bias is None and view.similarity is None:
        axes.text(0.5, 0.5, "no position signal", ha="center", va="center")
        axes.set_axis_off()
        return 0
    else:
        curves_LHN = np.asarray(view.similarity if view.bias is None else view.bias)
        name = "score of equal q and k" if view.bias is None else "mean bias" if view.bias_is_measured else "bias"
        is_shared = np.allclose(curves_LHN, curves_LHN[0], equal_nan=True)
        curves_HN = curves_LHN[0]
        if np.allclose(curves_HN, curves_HN[0], equal_nan=True):
            axes.plot(view.offsets, curves_HN[0], color="0.2", linewidth=1.2)
            curves_HN = curves_HN[:0]
        for head, curve in enumerate(curves_HN):
            axes.plot(view.offsets, curve, color=_colour(head), linewidth=1.2)
        axes.set(xlabel="key's position − query's", ylabel=name + ("" if is_shared else ", layer 0"))
        low, high = axes.get_xlim()
        edges = [edge for edge in (1 - view.trained_length, view.trained_length - 1) if low < edge < high]
    for edge in edges:
        axes.axvline(edge, color="gray", linestyle="--", linewidth=1)
    return len(curves_HN)


def _distances(axes: Any, distance_LH: np.ndarray, farthest: float) -> None:
    image = axes.imshow(distance_LH, "Purples", vmin=0, vmax=farthest, aspect="auto")
    if max(distance_LH.shape) <= _MOST_NUMBERS:
        for (layer, head), distance in np.ndenumerate(distance_LH):
            colour, text = "white" if distance > 0.6 * farthest else "black", f"{distance:.{int(distance < 100)}f}"
            axes.text(head, layer, text, ha="center", va="center", color=colour, fontsize=7)
    else:
        axes.figure.colorbar(image, ax=axes)
    axes.set_title("mean attention distance, in tokens", fontsize=8)
    axes.set(xlabel="head", ylabel="layer")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_NUMBERS, integer=True, min_n_ticks=1))


def _colour(head: int) -> Any:
    return colormaps["tab20"]((2 * head + head // 10) % 20)
