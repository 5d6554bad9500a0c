"""A name that stands for one file, or as a pattern for several."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from configs.errors import UserError


def files_named(name: str) -> tuple[Path, ...]:
    """A file of this very name, or else those that match it as a pattern, with part-2 before part-10."""
    path = Path(name).expanduser()
    if path.is_file() or not re.search(r"[*?[]", name):
        return (path,) if path.is_file() else ()
    matches = [each for each in glob.glob(str(path)) if Path(each).is_file()]  # noqa: PTH207
    return tuple(map(Path, sorted(matches, key=lambda each: (re.sub(r"\d+", lambda n: n[0].zfill(20), each), each))))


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
