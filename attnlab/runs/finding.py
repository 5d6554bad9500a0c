"""From what a user types to run directories."""

import os
from collections.abc import Iterable
from pathlib import Path

from attnlab.data.shards import paths_named
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError

Names = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def listed(names: Names) -> list[str]:
    return [os.fspath(each) for each in ([names] if isinstance(names, str | os.PathLike) else names)]


def between_commas(text: str) -> list[str]:
    """The names or patterns in a flag. A comma belongs to a name if that makes the name of something that exists."""
    parts, names = text.split(","), []
    while parts:
        ends = range(len(parts), 0, -1)
        end = next((end for end in ends if paths_named(",".join(parts[:end]))), 1)
        names.append(",".join(parts[:end]))
        parts = parts[end:]
    return [name for name in names if name]


def find_runs(names: Iterable[str], flag: str) -> list[RunDirectory]:
    """Each name is a path or a pattern, of runs or of directories that hold them. No run comes twice."""
    found: dict[Path, RunDirectory] = {}
    for name in names:
        matches = paths_named(name)
        inside = (sorted([each, *each.glob("*"), *each.glob("runs/*")]) for each in matches)
        if not (runs := [run for each in inside for run in map(RunDirectory, each) if run.exists]):
            raise UserError(f"{flag}: there is no run in {name}.")
        found |= {run.path: run for run in runs}
    if not found:
        raise UserError(f"{flag} names no run.")
    return list(found.values())
