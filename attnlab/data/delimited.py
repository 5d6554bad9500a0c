"""The rows of a .txt, .tsv or .csv table: what separates its cells, and whether quotation marks are text."""

import collections
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from attnlab.data import layouts
from attnlab.data.columns import Choice
from attnlab.data.lines import LONGEST_LINE
from configs.errors import UserError

Row = tuple[int, list[str]]  # A line number and its cells.

SEPARATORS = "\t,;|"
_SAMPLE_LINES = 100
_QUOTING_SAMPLE_LINES = 2000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_TAB_CELL = re.compile(r'(?P<wrapped>"(?:[^"]|"")*+"(?![^\t\n]))|(?P<bare>[^\t\n]+)')
_NUMBER = re.compile(r"[-+.\de]+|NA")


class NotATable(UserError):
    """The file has no columns, or is of no kind that has any."""


def delimited_rows(lines: Iterator[str], name: str, choice: Choice, is_csv: bool) -> Iterator[Row]:
    """Every row of a table, blank ones included.

    Args:
        lines: The file's lines, less their ends.
        name: What messages call the file.
        choice: What is wanted of it. A header that fits this shows the separator.
        is_csv: Whether its name ends in .csv. Any other is separated by tabs if it has some.
    """
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    lines = itertools.chain(sample, lines)
    if not is_csv and any("\t" in line for line in sample if line.strip()):
        return _tab_rows(lines, name)
    return quoted_rows(lines, name, _separator(sample, name, choice, is_csv))


def quoted_rows(lines: Iterable[str], name: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows of `lines` under CSV's rules for quoting. Messages call the file `name`, and count from `first_line`."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=True
    )
    number = first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise UserError(f"{name}, line {number}, is not valid CSV: {error}. Check its quotation marks.") from None


def sample_rows(sample: list[str], separator: str) -> list[list[str]]:
    """The filled rows of the lines in `sample`, as far as they are CSV with this `separator`."""
    rows: list[list[str]] = []
    # The separator is wrong, or the sample ends inside a quoted cell. The rows before that still count.
    with contextlib.suppress(UserError):
        rows.extend(cells for _, cells in quoted_rows(sample, "", separator) if "".join(cells).strip())
    return rows


def _separator(sample: list[str], name: str, choice: Choice, is_csv: bool) -> str:
    """The right separator splits a header, or failing that, splits the most rows into one number of cells."""
    if not any(line.strip() for line in sample):
        return ","
    evidence = {}
    for separator in SEPARATORS:
        rows = sample_rows(sample, separator)
        widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
        has_header = any(layouts.is_header(cells, choice) for cells in rows[: layouts.HEADER_WITHIN_ROWS])
        evidence[separator] = (has_header, max(widths.values(), default=0))
    if 1 in choice.scheme.widths and all(has_header for has_header, _ in evidence.values()):
        return "," if is_csv else "\t"  # The header is one name, so the table has one column.

    best, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    has_header, rows_split = evidence[best]
    # Prose has commas too, so a file that is not called .csv must show a header to be read as one.
    if not rows_split or not (is_csv or has_header):
        separators = "comma, semicolon or tab" if is_csv else "tab"
        advice = "" if is_csv else " If commas or semicolons do, let its name end in .csv."
        advice += choice.scheme.otherwise
        raise NotATable(f"{name} is not a table: no {separators} separates the {choice.scheme.what}.{advice}")
    if evidence[best] == evidence[second]:
        example = best.join([*choice.scheme.inputs[:1], choice.scheme.outputs[0]])
        raise UserError(f"{name} could be separated by {best!r} or by {second!r}. Add a header, such as {example}")
    return best


def _tab_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Up to the first quotation mark there is one reading. The lines from there on decide what the marks are."""
    unquoted_marks: set[str] = set()
    for number, line in enumerate(lines, 1):
        if '"' in line:
            sample = [line, *itertools.islice(lines, _QUOTING_SAMPLE_LINES)]
            rest = itertools.chain(sample, lines)
            if _is_quoted(sample, unquoted_marks, is_start=number == 1):
                yield from quoted_rows(rest, name, "\t", number)
            else:
                yield from _plain_rows(rest, number)
            return
        if "," in line:
            unquoted_marks.add(",")
        if ";" in line:
            unquoted_marks.add(";")
        yield number, line.split("\t")


def _is_quoted(sample: list[str], unquoted_marks: set[str], is_start: bool) -> bool:
    """Whether a program put the quotation marks around cells. If it did, one rule explains them all."""
    matches = list(_TAB_CELL.finditer("\n".join(sample)))
    if len(sample) > _QUOTING_SAMPLE_LINES:
        matches = matches[: len(matches) * 9 // 10]  # The sample may end inside a cell, whose lines then look bare.
    wrapped = [match[0][1:-1] for match in matches if match["wrapped"]]
    bare = [match[0] for match in matches if match["bare"] and match[0].strip()]
    if is_start and all(_NUMBER.fullmatch(cell) for cell in bare):
        return True  # Every text is quoted.
    if not wrapped or any('"' in cell for cell in bare):
        return False

    # Excel quotes the cells that hold a comma, or in some countries a semicolon, and then it quotes all of them.
    causes = {'"'} | {mark for mark in ",;" if mark not in unquoted_marks and not any(mark in cell for cell in bare)}
    if len({line.count("\t") for line in sample if line.strip()}) > 1:
        causes |= {"\t", "\n"}  # Some lines are not whole rows.
    elif any("\t" in cell or "\n" in cell for cell in wrapped):
        return False  # Every line is a row, so this is speech that one cell opens and another closes.
    return all(causes.intersection(cell) for cell in wrapped if cell)


def _plain_rows(lines: Iterable[str], first_line: int) -> Iterator[Row]:
    """Quotation marks are text here, but for a cell that a program has wrapped and whose own marks it has doubled."""
    for number, line in enumerate(lines, first_line):
        cells = line.split("\t")
        if '""' in line:
            cells = [_unwrapped(cell) for cell in cells]
        yield number, cells


def _unwrapped(cell: str) -> str:
    if '""' in cell and _QUOTED.fullmatch(cell):
        return cell[1:-1].replace('""', '"')
    return cell
