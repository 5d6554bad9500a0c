"""Which two fields of a table are the source and the target."""

from collections.abc import Sequence

from configs.errors import UserError

_SOURCE_NAMES = {"source", "src", "input", "question", "original", "source_text", "input_text"}
_TARGET_NAMES = {"target", "tgt", "trg", "output", "answer", "translation", "reference", "target_text", "output_text"}
_OTHER_NAMES = """
    id text sentence ar cs de en es fi fr hi it ja ko nl pl pt ro ru sv tr uk vi zh cmn deu eng fra jpn rus spa zho
    arabic chinese czech dutch english finnish french german hindi italian japanese korean polish portuguese romanian
    russian spanish swedish turkish ukrainian vietnamese
"""
_HEADER_NAMES = _SOURCE_NAMES | _TARGET_NAMES | set(_OTHER_NAMES.split())

Choice = tuple[str | int, ...]


def normal(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def parse(columns: str) -> Choice:
    """`data.columns` as two names or indices, or as nothing if it is empty."""
    if not columns:
        return ()
    parts = [part.strip() for part in columns.split(",")]
    if len(parts) != 2 or not all(parts):
        raise UserError(f"data.columns must give a source and a target, such as en,de or 1,0; got {columns!r}.")
    return tuple(int(part) if part.isdecimal() and len(part) < 9 else normal(part) for part in parts)


def is_header(cells: Sequence[str], choice: Choice) -> bool:
    """Whether a row holds the chosen names or, where none are chosen, two that columns usually have."""
    names = {normal(cell) for cell in cells}
    wanted = {column for column in choice if isinstance(column, str)}
    return wanted <= names if wanted else len(names & _HEADER_NAMES) >= 2


def find(header: Sequence[str], choice: Choice, name: str) -> tuple[int, int]:
    """The indices of the source and the target under `header`."""
    names = [normal(cell) for cell in header]
    listing = f"Its columns are {', '.join(repr(cell) for cell in header if cell.strip())}."
    if not choice:
        choice = (*(n for n in names if n in _SOURCE_NAMES), *(n for n in names if n in _TARGET_NAMES))
        if len(choice) != 2 or choice[0] not in _SOURCE_NAMES or choice[1] not in _TARGET_NAMES:
            choice = tuple(index for index, n in enumerate(names) if n not in ("", "id"))
        if len(choice) != 2:
            raise UserError(f"Pick the source and target of {name} with data.columns. {listing}")
    indices = []
    for column in choice:
        if isinstance(column, int):
            matches = [column] if column < len(names) else []
        else:
            # A nested JSON field, such as translation.en, also answers to its last name.
            matches = [index for index, n in enumerate(names) if n == column]
            matches = matches or [index for index, n in enumerate(names) if n.endswith(f".{column}")]
        if len(matches) != 1:
            raise UserError(f"data.columns: {name} has {len(matches) or 'no'} columns {column!r}. {listing}")
        indices += matches
    return indices[0], indices[1]
