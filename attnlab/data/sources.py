"""From what a user types for a data set to its pairs of sentences."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from attnlab.data import columns
from attnlab.data.downloads import locate
from attnlab.data.json_lines import read_json_lines
from attnlab.data.known import KNOWN_SETS, KnownSet
from attnlab.data.lines import read_lines
from attnlab.data.tables import read_table
from attnlab.storage import file_digest
from configs.errors import UserError, unknown
from configs.schema import ParallelTextConfig


class Pair(NamedTuple):
    source: str
    target: str


@dataclasses.dataclass(frozen=True)
class Source:
    """Pairs that can be read any number of times, in one order, and are never all in memory."""

    name: str
    files: tuple[Path, ...]
    read: Callable[[], columns.Table]
    takes_columns: bool = True

    def __iter__(self) -> Iterator[Pair]:
        return (Pair(source.strip(), target.strip()) for source, target in self.read().pairs)

    def identity(self) -> list[str]:
        """Changes whenever the pairs may have."""
        return [self.name, *map(file_digest, self.files)]


def open_splits(data: ParallelTextConfig) -> dict[str, Source]:
    """The splits that are given or that come with a known set. Any other is absent."""
    if not data.train:
        raise UserError("This config has no data. Set data.train: --config.data.train=train.en,train.de")
    specs = {"valid": data.valid, "test": data.test}
    if data.train in KNOWN_SETS:
        specs |= {split: specs[split] or data.train for split in specs if split in KNOWN_SETS[data.train].files}
    splits = {"train": open_source(data.train, "train", data.columns, data.encoding)}
    trained = splits["train"].read().names
    splits |= {
        split: open_source(spec, split, data.columns, data.encoding, trained) for split, spec in specs.items() if spec
    }
    if data.columns and not any(source.takes_columns for source in splits.values()):
        raise UserError("data.columns does not apply to two aligned files. Give the source's file first.")
    return splits


def open_source(
    spec: str, split: str, column_names: str = "", encoding: str = "utf-8", trained: tuple[str, ...] | None = None
) -> Source:
    """`split` picks among a known set's splits, unless `spec` does: multi30k:valid.

    `trained` says that `column_names` were chosen for the training data, and gives the names that they had there.
    """
    choice = columns.Choice(columns.parse(column_names), trained or ())
    name, _, chosen_split = spec.partition(":")
    if name in KNOWN_SETS:
        known = KNOWN_SETS[name]
        if chosen_split and chosen_split not in known.files:
            raise unknown(f"split of {name}:", chosen_split, known.files)
        if trained is not None and not set(choice.columns) <= set(known.header):
            choice = choice._replace(columns=())  # Another file's indices say nothing of this set's order.
        return _known(name, known, chosen_split or (split if split in known.files else "train"), choice)
    paths = _paths(spec)
    if len(paths) == 2:
        return Source(spec, paths, lambda: columns.Table(_aligned(paths[0], paths[1], encoding)), takes_columns=False)
    return Source(spec, paths, lambda: _table(paths[0], choice, encoding))


def _known(name: str, known: KnownSet, split: str, choice: columns.Choice) -> Source:
    source, target = columns.find(known.header, choice._replace(columns=choice.columns or known.columns), name)
    patterns = [known.files[split].format(side) for side in known.header] if known.files else []
    files = tuple(map(locate, dict.fromkeys(patterns)))

    def read() -> columns.Table:
        if known.generate:
            stored = known.generate()
        elif len(files) == 2:
            stored = _aligned(files[0], files[1], "utf-8")
        else:
            stored = _table(files[0], columns.Choice((0, 1)), "utf-8").pairs
        pairs = ((pair[source], pair[target]) for pair in stored)
        return columns.Table(pairs, (known.header[source], known.header[target]))

    return Source(f"{name}:{split}" if len(known.files) > 1 else name, files, read, bool(choice.columns))


def _paths(spec: str) -> tuple[Path, ...]:
    """One file or two. A path may hold commas itself, so every comma is tried as the joint."""
    readings = [(spec,)] + [(spec[:at], spec[at + 1 :]) for at, character in enumerate(spec) if character == ","]
    candidates = [tuple(Path(part).expanduser() for part in parts) for parts in readings]
    for paths in candidates:
        if all(path.is_file() for path in paths):
            return paths
    if not any(character in spec for character in ",./\\") and not Path(spec).exists():
        raise unknown("file or data set", spec, KNOWN_SETS)
    if len(candidates) > 2:
        raise UserError(f"{spec!r} is neither one file nor two files joined by a comma.")
    missing = next(path for path in candidates[-1] if not path.is_file())
    raise UserError(f"{missing} is not a regular file." if missing.exists() else f"No such file: {missing}")


def _table(path: Path, choice: columns.Choice, encoding: str) -> columns.Table:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind == ".jsonl":
        return read_json_lines(read_lines(path, encoding), str(path), choice)
    if kind in (".txt", ".tsv", ".csv"):
        return read_table(read_lines(path, encoding), str(path), choice, is_csv=kind == ".csv")
    raise UserError(f"{path} is not a .txt, .tsv, .csv or .jsonl table. Give two aligned files as SOURCE,TARGET.")


def _aligned(source_path: Path, target_path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    rows = itertools.zip_longest(read_lines(source_path, encoding), read_lines(target_path, encoding))
    for source, target in rows:
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():  # Blank lines at the end of one file misalign nothing.
            counts = [sum(1 for _ in read_lines(path, encoding)) for path in (source_path, target_path)]
            raise UserError(
                f"{source_path} has {counts[0]:,} lines and {target_path} has {counts[1]:,}. "
                "Aligned files need the same number."
            )
