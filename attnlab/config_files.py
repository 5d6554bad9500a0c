"""Finding the config that a name or a file stands for."""

import json
import os
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from configs.errors import UserError, unknown
from configs.paths import from_dict, override
from configs.presets import PRESETS
from configs.schema import Config


def make_config(base: str | os.PathLike[str] | Config, changes: Mapping[str, Any] | None = None) -> Config:
    """A preset, a Python file with `get_config()`, a config.json or another config, with `changes` applied.

    Changes are keyed by path, as in {"model.width": 256}, or nested, as in {"model": {"width": 256}}.
    """
    return override(base if isinstance(base, Config) else _find(os.fspath(base)), changes or {})


def _find(name: str) -> Config:
    if name in PRESETS:
        return PRESETS[name]()
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".py", ".json"):
        raise UserError(f"{unknown('preset', name, PRESETS)} A config file ends in .py or .json.")
    if not path.is_file():
        raise UserError(f"No such config file: {path}")
    try:
        return _from_python(path) if path.suffix.lower() == ".py" else _from_json(path)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _from_json(path: Path) -> Config:
    try:
        settings = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise UserError("a config is a JSON object.")
    return from_dict(settings)


def _from_python(path: Path) -> Config:
    # run_path leaves the file's directory off sys.path, where a user's own model.py would hide this project's.
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if get_config else None
    except Exception as error:  # The user's own code.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"{f'line {lines[-1]}: ' if lines else ''}{kind}{error}") from None
    if not isinstance(config, Config):
        raise UserError("it must define get_config(), returning attnlab.make_config(...).")
    return config
