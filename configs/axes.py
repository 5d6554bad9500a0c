"""The values that one setting takes in a sweep: a list, or a range to search."""

import dataclasses
import json
import math
from collections.abc import Iterable
from typing import Any

from configs.errors import UserError, unknown
from configs.fields import Role, convert
from configs.paths import every_setting

SETTINGS = every_setting()


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    def __str__(self) -> str:
        return f"{self.low}..{self.high}{':log' * self.log}"

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def place(self, value: float) -> float:
        """0 at the low end and 1 at the high end."""
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (at - low) / (high - low)


Axis = tuple[Any, ...] | Range


def parse_axis(path: str, given: Any) -> Axis:
    """From a list, or from text: `a,b,c`, a JSON list, `low..high` or `low..high:log`."""
    if path not in SETTINGS:
        raise unknown("setting", path, SETTINGS)
    kind = SETTINGS[path].type
    if isinstance(given, Range):
        return given
    if isinstance(given, str) and ".." in given and kind in (int, float):
        return _range(path, given)
    items = _items(path, given) if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
    # A class stands for its name, as in make_config.
    axis = tuple(convert(path, kind, item.__name__ if isinstance(item, type) else item) for item in items)
    if not axis:
        raise UserError(f"--over={path} has no values.")
    if len(set(axis)) < len(axis):
        raise UserError(f"--over={path} has {next(x for x in axis if axis.count(x) > 1)!r} twice.")
    return axis


def is_usually_tuned(path: str, axis: Axis = ()) -> bool:
    """Whether a setting is, unless the user says otherwise, chosen on validation and not compared."""
    is_per_member = SETTINGS[path].metadata["role"] is Role.MEMBER and SETTINGS[path].type in (int, float)
    return path != "seed" and (is_per_member or isinstance(axis, Range))


def _items(path: str, text: str) -> list[Any]:
    if not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",")] if text else []
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"--over={path}: {text[:80]!r} starts as a JSON list, but is not one: {error}") from None


def _range(path: str, text: str) -> Range:
    ends, _, scale = text.partition(":")
    low, high = (convert(f"Each end of {path}", SETTINGS[path].type, end) for end in ends.split("..", 1))
    if scale not in ("", "log") or low >= high or (scale and low <= 0):
        raise UserError(f"--over={path}={text}: write LOW..HIGH, or LOW..HIGH:log with LOW above 0.")
    return Range(low, high, bool(scale))
