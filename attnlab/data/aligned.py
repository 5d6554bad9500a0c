"""Pairs from two files, in which each line of one goes with that line of the other."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from attnlab.data import layouts
from attnlab.data.columns import Choice
from attnlab.data.delimited import SEPARATORS, quoted_rows, sample_rows
from attnlab.data.lines import file_kind, read_lines
from attnlab.data.records import RECORD_KINDS
from attnlab.data.spreadsheets import SPREADSHEET_KINDS
from attnlab.data.tables import TABLE_KINDS
from configs.errors import UserError

_SAMPLE_LINES = 100


def read_aligned(source_path: Path, target_path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """Each line of the file at `source_path` with that of `target_path`. `encoding` applies to both."""
    paths = (source_path, target_path)
    tables = [path for path in paths if _has_columns(path, encoding)]
    # Under another name, one side may well have a tab in each line, as between a tag and a sentence.
    if len(tables) == 2 or (tables and file_kind(tables[0]) in TABLE_KINDS):
        raise UserError(
            f"{tables[0]} is a table, but two files joined by a comma must each have one sentence on a line. "
            f"To read several tables, give a pattern that matches them, such as '*{''.join(tables[0].suffixes[-2:])}'. "
            "To pair their columns, put those in one table."
        )

    rows = itertools.zip_longest(*(_sentences(path, encoding) for path in paths))
    if all(file_kind(path) in TABLE_KINDS for path in paths):
        first = [row for row in itertools.islice(rows, 1) if not _is_header(row)]
        rows = itertools.chain(first, rows)  # type: ignore[assignment]
    for source, target in rows:
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():  # Blank lines at the end of one file misalign nothing.
            counts = [sum(1 for _ in _sentences(path, encoding)) for path in paths]
            raise UserError(
                f"{source_path} has {counts[0]:,} lines and {target_path} has {counts[1]:,}. "
                "Aligned files need the same number."
            )


def _is_header(row: tuple[str | None, ...]) -> bool:
    cells = [cell or "" for cell in row]
    return layouts.is_header(cells, Choice()) or cells in (["text"] * 2, ["sentence"] * 2)


def _sample(path: Path, encoding: str) -> list[str]:
    return [line for line in itertools.islice(read_lines(path, encoding), _SAMPLE_LINES) if line.strip()]


def _has_columns(path: Path, encoding: str) -> bool:
    """Sentences have commas too, but not the same number in each."""
    if file_kind(path) in (*RECORD_KINDS, *SPREADSHEET_KINDS):
        return True
    sample = _sample(path, encoding)
    if file_kind(path) != ".csv":
        return bool(sample) and all("\t" in line.strip() for line in sample)
    for separator in SEPARATORS:
        widths = [len(cells) for cells in sample_rows(sample, separator)]
        most_common = max(set(widths), key=widths.count, default=1)
        if most_common > 1 and widths.count(most_common) >= 0.9 * len(widths):
            return True
    return False


def _sentences(path: Path, encoding: str) -> Iterator[str]:
    """A file's lines, or the cells of a CSV file of one column, which quotes those that hold a comma."""
    lines = read_lines(path, encoding)
    if file_kind(path) != ".csv":
        return lines
    sample = _sample(path, encoding)
    rows = sample_rows(sample, ",")
    if len(rows) < len(sample) / 2 or any(len(cells) > 1 for cells in rows):
        return lines
    return (",".join(cells) for _, cells in quoted_rows(lines, str(path), ","))
