"""Finding the config that a name or a file stands for."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attnlab import fine_tuning, user_code
from attnlab.messages import say
from attnlab.storage import user_path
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
    architecture replaces the base's, and its weights start the new run. Any rate or context that only a preset for
    training from scratch chose then gives way to a safe one. `changes` override all of that.
    """
    config, changes = base if isinstance(base, Config) else _find(os.fspath(base), trust_code), by_path(changes or {})
    if init_from:
        config = override(config, {"task": changes.get("task", config.task)})
        config = _with_architecture_of(os.fspath(init_from), config, trust_code)
    if parent := changes.get("train.init_from", init_from):
        changes = _with_safe_recipe(user_path(str(parent)), config, changes)
    return override(config, changes)


def _with_architecture_of(run: str, config: Config, trust_code: bool) -> Config:
    if not _is_run(folder := user_path(run)):
        raise UserError(f"--init_from: {run} is not a run directory. convert.py makes one of a Hugging Face model.")
    parent = _from_json(folder / "config.json", trust_code)
    return override(config, {"train.init_from": run} | fine_tuning.architecture_of(parent, config, run))


def _with_safe_recipe(folder: Path, config: Config, changes: dict[str, Any]) -> dict[str, Any]:
    """The user's changes, on top of `fine_tuning.safe_recipe`."""
    if not _is_run(folder):  # The launch says so.
        return changes
    recipe = fine_tuning.safe_recipe(_read_settings(folder / "config.json"), config, folder)
    if changes.get("optim.name") == "adam":  # It has no weight decay.
        recipe["optim.weight_decay"] = 0.0
    applicable = values(override(config, {path: changes[path] for path in ("task", "model.family") if path in changes}))
    recipe = {path: x for path, x in recipe.items() if path not in changes and applicable.get(path, x) != x}
    if recipe:
        shown = ", ".join(f"{path}={value}" for path, value in recipe.items())
        say(f"Fine-tuning with {shown}, in place of settings for training from scratch. Flags override these.")
    return recipe | changes


def _is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "config.json").is_file()


def _find(name: str, trust_code: bool) -> Config:
    if name in PRESETS:
        return PRESETS[name]()
    path = user_path(name)
    if path.suffix.lower() not in (".py", ".json"):
        raise UserError(f"{unknown('preset', name, PRESETS)} A config file ends in .py or .json.")
    if not path.is_file():
        raise UserError(f"No such config file: {path}")
    if path.suffix.lower() == ".py":
        return from_namespace(path, user_code.run_file(path))
    return _from_json(path, trust_code)


def _read_settings(path: Path) -> Config:
    with user_code.blaming(path):
        try:
            settings = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UserError(f"not JSON: {error}") from None
        if not isinstance(settings, dict):
            raise UserError("a config is a JSON object.")
        return from_dict(settings)


def _from_json(path: Path, trust_code: bool) -> Config:
    config = _read_settings(path)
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
