"""Writing files so that a kill at any moment leaves the old version or the new one, and the cache built on that."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock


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


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "attnlab"
    return Path(os.environ.get("ATTNLAB_CACHE") or default).expanduser().resolve()


def cached(kind: str, key: Any, build: Callable[[Path], None]) -> Path:
    """The directory that `build` filled for `key`. It is built once, and gets its name only when it is complete."""
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]
    directory = cache_directory() / kind / name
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
