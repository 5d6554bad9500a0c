"""The chosen columns of a .txt, .tsv or .csv table."""

import collections
import contextlib
import csv
import itertools
import operator
import re
from collections.abc import Iterable, Iterator

from attnlab.data import columns
from attnlab.data.lines import LONGEST_LINE
from configs.errors import UserError

Row = tuple[int, list[str]]  # A line number and its cells.

_SAMPLE_LINES = 100
_HEADER_WITHIN_ROWS = 10
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class NotATable(UserError):
    pass


def read_table(lines: Iterator[str], name: str, choice: columns.Choice, is_csv: bool) -> columns.Table:
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    separator, quoted = _dialect(sample, name, choice, is_csv)
    rows = _rows(itertools.chain(sample, lines), name, separator, quoted)
    first = list(itertools.islice(rows, _SAMPLE_LINES))
    if not first:
        return columns.Table(iter(()))
    start, width, chosen = _layout(first, name, choice)
    pick = operator.itemgetter(*chosen)

    def picked() -> Iterator[tuple[str, ...]]:
        for number, cells in itertools.chain(first[start:], rows):
            if len(cells) <= max(chosen) or any(cell.strip() for cell in cells[width:]):
                raise UserError(f"{name}, line {number}, has {len(cells)} fields between {separator!r}, not {width}.")
            yield pick(cells)

    return columns.Table(picked(), tuple(columns.normal(first[start - 1][1][index]) for index in chosen if start))


def _rows(lines: Iterable[str], name: str, separator: str, quoted: bool) -> Iterator[Row]:
    """Every row that is not blank."""
    rows = _quoted_rows(lines, name, separator) if quoted else _plain_rows(lines, separator)
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def _plain_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Quotation marks are text here, but for a cell that a spreadsheet has wrapped and whose own it has doubled."""
    for number, line in enumerate(lines, 1):
        cells = line.split(separator)
        if '""' in line:
            cells = [c[1:-1].replace('""', '"') if '""' in c and _QUOTED.fullmatch(c) else c for c in cells]
        yield number, cells


def _quoted_rows(lines: Iterable[str], name: str, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=True
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {number}, is not valid CSV: {error}. Check its quotation marks.") from None


def _dialect(sample: list[str], name: str, choice: columns.Choice, is_csv: bool) -> tuple[str, bool]:
    """The separator, and whether cells are quoted as in CSV."""
    filled = [line for line in sample if line.strip()]
    if not is_csv and any("\t" in line for line in filled):
        return "\t", all(_QUOTED.fullmatch(cell) for line in filled for cell in line.split("\t") if cell)
    if not filled:
        return ",", True

    # The right separator splits a header, or failing that, splits the most rows into one number of cells.
    evidence = {}
    for separator in _SEPARATORS:
        rows: list[list[str]] = []
        # The separator is wrong, or the sample ends inside a quoted cell. The rows before that still count.
        with contextlib.suppress(UserError):
            rows.extend(cells for _, cells in _rows(sample, name, separator, quoted=True))
        widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
        has_header = any(columns.is_header(cells, choice) for cells in rows[:_HEADER_WITHIN_ROWS])
        evidence[separator] = (has_header, max(widths.values(), default=0))
    best, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    # Prose has commas too, so a file that is not called .csv must show a header to be read as one.
    if not evidence[best][1] or not (is_csv or evidence[best][0]):
        separators = "comma, semicolon or tab" if is_csv else "tab"
        raise NotATable(
            f"{name} is not a table: no {separators} separates the {choice.scheme.what}.{choice.scheme.otherwise}"
        )
    if evidence[best] == evidence[second]:
        raise UserError(f"{name} could be separated by {best!r} or by {second!r}. Add a header: source{best}target.")
    return best, True


def _layout(first: list[Row], name: str, choice: columns.Choice) -> tuple[int, int, tuple[int, ...]]:
    """The index of the first row of data, the number of columns, and those that are chosen."""
    for index, (_, cells) in enumerate(first[:_HEADER_WITHIN_ROWS]):
        if columns.is_header(cells, choice):
            return index + 1, len(cells), columns.find(cells, choice, name)
        # Only a title may stand above a header that was not asked for. Two filled cells are already data.
        if not choice.names and sum(bool(cell.strip()) for cell in cells) > 1:
            break
    if choice.names:
        raise UserError(
            f"data.columns: {name} has no header with {' and '.join(sorted(choice.names))}. It starts {first[0][1]}."
        )

    width = collections.Counter(len(cells) for _, cells in first).most_common(1)[0][0]
    usual: tuple[int, ...] = (0, 1)
    if choice.scheme is columns.LABELS:  # The label is at whichever end varies less.
        ends = [len({cells[end] for _, cells in first}) for end in (0, -1)]
        usual = (*range(1, width), 0) if ends[0] < ends[1] else tuple(range(width))
    if not choice.columns:
        for column in usual[:-1] if choice.scheme is columns.LABELS else usual:
            below_first = [cells[column].strip() for _, cells in first[1:] if len(cells) > column]
            if width > 2 and below_first and all(cell.isdecimal() or not cell for cell in below_first):
                raise UserError(
                    f"Column {column} of {name} holds no text. Pick the {choice.scheme.what} with data.columns."
                )
    numbers = [str(index) for index in range(max(width, 2))]
    return 0, len(numbers), columns.find(numbers, columns.Choice(choice.columns or usual, (), choice.scheme), name)
