import gzip

import pytest

from attnlab.data.sources import open_source, open_splits
from configs.data import PairConfig
from configs.errors import UserError


def looked_up(words):
    assert words[-2] == "?" and len(set(words[:-2:2])) == len(words) // 2 - 1
    return [words[words.index(words[-1]) + 1]]


ANSWERS = {
    "copy": lambda words: words,
    "reverse": lambda words: words[::-1],
    "addition": lambda words: list(str(sum(map(int, "".join(words).split("+"))))),
    "retrieval": looked_up,
}


def splits(spec):
    return {split: list(source) for split, source in open_splits(PairConfig(train=spec)).items()}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_are_right_and_only_the_test_set_is_long(name):
    found = splits(f"{name}:train=8:test=14:pairs=3000")
    assert {split: len(pairs) for split, pairs in found.items()} == {"train": 3000, "valid": 500, "test": 2000}
    assert all(ANSWERS[name](source.split()) == target.split() for pairs in found.values() for source, target in pairs)
    assert [max(len(pair.source.split()) for pair in pairs) for pairs in found.values()] == [8, 8, 14]
    sources = [{pair.source for pair in pairs} for pairs in found.values()]
    assert sum(map(len, sources)) == len(set.union(*sources))
    assert list(open_source(f"{name}:train=8:test=14:valid", "test")) == found["valid"]


def test_scan_at_cutoff_22_is_the_published_length_split(corpora):
    found = splits("scan:cutoff=22")
    for part, pairs in {"train": found["train"] + found["valid"], "test": found["test"]}.items():
        published = gzip.decompress((corpora / f"scan/tasks_{part}_length.txt.gz").read_bytes()).decode().splitlines()
        assert sorted(f"IN: {source} OUT: {target}" for source, target in pairs) == sorted(published)


@pytest.mark.parametrize("cutoff", [4, 26, 47])
def test_scan_splits_at_any_cutoff(cutoff):
    lengths = {
        split: [len(pair.target.split()) for pair in pairs] for split, pairs in splits(f"scan:cutoff={cutoff}").items()
    }
    assert max(lengths["train"]) <= cutoff < min(lengths["test"]) and max(lengths["valid"]) <= cutoff
    assert sum(map(len, lengths.values())) == 20_910


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("copy:trian=9", "Did you mean train"),
        ("copy:test=9999", "copy:test must be from 4 to 240"),
        ("scan:cutoff=48", "scan:cutoff must be from"),
        ("copy:dev", "split of copy"),
        ("multi30k:train=3", "has no settings"),
    ],
)
def test_a_bad_setting_is_named(spec, message):
    with pytest.raises(UserError, match=message):
        open_source(spec, "train")
