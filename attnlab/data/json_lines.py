"""Rows or documents from a .jsonl file: an object or a list on each line."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from attnlab.data import columns
from configs.errors import UserError
from configs.paths import flatten

DEEPEST_JSON = 100
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}


def read_json_lines(lines: Iterable[str], name: str, choice: columns.Choice) -> columns.Table:
    records = _records(lines, name)
    first = list(itertools.islice(records, 1))
    if not first:
        return columns.Table(iter(()))
    # The first record turns indices into names, because later ones may order their keys differently.
    keys = list(first[0][0])
    *inputs, output = names = tuple(keys[index] for index in columns.find(keys, choice, name))

    def rows() -> Iterator[tuple[str, ...]]:
        for record, where in itertools.chain(first, records):
            given = [" ".join(_texts(record, key, where, choice.scheme)) for key in inputs]
            yield from ((*given, each) for each in _texts(record, output, where, choice.scheme))

    return columns.Table(rows(), () if output.isdecimal() else names)


def read_documents(lines: Iterable[str], name: str, field: str | int) -> Iterator[str]:
    for record, where in _records(lines, name):
        if isinstance(field, int) and field < len(record):
            field = list(record)[field]
        if field not in record:
            raise UserError(f"{where} has no field {field!r}. Pick one of {list(record)} with data.columns.")
        yield _text(record, str(field), where)


def _records(lines: Iterable[str], name: str) -> Iterator[tuple[dict[str, Any], str]]:
    located = ((line, f"{name}, line {number},") for number, line in enumerate(lines, 1) if line.strip())
    return ((_record(line, where), where) for line, where in located)


def _record(line: str, where: str) -> dict[str, Any]:
    if line.count("[") + line.count("{") > DEEPEST_JSON and _depth(line) > DEEPEST_JSON:
        raise UserError(f"{where} is nested more deeply than the limit of {DEEPEST_JSON} levels.")
    try:
        value = json.loads(line, parse_int=str, parse_float=str)
        if isinstance(value, list):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            return {columns.normal(key): field for key, field in flatten(value).items()}
    except json.JSONDecodeError as error:
        raise UserError(f"{where} is not JSON: {error.msg} at character {error.colno}.") from None
    raise UserError(f"{where} is neither an object nor a list.")


def _depth(line: str) -> int:
    return max(itertools.accumulate(_NESTING.get(match[0], 0) for match in _STRING_OR_BRACKET.finditer(line)))


def _texts(record: dict[str, Any], key: str, where: str, scheme: columns.Scheme) -> list[str]:
    value = record.get(key)
    if isinstance(value, list) and scheme.has_lists:
        return [_text({key: each}, key, where).strip() for each in value or [""]]
    return [json.dumps(value) if isinstance(value, bool) and scheme is columns.LABELS else _text(record, key, where)]


def _text(record: dict[str, Any], key: str, where: str) -> str:
    if key not in record:
        raise UserError(f"{where} has no field {key!r}.")
    value = "" if record[key] is None else record[key]
    if not isinstance(value, str):
        raise UserError(f"{where} has a {type(value).__name__} in {key!r}, not text.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{where} has half of a surrogate pair in {key!r}.") from None
    return value
