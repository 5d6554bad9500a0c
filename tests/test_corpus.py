import numpy as np
import pytest

from attnlab.data import pair_corpus
from attnlab.data.holdout import digests_of, hold_out
from attnlab.data.pair_corpus import prepare_pairs as prepare
from attnlab.data.sources import Pair
from attnlab.data.text_corpus import prepare_text
from configs.data import PairConfig, TextConfig
from configs.errors import UserError
from tests.toys import pairs, write_pairs


def training_pairs(corpus):
    sides = (
        [side.tokens[at : at + n].tolist() for at, n in zip(side.starts, side.lengths, strict=True)]
        for side in corpus.sides
    )
    return list(zip(*map(corpus.vocabulary.decode, sides), strict=True))


def config(folder, train, **settings):
    valid = write_pairs(folder / "valid", pairs(3, 1))
    return PairConfig(**{"train": write_pairs(folder / "train", train), "valid": valid} | settings)


def mapped_file(corpus):
    array = corpus.sides[0].tokens
    while not isinstance(array, np.memmap):
        array = array.base
    return array.filename


def test_blank_and_long_pairs_are_dropped_by_reason_and_the_rest_stay_aligned(tmp_path):
    lines = [("s1", "t1"), ("", "t2"), ("s3", "t3"), ("s4", " "), ("s5", "t5"), ("a b c d e f", "t"), ("s", "x" * 9999)]
    corpus = prepare(config(tmp_path, lines, max_length=5))
    assert training_pairs(corpus) == [("s1", "t1"), ("s3", "t3"), ("s5", "t5")]
    assert corpus.facts["dropped"] == {"blank source": 1, "blank target": 1, "longer than data.max_length=5": 2}
    assert mapped_file(corpus)


def test_bom_and_crlf_change_no_id_reference_or_fingerprint(tmp_path):
    data = config(tmp_path, pairs(30))
    plain = prepare(data)
    for path in list(tmp_path.iterdir()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    windows = prepare(data)
    assert mapped_file(windows) != mapped_file(plain)
    assert [side.tokens.tolist() for side in windows.sides] == [side.tokens.tolist() for side in plain.sides]
    assert (windows.examples, windows.facts) == (plain.examples, plain.facts)


def test_text_is_tokenised_once_and_an_interrupted_attempt_is_not_kept(tmp_path, monkeypatch):
    data, tokenize, calls = config(tmp_path, pairs(30)), pair_corpus._tokenize, []

    def interrupted_at_first(stream, *rest):
        calls.append(1)
        yield from tokenize(stream, *rest)
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(pair_corpus, "_tokenize", interrupted_at_first)
    with pytest.raises(KeyboardInterrupt):
        prepare(data)
    assert training_pairs(prepare(data)) == training_pairs(prepare(data)) == pairs(30)
    assert len(calls) == 2


def test_held_out_slices_share_no_sentence_and_lose_no_pair(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 2000, (1000, 2))
    lines = [(f"{'sS'[n % 2]}ource {a}", f"target{' ' * (n % 2)} {b}") for n, (a, b) in enumerate(numbers)]
    corpus = prepare(config(tmp_path, lines, valid=""))
    splits = [training_pairs(corpus), corpus.examples["valid"], corpus.examples["test"]]
    assert sorted(pair for split in splits for pair in split) == sorted(lines)
    assert all(50 <= len(split) < 70 for split in splits[1:])
    sentences = [{tuple(side.lower().split()) for pair in split for side in pair} for split in splits]
    assert sum(map(len, sentences)) == len(set.union(*sentences))


def test_the_report_counts_what_validation_shares_with_training(tmp_path):
    valid = write_pairs(tmp_path / "other", [("A  b", "x"), ("a b", "other"), ("new", "x"), ("c", "Y")])
    corpus = prepare(config(tmp_path, [("a b", "x"), ("c", "y"), ("d d d d", "z")], valid=valid))
    assert corpus.facts["seen_in_training"] == {"valid": {"sources": 3, "pairs": 2}}
    assert "Tokens in a source: mean 3.3, 99% up to 5, longest 5." in corpus.report


def test_the_report_counts_a_pair_that_is_trained_on_in_reverse(tmp_path):
    valid = write_pairs(tmp_path / "other", [("X", "a b"), ("y", "new")])
    corpus = prepare(config(tmp_path, [("a b", "x"), ("c", "y")], valid=valid))
    assert corpus.facts["seen_in_training"] == {"valid": {"sources": 1, "pairs": 1}}


def test_the_report_counts_the_lines_that_held_out_text_repeats(tmp_path):
    lines = [f"This line is number {n if n % 5 else 0} of a long book.\n" for n in range(1, 30)]
    (tmp_path / "a.txt").write_text("".join(lines[:20]))
    (tmp_path / "b.txt").write_text("Short.\n".join(lines[19:]))
    corpus = prepare_text(TextConfig(train=str(tmp_path / "a.txt"), valid=str(tmp_path / "b.txt"), max_length=8))
    assert corpus.report[2].endswith("2 of 10 valid lines of 30 characters or more.")


def test_many_chunks_keep_their_order_and_a_large_corpus_is_sampled_for_the_tokeniser(tmp_path, monkeypatch):
    monkeypatch.setattr("attnlab.data.corpus._CHUNK_CHARACTERS", 50)
    monkeypatch.setattr("attnlab.data.corpus._TOKENIZER_CHARACTERS", 1000)
    lines = [(f"s{n}", "qqqq" if n % 2 else "zzzz") for n in range(200)]
    corpus = prepare(config(tmp_path, lines))
    assert training_pairs(corpus) == lines
    assert [len(ids) for ids in corpus.vocabulary.encode(["zzzz", "qqqq"], end=False)] == [1, 5]


def test_the_tokeniser_never_sees_held_out_text(tmp_path):
    lines = [(f"{word} {word}", word.upper() + "!") for word in ("qwxz" + chr(ord("a") + n) * 3 for n in range(25))]
    corpus = prepare(config(tmp_path, lines, valid=""))
    encode = corpus.vocabulary.encode
    assert len(encode([training_pairs(corpus)[0][0]])[0]) == 3
    assert len(encode([corpus.examples["test"][0].source])[0]) > 3


def test_the_slices_do_not_depend_on_the_order_of_lines():
    lines = [Pair(f"s{n}", f"t{n // 2}") for n in range(400)]
    np.testing.assert_array_equal(hold_out(digests_of(lines), 2, 10), hold_out(digests_of(lines[::-1]), 2, 10)[::-1])


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        ([], {}, "no pair with text"),
        ([("a b c", "d")], {"max_length": 2}, r"longer than data\.max_length=2"),
        ([(f"s{n}", "same") for n in range(99)], {"valid": ""}, r"Set data\.valid"),
        ([("a", "b")], {"columns": "1,0"}, "does not apply to two aligned files"),
        ([("a", "b")], {"tokenizer": "unigram"}, r"data\.tokenizer must be byte_bpe"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(tmp_path, lines, settings, message):
    with pytest.raises(UserError, match=message):
        prepare(config(tmp_path, lines, **settings))
