"""Configs as flat dictionaries keyed by dotted path. Flags, files and presets all change settings through these."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from configs.errors import unknown
from configs.fields import Role, Section
from configs.schema import MODEL_CONFIGS, TASK_CONFIGS, Config


def settings(section: Section) -> Iterator[tuple[str, dataclasses.Field, Any]]:
    """The path, declaration and value of every setting in `section`."""
    for field in dataclasses.fields(section):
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


def from_dict(given: Mapping[str, Any]) -> Config:
    """The config with these settings, nested or dotted, and the defaults of its task and family for the rest."""
    flat = flatten(given)
    defaults = _select(TASK_CONFIGS, "task", flat)(model=_select(MODEL_CONFIGS, "model.family", flat)())
    known = values(defaults)
    for path in flat:
        if path not in known:
            raise unknown("setting", path, known)
    return _replace(defaults, flat)


def override(config: Config, changes: Mapping[str, Any]) -> Config:
    return from_dict(values(config) | flatten(changes))


def _select(table: Mapping[str, type], path: str, flat: Mapping[str, Any]) -> type:
    name = str(flat.get(path, next(iter(table))))
    if name not in table:
        raise unknown(path, name, table)
    return table[name]


def _replace(section: Any, flat: Mapping[str, Any]) -> Any:
    changes = {}
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        is_section = isinstance(value, Section)
        changes[field.name] = _replace(value, flat) if is_section else flat.get(section.prefix + field.name, value)
    return dataclasses.replace(section, **changes)
