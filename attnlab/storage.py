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

from attnlab.messages import say
from attnlab.source import data_code_digest
from configs.errors import UserError

CHECKSUMS = "checksums.json"
_LOCK = ".lock"


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as typed, with any home directory expanded. `Path.expanduser` would refuse a name such as ~draft."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def write_bytes(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    # A path that is not UTF-8 holds lone surrogates. Escaped, they are also valid JSON.
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def write_checksums(directory: Path) -> None:
    """Lists the SHA-256 of every file under `directory`, for `find_damage`."""
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    write_json(directory / CHECKSUMS, {path.relative_to(directory).as_posix(): file_digest(path) for path in files})


def find_damage(directory: Path) -> str | None:
    """What has happened to the files since `write_checksums`, if anything has."""
    try:
        for name, checksum in read_json(directory / CHECKSUMS).items():
            if file_digest(directory / name) != checksum:
                return f"{name} does not match its checksum"
    except (OSError, ValueError, AttributeError) as error:
        return str(error)
    return None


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


def is_cache_writable() -> bool:
    """Whether the cache can be written to, or made."""
    cache = cache_directory()
    return os.access(next(path for path in (cache, *cache.parents) if os.path.exists(path)), os.W_OK)  # noqa: PTH110


def cached(kind: str, key: Any, build: Callable[[Path], None]) -> Path:
    """The directory that `build` filled for `key`. It gets its name only when it is complete.

    It is built again if it is damaged, or if the code that prepares data has changed. Downloads do not depend on that.
    """
    directory = _cache_entry(kind, key)
    # Prepared data is the user's text in another form, so other accounts may not read it.
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with filelock.FileLock(directory.with_suffix(".lock")):
        if directory.exists() and (damage := find_damage(directory)):
            say(f"The cached {directory} is damaged: {damage}. Preparing it again.")
            shutil.rmtree(directory)
        if not directory.exists():
            partial = directory.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            write_checksums(partial)
            partial.rename(directory)
    return directory


def cached_json(kind: str, key: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` gave for `key`, read back from JSON. It is kept as `cached` keeps a directory."""

    def store(directory: Path) -> None:
        write_json(directory / "value.json", compute())

    return read_json(cached(kind, key, store) / "value.json")


def is_cached(kind: str, key: Any) -> bool:
    """Whether `cached` has built this."""
    return _cache_entry(kind, key).exists()


def _cache_entry(kind: str, key: Any) -> Path:
    code = "" if kind == "downloads" else data_code_digest()
    return cache_directory() / kind / digest([code, key])
