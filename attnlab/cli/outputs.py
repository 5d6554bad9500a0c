"""Checks on the files that a command is told to write. None may replace what a run reads or holds."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attnlab.data.addresses import DOWNLOADS
from attnlab.data.audio import Excerpt
from attnlab.data.downloads import local_copy
from attnlab.data.fashion import SUBSET_FILE
from attnlab.runs.directory import HELD_BY_A_RUN, RunDirectory
from attnlab.runs.inputs import input_paths, named_paths
from attnlab.storage import cache_directory
from attnlab.sweep_files import HELD_BY_A_SWEEP, SWEEP_FILE
from attnlab.tasks.media import MediaTask
from configs.errors import UserError
from configs.fields import Role
from configs.paths import values


def check_outputs(outputs: Mapping[str, Path], run: Any, data: Sequence[str] = (), read: Iterable[Path] = ()) -> None:
    """Refuses, before any work, a file that cannot be written or that must not be.

    Args:
        outputs: The path that each flag gives, by the flag's name.
        run: The `Run` that the command uses.
        data: The command's own data, in the form of `--data`.
        read: Any other files that the command reads.
    """
    read = [*read, *(path for spec in data for path in named_paths(spec))]
    flags: dict[Path, str] = {}
    for flag, given in outputs.items():
        path = given.resolve()
        if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UserError(f"--{flag}: cannot write a file at {given}.")
        if (other := flags.setdefault(path, flag)) != flag:
            raise UserError(f"--{other} and --{flag} name the same file, {given}.")
        if holder := _holder(path):
            raise UserError(f"--{flag} would overwrite {given}, which belongs to {holder}. Choose another name.")
        if path.is_file() and _is_input(path, run, data, read):
            raise UserError(f"--{flag} would overwrite {given}, which is an input. Choose another name.")


def _holder(path: Path) -> Path | None:
    """The run, sweep or cache that has, or will have, this file."""
    for folder in path.parents:
        name = path.relative_to(folder).parts[0]
        if RunDirectory(folder).exists and name in HELD_BY_A_RUN:
            return folder
        if (folder / SWEEP_FILE).is_file() and name in HELD_BY_A_SWEEP:
            return folder
    return cache_directory() if path.is_file() and path.is_relative_to(cache_directory()) else None


def _is_input(path: Path, run: Any, data: Sequence[str], read: Sequence[Path]) -> bool:
    if _is_known_set(path) or any(_was_trained_on(path, directory) for directory in run.directories):
        return True
    return any(
        path.is_relative_to(other) or (other.exists() and other.samefile(path)) for other in _inputs(run, data, read)
    )


def _is_known_set(path: Path) -> bool:
    """Whether it is one of the files under ATTNLAB_DATA."""
    copies = map(local_copy, (*DOWNLOADS, SUBSET_FILE))
    return any(copy.samefile(path) for copy in copies if copy)


def _inputs(run: Any, data: Sequence[str], read: Sequence[Path]) -> Iterator[Path]:
    """Files and folders. The tables of clips or images come last, because they must be read."""
    yield from read
    specs = list(data)
    for directory in run.directories:
        config, recorded = directory.config(), directory.computation().get("files", {})
        yield from input_paths(config)
        yield from map(Path, recorded)
        yield from (directory.path / name for name in HELD_BY_A_RUN)  # The output may be a hard link to one.
        specs += [config.data.train, config.data.valid, config.data.test, *recorded]
    for spec in dict.fromkeys(filter(named_paths, specs)):
        yield from _listed_in(spec, run.task)


def _listed_in(spec: str, task: Any) -> list[Path]:
    """The clips or images that a table points to."""
    if not isinstance(task, MediaTask):
        return []
    data = task.config.data
    for columns in dict.fromkeys([data.columns, ""]):
        with contextlib.suppress(UserError):
            items = task.reader(data, columns, data.encoding).read(spec, "test")
            files = (item.content.file if isinstance(item.content, Excerpt) else item.content for item in items)
            return [file for file in files if isinstance(file, Path)]
    return []


def _was_trained_on(path: Path, directory: RunDirectory) -> bool:
    """For data that has moved with its project, or that the config names from another working directory."""
    if recorded := directory.computation().get("files"):
        return any((Path(name).name, size) == (path.name, path.stat().st_size) for name, size in recorded.items())
    unfound = (spec for spec in values(directory.config(), Role.FILE).values() if not named_paths(spec))
    names = (Path(name).name for spec in unfound for name in spec.split(","))
    return any(name == path.name or Path(path.name).match(name) for name in names if name)
