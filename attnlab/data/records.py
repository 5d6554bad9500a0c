"""Files whose rows name their own fields: JSON Lines, a JSON array, and Parquet."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnlab.data.lines import file_kind, opened, read_lines, read_text
from configs.errors import UserError

Record = tuple[Any, str]  # A value as JSON has it, but with numbers as text; and where it is, for messages.

JSON_LINES_KINDS = (".jsonl", ".ndjson", ".jsonlines", ".ldjson", ".jl")
RECORD_KINDS = (*JSON_LINES_KINDS, ".json", ".parquet")
DEEPEST_JSON = 100

_PARQUET_BATCH_ROWS = 1024
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}
# Numbers keep their spelling. NaN is how Python writes a missing value.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_records(path: Path, encoding: str) -> Iterator[Record]:
    """The records in the file at `path`. Only a single JSON value is held in memory; the other kinds are streamed."""
    kind = file_kind(path)
    if kind == ".parquet":
        return _parquet_records(path)
    if kind in JSON_LINES_KINDS or _has_a_value_on_each_line(path, encoding):
        return _json_lines(path, encoding)
    return _json_array(path, encoding)


def _has_a_value_on_each_line(path: Path, encoding: str) -> bool:
    """Many programs call JSON Lines .json. In a single value, only the last line can close what the first opens."""
    start = "".join(itertools.islice(read_text(path, encoding), 2)).lstrip()
    first, _, rest = start.partition("\n")
    return bool(rest.strip()) and first.rstrip().endswith(("}", "]")) and sum(_nesting(first)) == 0


def _json_lines(path: Path, encoding: str) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number},"
        may_be_deep = line.count("[") + line.count("{") > DEEPEST_JSON
        if may_be_deep and max(itertools.accumulate(_nesting(line))) > DEEPEST_JSON:
            raise _too_deep(where)
        try:
            yield _JSON.decode(line), where
        except json.JSONDecodeError as error:
            raise UserError(f"{where} is not JSON: {error.msg} at character {error.colno}.") from None


def _json_array(path: Path, encoding: str) -> Iterator[Record]:
    """Any other value is one record."""
    try:
        whole = _JSON.decode("".join(read_text(path, encoding)))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}, is not JSON: {error.msg} at character {error.colno}.") from None
    except RecursionError:
        raise _too_deep(str(path)) from None
    if not isinstance(whole, list):
        yield whole, str(path)
        return
    for number, value in enumerate(whole, 1):
        yield value, f"{path}, item {number},"


def _nesting(text: str) -> Iterator[int]:
    return (_NESTING.get(match[0], 0) for match in _STRING_OR_BRACKET.finditer(text))


def _too_deep(where: str) -> UserError:
    return UserError(f"{where} is nested more deeply than the limit of {DEEPEST_JSON} levels.")


def _parquet_records(path: Path) -> Iterator[Record]:
    import pyarrow.parquet

    with opened(path) as binary:
        file = pyarrow.parquet.ParquetFile(binary)
        class_columns = _class_columns(file.schema_arrow.metadata or {})
        rows = (row for batch in file.iter_batches(_PARQUET_BATCH_ROWS) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            row |= {name: None for name in class_columns if row.get(name) == -1}
            yield _like_json(row), f"{path}, row {number},"


def _class_columns(metadata: dict[bytes, bytes]) -> list[str]:
    """The columns that a Hugging Face data set declares as classes. In those, -1 means no label."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return [name for name, kind in features.items() if isinstance(kind, dict) and kind.get("_type") == "ClassLabel"]


def _like_json(value: Any) -> Any:
    if value is None or isinstance(value, str | bool | bytes):
        return value
    if isinstance(value, list):
        return [_like_json(item) for item in value]
    if isinstance(value, dict):
        if value.keys() == {"bytes", "path"}:  # How Hugging Face stores a clip or an image.
            return value["bytes"] or value["path"]
        return {key: _like_json(field) for key, field in value.items()}
    if isinstance(value, float) and math.isnan(value):
        return None
    return str(value)
