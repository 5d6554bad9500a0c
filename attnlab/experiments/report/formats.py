"""Tables as text, CSV, Markdown and LaTeX. In each, whatever a user named or wrote stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from attnlab.experiments.report.tables import Table
from attnlab.messages import printable

_WIDTH = 120
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After a row's end, LaTeX would take these for its arguments.
    "[": "{[}",
    "*": "{*}",
}


def as_text(sentences: Sequence[str], warnings: Sequence[str], tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        rows = [[_one_line(cell) for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(_padded, row, widths, table.numeric)).rstrip() for row in rows]
        blocks.append("\n".join([*lines, _wrapped(table.caption)]))
    notes = "\n".join(_wrapped(f"Warning: {warning}") for warning in warnings)
    return "\n\n".join(filter(None, [*blocks, notes, _wrapped(" ".join(sentences))]))


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula. The apostrophe marks it as text."""
        return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value) else value

    file = io.StringIO()
    csv.writer(file).writerows([rows[0].keys(), *(map(inert, row.values()) for row in rows)])
    return file.getvalue()


def as_markdown(sentences: Sequence[str], warnings: Sequence[str], tables: Iterable[Table]) -> str:
    def escaped(text: str) -> str:
        text = re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", _one_line(text))
        return re.sub(r"^(\d*)([-+.)])(?=\s)", r"\1\\\2", text)  # Or it would start a list.

    blocks = [escaped(" ".join(sentences)), "\n".join(f"- Warning: {escaped(warning)}" for warning in warnings)]
    for table in tables:
        rule = ["--:" if numeric else ":--" for numeric in table.numeric]
        rows = [map(escaped, table.header), rule, *(map(escaped, row) for row in table.rows)]
        blocks += [escaped(table.caption), "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(tables: Iterable[Table]) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in _one_line(text))

    def row(cells: Sequence[str], numeric: Sequence[bool]) -> str:
        texts = (
            re.sub(r"-(?=\d)", "$-$", escaped(cell)) if is_number else escaped(cell)
            for cell, is_number in zip(cells, numeric, strict=True)
        )
        return f"    {' & '.join(texts)} \\\\"

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        lines += [
            "",
            r"\begin{table}",
            r"  \centering",
            f"  \\caption{{{escaped(table.caption)}}}",
            r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"  \\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
            r"    \toprule",
            row(table.header, table.numeric),
            r"    \midrule",
            *(row(cells, table.numeric) for cells in table.rows),
            r"    \bottomrule",
            r"  \end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _padded(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _wrapped(text: str) -> str:
    return textwrap.fill(_one_line(text), _WIDTH, break_on_hyphens=False, break_long_words=False)
