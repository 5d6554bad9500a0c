"""The chosen columns of a table, whatever kind of file holds it."""

import collections
import itertools
import json
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from attnlab.data import layouts
from attnlab.data.columns import LABELS, MEDIA, SETTING, Choice, Scheme, Table, listing, normal
from attnlab.data.delimited import NotATable, Row, delimited_rows
from attnlab.data.lines import file_kind, read_lines
from attnlab.data.records import RECORD_KINDS, Record, read_records
from attnlab.data.spreadsheets import SPREADSHEET_KINDS, spreadsheet_rows
from configs.errors import UserError
from configs.paths import flatten

# A .txt file may be a table too, or may be plain text.
TABLE_KINDS = (".tsv", ".tab", ".csv", *RECORD_KINDS, *SPREADSHEET_KINDS)

_SAMPLE_ROWS = 100


def read_tables(paths: Sequence[Path], choice: Choice, encoding: str) -> Table:
    """Several tables as one. A later shard with the first one's column names is read by them, in whatever order.

    The arguments are those of `read_table`.
    """
    first = read_table(paths[0], choice, encoding)
    later_choice = choice._replace(trained=first.names or choice.trained)
    later = (read_table(path, later_choice, encoding).rows for path in paths[1:])
    return Table(itertools.chain(first.rows, itertools.chain.from_iterable(later)), first.names)


def read_table(path: Path, choice: Choice, encoding: str) -> Table:
    """The chosen columns of one table. Its first rows are read at once, and the rest on demand.

    Args:
        path: The file, whose extension gives its kind.
        choice: The columns to read.
        encoding: That of a text file without a byte-order mark.
    """
    kind = file_kind(path)
    if kind in RECORD_KINDS:
        return _from_records(read_records(path, encoding), str(path), choice)
    if kind in SPREADSHEET_KINDS:
        return _from_rows(spreadsheet_rows(path), str(path), choice)
    if kind in (".txt", *TABLE_KINDS):
        rows = delimited_rows(read_lines(path, encoding), str(path), choice, is_csv=kind == ".csv")
        return _from_rows(rows, str(path), choice)
    raise NotATable(
        f"{path} is not a .txt, .tsv, .csv, .jsonl, .json, .parquet or .xlsx table.{choice.scheme.otherwise}"
    )


def _from_rows(rows: Iterator[Row], name: str, choice: Choice) -> Table:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    first = list(itertools.islice(rows, _SAMPLE_ROWS))
    if not first:
        return Table(iter(()))
    header = None
    if (index := layouts.header_index([cells for _, cells in first], choice, name)) is None:
        [(usual_width, _)] = collections.Counter(len(cells) for _, cells in first).most_common(1)
        width = max(usual_width, min(choice.scheme.widths))
    else:
        header = first[index][1]
        width = len(header)
        first = first[index + 1 :]

    chosen = layouts.choose(header, [_padded(cells, width) for _, cells in first], choice, name)
    names = [normal(cell) for cell in header or ()]
    optional = [names.index(column) if column in names else width for column in choice.optional]
    pick = operator.itemgetter(*chosen)
    needed = max(chosen) + 1

    def picked() -> Iterator[tuple[str, ...]]:
        for number, cells in itertools.chain(first, rows):
            if len(cells) != width and (len(cells) < needed or any(map(str.strip, cells[width:]))):
                raise UserError(f"{name}, line {number}, has {len(cells)} fields, not {width}: {listing(cells)}.")
            if cells == header:  # Files that were joined end to end repeat it.
                continue
            row = pick(cells) if len(chosen) > 1 else (pick(cells),)
            if optional:
                row += tuple(_padded(cells, width + 1)[index] for index in optional)
            yield row

    return Table(picked(), tuple(names[index] for index in chosen) if header else ())


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _from_records(records: Iterator[Record], name: str, choice: Choice) -> Table:
    located = ((_fields(value, where, name), where) for value, where in records)
    first = list(itertools.islice(located, _SAMPLE_ROWS))
    if not first:
        return Table(iter(()))
    # The first record turns indices into names, because later ones may order their keys differently.
    keys = list(first[0][0])
    if not keys:
        raise UserError(f"{first[0][1]} has no fields.")
    sample = [[str(fields.get(key) or "") for key in keys] for fields, _ in first]
    is_list = keys == [str(index) for index in range(len(keys))]
    chosen = [keys[index] for index in layouts.choose(None if is_list else keys, sample, choice, name)]
    *inputs, output = chosen
    scheme = choice.scheme

    def rows() -> Iterator[tuple[Any, ...]]:
        for fields, where in itertools.chain(first, located):
            given = [_input(fields, key, where, scheme) for key in inputs]
            optional = [_text(fields.get(key), key, where) for key in choice.optional]
            for text in _texts(fields, output, where, scheme):
                yield (*given, text, *optional)

    return Table(rows(), () if output.isdecimal() else tuple(chosen))


def _fields(value: Any, where: str, name: str) -> dict[str, Any]:
    """A record's values by their names, which for a nested one is like `translation.en`, and in a list is its index."""
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        raise UserError(f"{where} is neither an object nor a list.")
    if where == name and any(isinstance(field, list | dict) for field in value.values()):
        raise UserError(f"{name} is one JSON object. Save it as an array, with an object for each example.")
    try:
        return {normal(key): field for key, field in flatten(value).items()}
    except RecursionError:
        raise UserError(f"{where} is nested too deeply.") from None


def _input(fields: dict[str, Any], key: str, where: str, scheme: Scheme) -> str | bytes:
    if scheme is MEDIA and isinstance(fields.get(key), bytes):
        return fields[key]
    return " ".join(_texts(fields, key, where, scheme))


def _texts(fields: dict[str, Any], key: str, where: str, scheme: Scheme) -> list[str]:
    if key not in fields:
        raise UserError(f"{where} has no field {key!r}, only {listing(list(fields))}.")
    value = fields[key]
    if isinstance(value, list) and scheme.has_lists:
        return [_text(item, key, where).strip() for item in value or [""]]
    if isinstance(value, bool) and scheme is LABELS:
        return [json.dumps(value)]
    return [_text(value, key, where)]


def _text(value: Any, key: str, where: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise UserError(f"{where} has a {type(value).__name__} in {key!r}, not text. Check {SETTING}.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{where} has half of a surrogate pair in {key!r}.") from None
    return value
