"""A name that stands for one file, or as a pattern for several."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from attnlab.storage import user_path
from configs.errors import UserError


def paths_named(name: str) -> tuple[Path, ...]:
    """The files and directories that `name` stands for, in order, with part-2 before part-10.

    A part of the name that exists as written is taken literally, so `exp [1]/*.tsv` looks in `exp [1]`. Only a part
    that does not exist is a pattern.
    """
    if not name:
        return ()
    found = [Path()]
    for part in user_path(name).parts:
        found = [path for directory in found for path in _entries_named(directory, part)]
    return tuple(sorted(found, key=_numerical_order))


def files_named(name: str) -> tuple[Path, ...]:
    """The regular files among `paths_named(name)`."""
    return tuple(path for path in paths_named(name) if path.is_file())


def comma_readings(spec: str) -> list[tuple[str, ...]]:
    """`spec` as one name, and then as two. A path may hold commas itself, so every comma is tried as the joint."""
    return [(spec,)] + [(spec[:at], spec[at + 1 :]) for at, character in enumerate(spec) if character == ","]


def known_name(spec: str, known: Collection[str]) -> str | None:
    """The one of the `known` sets that `spec` names, as `multi30k:valid` does and the path `scan:2/a.tsv` does not."""
    name, colon, _ = spec.partition(":")
    if name not in known:
        return None
    if colon and ("/" in spec or any(files_named(names[0]) for names in comma_readings(spec))):
        return None
    return name


def _entries_named(directory: Path, part: str) -> list[Path]:
    if os.path.exists(directory / part):  # noqa: PTH110 (Path's raises on a name that is too long.)
        return [directory / part]
    return [directory / match for match in glob.glob(part, root_dir=directory)]  # noqa: PTH207


def _numerical_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), str(path)


def check_partners(sources: Sequence[Path], targets: Sequence[Path]) -> None:
    """Shards of equal size would be misaligned silently, so the part of their names that varies must agree."""
    if len(sources) != len(targets):
        raise UserError(f"The sources are {len(sources)} files, from {sources[0]}, and the targets {len(targets)}.")
    for source, target, ours, theirs in zip(sources, targets, _varying(sources), _varying(targets), strict=True):
        if ours != theirs:
            raise UserError(f"{source} would be aligned with {target}, whose name does not match it.")


def _varying(paths: Sequence[Path]) -> list[list[str]]:
    """The numbers in each name, or where those do not tell the files apart, what they do not all share."""
    names = list(map(str, paths))
    for _ in ("start", "end"):
        shared = len(os.path.commonprefix(names))  # noqa: RUF071
        names = [name[shared:][::-1] for name in names]
    numbers = [re.findall(r"\d+", name) for name in names]
    return numbers if len(set(map(tuple, numbers))) == len(names) else [[name] for name in names]
