"""Positional encodings by name. Each is one file and one entry in POSITIONS."""

import dataclasses
from typing import Any

from configs.errors import UserError, unknown
from configs.fields import convert
from model.positions.base import Position, Site
from model.positions.learned import Learned
from model.positions.sinusoidal import Sinusoidal

POSITIONS: dict[str, type[Position]] = {"none": Position, "sinusoidal": Sinusoidal, "learned": Learned}


def make_position(spec: str, site: Site, **module_options: Any) -> Position:
    """The encoding that `spec` describes: a name, then any `:setting=value`."""
    name, *assignments = spec.split(":")
    if name not in POSITIONS:
        raise unknown("positional encoding", name, POSITIONS)
    inherited = {field.name for field in dataclasses.fields(Position)}
    kinds = {field.name: field.type for field in dataclasses.fields(POSITIONS[name]) if field.name not in inherited}
    settings = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if key not in kinds:
            raise unknown(f"setting of {name}:", key, kinds)
        if key in settings:
            raise UserError(f"{spec!r} sets {key} twice.")
        settings[key] = convert(f"{name}:{key}", kinds[key], value)
    return POSITIONS[name](site, **settings, **module_options)
