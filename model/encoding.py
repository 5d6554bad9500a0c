"""From the text of `model.position`, such as `rope:base=5e5:fraction=0.5`, to an encoding."""

import dataclasses
import math
import re
from typing import Any

from configs.errors import UserError, unknown
from configs.fields import convert
from model.positions import IMAGE_POSITIONS, POSITIONS
from model.positions.base import Position, Site
from model.positions.remapping import Remapping

# A user's own subclasses of Position.
Own = tuple[type, ...]

_LARGEST_COUNT = 1_000_000


class NeedsCausalMask(UserError):
    """An encoder was given an encoding that only a decoder can use."""

    def __init__(self, spec: str, setting: str = "model.position") -> None:
        super().__init__(
            f"The positional encoding {spec} needs a causal mask, which an encoder lacks. "
            f"Give the encoder another, as in --config.{setting}=rope."
        )


@dataclasses.dataclass(frozen=True)
class Encoding:
    """A stack's positional encoding, checked and ready to be built."""

    position: Position  # Unbound. A stack makes its own copies.
    remapping: Remapping | None
    max_length: float  # Infinite if there is no limit.


def make_encoding(spec: str, site: Site, own: Own = ()) -> Encoding:
    kind, settings = parse(spec, own)
    is_remapping = issubclass(kind, Remapping)
    made: Any = kind(site, **settings) if is_remapping else kind(site, **settings, parent=None)
    inner = None
    if is_remapping:
        inner = make_encoding(made.of, dataclasses.replace(site, max_length=made.ids_needed()), own)
        if inner.remapping:
            raise UserError(f"Positional encoding {spec}: position ids can be changed only once.")
    try:
        made.check()
        max_length = made.max_length(inner.max_length) if inner else made.max_length or math.inf
    except UserError as error:
        raise UserError(f"Positional encoding {spec}: {error}.") from None
    if inner:
        return Encoding(inner.position, made, max_length)
    if made.causal_only and not site.causal:
        raise NeedsCausalMask(spec)
    return Encoding(made, None, max_length)


def parse(spec: str, own: Own = ()) -> tuple[Any, dict[str, Any]]:
    """The class that `spec` names, and its settings in their declared types."""
    outer, wraps, inner = spec.partition(":of=")
    name, *given = outer.split(":")
    table = POSITIONS | IMAGE_POSITIONS | {each: kind for kind in own for each in names_of(kind)}
    if name not in table:
        raise unknown("positional encoding", name, table)
    inherited = {field.name for field in dataclasses.fields(Position)}
    fields = {field.name: field for field in dataclasses.fields(table[name]) if field.name not in inherited}
    settings = {}
    for assignment in given + ([f"of={inner}"] if wraps else []):
        key, _, text = assignment.partition("=")
        if key not in fields:
            raise unknown(f"setting of {name}:", key, fields)
        if key in settings:
            raise UserError(f"{spec!r} sets {key} twice.")
        # Under `from __future__ import annotations` a field's type is only text, so its default gives the type.
        kind = type(fields[key].default) if isinstance(fields[key].type, str) else fields[key].type
        settings[key] = convert(f"{name}:{key}", kind, text)
        if kind is int and table[name] not in own and not 0 <= settings[key] <= _LARGEST_COUNT:
            raise UserError(f"{name}:{key} must be from 0 to {_LARGEST_COUNT:,}; got {text}.")
    return table[name], settings


def assignments(spec: str) -> dict[str, str]:
    """The settings that `spec` gives, as text. Those of an encoding that it wraps are among them."""
    return dict(part.split("=", 1) for part in spec.split(":") if "=" in part)


def with_room_for(spec: str, positions: int, own: Own = ()) -> str | None:
    """`spec`, changed to represent so many positions. None if it has no setting for that."""
    kind, settings = parse(spec, own)
    if not kind.length_setting:
        return None
    inner = settings.pop("of", None)
    settings[kind.length_setting] = max(positions, settings.get(kind.length_setting, 0))
    settings |= {"of": inner} if inner else {}  # It must come last.
    return _with_settings(spec, settings)


def names_of(kind: type) -> tuple[str, str]:
    """A class answers to its own name, and to that in snake case."""
    return kind.__name__, re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()


def adjust(trained: str, wanted: str, own: Own = ()) -> str:
    """`trained` with the settings in `wanted`, which must be ones that may change after training."""
    (kind, before), (_, changes) = parse(trained, own), parse(wanted, own)
    allowed = getattr(kind, "adjustable", ())
    for key, value in changes.items():
        if key not in allowed and value != before.get(key, getattr(kind, key)):
            raise UserError(
                f"{key} of {trained} cannot change after training. These can: {', '.join(allowed) or 'none'}."
            )
    return _with_settings(trained, before | {key: value for key, value in changes.items() if key in allowed})


def _with_settings(spec: str, settings: dict[str, Any]) -> str:
    """The encoding that `spec` names, with `settings` in place of its own."""
    return ":".join([spec.partition(":")[0], *(f"{key}={value}" for key, value in settings.items())])
