import collections
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.data import texts
from attnlab.data.batches import WindowBatches
from attnlab.data.lines import LONGEST_LINE
from attnlab.data.text_corpus import prepare_text
from attnlab.data.token_arrays import TokenArray
from configs.data import TextConfig
from configs.errors import UserError
from tests import toys

TEXT = "".join(f"{source}\n\n" for source, _ in toys.pairs(200))


def prepare(path, content, **settings):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return prepare_text(TextConfig(**{"train": str(path), "tokenizer": "char", "max_length": 8} | settings))


def training_texts(corpus):
    [side] = corpus.sides
    return corpus.vocabulary.decode(
        side.tokens[at : at + n].tolist() for at, n in zip(side.starts, side.lengths, strict=True)
    )


@pytest.mark.parametrize("tokenizer", ["char", "byte_bpe"])
def test_running_text_is_cut_from_its_end_and_loses_nothing(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr(texts, "_BLOCK", 100)
    corpus = prepare(tmp_path / "a.txt", TEXT, holdout=50, tokenizer=tokenizer)
    assert training_texts(corpus) == [TEXT[:-100]]
    assert corpus.examples == {"valid": [(TEXT[-100:-50], False)], "test": [(TEXT[-50:], False)]}
    assert corpus.sides[0].tokens.tolist() == corpus.vocabulary.encode([TEXT[:-100]], end=False)[0]


def test_a_windows_copy_is_the_same_text(tmp_path):
    plain = prepare(tmp_path / "a.txt", TEXT)
    windows = prepare(tmp_path / "A.TXT.GZ", gzip.compress(("\ufeff" + TEXT.replace("\n", "\r\n")).encode()))
    assert (training_texts(windows), windows.examples, windows.facts) == (
        training_texts(plain),
        plain.examples,
        plain.facts,
    )


def test_running_text_needs_no_line_breaks(tmp_path):
    (tmp_path / "text8").write_text(content := "anarchism " * (LONGEST_LINE // 9))
    assert texts.open_text(str(tmp_path / "text8"), "test").documents() == [(content, False)]


@given(st.lists(st.text("ab \n", max_size=30), max_size=8))
def test_blocks_join_to_the_same_text(pieces):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(texts, "_BLOCK", 7)
        found = list(texts.blocks(pieces))
    assert "".join(found) == "".join(pieces)
    assert all(0 < len(block) <= 7 for block in found)


def test_documents_stay_whole_and_copies_stay_together(tmp_path):
    documents = [f"number {n % 150}\nends" for n in range(300)]
    lines = [json.dumps({"id": 1, "Body": text}) for text in [*documents, " "]]
    corpus = prepare(tmp_path / "a.jsonl", "\n".join(lines), columns="body")
    splits = [training_texts(corpus), *([each.text for each in split] for split in corpus.examples.values())]
    assert sorted(text for split in splits for text in split) == sorted(documents)
    assert sum(len(set(split)) for split in splits) == 150
    assert corpus.facts["dropped"] == {"blank": 1}
    assert (corpus.sides[0].tokens[corpus.sides[0].starts - 1] == corpus.vocabulary.end).all()


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.txt", " \n", {}, "is empty"),
        ("a.txt", TEXT, {"columns": "text"}, "does not apply to running text"),
        ("a.txt", b"one\nf\xfcnf", {}, r"line 2, is not utf-8"),
        ("a.csv", TEXT, {}, "is not a table"),
        ("a.jsonl", '{"body": "x"}', {}, r"no columns 'text'.*'body'.*data\.columns"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_text_that_cannot_be_trained_on_is_refused(tmp_path, name, content, settings, message):
    with pytest.raises(UserError, match=message):
        prepare(tmp_path / name, content, **settings)


def test_known_texts_have_their_published_sizes(corpora):
    def size(spec, measure):
        return measure(texts.open_text(spec, "test").documents()[0].text)

    assert [size(f"tinyshakespeare{end}", len) for end in ("", "_90_10:train", "_90_10:valid")] == [
        1_115_394,
        1_003_854,
        111_540,
    ]
    assert size("ptb", lambda text: len(text.split())) == 78_669


def test_an_epoch_of_windows_predicts_each_token_once_from_its_own_document():
    # Tokens count up through the corpus, so a token's predecessor is one less.
    lengths, start = [5, 1, 20, 9, 13], 99
    documents = TokenArray(np.arange(48, dtype=np.uint16), np.array(lengths))
    batches, offsets = WindowBatches(documents, start, length=8, batch_tokens=16, seed=0), set()
    for epoch in range(4):
        seen = collections.Counter()
        for inputs, labels in (batches[3 * epoch + step] for step in range(3)):
            seen.update(labels.ravel().tolist())
            offsets.add(labels[0, 0] % 8)
            begins = np.isin(labels, documents.starts)
            np.testing.assert_array_equal(inputs.tokens, np.where(begins, start, labels - 1))
            np.testing.assert_array_equal(np.diff(inputs.segments, prepend=0), begins | (np.arange(8) == 0))
            np.testing.assert_array_equal(inputs.positions[:, 1:], ~begins[:, 1:] * (inputs.positions[:, :-1] + 1))
        assert seen == dict.fromkeys(range(48), 1)
    assert len(offsets) > 1
