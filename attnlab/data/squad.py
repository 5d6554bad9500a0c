"""Questions in SQuAD's format, 1.1 or 2.0 (Rajpurkar et al., 2016, 2018)."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from attnlab.data.downloads import locate
from attnlab.data.lines import read_text
from attnlab.data.splits import Opened, Reader, existing_files
from configs.errors import UserError


class Question(NamedTuple):
    question: str
    passage: str
    answers: list[str]  # None of them, if the passage has no answer.
    start: int = 0  # Where the first answer begins, in characters.
    article: str = ""


def reader(encoding: str) -> Reader[Question]:
    def open_files(spec: str) -> Opened[Question]:
        paths = existing_files(spec, _KNOWN)
        return {"train": lambda: [each for path in paths for each in read_squad(path, encoding)]}

    return Reader(_KNOWN, open_files)


def read_squad(path: Path, encoding: str) -> list[Question]:
    try:
        whole = json.loads("".join(read_text(path, encoding)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not one JSON object, as a SQuAD file is: {error}") from None
    try:
        return [each for n, article in enumerate(whole["data"]) for each in _questions(article, n, path)]
    except UserError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not in SQuAD's format of data, paragraphs, qas and answers: {cause}.") from None


def _questions(article: Any, number: int, path: Path) -> Iterator[Question]:
    for paragraph in article["paragraphs"]:
        passage = paragraph["context"]
        for asked in paragraph["qas"]:
            answers, start = [each["text"] for each in asked["answers"] if each["text"].strip()], 0
            "".join([passage, asked["question"], *answers]).encode()  # Refuses what is not text.
            if answers:
                start = next(int(each["answer_start"]) for each in asked["answers"] if each["text"].strip())
                # A wrong place does no harm if the answer has only one.
                if not passage.startswith(answers[0], start) and passage.count(answers[0]) == 1:
                    start = passage.index(answers[0])
                if start < 0 or not passage.startswith(answers[0], start):
                    raise UserError(f"{path}: the answer to {asked['question']!r} is not at its answer_start, {start}.")
            yield Question(asked["question"].strip(), passage, answers, start, str(article.get("title") or number))


def _xquad() -> Opened[Question]:
    """Of every eight articles, the seventh is for validation and the eighth for the test."""

    def read(places: range) -> list[Question]:
        questions = read_squad(locate("xquad/xquad.en.json.gz"), "utf-8")
        articles = {title: index for index, title in enumerate(dict.fromkeys(each.article for each in questions))}
        return [each for each in questions if articles[each.article] % 8 in places]

    places = {"train": range(6), "valid": range(6, 7), "test": range(7, 8)}
    return {split: functools.partial(read, each) for split, each in places.items()}


_KNOWN = {"xquad": _xquad}
