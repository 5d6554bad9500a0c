"""Configs as flat dictionaries keyed by dotted path. Flags, files and presets all change settings through these."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from configs.errors import UserError, unknown
from configs.fields import Role, Section
from configs.schema import MODEL_CONFIGS, TASK_CONFIGS, Config
from configs.training import TrainConfig


def settings(section: Section) -> Iterator[tuple[str, dataclasses.Field, Any]]:
    """The path, declaration and value of every setting in `section`."""
    for field in (field for field in dataclasses.fields(section) if field.name not in section.unused):
        value = getattr(section, field.name)
        if isinstance(value, Section):
            yield from settings(value)
        else:
            yield section.prefix + field.name, field, value


def values(section: Section, *roles: Role) -> dict[str, Any]:
    """The settings with any of `roles`, or all of them."""
    return {path: value for path, field, value in settings(section) if not roles or field.metadata["role"] in roles}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in nested.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value})
    return flat


def by_path(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes as a user gives them, flattened. A class stands for its name."""
    return {path: value.__name__ if isinstance(value, type) else value for path, value in flatten(changes).items()}


def every_setting() -> dict[str, dataclasses.Field]:
    """The settings of all tasks and families. Where two share a path, the first stands for both."""
    found: dict[str, dataclasses.Field] = {}
    for kind in (*TASK_CONFIGS.values(), *MODEL_CONFIGS.values()):
        found |= {path: field for path, field, _ in settings(kind()) if path not in found}
    return found


def to_dict(section: Section) -> dict[str, Any]:
    """Nested, as config.json holds it."""
    used = {name: value for name, value in vars(section).items() if name not in section.unused}
    return {name: to_dict(value) if isinstance(value, Section) else value for name, value in used.items()}


def from_dict(given: Mapping[str, Any]) -> Config:
    """The config with these settings, nested or dotted, and the defaults of its task and family for the rest."""
    flat = flatten(given)
    defaults = _defaults(flat)
    known = values(defaults)
    for path in sorted(flat.keys() - known.keys()):
        if path in every_setting():
            raise UserError(f"{path} does not apply to task={defaults.task} with model.family={defaults.model.family}.")
        raise unknown("setting", path, known)
    return _replace(defaults, flat)


def override(config: Config, changes: Mapping[str, Any]) -> Config:
    """Another task or family keeps those of the old settings that apply to it."""
    old, new = values(config), flatten(changes)
    task = _defaults({"task": new.get("task", config.task)})
    if config.model.family not in task.families:
        del old["model.family"]
    if config.train.select_by not in task.metrics:
        del old["train.select_by"]
    applicable = values(_defaults(old | new))
    return from_dict({path: value for path, value in old.items() if path in applicable} | new)


def with_own_code(config: Config, path: str) -> Config:
    """Names another file of the user's own encodings, if the family has encodings."""
    return override(config, {"model.position_file": path}) if config.model.position_paths else config


def _defaults(flat: Mapping[str, Any]) -> Config:
    config = _select(TASK_CONFIGS, "task", flat.get("task", "translation"))()
    family = flat.get("model.family", config.model.family)
    if family == config.model.family:
        return config
    model = _select(MODEL_CONFIGS, "model.family", family)()
    # Counting is a run's one step.
    return dataclasses.replace(config, model=model, train=config.train if model.has_gradients else TrainConfig(steps=1))


def _select(table: Mapping[str, Any], path: str, name: Any) -> Any:
    if str(name) not in table:
        raise unknown(path, str(name), table)
    return table[name]


def _replace(section: Any, flat: Mapping[str, Any]) -> Any:
    changes = {}
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        is_section = isinstance(value, Section)
        changes[field.name] = _replace(value, flat) if is_section else flat.get(section.prefix + field.name, value)
    return dataclasses.replace(section, **changes)
