"""Scores, for people to read."""

from collections.abc import Mapping
from typing import Any

from attnlab.messages import printable
from configs.metrics import FOOTNOTES, METRICS, PERCENTAGES

_MOST_CLASSES = 12
_COLUMNS = {
    "step": ("step", "d"),
    "examples": ("examples", ",d"),
    "tokens": ("tokens", ",d"),
    "cut": ("inputs cut", ",d"),
    "unknown": ("unknown", ",d"),
    "loss": ("loss", ".4f"),
    "sliding_loss": ("sliding loss", ".4f"),
    "stride": ("stride", "d"),
    "full_windows": ("full windows", ",d"),
    "perplexity": ("perplexity", ".5g"),
    "bits_per_byte": ("bits per byte", ".4f"),
    **{name: (METRICS[name].title, ".2f") for name in PERCENTAGES},
    "length_ratio": ("length ratio", ".3f"),
}


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    """A row for each set of scores, then what a paper should quote with them, then any scores by length."""
    lines = _table(scores, "")
    for key, title in FOOTNOTES.items():
        lines += dict.fromkeys(f"{title}: {each[key]}" for each in scores.values() if key in each)
    for name, each in scores.items():
        if "first_sentence" in each:
            shown = (f"{METRICS[metric].title} {score:.2f}" for metric, score in each["first_sentence"].items())
            lines.append(f"{name}, each document's first sentence: {', '.join(shown)}")
        if "confusion" in each:
            lines += ["", *_confusion(name, each["confusion"], each["class_f1"])]
        if "impossible" in each:
            lines.append(
                f"{name}: {each['impossible']:,} tokens have probability 0, so the true loss is infinite. "
                "Here, as in an ARPA file, 1e-99 stands for 0."
            )
    for each in scores.values():
        if "lengths" in each:
            corner = f"{each['lengths_of']} tokens up to" if "lengths_of" in each else "length"
            lines += ["", *_table(each["lengths"], corner), f"The trained length is {each['trained_length']}."]
    return "\n".join(lines)


def _table(scores: Mapping[str, Mapping[str, Any]], corner: str) -> list[str]:
    shown = {key: column for key, column in _COLUMNS.items() if any(key in each for each in scores.values())}
    rows = [[corner, *(title for title, _ in shown.values())]]
    for name, each in scores.items():
        rows.append([name, *("-" if each.get(key) is None else format(each[key], shown[key][1]) for key in shown)])
    return aligned(rows) + [f"{name}: {each['unsupported']}" for name, each in scores.items() if "unsupported" in each]


def _confusion(name: str, counts: Mapping[str, Mapping[str, int]], f1: Mapping[str, float]) -> list[str]:
    """The matrix, or for many classes its largest mistakes."""
    if len(f1) > _MOST_CLASSES:
        wrong = [(n, label, other) for label, row in counts.items() for other, n in row.items() if other != label]
        rows = [[label, other, f"{n:,}"] for n, label, other in sorted(wrong, reverse=True)[:_MOST_CLASSES]]
        return aligned([[f"{name}: class", "taken for", "times"], *([printable(x) for x in row] for row in rows)])
    rows = [[label, *(f"{counts.get(label, {}).get(x, 0):,}" for x in f1), f"{f1[label]:.2f}"] for label in f1]
    return aligned([[printable(cell) for cell in row] for row in ([f"{name} \\ predicted", *f1, "F1"], *rows)])


def aligned(rows: list[list[str]]) -> list[str]:
    """The first column to the left, and the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        row[0].ljust(first) + "".join(cell.rjust(w + 2) for cell, w in zip(row[1:], widths, strict=True))
        for row in rows
    ]
