"""Questions in SQuAD's format, 1.1 or 2.0 (Rajpurkar et al., 2016, 2018)."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from attnlab.data.downloads import locate
from attnlab.data.records import read_records
from attnlab.data.splits import Opened, Reader, existing_files
from attnlab.messages import say
from configs.errors import UserError


class Question(NamedTuple):
    question: str
    passage: str
    answers: list[str]  # None of them, if the passage has no answer.
    start: int = 0  # Where the first answer begins, in characters.
    article: str = ""


def reader(encoding: str) -> Reader[Question]:
    """The reader of SQuAD files, which are in `encoding` unless they have a byte-order mark, and of known sets."""

    def open_files(spec: str) -> Opened[Question]:
        paths = existing_files(spec, _KNOWN)
        return {"train": lambda: [question for path in paths for question in read_squad(path, encoding)]}

    return Reader(_KNOWN, open_files)


def read_squad(path: Path, encoding: str) -> list[Question]:
    """The questions in the file at `path`: nested as SQuAD has them, or one a record as Hugging Face does.

    An answer that is not at its `answer_start` is taken where it occurs nearest to that, and these are reported.
    """
    try:
        given = [question for record, _ in read_records(path, encoding) for question in _questions(record)]
    except UserError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not in SQuAD's format of data, paragraphs, qas and answers: {cause}.") from None

    questions = [question._replace(start=_nearest_start(question, path)) for question in given]
    distances = [abs(new.start - old.start) for new, old in zip(questions, given, strict=True) if new != old]
    if distances:
        say(
            f"{path}: {len(distances):,} of {len(questions):,} answers are not at their answer_start. "
            f"Each is taken at its nearest occurrence, up to {max(distances):,} characters away."
        )
    return questions


def _questions(record: Any) -> Iterator[Question]:
    if "context" in record:
        answers = record["answers"]
        if isinstance(answers, dict):
            pairs = zip(answers["text"], answers["answer_start"], strict=True)
            answers = [{"text": text, "answer_start": start} for text, start in pairs]
        # Without a title, each passage is an article of its own.
        yield _question(record["question"], record["context"], answers, record.get("title") or record["context"])
        return
    for number, article in enumerate(record["data"]):
        if "context" in article:  # Transformers' examples wrap their records in "data".
            yield from _questions(article)
            continue
        title = str(article.get("title") or number)
        for paragraph in article["paragraphs"]:
            for asked in paragraph["qas"]:
                yield _question(asked["question"], paragraph["context"], asked["answers"], title)


def _question(question: str, passage: str, answers: list[dict[str, Any]], article: str) -> Question:
    answers = [answer for answer in answers if answer["text"].strip()]
    texts = [answer["text"] for answer in answers]
    "".join([passage, question, *texts]).encode()  # Refuses what is not text.
    start = int(float(answers[0]["answer_start"])) if answers else 0
    return Question(question.strip(), passage, texts, start, article)


def _nearest_start(question: Question, path: Path) -> int:
    """Tools that count in bytes or in UTF-16 put an answer too far on, so of two as near, the earlier is taken."""
    if not question.answers or (
        question.start >= 0 and question.passage.startswith(question.answers[0], question.start)
    ):
        return question.start
    starts = [match.start() for match in re.finditer(f"(?={re.escape(question.answers[0])})", question.passage)]
    if not starts:
        raise UserError(f"{path}: the answer to {question.question!r}, {question.answers[0]!r}, is not in its passage.")
    return min(starts, key=lambda start: abs(start - question.start))


def _xquad() -> Opened[Question]:
    """Of every eight articles, the seventh is for validation and the eighth for the test."""

    def read(places: range) -> list[Question]:
        questions = read_squad(locate("xquad/xquad.en.json.gz"), "utf-8")
        titles = list(dict.fromkeys(question.article for question in questions))
        return [question for question in questions if titles.index(question.article) % 8 in places]

    places_by_split = {"train": range(6), "valid": range(6, 7), "test": range(7, 8)}
    return {split: functools.partial(read, places) for split, places in places_by_split.items()}


_KNOWN = {"xquad": _xquad}
