"""Digests of attnlab's own source and of the libraries that it computes with.

They only say that something may have changed. `attnlab.training.staleness` finds out whether that matters to a run.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import platform
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("attnlab", "configs", "model")

_DATA_SOURCE = ("attnlab/data/", "attnlab/tasks/", "configs/data.py")
_DATA_LIBRARIES = ("numpy", "pillow", "regex", "scipy", "soundfile", "tokenizers")
_LIBRARIES = (*_DATA_LIBRARIES, "flax", "jax", "jaxlib", "jiwer", "optax", "rouge-score", "sacrebleu")

# Read on import. A later edit on disk does not change the code that this process runs.
_FILE_DIGESTS = {
    path.relative_to(ROOT).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
    if path.is_file()  # Some editors leave dangling links beside an open file.
}


def versions(libraries: Iterable[str]) -> dict[str, str]:
    """The version of Python, and of each of `libraries` that is installed."""
    found = {"python": platform.python_version()}
    for name in libraries:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


@functools.cache
def code_digest() -> str:
    """Changes with any edit to attnlab, and with any upgrade of a library that affects a result."""
    return _digest(_FILE_DIGESTS, versions(_LIBRARIES))


@functools.cache
def data_code_digest() -> str:
    """The same, for only the code that prepares data."""
    files = {name: digest for name, digest in _FILE_DIGESTS.items() if name.startswith(_DATA_SOURCE)}
    return _digest(files, versions(_DATA_LIBRARIES))


def _digest(files: dict[str, str], libraries: dict[str, str]) -> str:
    return hashlib.sha256(repr((files, libraries)).encode()).hexdigest()[:24]
