"""Scores, for people to read."""

from collections.abc import Mapping
from typing import Any

_COLUMNS = {
    "step": ("step", "d"),
    "examples": ("examples", ",d"),
    "loss": ("loss", ".4f"),
    "perplexity": ("perplexity", ".5g"),
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "exact_match": ("exact match", ".2f"),
}


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    """A row for each set of scores, then the signatures that a paper should quote."""
    rows = [["", *(title for title, _ in _COLUMNS.values())]]
    rows += [[name, *(format(each[key], form) for key, (_, form) in _COLUMNS.items())] for name, each in scores.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        row[0].ljust(widths[0]) + "".join(cell.rjust(w + 2) for cell, w in zip(row[1:], widths[1:], strict=True))
        for row in rows
    ]
    for title, key in (("BLEU", "signature"), ("chrF", "chrf_signature")):
        lines += dict.fromkeys(f"{title}: {each[key]}" for each in scores.values())
    return "\n".join(lines)
