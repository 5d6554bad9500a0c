"""The files that a config reads."""

import contextlib
from pathlib import Path

from attnlab.data.known import KNOWN_SETS
from attnlab.data.shards import known_name
from attnlab.data.sources import files_behind
from attnlab.storage import user_path
from configs.fields import Role
from configs.paths import values
from configs.schema import Config


def named_paths(spec: str) -> list[Path]:
    """The files or the folder that a setting such as `data.train` names, as absolute paths. A known set names none."""
    if not spec or known_name(spec, KNOWN_SETS):
        return []
    with contextlib.suppress(OSError):  # Two long names and their comma may be too long for one.
        if (folder := user_path(spec)).is_dir():
            return [folder.resolve()]
    return [path.resolve() for path in files_behind(spec)]


def input_paths(config: Config) -> list[Path]:
    """Those of all its settings that exist now, seen from the working directory."""
    return [path for spec in values(config, Role.FILE).values() for path in named_paths(spec)]


def data_sizes(config: Config) -> dict[str, int]:
    """The bytes in each of the files that its `data` settings name."""
    paths = (path for spec in values(config.data, Role.FILE).values() for path in named_paths(spec))
    return {str(path): path.stat().st_size for path in paths}
