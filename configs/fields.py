"""How a setting is declared, read from text and checked."""

import dataclasses
import enum
import math
import os
import typing
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, TypeVar

from configs.errors import UserError

T = TypeVar("T")


class Role(enum.Enum):
    """What a change to a setting affects. Cache keys, the step's inputs and resume checks read only this."""

    MEMBER = "member"  # May differ between runs that share one compiled step.
    COMPILE = "compile"  # Changes the compiled step.
    DATA = "data"  # Changes the prepared data.
    FILE = "file"  # Names data. What the files hold identifies the run, not where they are.
    FREE = "free"  # May change when a run resumes.


MEMBER, COMPILE, DATA, FILE, FREE = Role


def setting(
    default: T, role: Role, meaning: str, *, least: float = 0, below: float = 2**31, most: float = math.inf
) -> T:
    """A dataclass field. A number must be at least `least`, below `below` and at most `most`."""
    metadata = {"role": role, "meaning": meaning, "least": least, "below": below, "most": most}
    return dataclasses.field(default=default, metadata=metadata)


def convert(name: str, kind: Any, value: Any) -> Any:
    """`value`, which may be text from a command line, as the type `kind`."""
    if typing.get_origin(kind) is Literal:
        if value not in typing.get_args(kind):
            raise UserError(f"{name} must be one of {', '.join(typing.get_args(kind))}; got {value!r}.")
        return value
    if kind is bool and str(value).lower() in ("true", "false", "1", "0"):
        return str(value).lower() in ("true", "1")
    if kind is str and isinstance(value, str):
        return value
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind in (int, float):
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    wanted = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}[kind]
    raise UserError(f"{name} must be {wanted}; got {value!r}.")


def checked(path: str, field: dataclasses.Field, value: Any) -> Any:
    """`value` in the type of a setting, and within its bounds."""
    value, least, below = convert(path, field.type, value), field.metadata["least"], field.metadata["below"]
    if field.type in (int, float) and value > field.metadata["most"]:
        raise UserError(f"{path} must be at most {field.metadata['most']:,}; got {value:,}.")
    if field.type in (int, float) and not least <= value < below:
        bound = f"at least {least}" if value < least else f"below {below}"
        raise UserError(f"{path} must be {bound}; got {value}.")
    return value


@dataclasses.dataclass(frozen=True)
class Section:
    """A group of settings, each converted and checked on construction."""

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata:
                value = checked(self.prefix + field.name, field, getattr(self, field.name))
                object.__setattr__(self, field.name, value)
        self.check()

    @property
    def unused(self) -> tuple[str, ...]:
        """Its settings or sections that do not apply. They cannot be set, and are not stored."""
        return ()

    def check(self) -> None:
        """Raises UserError where settings contradict each other."""


def parse_lengths(given: Iterable[Any]) -> list[int]:
    """The values of --lengths, in order and each once."""
    lengths = sorted({convert("Each of --lengths", int, each) for each in given})
    if lengths and lengths[0] < 1:
        raise UserError(f"Each of --lengths must be at least 1; got {lengths[0]}.")
    return lengths
