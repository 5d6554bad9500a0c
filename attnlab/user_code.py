"""Running a user's Python file, and finding the positional encodings that it defines."""

import contextlib
import runpy
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from configs.errors import UserError

# What a user's file is called inside a run directory.
STORED_NAME = "position.py"
_MODULE = "attnlab_user_file"


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns any error into one line that names its place in the user's file."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"{path}: {f'line {lines[-1]}: ' if lines else ''}{kind}{error}") from None


def run_file(path: Path) -> dict[str, Any]:
    # run_path leaves the file's directory off sys.path, where a user's own model.py would hide this project's.
    with blaming(path):
        return runpy.run_path(str(path), run_name=_MODULE)


def positions_in(namespace: Mapping[str, Any]) -> tuple[type, ...]:
    """Found by their base's name, so that a config file without any never loads JAX."""
    defined = (each for each in namespace.values() if isinstance(each, type) and each.__module__ == _MODULE)
    return tuple(each for each in defined if any(base.__module__ == "model.positions.base" for base in each.__mro__))


def require_trust(path: Path, trust_code: bool) -> None:
    if not trust_code:
        raise UserError(
            f"This run's positional encoding is Python code, in {path}. Read it, then allow it to run with "
            "--trust_code, or trust_code=True from Python."
        )
