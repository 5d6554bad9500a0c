"""Headers, columns, quoting and labels: a table is read unasked only if it has one sensible reading."""

import json
import re

import numpy as np
import pytest

from attnlab.data import columns, splits, squad
from attnlab.data.labelled import LabelledFiles
from attnlab.data.labels import class_ids, find_classes, label_key
from attnlab.data.sources import open_source, open_splits
from attnlab.tasks.classification import Classification
from configs.data import LabelConfig, PairConfig
from configs.errors import UserError
from tests.test_readers import as_csv

PAIRS = [(f"Sentence {n} is here.", f"Satz {n} ist hier.") for n in range(24)]
LABELS = [str(label) for label in np.random.default_rng(0).integers(2, size=len(PAIRS))]
LABELLED = [([source], label) for (source, _), label in zip(PAIRS, LABELS, strict=True)]
ASKED = r"data\.columns \(--columns in eval\.py\)"


def write(path, rows):
    """The first row of a .jsonl file gives the keys."""
    rows = [list(map(str, row)) for row in rows]
    if path.suffix == ".jsonl":
        text = "".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:])
    else:
        text = as_csv(rows) if path.suffix == ".csv" else "".join("\t".join(row) + "\n" for row in rows)
    path.write_bytes(text.encode())
    return str(path)


def pairs_of(spec, chosen="", scheme=columns.PAIRS):
    return list(open_source(spec, "train", chosen, scheme=scheme))


def labelled_of(spec, chosen=""):
    return LabelledFiles(chosen, "utf-8", ()).reader.read(spec, "train")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
@pytest.mark.parametrize(
    "header",
    [
        "English,Yoruba",
        "Greek,Swahili",
        "yo,ha",
        "eng_Latn,yor_Latn",
        "pt-BR,zh-Hans",
        "English,Deutsch",
        "en,ceb",
        "ceb_Latn,ilo_Latn",
    ],
)
def test_a_row_of_languages_is_a_header(tmp_path, name, header):
    spec = write(tmp_path / name, [header.split(","), *PAIRS])
    assert pairs_of(spec) == PAIRS
    assert pairs_of(spec, "1,0") == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("header", ["target,text", "translation,English", "German,source", "completion,prompt"])
def test_one_telling_name_gives_the_direction(tmp_path, name, header):
    assert pairs_of(write(tmp_path / name, [header.split(","), *(pair[::-1] for pair in PAIRS)])) == PAIRS


def test_a_validation_table_may_name_the_same_languages_otherwise(tmp_path):
    train = write(tmp_path / "train.csv", [("en", "de"), *PAIRS])
    valid = write(tmp_path / "valid.csv", [("German", "English"), *(pair[::-1] for pair in PAIRS)])
    assert list(open_splits(PairConfig(train=train, valid=valid))["valid"]) == PAIRS


def test_tables_that_were_joined_end_to_end_repeat_no_header(tmp_path):
    assert pairs_of(write(tmp_path / "a.tsv", [("en", "de"), *PAIRS[:12], ("en", "de"), *PAIRS[12:]])) == PAIRS


DOUBTFUL_PAIRS = {
    "score": ([(n / 4, *pair) for n, pair in enumerate(PAIRS)], "1,2"),
    "addresses": ([(f"https://a.org/{s[9]}", "http://b.de/x", s, t) for s, t in PAIRS], "2,3"),
    "identifier": ([(f"doc-{n}", *pair) for n, pair in enumerate(PAIRS)], "1,2"),
    "domain": ([("news", *pair) for pair in PAIRS], "1,2"),
    "score between": ([(source, 0.5, target) for source, target in PAIRS], "0,2"),
    "three languages": ([(s, f"{n}e phrase.", t) for n, (s, t) in enumerate(PAIRS)], "0,2"),
    "unknown header": ([("Quelle", "Ziel"), *PAIRS], "Quelle,Ziel"),
    "two-cell title": ([("Exported:", "4 May"), ("source", "target"), *PAIRS], "source,target"),
    "instruction": ([("instruction", "input", "output"), *((s, "", t) for s, t in PAIRS)], "instruction,output"),
}


@pytest.mark.parametrize("case", DOUBTFUL_PAIRS)
def test_doubtful_pairs_are_asked_about_and_the_answer_reads_them(tmp_path, case):
    rows, answer = DOUBTFUL_PAIRS[case]
    spec = write(tmp_path / "a.tsv", rows)
    with pytest.raises(UserError, match=ASKED):
        pairs_of(spec)
    assert pairs_of(spec, answer) == PAIRS


@pytest.mark.parametrize("rows", [[("cat", "kat"), ("dog", "hond")], [("Yes", "Oui"), *PAIRS]])
def test_a_pair_that_looks_like_a_header_is_kept_by_giving_indices(tmp_path, rows):
    spec = write(tmp_path / "a.tsv", rows)
    with pytest.raises(UserError, match="by index from 0 if it is not"):
        pairs_of(spec)
    assert pairs_of(spec, "0,1") == rows


@pytest.mark.parametrize("note", ["0.{n}", "CC-BY 2.0 Attribution: #{n} (Tom)", "https://a.org/{n}", "news", ""])
def test_notes_after_a_pair_leave_no_doubt(tmp_path, note):
    assert pairs_of(write(tmp_path / "a.tsv", [(*pair, note.format(n=n)) for n, pair in enumerate(PAIRS)])) == PAIRS


def test_a_summary_is_not_taken_for_its_document(tmp_path):
    rows = [(target, source * 5) for source, target in PAIRS]
    expected = [row[::-1] for row in rows]
    assert pairs_of(write(tmp_path / "a.jsonl", [("title", "text"), *rows]), scheme=columns.SUMMARIES) == expected
    spec = write(tmp_path / "a.jsonl", [("headline", "body"), *rows])
    with pytest.raises(UserError, match=f"{ASKED}.*'headline', 'body'"):
        pairs_of(spec, scheme=columns.SUMMARIES)
    assert pairs_of(spec, "body,headline", columns.SUMMARIES) == expected


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".jsonl"])
def test_two_tables_are_not_aligned_and_the_advised_pattern_reads_them(tmp_path, suffix):
    first = write(tmp_path / f"s1{suffix}", [("en", "de"), *PAIRS[:12]])
    second = write(tmp_path / f"s2{suffix}", [("en", "de"), *PAIRS[12:]])
    with pytest.raises(UserError, match="is a table") as refusal:
        pairs_of(f"{first},{second}")
    pattern = re.search(r"such as '(.*?)'", str(refusal.value))[1]
    assert pairs_of(f"{tmp_path}/{pattern}") == PAIRS


def test_two_csv_files_of_one_column_are_aligned(tmp_path):
    pairs = [("Hi, Tom.", "Hallo."), ('Say "no".', "Nein, nie."), *PAIRS]
    spec = ",".join(write(tmp_path / f"{n}.csv", [row[n : n + 1] for row in [("en", "de"), *pairs]]) for n in (0, 1))
    assert pairs_of(spec) == pairs
    for side in (0, 1):
        (tmp_path / f"{side}.csv").write_text("".join(f"{pair[side]}\n" for pair in pairs))
    assert pairs_of(spec) == pairs


def as_excel_text(cell):
    return '"' + cell.replace('"', '""') + '"' if set(cell) & set(',"\n') else cell


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("special", [[], [('Say "no".', "Zwei\nZeilen")]])
def test_excels_tab_delimited_text_loses_its_quotes_however_late_they_start(tmp_path, encoding, special):
    pairs = [*PAIRS * 5, ("Yes, Tom.", "Ja."), *special, ("No, never.", "Nein, nie.")]
    text = "".join("\t".join(map(as_excel_text, pair)) + "\r\n" for pair in pairs)
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert pairs_of(str(tmp_path / "a.txt")) == pairs


@pytest.mark.parametrize(
    "pairs",
    [
        [("Well, yes.", "Ja."), ('"No, never."', '"Nein, nie."')],
        [('"No, never."', '"Nein, nie."'), ("Well, yes.", "Ja.")],
        [("Go.", "Geh."), ('"No, never."', '"Nie."')],
        [('"No, never."', "Nie."), ('Say "no".', "Nein.")],
        [("Go.", '"Geh, Tom.'), ('Now."', "Jetzt.")],
    ],
)
def test_a_table_whose_text_has_quotes_keeps_them(tmp_path, pairs):
    assert pairs_of(write(tmp_path / "a.tsv", pairs)) == pairs


def test_the_advised_header_settles_the_separator(tmp_path):
    (path := tmp_path / "a.csv").write_text("a, b;c\nd;e, f\n")
    with pytest.raises(UserError, match="could be separated") as refusal:
        pairs_of(str(path))
    path.write_text(str(refusal.value).split()[-1].replace(",", ";") + "\n" + path.read_text())
    assert pairs_of(str(path)) == [("a, b", "c"), ("d", "e, f")]


SECOND_COLUMNS = {
    "label_text": [("very bad", "very good")[int(label)] for label in LABELS],
    "verdict": [("very bad", "very good")[int(label)] for label in LABELS],
    "sentiment": LABELS,
    "author": [f"user_{chr(97 + n)}" for n in range(len(LABELS))],
    "date": [f"2020-01-{n + 1} 10:00" for n in range(len(LABELS))],
}


@pytest.mark.parametrize("name", SECOND_COLUMNS)
def test_a_column_beside_the_label_is_not_taken_for_a_second_text(tmp_path, name):
    rows = [(text, label, other) for ([text], label), other in zip(LABELLED, SECOND_COLUMNS[name], strict=True)]
    spec = write(tmp_path / "a.jsonl", [("content", "label", name), *rows])
    with pytest.raises(UserError, match=f"{ASKED}.*'content', 'label', '{name}'"):
        labelled_of(spec)
    assert labelled_of(spec, "content,label") == LABELLED

    spec = write(tmp_path / "a.tsv", [(text, other, label) for text, label, other in rows])
    with pytest.raises(UserError, match=ASKED):
        labelled_of(spec)
    assert labelled_of(spec, "0,2") == LABELLED


def test_an_unnamed_label_is_the_column_that_varies_less(tmp_path):
    rows = [(label, text) for [text], label in LABELLED]
    assert labelled_of(write(tmp_path / "a.jsonl", [("stars", "body"), *rows])) == LABELLED


def test_a_text_file_with_commas_is_read_under_the_advised_name(tmp_path):
    (path := tmp_path / "a.txt").write_text("".join(f"film{n} is it,{n % 2}\n" for n in range(9)))
    with pytest.raises(UserError, match=r"end in \.csv"):
        labelled_of(str(path))
    assert labelled_of(str(path.rename(tmp_path / "a.csv")))[1] == (["film1 is it"], "1")
    path.write_text("Yes.;Ja.\nNo.;Nein.\n")
    with pytest.raises(UserError, match=r"end in \.csv"):
        pairs_of(str(path))
    assert pairs_of(str(path.rename(tmp_path / "b.csv"))) == [("Yes.", "Ja."), ("No.", "Nein.")]


def test_spellings_of_a_label_are_one_class():
    assert find_classes(["1.0", "0", "1", "0.00", "+1", "-1.0", "-1"]) == ["-1", "0", "1"]
    assert find_classes(["1.000000000000000000e+00", "1", "０", "0"]) == ["1", "０"]
    assert find_classes(["true", "False", "True", "false"]) == ["False", "true"]
    assert class_ids(["2", "0", "1.0"], ["LABEL_0", "LABEL_1", "LABEL_2"]).tolist() == [2, 0, 1]
    assert len({label_key(label) for label in ("1", "10", "1.1", "1.10", "01", "-1", "label_x", "x")}) == 8


def test_scores_are_no_classes_until_the_advice_is_followed():
    scores = [round(score, 2) for score in np.linspace(0, 5, 66)] * 10
    with pytest.raises(UserError, match="scores, not classes: 66 numbers"):
        find_classes([str(score) for score in scores])
    assert find_classes([str(round(score)) for score in scores]) == list("012345")
    assert len(find_classes([f"c{score}" for score in scores])) == 66
    assert len(find_classes([str(n / 2) for n in range(1, 11)])) == 10


def test_examples_without_a_label_are_left_out_and_counted(tmp_path, capsys):
    unlabelled = [(f"Unsure {n}.", mark) for n, mark in enumerate(["NA", "-", "", "#DIV/0!", "NaN"])]
    spec = write(tmp_path / "a.csv", [("text", "label"), *unlabelled, *((text, y) for [text], y in LABELLED)])
    facts = Classification.prepare(LabelConfig(train=spec, tokenizer="char")).facts
    assert (facts["classes"], facts["unlabelled"], sum(facts["examples"].values())) == (["0", "1"], {spec: 5}, 24)
    assert "Left out 5 of the 29 examples" in capsys.readouterr().err


def test_a_row_of_totals_is_no_class_and_blank_texts_are_counted(tmp_path, capsys):
    rows = [("text", "label"), ("", "1"), *((text, label) for [text], label in LABELLED)]
    with pytest.raises(UserError, match=r"no row with the label '13' has a text\. Remove that row"):
        labelled_of(write(tmp_path / "a.csv", [*rows, ("", "13")]))
    assert labelled_of(write(tmp_path / "a.csv", rows)) == [([""], "1"), *LABELLED]
    assert "1 examples of" in capsys.readouterr().err


def test_the_numbers_that_pandas_writes_for_a_header_are_no_pair(tmp_path):
    assert pairs_of(write(tmp_path / "a.csv", [("", 0, 1), *((n, *pair) for n, pair in enumerate(PAIRS))])) == PAIRS
    assert pairs_of(write(tmp_path / "a.csv", [(0, 1), (1, 2)])) == [("0", "1"), ("1", "2")]


def test_a_dash_beside_a_plus_and_the_word_none_are_classes(tmp_path):
    files = LabelledFiles("", "utf-8", ())
    for name, labels in (("train.csv", ["+", "-", "none"]), ("valid.csv", ["-"])):
        spec = write(tmp_path / name, [("text", "label"), *(("A text.", label) for label in labels)])
        assert [example.label for example in files.reader.read(spec, "train")] == labels


def test_a_fasttext_line_without_a_mark_has_no_label(tmp_path):
    (tmp_path / "a.txt").write_text("__label__a one\nthe second\n__label__b three\n")
    assert labelled_of(str(tmp_path / "a.txt")) == [(["one"], "a"), (["three"], "b")]


def test_a_pair_and_its_reverse_stay_together_and_are_counted_when_given_apart(tmp_path):
    header = ("sentence1", "sentence2", "label")
    forward = [(f"a {n}", f"b {n}", n % 2) for n in range(200)]
    backward = [(second.upper(), first, label) for first, second, label in forward]
    spec = write(tmp_path / "a.csv", [header, *forward, *backward])
    for held in Classification.prepare(LabelConfig(train=spec, tokenizer="char")).examples.values():
        numbers = [example.texts[0].split()[1] for example in held]
        assert (len(numbers), len(set(numbers))) == (20, 10)

    train = write(tmp_path / "train.csv", [header, *forward])
    valid = write(tmp_path / "valid.csv", [header, *backward[:16], ("a 1", "b 2", 0)])
    report = Classification.prepare(LabelConfig(train=train, valid=valid, tokenizer="char")).report
    assert report[0].endswith("Also in train: 16 valid.")


def test_a_second_key_keeps_a_passage_together_across_articles():
    questions = [squad.Question("?", f"passage {n // 2}", [], 0, f"article {n}") for n in range(200)]
    found = splits.with_held_out({"train": questions}, 10, lambda asked: asked.article, lambda asked: asked.passage)
    assert [len({asked.passage for asked in split}) for split in found.values()] == [90, 5, 5]


def test_a_misplaced_answer_is_taken_at_its_nearest_occurrence_and_reported(tmp_path, capsys):
    passage = "Bo 😀 met Ann, and Ann met Bo."
    starts = [passage.rindex("Ann") + 1, passage.index("Ann") + 1, passage.rindex("Ann")]
    asked = [{"question": "Who?", "answers": [{"text": "Ann", "answer_start": start}]} for start in starts]
    (tmp_path / "q.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": passage, "qas": asked}]}]}))
    assert [question.start for question in squad.read_squad(tmp_path / "q.json", "utf-8")] == [18, 9, 18]
    assert "2 of 3 answers are not at their answer_start" in capsys.readouterr().err
