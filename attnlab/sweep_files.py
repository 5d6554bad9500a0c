"""Finding the sweep that a study's name, a config or a file stands for."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attnlab import user_code
from attnlab.config_files import from_namespace, make_config
from attnlab.storage import read_json, user_path
from configs.axes import is_usually_tuned, parse_axis
from configs.errors import UserError, unknown
from configs.paths import flatten, from_dict
from configs.presets import PRESETS
from configs.schema import Config
from configs.studies import STUDIES
from configs.sweeps import Sweep

SWEEP_FILE = "sweep.json"
FORMAT_VERSION = 1
# All that a sweep writes there, its runs aside.
HELD_BY_A_SWEEP = (SWEEP_FILE, "scores", "logs", "slurm", "report.html", "results.csv", "results.md", "results.tex")

_NAMES = [field.name for field in dataclasses.fields(Sweep) if field.name != "config"]


def make_sweep(
    base: str | os.PathLike[str] | Config,
    changes: Mapping[str, Any] | None = None,
    *,
    init_from: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    **given: Any,
) -> Sweep:
    """`base` is a study, a sweep.json, or whatever `make_config` takes. What is `given` overrides what it holds."""
    changes = flatten(changes or {})
    given = {name: value for name, value in given.items() if value is not None}
    config, settings_for = _find(base, trust_code)
    config = make_config(config, changes, init_from=init_from, trust_code=trust_code)
    settings = settings_for(config)
    for name in {**settings, **given}.keys() - set(_NAMES):
        raise unknown("sweep setting", name, _NAMES)
    axes = flatten(given.get("over", {}))
    if both := sorted(changes.keys() & axes.keys()):
        raise UserError(f"{both[0]} is given both as --config.{both[0]} and in --over.")
    # A setting that the user fixes is no longer swept.
    over = {path: axis for path, axis in flatten(settings.get("over", {})).items() if path not in changes} | axes
    if over.keys() != flatten(settings.get("over", {})).keys():
        settings = settings | {"tune": _still_tuned(settings, over)}
    if "seed" in axes:
        settings = settings | {"seeds": 1}
    settings = {**settings, **given, "over": over}
    return Sweep(config, **settings)


def read_sweep_file(path: Path) -> dict[str, Any]:
    try:
        stored = read_json(path)
        version = int(stored["format_version"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or was not written by attnlab.") from None
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}, and this attnlab reads up to {FORMAT_VERSION}. Upgrade attnlab.")
    return stored


def _find(base: Any, trust_code: bool) -> tuple[Config, Callable[[Config], dict[str, Any]]]:
    """The config before the user's changes, and the function from it, after them, to the sweep's settings."""
    name = "" if isinstance(base, Config) else os.fspath(base)
    path = user_path(name)
    if name in STUDIES:
        return STUDIES[name].config(), STUDIES[name].settings
    if name and name not in PRESETS and path.suffix.lower() not in (".py", ".json"):
        raise UserError(f"{unknown('study or preset', name, [*STUDIES, *PRESETS])} A file ends in .py or .json.")
    if path.name == SWEEP_FILE and path.is_file():
        config, stored = _stored(path, trust_code)
        return config, lambda _: stored
    if path.suffix.lower() != ".py" or not path.is_file():
        return make_config(base, trust_code=trust_code), lambda _: {}
    namespace = user_code.run_file(path)
    with user_code.blaming(path):
        settings = namespace.get("get_sweep", dict)()
        if not isinstance(settings, dict):
            raise UserError('get_sweep() must return a dictionary, such as {"variants": {...}, "seeds": 3}.')
    return from_namespace(path, namespace), lambda _: settings


def _stored(path: Path, trust_code: bool) -> tuple[Config, dict[str, Any]]:
    if not (settings := read_sweep_file(path).get("sweep")):
        raise UserError(f"{path.parent} holds a report on other runs. Give --runs again.")
    config = from_dict(settings.pop("config"))
    files = [each.get("model.position_file") for each in (settings["over"], *settings["variants"].values())]
    if code := next(filter(None, [config.model.own_code, *files]), None):
        user_code.require_trust(Path(str(code)), trust_code)
    return config, settings


def _still_tuned(settings: Mapping[str, Any], over: Mapping[str, Any]) -> list[str] | None:
    """The earlier choice of what is tuned, with the usual choice for axes that are new."""
    if settings.get("tune") is None:
        return None
    before = flatten(settings.get("over", {}))
    new = [path for path in over if path not in before and is_usually_tuned(path, parse_axis(path, over[path]))]
    return [path for path in settings["tune"] if path in over] + new
