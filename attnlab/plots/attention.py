"""Attention as a page or as heat maps."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from attnlab.plots.attention_page import write_page
from attnlab.plots.style import NO_DATE, label, styled
from attnlab.runs.views import Attention, AttentionMap
from attnlab.storage import user_path
from configs.errors import UserError, unknown
from configs.fields import convert

SUFFIXES = (".html", ".png", ".pdf")

_CELL, _WIDEST, _LETTER = 0.15, 36, 0.075  # In inches: a word's row or column, all heads of a layer, and a letter.
_LONGEST_WORD = 20


class _Chosen(NamedTuple):
    kind: str
    map: AttentionMap
    layers: Sequence[int]
    heads: Sequence[int]


def draw_attention(attentions: Iterable[Attention], path: str | os.PathLike[str], heads: str = "") -> None:
    """Writes an .html page, a .pdf with a page for each input, or a .png of one input.

    `heads` narrows a .pdf or .png to KIND, KIND:LAYER or KIND:LAYER:HEAD, as in "cross:1:0".
    """
    path, attentions = user_path(path), [each for each in attentions if each.maps]
    check_request(path, heads, len(attentions))
    if path.suffix.lower() == ".html":
        write_page(attentions, path)
        return
    pages = [list(_choose(each, heads)) for each in attentions]
    with styled(word for page in pages for each in page for word in (*each.map.queries, *each.map.keys)) as missing:
        if missing:
            some = " ".join(sorted(missing)[:5])
            raise UserError(f"No installed font has {some}. Install one, such as Noto, or write an .html page.")
        if path.suffix.lower() == ".png":
            _figure(pages[0]).savefig(path, format="png")
            return
        with PdfPages(path, metadata=NO_DATE["pdf"]) as pdf:
            for page in pages:
                pdf.savefig(_figure(page))


def check_request(path: Path, heads: str, inputs: int) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES or path.is_dir() or not path.parent.is_dir():
        raise UserError(
            f"Attention needs a file that ends in .html, .png or .pdf, in a folder that exists; got {path}."
        )
    if heads and suffix == ".html":
        raise UserError("--heads applies to .png and .pdf. A page has every head.")
    if not inputs:
        raise UserError("There is no input to show the attention of.")
    if suffix == ".png" and inputs > 1:
        raise UserError(f"A .png shows one input, and there are {inputs:,}. Write a .pdf or an .html page.")


def _choose(attention: Attention, heads: str) -> Iterator[_Chosen]:
    kind, *numbers = heads.split(":", 2)
    if kind and kind not in attention.maps:
        raise unknown("kind of attention", kind, attention.maps)
    for name in [kind] if kind else attention.maps:
        ranges: list[Sequence[int]] = list(map(range, attention.maps[name].weights.shape[:2]))
        for axis, (what, text) in enumerate(zip(("layer", "head"), numbers, strict=False)):
            if (number := convert(f"The {what} in --heads", int, text)) not in ranges[axis]:
                raise UserError(f"The {what} in --heads must be from 0 to {ranges[axis][-1]}; got {number}.")
            ranges[axis] = [number]
        yield _Chosen(name, attention.maps[name], *ranges)


def _figure(maps: Sequence[_Chosen]) -> Figure:
    """One under another. Each is a single image, with a row of heat maps for each layer and a column for each head."""
    mosaics = [_mosaic(each) for each in maps]
    cell = min(_CELL, _WIDEST / max(max(mosaic.shape) for mosaic in mosaics))
    left = 0.3 + max(_room(each.map.queries) for each in maps)
    tops = [0.5 + _room(each.map.keys) for each in maps]
    width = left + max(mosaic.shape[1] for mosaic in mosaics) * cell + 1.3
    height = sum(tops) + sum(len(mosaic) * cell + 0.4 for mosaic in mosaics)
    figure, top = Figure((max(width, 4), height)), height
    width = figure.get_figwidth()
    for each, mosaic, above in zip(maps, mosaics, tops, strict=True):
        rows, columns = np.multiply(mosaic.shape, cell)
        title = f"{each.kind.replace('_', ' ')} attention: each row attends to the columns"
        figure.text(0.15 / width, (top - 0.3) / height, title, fontweight="bold")
        top -= above + rows
        axes = figure.add_axes((left / width, top / height, columns / width, rows / height), frameon=False)
        colours = colormaps["Blues"].with_extremes(bad="white")
        image = axes.imshow(mosaic, colours, PowerNorm(0.5, 0, 1), aspect="auto", interpolation="none")
        _label(axes, each, every=int(np.ceil(0.8 * _CELL / cell)))
        bar = (
            (left + columns + 0.45) / width,
            (top + rows - min(rows, 2)) / height,
            0.1 / width,
            min(rows, 2) / height,
        )
        figure.colorbar(image, figure.add_axes(bar), ticks=[0, 0.1, 0.5, 1], label="weight")
        top -= 0.4
    return figure


def _mosaic(chosen: _Chosen) -> np.ndarray:
    weights = chosen.map.weights[np.ix_(chosen.layers, chosen.heads)]
    spaced = np.pad(weights, ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.nan).swapaxes(1, 2)
    return spaced.reshape(len(chosen.layers) * spaced.shape[1], -1)[:-1, :-1]


def _label(axes: Any, chosen: _Chosen, every: int) -> None:
    """Words go on the top and the left, and heads and layers opposite. Crowded words are thinned out."""
    sides = (
        (axes.xaxis, chosen.map.keys, chosen.heads, "head", axes.secondary_xaxis("bottom"), 90),
        (axes.yaxis, chosen.map.queries, chosen.layers, "layer", axes.secondary_yaxis("right"), 0),
    )
    for axis, words, numbers, name, opposite, rotation in sides:
        firsts = np.arange(len(numbers)) * (len(words) + 1)
        shown = [label(word, _LONGEST_WORD) for word in words[::every]] * len(numbers)
        axis.set_ticks(
            (firsts[:, None] + np.arange(0, len(words), every)).ravel(), shown, rotation=rotation, fontsize=7
        )
        opposite.set_ticks(firsts + (len(words) - 1) / 2, [f"{name} {n}" for n in numbers], rotation=90 - rotation)
        opposite.tick_params(length=0)
        opposite.spines[:].set_visible(False)
        for text in opposite.get_yticklabels():
            text.set_verticalalignment("center")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.grid(False)


def _room(words: Sequence[str]) -> float:
    """Chinese and its like are twice as wide."""
    return _LETTER * max(sum(1 + (ord(letter) >= 0x2E80) for letter in label(word, _LONGEST_WORD)) for word in words)
