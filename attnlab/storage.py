"""Writing files so that a kill at any moment leaves the old version or the new one, and the cache built on that."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from configs.errors import UserError

_LOCK = ".lock"


def write_text(path: Path, text: str) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text, encoding="utf-8", newline="\n")
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def is_unused(directory: Path, first_file: str) -> bool:
    """Whether a directory is absent, or holds only what is left by a launch that was killed before `first_file`."""
    if not directory.is_dir():
        return not directory.exists()
    return {entry.name for entry in directory.iterdir()} <= {_LOCK, f"{first_file}.partial"}


@contextlib.contextmanager
def locked(directory: Path, wait: float = 0) -> Iterator[None]:
    """Makes a directory and keeps other processes out of it. A new one that stays empty is removed again."""
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(directory / _LOCK).acquire(timeout=wait)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {directory}.") from None
    with held:
        try:
            yield
        finally:
            if is_new and {entry.name for entry in directory.iterdir()} == {_LOCK}:
                shutil.rmtree(directory, ignore_errors=True)


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "attnlab"
    return Path(os.environ.get("ATTNLAB_CACHE") or default).expanduser().resolve()


def cached(kind: str, key: Any, build: Callable[[Path], None]) -> Path:
    """The directory that `build` filled for `key`. It is built once, and gets its name only when it is complete."""
    directory = cache_directory() / kind / digest(key)
    # Prepared data is the user's text in another form, so other accounts may not read it.
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with filelock.FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            partial = directory.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(directory)
    return directory
