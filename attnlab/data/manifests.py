"""Tables that list audio or image files, each with a text."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from attnlab.data import columns, splits
from attnlab.data.audio import Excerpt
from attnlab.data.cleaning import clean
from attnlab.data.media import Item, file_item
from attnlab.data.tables import read_table
from attnlab.storage import user_path
from configs.errors import UserError

_STARTS = ("offset", "start", "start_time", "begin", "begin_time")
_ENDS = ("end", "end_time", "stop")
_TIMES = (*_STARTS, *_ENDS, "duration")
_ROUNDING = 0.1  # Seconds by which a time may miss the end of its file. Decoders of MP3 disagree by about so much.


def listed_in_tables(
    known: Mapping[str, Callable[[], splits.Opened[Item]]],
    chosen: str,
    encoding: str,
    cleanings: tuple[str, ...],
    has_times: bool = False,
) -> splits.Reader[Item]:
    """The reader of a task whose data is tables of files. A table's paths are relative to its own folder.

    Args:
        known: The task's known sets.
        chosen: The value of data.columns.
        encoding: That of a table without a byte-order mark.
        cleanings: The steps of data.clean.
        has_times: Whether columns such as `offset` and `duration` pick a part of each file, as they do for audio.
    """
    choice = columns.Choice(columns.parse(chosen, columns.MEDIA), (), columns.MEDIA, _TIMES if has_times else ())

    def items(table: Path) -> Iterator[Item]:
        for number, (file, text, *times) in enumerate(read_table(table, choice, encoding).rows, 1):
            item = _item(table, number, file, clean(text, cleanings).strip())
            given = {column: time for column, time in zip(choice.optional, times, strict=True) if time.strip()}
            yield _excerpt(item, given, table) if given else item

    def read(tables: tuple[Path, ...]) -> list[Item]:
        return [item for table in tables for item in items(table)]

    return splits.Reader(known, lambda spec: {"train": functools.partial(read, splits.existing_files(spec, known))})


def _item(table: Path, number: int, file: str | bytes, text: str) -> Item:
    if isinstance(file, bytes):
        return Item(f"{table.name}, row {number}", hashlib.sha256(file).hexdigest(), file, text)
    path = table.parent / user_path(file.strip())
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a transcript that is too long for a name.)
        raise UserError(
            f"{table} lists {file!r}, but there is no file {path}. "
            f"If that is the wrong column, pick the {columns.MEDIA.what} with {columns.SETTING}."
        )
    return file_item(path, file.strip(), text)


def _excerpt(item: Item, times: dict[str, str], table: Path) -> Item:
    """The part of `item` that a row's `times`, by the names of their columns, pick."""
    seconds = {column: _seconds(time, f"{table}: the {column} of {item.name}") for column, time in times.items()}
    starts = [seconds[column] for column in _STARTS if column in seconds]
    ends = [seconds[column] for column in _ENDS if column in seconds]
    start = starts[0] if starts else 0.0
    end = ends[0] if ends else start + seconds.get("duration", math.inf)
    # On its own, a duration mostly describes the whole file, and may be given in whole seconds.
    is_rough = times.keys() == {"duration"} and times["duration"].strip().isdecimal()
    excerpt = Excerpt(item.content, start, end, 1.0 if is_rough else _ROUNDING)
    name = f"{item.name} from {start:g} s" if start else item.name
    return Item(name, f"{item.stamp} {excerpt[1:]}", excerpt, item.target)


def _seconds(time: str, what: str) -> float:
    try:
        seconds = float(time.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UserError(f"{what} is {time!r}, not a number of seconds. If it means something else, rename its column.")
    return seconds
