"""Finding the config that a name or a file stands for."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attnlab import user_code
from configs.data import INPUT_FORM
from configs.errors import UserError, unknown
from configs.paths import by_path, from_dict, override, values, with_own_code
from configs.presets import PRESETS
from configs.schema import Config


def make_config(
    base: str | os.PathLike[str] | Config,
    changes: Mapping[str, Any] | None = None,
    *,
    init_from: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
) -> Config:
    """A preset, a Python file with `get_config()`, a config.json or another config, with `changes` applied.

    Changes are keyed by path, as in {"model.width": 256}, or nested, as in {"model": {"width": 256}}. A class stands
    for its name. A config.json that names Python code needs `trust_code`. `init_from` is a run to fine-tune: its
    architecture replaces the base's, and its weights start the new run.
    """
    config, changes = base if isinstance(base, Config) else _find(os.fspath(base), trust_code), by_path(changes or {})
    if init_from:
        config = override(config, {"task": changes.get("task", config.task)})
        config = override(config, _inherited(config, os.fspath(init_from), trust_code))
    return override(config, changes)


def _inherited(config: Config, run: str, trust_code: bool) -> dict[str, Any]:
    """All that the run's weights depend on."""
    if not (path := Path(run, "config.json").expanduser()).is_file():
        raise UserError(f"--init_from: {run} is not a run directory. convert.py makes one of a Hugging Face model.")
    parent = _from_json(path, trust_code)
    if parent.model.family not in config.families:
        needed = " or ".join(config.families)
        raise UserError(
            f"--init_from: {run} has model.family={parent.model.family}; task={config.task} needs {needed}."
        )
    return {
        "train.init_from": run,
        **{path: value for path, value in values(parent.model).items() if not path.endswith("dropout")},
        **{
            path: value
            for path in INPUT_FORM
            if path in values(config) and (value := values(parent).get(path, "")) != ""
        },
    }


def _find(name: str, trust_code: bool) -> Config:
    if name in PRESETS:
        return PRESETS[name]()
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".py", ".json"):
        raise UserError(f"{unknown('preset', name, PRESETS)} A config file ends in .py or .json.")
    if not path.is_file():
        raise UserError(f"No such config file: {path}")
    if path.suffix.lower() == ".py":
        return from_namespace(path, user_code.run_file(path))
    return _from_json(path, trust_code)


def _from_json(path: Path, trust_code: bool) -> Config:
    with user_code.blaming(path):
        try:
            settings = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UserError(f"not JSON: {error}") from None
        if not isinstance(settings, dict):
            raise UserError("a config is a JSON object.")
        config = from_dict(settings)
    if not config.model.own_code:
        return config
    code = path.parent / config.model.own_code
    user_code.require_trust(code, trust_code)
    return with_own_code(config, str(code))


def from_namespace(path: Path, namespace: Mapping[str, Any]) -> Config:
    """The config of a Python file that has been run."""
    with user_code.blaming(path):
        config = namespace["get_config"]() if "get_config" in namespace else None
        if not isinstance(config, Config):
            raise UserError("it must define get_config(), returning attnlab.make_config(...).")
    return with_own_code(config, str(path)) if user_code.positions_in(namespace) else config
