"""The files of a sweep, its report aside. docs/sweeps.md describes the format."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attnlab.experiments.results import Result
from attnlab.runs.computation import present_stamp
from attnlab.runs.directory import RunDirectory
from attnlab.runs.resume import resolve
from attnlab.storage import digest, is_unused, locked, user_path, write_json
from attnlab.sweep_files import FORMAT_VERSION, SWEEP_FILE, read_sweep_file
from configs.axes import SETTINGS
from configs.errors import UserError
from configs.fields import Role
from configs.paths import values
from configs.schema import Config
from configs.sweeps import Point, swept_values

_LONGEST_NAME = 80


class SweepDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path).resolve()
        if not (self.path / SWEEP_FILE).is_file() and not is_unused(self.path, SWEEP_FILE):
            raise UserError(f"{self.path} is neither an empty directory nor a sweep. Choose another --workdir.")

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.path)

    def read(self) -> dict[str, Any]:
        return read_sweep_file(self.path / SWEEP_FILE) if (self.path / SWEEP_FILE).is_file() else {}

    def update(self, **entries: Any) -> None:
        write_json(self.path / SWEEP_FILE, self.read() | {"format_version": FORMAT_VERSION} | entries)

    def runs(self) -> list[RunDirectory]:
        return [run for run in map(RunDirectory, sorted(self.path.glob("runs/*"))) if run.exists]

    def place(self, point: Point, paths: Sequence[str]) -> RunDirectory:
        """The run that already has this point's settings, under whichever name, or else one named after the point."""
        swept = swept_values(point.config, list(paths))
        for directory, config in self._by_settings.get(_identity(point.config), ()):
            if swept_values(config, _free(paths)) == swept_values(point.config, _free(paths)):
                return directory
        readable = re.sub(r"[^A-Za-z0-9.=+]+", "_", str(point)).strip("_.")
        # The digest parts names that differ only in case, in punctuation or in what was cut off.
        return RunDirectory(self.path / "runs" / f"{readable[-_LONGEST_NAME:]}-{digest(swept)[:8]}")

    def set_aside(self, run: RunDirectory) -> Path:
        """Moves a stale run to stale/, beside any earlier ones, and gives its new path."""
        folder = self.path / "stale"
        folder.mkdir(exist_ok=True)
        paths = (folder / f"{run.path.name}.{number}" for number in itertools.count(1))
        with run.locked():
            return run.path.rename(next(path for path in paths if not path.exists()))

    def name_of(self, result: Result) -> str:
        return result.directory.path.relative_to(self.path).as_posix()

    def positions_file(self, result: Result) -> Path:
        return self.scores_file(result, ()).with_suffix(".positions.json")

    def scores_file(self, result: Result, lengths: Sequence[int]) -> Path:
        """Where a run's test scores are kept. The name changes with all that they depend on."""
        config = result.point.config
        key = [result.directory.path.name, result.valid, result.fingerprints, values(config.decode), list(lengths)]
        # An edit that leaves training alone can still change these, at a greater length for example.
        key.append(present_stamp(result.directory, config))
        return self.path / "scores" / f"{digest(key)}.json"

    @functools.cached_property
    def _by_settings(self) -> dict[str, list[tuple[RunDirectory, Config]]]:
        found: dict[str, list[tuple[RunDirectory, Config]]] = {}
        for directory in self.runs():
            found.setdefault(_identity(config := directory.config()), []).append((directory, config))
        return found


def _identity(config: Config) -> str:
    settings = values(resolve(config), Role.MEMBER, Role.COMPILE, Role.DATA, Role.FILE)
    return repr(settings | {"model.position_file": None})  # A run names its own copy.


def _free(paths: Sequence[str]) -> list[str]:
    """Those that a run may change when it resumes, but that tell runs apart where they are swept."""
    return [path for path in paths if SETTINGS[path].metadata["role"] is Role.FREE or path == "model.position_file"]
