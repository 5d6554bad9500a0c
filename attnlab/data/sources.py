"""From what a user types for a data set to its pairs of sentences."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attnlab.data import columns
from attnlab.data.aligned import read_aligned
from attnlab.data.cleaning import clean
from attnlab.data.downloads import locate
from attnlab.data.generated import GENERATED, generators
from attnlab.data.known import KNOWN_SETS, KnownSet
from attnlab.data.shards import check_partners, comma_readings, files_named, known_name, paths_named
from attnlab.data.tables import read_table, read_tables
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
    """All the files that `spec` may stand for, as one name or as two."""
    readings = [list(map(files_named, names)) for names in comma_readings(spec)]
    complete = [reading for reading in readings if all(reading)]
    return [path for reading in complete[:1] or readings for files in reading for path in files]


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
        shards = map(read_aligned, first, second[0], itertools.repeat(encoding))
        return columns.Table(itertools.chain.from_iterable(shards))

    return Source(spec, first + second[0], aligned, takes_columns=False)


def _splits_of(spec: str, any_split: bool = False) -> Mapping[str, Any]:
    """A known or generated set's splits. A path has none; nor has `multi30k:valid`, unless `any_split`."""
    name, *parts = spec.split(":")
    settings = [part for part in parts if "=" in part]
    if not known_name(spec, (*KNOWN_SETS, *GENERATED)) or (settings != parts and not any_split):
        return {}
    if name in KNOWN_SETS and settings:
        raise UserError(f"{name} has no settings; got {spec!r}.")
    return KNOWN_SETS[name].files if name in KNOWN_SETS else generators(name, settings)


def _known(name: str, known: KnownSet, split: str, choice: columns.Choice) -> Source:
    names = [named] if isinstance(named := known.files[split], str) else named
    parts = [list(map(locate, dict.fromkeys(part.format(side) for side in known.header))) for part in names]

    def read() -> Iterator[tuple[str, ...]]:
        for first, *second in parts:
            if second:
                yield from read_aligned(first, second[0], "utf-8")
            else:
                yield from read_table(first, columns.Choice(known.fields, (), columns.SUMMARIES), "utf-8").rows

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


def _paths(spec: str) -> list[tuple[Path, ...]]:
    """The files of one name or of two."""
    readings = comma_readings(spec)
    for names in readings:
        if all(found := list(map(files_named, names))):
            return found
    if not any(character in spec for character in ",./\\*?") and not paths_named(spec):
        raise unknown("file or data set", spec, [*KNOWN_SETS, *GENERATED])
    # A comma in the name of a directory that exists is no joint.
    possible = [names for names in readings if all(paths_named(str(Path(name).parent)) for name in names)] or readings
    if len(possible) > 2:
        raise UserError(f"{spec!r} is neither one file nor two files joined by a comma.")
    names = possible[0] if "," in str(Path(spec).parent) else possible[-1]
    missing = next(name for name in names if not files_named(name))
    raise UserError(f"{missing} is not a regular file." if paths_named(missing) else f"No such file: {missing}")
