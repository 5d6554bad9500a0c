import gzip
import lzma

import jax
import numpy as np
import pytest

import attnlab
from attnlab.data.pair_corpus import prepare_pairs
from attnlab.data.word_vectors import with_word_vectors
from attnlab.runs.directory import RunDirectory
from attnlab.training.launch import check_launch
from attnlab.training.program import Program
from configs.errors import UserError
from tests import toys

VECTORS = {"unused": [9, 9, 9], "one": [1, -2, 0.5], "fünf": [0.25, 0, 3], "six": [0, 0, 0], "zero": [7, 7, 7]}
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
BINARY = [f"{word} ".encode() + np.array(vector, "<f4").tobytes() for word, vector in VECTORS.items()]


@pytest.fixture(scope="module")
def corpus(toy_config):
    return prepare_pairs(toy_config.data)


def read(corpus, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return with_word_vectors(corpus, str(path))


FORMS = {
    "glove.txt": GLOVE,
    "word2vec.vec": "5 3\n" + GLOVE.replace("\n", " \n"),
    "saved.TXT": "\ufeff\r\n" + GLOVE.replace(" ", "\t").replace("\n", "\r\n\r\n"),
    "odd.txt.gz": gzip.compress(f"{GLOVE}one . . 8 8 8\none 5 5 5\nsix\xa0one 6 6 6".encode(), mtime=0),
    "unicode.txt": GLOVE.encode("utf-16"),
    "packed.bin.xz": lzma.compress(b"5 3\n" + b"".join(BINARY)),
    "google.bin": b"5 3\n" + b"\n".join(BINARY) + b"\n",
    "gensim.BIN.gz": gzip.compress(b"5 3\n" + b"".join(BINARY), mtime=0),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_vectors_and_coverage(corpus, tmp_path, name):
    found = read(corpus, tmp_path / name, FORMS[name])
    words = [piece.strip() for piece in corpus.vocabulary.pieces(range(corpus.vocabulary.size))]
    np.testing.assert_array_equal(found.vectors_VE, [VECTORS.get(word.lower(), [np.nan] * 3) for word in words])
    sides = [[word for pair in toys.pairs(90) for word in (*pair[side].split(), "</s>")] for side in (0, 1)]
    expected = [100 * np.isin(side, list(VECTORS)).mean() for side in sides]
    assert found.facts["word_vectors"]["coverage"] == pytest.approx(expected)


BAD = {
    "empty.txt": ("\n", "is empty"),
    "short.txt": (GLOVE + "cut 1 2", "line 6, is not a word and 3 numbers"),
    "long.txt": (GLOVE + "two 1 2 3 4", "line 6, is not a word and 3 numbers"),
    "title.txt": ("My word vectors\n" + GLOVE, "line 1, is not a vector"),
    "commas.txt": (GLOVE.replace(" ", ","), "line 1, is not a vector"),
    "nan.txt": ("one 1 nan 2", "not finite"),
    "foreign.txt": ("uno 1 2 3", "no vector for any"),
    "western.txt": (GLOVE.encode("cp1252"), "line 3, is not utf-8 text. Save it as UTF-8"),
    "cut.vec": ("9 3\n" + GLOVE, "has 5 vectors, but its first line says 9"),
    "cut.bin": (FORMS["google.bin"][:-3], "breaks off in vector 5 of 5"),
    "text.bin": (GLOVE, "not a binary word2vec file"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(corpus, tmp_path, name):
    with pytest.raises(UserError, match=BAD[name][1]):
        read(corpus, tmp_path / name, BAD[name][0])


def test_frozen_vectors_stay_while_other_tokens_learn_and_the_run_needs_no_file(toy_config, tmp_path):
    (path := tmp_path / "glove.txt").write_text(GLOVE, encoding="utf-8")
    changes = {"model": {"word_vectors": str(path), "freeze_word_vectors": True}, "optim.average_decay": 0}
    config = attnlab.make_config(toy_config, changes)
    attnlab.train(config, tmp_path / "run")
    path.write_text(GLOVE.replace("0.5", "0.6"), encoding="utf-8")
    with pytest.raises(UserError, match=r"model\.word_vectors does not hold what it did"):
        attnlab.train(config, tmp_path / "run")
    path.unlink()
    early, late = (attnlab.load(tmp_path / "run", step) for step in (5, 12))
    before, after = (jax.device_get(run.params["embedding"]["vectors"]) for run in (early, late))
    [[one, five, six, two]] = late.vocabulary.encode(["one fünf six two"], end=False)
    np.testing.assert_array_equal(after[[one, five, six]], [VECTORS[word] for word in ("one", "fünf", "six")])
    assert abs(after[two] - before[two]).max() > 1e-3


def test_untied_inputs_start_from_the_vectors_and_the_output_does_not(toy_config, tmp_path):
    (path := tmp_path / "glove.txt").write_text(GLOVE, encoding="utf-8")
    config = attnlab.make_config(toy_config, {"model": {"word_vectors": str(path), "tie_embeddings": False}})
    launch = check_launch(config, RunDirectory(tmp_path / "run"))
    params, [[one, _]] = launch.state(Program(launch).task, ())[0].params, launch.corpus.vocabulary.encode(["one"])
    rows = [params[f"{role}_embedding"]["embedding"][one].tolist() for role in ("source", "target", "output")]
    assert rows[0] == rows[1] == VECTORS["one"] != rows[2]
    with pytest.raises(UserError, match=r"size 3, but model\.embedding_size is 8"):
        Program(check_launch(attnlab.make_config(config, {"model.embedding_size": 8}), launch.directory))
