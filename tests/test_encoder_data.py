"""Labelled texts, SQuAD files, masks, windows and scores: all that the encoder's tasks do on the host."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.data.labelled import LabelledFiles
from attnlab.data.labels import class_ids, find_classes
from attnlab.data.masking import MASK, masked
from attnlab.data.squad import Question, read_squad
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.class_metrics import class_evaluation
from attnlab.tasks.classification import encode
from attnlab.tasks.question_answering import best_span, windows
from attnlab.tasks.reading import ID, LABEL, PART
from attnlab.tasks.text_metrics import Bleu, ErrorRates, Rouge, answer_scores
from configs.data import MaskedTextConfig, QuestionConfig
from configs.errors import UserError

WORDS = [f"w{n}" for n in range(200)]
VOCABULARY = Vocabulary(TRAINERS["whitespace"]([" ".join(WORDS)], 300, "sentences"), 0, 0).extended(special=[MASK])
SINGLE = [(["good, really"], "pos"), (["bad"], "neg"), (["fine"], "pos")]
PAIRS = [(["a", "b"], "true"), (["c", "d"], "false"), (["e", "f"], "true")]
FILES = {
    "plain.csv": ('text,label\n"good, really",pos\nbad,neg\nfine,pos\n', SINGLE),
    "saved.CSV": (
        "\ufeffReviews;;\r\nID;Sentiment;Body\r\n1;pos;good, really\r\n;;\r\n2;neg;bad\r\n3;pos;fine",
        SINGLE,
    ),
    "label_last.tsv": ("good, really\tpos\nbad\tneg\nfine\tpos\n", SINGLE),
    "label_first.txt": ("pos\tgood, really\nneg\tbad\npos\tfine\n", SINGLE),
    "fasttext.txt": ("__label__pos good, really\n\n__label__neg bad\n__label__pos fine\n", SINGLE),
    "glue.tsv": (
        "idx\tlabel\tgenre\tpremise\thypothesis\n0\ttrue\tx\ta\tb\n1\tfalse\tx\tc\td\n2\ttrue\tx\te\tf",
        PAIRS,
    ),
    "pairs.jsonl": ("".join(json.dumps({"label": y == "true", "q": a, "r": b}) + "\n" for (a, b), y in PAIRS), PAIRS),
}


def read(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return LabelledFiles("", "utf-8", ()).reader.read(str(path), "train")


@pytest.mark.parametrize("name", FILES)
def test_labelled_files_read_alike_however_they_are_saved(tmp_path, name):
    assert read(tmp_path / name, FILES[name][0]) == FILES[name][1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("post,mood\n" + "so good,up\nso bad,down\n" * 10, "looks like a header"),
        ("text,label\ngood,\n", "No example .* has a label"),
        ("a,b,c,label\n1,2,3,4\n", "Pick the text, or two texts, and label"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "table.csv", text)


def test_first_words_are_not_taken_for_labels(tmp_path):
    with pytest.raises(UserError, match="are no labels"):
        read(tmp_path / "commas.txt", "".join(f"{word} film,pos\n" for word in ["the"] * 90 + WORDS[:10]))


def test_classes_ignore_case_keep_numbers_in_order_and_must_recur():
    assert find_classes(["10", "Pos", "9", "pos ", "POS"]) == ["Pos", "9", "10"]
    assert class_ids(["pos", "10"], ["Pos", "9", "10"]).tolist() == [0, 2]
    with pytest.raises(UserError, match="Example 2 has the label 'neutral'"):
        class_ids(["pos", "neutral"], ["pos", "neg"])
    with pytest.raises(UserError, match="50 distinct labels in 50 examples"):
        find_classes(WORDS[:50])


@given(st.integers(0, 20), st.integers(0, 20))
def test_a_pair_is_cut_as_by_taking_from_the_longer_text(first, second):
    [example], cut = encode([[" ".join(WORDS[:first]), " ".join(WORDS[:second])]], VOCABULARY, 16)
    assert cut == (first + second > 13)
    while first + second > 13:
        first, second = (first - 1, second) if first >= second else (first, second - 1)
    assert example[:, PART].tolist() == [0] * (first + 2) + [1] * (second + 1)
    assert VOCABULARY.pieces(example[:, ID].tolist()) == ["\n", *WORDS[:first], "\n", *WORDS[:second], "\n"]


@pytest.mark.parametrize("next_sentence", [False, True])
def test_masking_follows_berts_recipe(next_sentence):
    data, tokens, rows = (
        MaskedTextConfig(max_length=42 + next_sentence, next_sentence=next_sentence),
        np.arange(2, 202),
        3000,
    )
    counts = np.array([1, *[40] * (rows - 1)])
    batch = masked(tokens, np.arange(rows) % 150, counts, data, VOCABULARY, np.random.default_rng(0))
    assert batch.real_BM.sum(axis=1).tolist() == [1, *[6] * (rows - 1)]
    shown, labels = np.take_along_axis(batch.text.tokens, batch.at_BM, 1)[1:], batch.labels_BM[1:]
    shares = (shown == VOCABULARY.special[MASK]).mean(), (shown == labels).mean(), batch.is_random_B.mean()
    assert shares == pytest.approx((0.8, 0.1, 0.5 * next_sentence), abs=0.02)
    np.put_along_axis(whole := batch.text.tokens[1:].copy(), batch.at_BM[1:], labels, 1)
    assert labels.min() >= 2
    assert ((whole == 0).sum(axis=1) == 2 + next_sentence).all()
    is_consecutive = (np.diff(whole[whole > 0].reshape(-1, 40)) == 1).all(axis=1)
    assert is_consecutive[~batch.is_random_B[1:]].all()
    assert is_consecutive[batch.is_random_B[1:]].sum() < 20
    np.testing.assert_array_equal(batch.is_second_BT[1:], np.cumsum(whole == 0, axis=1) - (whole == 0) == 2)


@given(st.integers(1, 80), st.integers(0, 79), st.integers(1, 4), st.integers(0, 30))
def test_windows_cover_a_passage_and_mark_its_answer_wherever_they_hold_all_of_it(size, first, length, asked):
    passage, answer = " ".join(WORDS[:size]), " ".join(WORDS[:size][first % size :][:length])
    question = Question(" ".join(WORDS[100 : 100 + asked]), passage, [answer], f"{passage} ".index(f"{answer} "))
    [found] = windows([question], VOCABULARY, QuestionConfig(max_length=24, overlap=4))
    texts = [passage[each.offsets[0][0] : each.offsets[-1][1]] for each in found]
    assert {word for text in texts for word in text.split()} == set(WORDS[:size])
    assert any(f" {answer} " in f" {text} " for text in texts)
    for (example, *_), text in zip(found, texts, strict=True):
        [start], [end] = (np.flatnonzero(example[:, LABEL] & bit) for bit in (1, 2))
        assert len(example) <= 24
        assert VOCABULARY.decode([example[start : end + 1, ID].tolist()]) == [answer * (f" {answer} " in f" {text} ")]


@given(st.integers(1, 12), st.integers(1, 5))
def test_the_best_span_is_the_best_of_all_that_are_short_enough(size, longest):
    logits = np.random.default_rng(size).normal(size=(size, 2))
    spans = [(logits[i, 0] + logits[j, 1], i, j) for i in range(size) for j in range(i, min(size, i + longest))]
    assert best_span(logits, longest) == max(spans)


def test_a_squad_file_is_checked(tmp_path):
    def squad(*answers):
        asked = {"question": "Who?", "answers": [{"text": text, "answer_start": at} for text, at in answers]}
        whole = {"data": [{"title": "T", "paragraphs": [{"context": "Ann met Bo and Bo.", "qas": [asked]}]}]}
        (tmp_path / "q.json").write_text("\ufeff" + json.dumps(whole, indent=1), encoding="utf-8", newline="\r\n")
        return read_squad(tmp_path / "q.json", "utf-8")[0][2:4]

    assert [squad(("Bo", 15), ("Ann", 0)), squad(("met", 3)), squad()] == [(["Bo", "Ann"], 15), (["met"], 4), ([], 0)]
    with pytest.raises(UserError, match="'Cy', is not in its passage"):
        squad(("Cy", 3))
    (tmp_path / "q.json").write_text('{"data": [{}]}')
    with pytest.raises(UserError, match="it lacks 'paragraphs'"):
        read_squad(tmp_path / "q.json", "utf-8")


def test_scores_equal_those_worked_out_by_hand():
    assert answer_scores("The Eiffel-Tower!", ["tower", "eiffeltower"]) == (1, 1)
    assert answer_scores("in old Paris", ["Paris, France"]) == (0, pytest.approx(0.4))
    assert [answer_scores("", []), answer_scores("x", [])] == [(1, 1), (0, 0)]
    rates = ErrorRates().scores(["a x c d", "", "e"], [["a b c"], ["d e"], [""]])
    assert (rates["wer"], rates["cer"]) == (100 * 5 / 5, 100 * 7 / 8)
    rouge = Rouge(references := [["dogs bark", "the cats sat down"]]).scores(["the cat sat"], references)
    assert [rouge[name] for name in ("rouge1", "rouge2", "rougeL")] == pytest.approx([600 / 7, 80, 600 / 7])
    for reference, output, score in (("кошка сидит", "Кошка спит", 50), ("猫坐着", "猫睡着", 200 / 3)):
        assert Rouge([[reference]]).scores([output], [[reference]])["rouge1"] == pytest.approx(score)
    several = [["a b c d", "e f g h"], ["i j k l"]]
    assert Bleu("auto", several).scores(["e f g h", "i j k l"], several)["bleu"] == pytest.approx(100)

    logits = np.log(np.eye(4)[[0, 0, 1, 1, 2]] * 0.6 + 0.1)
    scores, outputs = class_evaluation(logits, np.array([0, 0, 0, 1, 1]), list("abcd"), resample=True)
    assert (scores["accuracy"], scores["class_f1"], outputs) == (60, {"a": 80, "b": 50, "c": 0}, list("aabbc"))
    assert scores["confusion"] == {"a": {"a": 2, "b": 1}, "b": {"b": 1, "c": 1}}
    assert (scores["f1"], scores["loss"]) == pytest.approx((130 / 3, -np.log([0.7] * 3 + [0.1] * 2).mean()))
    assert np.mean(scores["resampled"]["accuracy"]) == pytest.approx(60, abs=2)
