"""From what a user types for a data set to its pairs of sentences."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attnlab.data import columns
from attnlab.data.cleaning import clean
from attnlab.data.downloads import locate
from attnlab.data.generated import GENERATED, generators
from attnlab.data.json_lines import read_json_lines
from attnlab.data.known import KNOWN_SETS, KnownSet
from attnlab.data.lines import file_kind, read_lines
from attnlab.data.shards import check_partners, files_named
from attnlab.data.tables import NotATable, read_table
from configs.data import PairConfig
from configs.errors import UserError, unknown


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
    cleanings: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Pair]:
        return (make_pair(source, target, self.cleanings) for source, target in self.read().rows)

    def cleaned(self, cleanings: tuple[str, ...]) -> "Source":
        return dataclasses.replace(self, cleanings=cleanings)


def make_pair(source: str, target: str, cleanings: tuple[str, ...]) -> Pair:
    return Pair(clean(source, cleanings).strip(), clean(target, cleanings).strip())


def open_splits(data: PairConfig) -> dict[str, Source]:
    """The splits that are given or that come with a known set. Any other is absent."""
    if not data.train:
        raise UserError("This config has no data. Set data.train: --config.data.train=train.en,train.de")
    specs = {"valid": data.valid, "test": data.test}
    specs |= {split: specs[split] or data.train for split in specs if split in _splits_of(data.train)}
    splits = {"train": open_source(data.train, "train", data.columns, data.encoding, scheme=scheme_of(data))}
    trained = splits["train"].read().names
    splits |= {
        split: open_source(spec, split, data.columns, data.encoding, trained, scheme_of(data))
        for split, spec in specs.items()
        if spec
    }
    if data.columns and not any(source.takes_columns for source in splits.values()):
        raise UserError("data.columns does not apply to two aligned files. Give the source's file first.")
    return {split: source.cleaned(data.cleanings) for split, source in splits.items()}


def scheme_of(data: PairConfig) -> columns.Scheme:
    return columns.SUMMARIES if data.has_documents else columns.PAIRS


def files_behind(spec: str) -> list[Path]:
    """All that `spec` may stand for, as one name, as two, or as a known set of pairs."""
    if spec.partition(":")[0] in KNOWN_SETS:
        return list(open_source(spec, "test").files)
    return [path for names in _readings(spec) for name in names for path in files_named(name)]


def open_source(
    spec: str,
    split: str,
    column_names: str = "",
    encoding: str = "utf-8",
    trained: tuple[str, ...] | None = None,
    scheme: columns.Scheme = columns.PAIRS,
) -> Source:
    """`split` picks among a known set's splits, unless `spec` does: multi30k:valid.

    `trained` says that `column_names` were chosen for the training data, and gives the names that they had there.
    """
    choice = columns.Choice(columns.parse(column_names, scheme), trained or (), scheme)
    name, *parts = spec.split(":")
    if splits := _splits_of(spec, any_split=True):
        chosen = next((part for part in parts if "=" not in part), split if split in splits else "train")
        if chosen not in splits:
            raise unknown(f"split of {name}:", chosen, splits)
        header = KNOWN_SETS[name].header if name in KNOWN_SETS else ("source", "target")
        if trained is not None and not set(choice.columns) <= set(header):
            choice = choice._replace(columns=())  # Another file's indices say nothing of this set's order.
        label = spec if chosen in parts or len(splits) == 1 else f"{spec}:{chosen}"
        if name in KNOWN_SETS:
            return _known(label, KNOWN_SETS[name], chosen, choice)
        return _stored(label, (), splits[chosen], header, (0, 1), choice)
    first, *second = _paths(spec)
    if not second:
        return Source(spec, first, lambda: read_tables(first, choice, encoding))
    check_partners(first, second[0])

    def aligned() -> columns.Table:
        return columns.Table(itertools.chain.from_iterable(map(_aligned, first, second[0], itertools.repeat(encoding))))

    return Source(spec, first + second[0], aligned, takes_columns=False)


def _splits_of(spec: str, any_split: bool = False) -> Mapping[str, Any]:
    """A known or generated set's splits. A path has none; nor has `multi30k:valid`, unless `any_split`."""
    name, *parts = spec.split(":")
    settings = [part for part in parts if "=" in part]
    if name not in (*KNOWN_SETS, *GENERATED) or (settings != parts and not any_split):
        return {}
    if name in KNOWN_SETS and settings:
        raise UserError(f"{name} has no settings; got {spec!r}.")
    return KNOWN_SETS[name].files if name in KNOWN_SETS else generators(name, settings)


def _known(name: str, known: KnownSet, split: str, choice: columns.Choice) -> Source:
    names = [named] if isinstance(named := known.files[split], str) else named
    parts = [list(map(locate, dict.fromkeys(each.format(side) for side in known.header))) for each in names]

    def read() -> Iterator[tuple[str, ...]]:
        for first, *second in parts:
            if second:
                yield from _aligned(first, second[0], "utf-8")
            else:
                yield from _table(first, columns.Choice(known.fields, (), columns.SUMMARIES), "utf-8").rows

    return _stored(name, tuple(itertools.chain(*parts)), read, known.header, known.columns, choice)


def _stored(
    name: str,
    files: tuple[Path, ...],
    read: Callable[[], Iterator[tuple[str, ...]]],
    header: tuple[str, str],
    usual: tuple[int, int],
    choice: columns.Choice,
) -> Source:
    """Pairs with a fixed header, in the chosen direction or else the usual one."""
    source, target = columns.find(header, choice._replace(columns=choice.columns or usual), name)

    def directed() -> columns.Table:
        return columns.Table(((pair[source], pair[target]) for pair in read()), (header[source], header[target]))

    return Source(name, files, directed, bool(choice.columns))


def _readings(spec: str) -> list[tuple[str, ...]]:
    """A path may hold commas itself, so every comma is tried as the joint of two."""
    return [(spec,)] + [(spec[:at], spec[at + 1 :]) for at, character in enumerate(spec) if character == ","]


def _paths(spec: str) -> list[tuple[Path, ...]]:
    """The files of one name or of two."""
    for names in (readings := _readings(spec)):
        if all(found := list(map(files_named, names))):
            return found
    if not any(character in spec for character in ",./\\*?") and not Path(spec).exists():
        raise unknown("file or data set", spec, [*KNOWN_SETS, *GENERATED])
    if len(readings) > 2:
        raise UserError(f"{spec!r} is neither one file nor two files joined by a comma.")
    missing = next(Path(name).expanduser() for name in readings[-1] if not files_named(name))
    raise UserError(f"{missing} is not a regular file." if missing.exists() else f"No such file: {missing}")


def read_tables(paths: tuple[Path, ...], choice: columns.Choice, encoding: str) -> columns.Table:
    """One after another. A later shard with the first one's column names is read by them, in whatever order."""
    first = _table(paths[0], choice, encoding)
    later = (_table(path, choice._replace(trained=first.names or choice.trained), encoding).rows for path in paths[1:])
    return columns.Table(itertools.chain(first.rows, itertools.chain.from_iterable(later)), first.names)


def _table(path: Path, choice: columns.Choice, encoding: str) -> columns.Table:
    kind = file_kind(path)
    if kind == ".jsonl":
        return read_json_lines(read_lines(path, encoding), str(path), choice)
    if kind in (".txt", ".tsv", ".csv"):
        return read_table(read_lines(path, encoding), str(path), choice, is_csv=kind == ".csv")
    raise NotATable(f"{path} is not a .txt, .tsv, .csv or .jsonl table.{choice.scheme.otherwise}")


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
