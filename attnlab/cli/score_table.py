"""Scores, for people to read."""

from collections.abc import Mapping
from typing import Any

from configs.metrics import FOOTNOTES

_COLUMNS = {
    "step": ("step", "d"),
    "examples": ("examples", ",d"),
    "tokens": ("tokens", ",d"),
    "unknown": ("unknown", ",d"),
    "loss": ("loss", ".4f"),
    "sliding_loss": ("sliding loss", ".4f"),
    "stride": ("stride", "d"),
    "full_windows": ("full windows", ",d"),
    "perplexity": ("perplexity", ".5g"),
    "bits_per_byte": ("bits per byte", ".4f"),
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "exact_match": ("exact match", ".2f"),
    "length_ratio": ("length ratio", ".3f"),
}


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    """A row for each set of scores, then what a paper should quote with them, then any scores by length."""
    lines = _table(scores, "")
    for key, title in FOOTNOTES.items():
        lines += dict.fromkeys(f"{title}: {each[key]}" for each in scores.values() if key in each)
    for name, each in scores.items():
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


def aligned(rows: list[list[str]]) -> list[str]:
    """The first column to the left, and the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        row[0].ljust(first) + "".join(cell.rjust(w + 2) for cell, w in zip(row[1:], widths, strict=True))
        for row in rows
    ]
