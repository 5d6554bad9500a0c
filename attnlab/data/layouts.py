"""Which row of a table is its header, and which columns to read, where the user has not said.

A table is read unasked only if it has one sensible reading. Otherwise the error lists its columns.
"""

from collections.abc import Sequence

from attnlab.data import cells, columns
from attnlab.data.columns import LABELS, MEDIA, SETTING, SUMMARIES, Choice, Scheme, listing, normal
from attnlab.data.languages import language_of
from configs.errors import UserError

Rows = Sequence[Sequence[str]]

HEADER_WITHIN_ROWS = 10
_ROWS_TO_COMPARE = 5  # With fewer below it, nothing shows that a first row is unlike the rest.
_ROW_NUMBERS = ("", "id", "idx", "index", "unnamed:_0", "__index_level_0__")
# These are too vague to pick a column from many, but they show a header, and which of two columns comes first.
_CONTEXTS = ("instruction", "prompt", "context", "passage")
_RESPONSES = ("completion", "response", "summary")
_OTHER_NAMES = ("id", "text", "sentence", *_CONTEXTS, *_RESPONSES)
# Many codes are also words, as in the pair "cat", "kat". These mean a language even above a list of words.
_COMMON_CODES = ("en", "eng", "de", "deu", "fr", "fra", "spa", "ru", "rus", "zh", "zho", "cmn", "jpn")


def is_header(row: Sequence[str], choice: Choice) -> bool:
    """Whether `row` holds the names in `choice` or, where that has none, two names that columns usually have."""
    names = [normal(cell) for cell in row]
    if choice.trained_among(names):
        return True
    if choice.names:
        return choice.names <= set(names)
    if choice.scheme is LABELS and len(row) > 1 and set(names) & set(LABELS.outputs):
        return True
    known = {name for name in names if _is_usual(name, choice.scheme) or name in _COMMON_CODES}
    languages = {name: language for name in names if (language := language_of(name))}
    # A minor language's name or code counts only beside one that is surely no word.
    known |= {name for name, language in languages.items() if known or language.is_major}
    return len(known) >= min(choice.scheme.widths)


def header_index(rows: Rows, choice: Choice, name: str) -> int | None:
    """The index of the header among a table's first `rows`, or None if it has none. `name` is for messages."""
    for index, row in enumerate(rows[:HEADER_WITHIN_ROWS]):
        if is_header(row, choice):
            if not choice.names and _may_be_words(row, rows[index + 1 :], choice):
                break
            return index
        if not choice.names and _numbers_the_columns(row, rows[index + 1 :]):
            return index
        # One language's name is enough above sentences, as in English, Deutsch.
        names_a_language = _filled(row) > 1 and any(_is_language_name(normal(cell)) for cell in row)
        if not choice.names and names_a_language and _stands_out(row, rows[index + 1 :]):
            return index
        # Only a title may stand above a header that was not asked for. Two filled cells are already data.
        if not choice.names and _filled(row) > 1:
            break
    if choice.names:
        raise UserError(
            f"{name} has no header with {' and '.join(sorted(choice.names))}. It starts {listing(rows[0])}. "
            f"Pick the {choice.scheme.what} with {SETTING}, by name or by index from 0."
        )
    if not choice.columns and (doubtful := _doubtful_header(rows, choice)):
        raise UserError(
            f"The row {listing(doubtful)} of {name} looks like a header, but may be an example. Pick the "
            f"{choice.scheme.what} with {SETTING}: by name if it is a header, or by index from 0 if it is not."
        )
    return None


def choose(header: Sequence[str] | None, rows: Rows, choice: Choice, name: str) -> tuple[int, ...]:
    """The indices of a table's inputs, and then of its output.

    Args:
        header: The names of its columns, if it has any.
        rows: Its first rows of data, each with a cell for every column.
        choice: What the task wants, and what has been chosen.
        name: What messages call the table.
    """
    numbers = [str(index) for index in range(len(header or rows[0]))]
    if chosen := columns.find(header or numbers, choice, name):
        return chosen
    values = [[row[index] for row in rows] for index in range(len(numbers))]
    if header:
        chosen = _by_name([normal(cell) for cell in header], values, choice.scheme)
        found = f"Its columns are {listing(header)}."
    else:
        chosen = _by_place(list(range(len(values))), values, choice.scheme)
        found = f"It has no header, and its columns, from 0, start {listing(rows[0])}."
    if not chosen:
        raise UserError(f"Pick the {choice.scheme.what} of {name} with {SETTING}. {found}")
    return chosen


def _is_usual(name: str, scheme: Scheme) -> bool:
    return name in scheme.inputs or name in scheme.outputs or name in _OTHER_NAMES or _is_language_name(name)


def _is_language_name(name: str) -> bool:
    language = language_of(name)
    return language is not None and language.is_major and language.is_spelt_out


def _numbers_the_columns(row: Sequence[str], below: Rows) -> bool:
    """pandas writes 0, 1, ... as the header of a table that has none."""
    filled = [cell for cell in row if cell]
    if len(filled) < 2 or filled != [str(index) for index in range(len(filled))]:
        return False
    return any(cells.holds_phrases(column) and cells.holds_text(column) for column in zip(*below, strict=False))


def _may_be_words(row: Sequence[str], below: Rows, choice: Choice) -> bool:
    """Whether a row of language codes could as well be the first of a list of words."""
    names = [normal(cell) for cell in row]
    if choice.trained_among(names) or any(_is_usual(name, choice.scheme) or name in _COMMON_CODES for name in names):
        return False
    return all(map(cells.is_name, row)) and not any(" " in cell.strip() for other in below for cell in other)


def _doubtful_header(rows: Rows, choice: Choice) -> Sequence[str] | None:
    """A row that is not surely a header, and not surely an example either."""
    for row in rows[1:HEADER_WITHIN_ROWS]:  # Below something that is more than a title.
        if sum(_is_usual(name, choice.scheme) for name in set(map(normal, row))) > 1:
            return row
    first, *below = [row for row in rows if _filled(row) > 1] or rows
    if not _has_only_names(first):
        return None
    if is_header(first, choice):
        return first
    is_named = any(_is_usual(normal(cell), choice.scheme) for cell in first) and not _has_a_label(first, below)
    return first if is_named or _stands_out(first, below) else None


def _stands_out(row: Sequence[str], below: Rows) -> bool:
    """Whether `row` is all names, unlike any row `below` it."""
    if len(below) < _ROWS_TO_COMPARE or not _has_only_names(row) or any(map(_has_only_names, below)):
        return False
    # "walk" is no name above "walk twice".
    words_below = {word for other in below for cell in other for word in cell.casefold().split()}
    is_of_the_data = all(word in words_below for cell in row for word in cell.casefold().split())
    return not is_of_the_data and not _has_a_label(row, below)


def _has_a_label(row: Sequence[str], below: Rows) -> bool:
    """Whether a cell of `row` recurs in its column, as a label does and a column's name does not."""
    return any(cell.strip() and cell == other for later in below for cell, other in zip(row, later, strict=False))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_only_names(row: Sequence[str]) -> bool:
    return all(cells.is_name(cell) for cell in row if cell.strip())


def _by_name(names: list[str], values: Rows, scheme: Scheme) -> tuple[int, ...]:
    """The columns that have usual names; failing that, all but row numbers. Nothing, if that is in doubt."""
    inputs = [index for index, name in enumerate(names) if name in scheme.inputs]
    outputs = [index for index, name in enumerate(names) if name in scheme.outputs]
    if len(outputs) == 1 and len(inputs) + 1 in scheme.widths:
        # A question without its passage, or an input without its instruction, is half of an example.
        is_half = any(names[index] in ("question", "input") for index in inputs) and set(names) & set(_CONTEXTS)
        return () if is_half else (*inputs, *outputs)

    indices = [index for index, name in enumerate(names) if name not in _ROW_NUMBERS]
    if len(indices) not in scheme.widths:
        return ()
    if scheme is LABELS and outputs:
        texts = [index for index in indices if index not in outputs]
        names_label = any("label" in names[index] for index in texts) and len(texts) > 1
        if len(outputs) > 1 or names_label:
            return ()
        return _texts_and_label(texts, outputs[0], values)
    if scheme is LABELS:
        return _by_place(indices, values, scheme)

    ranks = {index: _rank(names[index], scheme) for index in indices}
    if len(set(ranks.values())) == 1:
        return _by_place(indices, values, scheme)
    return tuple(sorted(indices, key=ranks.__getitem__))


def _rank(name: str, scheme: Scheme) -> int:
    """Below 0 for the name of an input, and above for that of an output. The surer, the further."""
    for rank, names in ((-2, scheme.inputs), (2, scheme.outputs), (-1, _CONTEXTS), (1, _RESPONSES)):
        if name in names:
            return rank
    return 0


def _by_place(indices: list[int], values: Rows, scheme: Scheme) -> tuple[int, ...]:
    """The reading of columns whose names say nothing. Nothing, if their cells leave it in doubt."""
    if len(indices) < min(scheme.widths):
        return ()
    if scheme is LABELS:
        # The label is at whichever end varies less.
        if len(set(values[indices[0]])) < len(set(values[indices[-1]])):
            return _texts_and_label(indices[1:], indices[0], values)
        return _texts_and_label(indices[:-1], indices[-1], values)

    source, target, *others = indices
    if others:
        texts = [target] if scheme is MEDIA else [source, target]
        if not all(cells.holds_text(values[index]) for index in texts):
            return ()
        if not all(cells.holds_notes(values[index]) for index in others):
            return ()
    if scheme is SUMMARIES and sum(map(len, values[target])) > 2 * sum(map(len, values[source])):
        return ()
    return source, target


def _texts_and_label(texts: list[int], label: int, values: Rows) -> tuple[int, ...]:
    """Two columns are a pair of texts only if both look it. Either might be an author, a date, or the label again."""
    if len(texts) == 1:
        return texts[0], label
    if len(texts) != 2:
        return ()
    for column in (values[index] for index in texts):
        if not cells.holds_text(column) or cells.holds_categories(column) or cells.restates(column, values[label]):
            return ()
    if cells.holds_phrases(values[texts[0]]) != cells.holds_phrases(values[texts[1]]):
        return ()
    return *texts, label
