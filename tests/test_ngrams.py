"""N-gram models against dictionaries of counts, written from the formulas in Chen and Goodman (1998)."""

import collections
import functools
import gzip
import json
import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import attnlab
from configs.baselines import NgramConfig
from configs.errors import UserError
from model.baselines.ngram import NgramModel
from model.baselines.smoothing import SMOOTHINGS
from model.family import Lengths
from tests import toys
from tests.processes import command

V, END = 40, 0
ZIPF = [[*(np.random.default_rng(n).zipf(1.3, n % 9) % (V - 4) + 2).tolist(), END] for n in range(900)]


class Reference:
    def __init__(self, sentences, start, config):
        self.order, self.start, self.config = config.order, start, config
        self.choices = [token for token in range(V) if token != start or start == END]
        self.after = collections.defaultdict(collections.Counter)
        for sentence in sentences:
            text = (start, *sentence)
            for at in range(1, len(text)):
                for first in range(max(0, at - self.order + 1), at + 1):
                    self.after[text[first:at]][text[at]] += 1
        self.continuations = collections.defaultdict(collections.Counter)
        for context, counts in self.after.items():
            if context:
                self.continuations[context[1:]].update(counts.keys())
            if len(context) == self.order - 1 or context[:1] == (start,):
                self.continuations[context] = counts
        self.distribution = functools.cache(getattr(self, config.smoothing))

    def none(self, context):
        counts = self.after.get(context)
        return {w: counts[w] / counts.total() for w in self.choices} if counts else self.none(context[1:])

    def laplace(self, context):
        counts, k = self.after.get(context, collections.Counter()), self.config.add_k
        return {w: (counts[w] + k) / (counts.total() + k * len(self.choices)) for w in self.choices}

    def kneser_ney(self, context):
        lower, counts = self._lower(context), self.continuations.get(context)
        if not counts:
            return lower
        n = self._counts_of_counts(self.continuations, len(context))
        discount = {0: 0}
        for r in (1, 2, 3):
            d = r - (r + 1) * n[1] / (n[1] + 2 * n[2]) * n[r + 1] / n[r] if n[r] and n[1] else 0
            discount[r] = d if 0 < d < r else r / 2
        freed = sum(discount[min(c, 3)] for c in counts.values())
        return {w: (counts[w] - discount[min(counts[w], 3)] + freed * lower[w]) / counts.total() for w in self.choices}

    def katz(self, context):
        lower, counts = self._lower(context), self.after.get(context)
        if not counts:
            return lower
        n, kept = self._counts_of_counts(self.after, len(context)), {}
        for w, r in counts.items():
            usable = r <= 5 and n[1] and n[1] != 6 * n[6]
            d = ((r + 1) * n[r + 1] / n[r] / r - 6 * n[6] / n[1]) / (1 - 6 * n[6] / n[1]) if usable else 1
            kept[w] = r * d if 0 < d < 1 else r
        whole = counts.total() + (sum(kept.values()) == counts.total())
        left, unseen = 1 - sum(kept.values()) / whole, sum(p for w, p in lower.items() if w not in kept)
        return {w: kept[w] / whole if w in kept else left * lower[w] / unseen for w in self.choices}

    def _lower(self, context):
        return self.distribution(context[1:]) if context else dict.fromkeys(self.choices, 1 / len(self.choices))

    @staticmethod
    def _counts_of_counts(table, length):
        return collections.Counter(c for context, cs in table.items() if len(context) == length for c in cs.values())


def fitted(sentences, start, config):
    """Padded with nodes that nothing reaches, so that one compiled program serves every text."""
    inputs, labels = (np.concatenate(each) for each in ([[start, *s[:-1]] for s in sentences], sentences))
    params = NgramModel(config, V, Lengths(0, 1, 1)).fit(inputs, labels, start, END)
    return {name: np.pad(x, (0, 8000 - len(x)), "edge") for name, x in params.items()}


@functools.cache
def scorer(order):
    model = NgramModel(NgramConfig(order=order), V, Lengths(0, 1, 1))

    def both(params, inputs, labels):
        losses, _ = model.apply({"params": params}, None, inputs, labels, None, model.blank(1), method="token_losses")
        return model.apply({"params": params}, None, inputs)[0], losses[0]

    return jax.jit(both)


def scored(params, sentences, start, order):
    """The distribution before each token of these sentences, packed in a row."""
    inputs = toys.rows([[start, *each[:-1]] for each in sentences], slots=64)
    labels, count = toys.rows(sentences, slots=64).tokens, sum(map(len, sentences))
    logs, losses = (np.float64(x)[:count] for x in scorer(order)(params, inputs, labels))
    np.testing.assert_allclose(-losses, logs[np.arange(count), labels[0, :count]], rtol=1e-6)
    return np.exp(logs)


@pytest.mark.parametrize("start", [END, 1])
@pytest.mark.parametrize("order", [1, 4])
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_each_smoothing_follows_its_formula_in_seen_and_unseen_contexts(smoothing, order, start):
    config = NgramConfig(order=order, smoothing=smoothing, **({"add_k": 0.25} if smoothing == "laplace" else {}))
    reference, held_out = Reference(ZIPF[:800], start, config), [*ZIPF[803:809], ZIPF[8], [V - 1, V - 1, 3, 3, END]]
    contexts = [(start, *each[:at])[max(0, at + 2 - order) :] for each in held_out for at in range(len(each))]
    assert order == 1 or 5 < sum(context in reference.after for context in contexts) < len(contexts) - 5
    expected = [[reference.distribution(context).get(w, 0) for w in range(V)] for context in contexts]
    actual = scored(fitted(ZIPF[:800], start, config), held_out, start, order)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-30)


def sentences(tokens, most):
    return st.lists(st.lists(tokens, max_size=6).map(lambda words: [*words, END]), min_size=1, max_size=most)


@settings(max_examples=150)
@given(
    sentences(st.integers(2, 4) | st.integers(2, V - 1), 60),
    sentences(st.integers(2, 6), 9),
    st.sampled_from(list(SMOOTHINGS)),
    st.sampled_from([END, 1]),
    st.booleans(),
)
def test_every_distribution_sums_to_one_on_any_text(train, test, smoothing, start, is_saturated):
    # A context that has been followed by every token has nothing to back off to.
    train += [[2, 2, 2, END], *([2, 2, 2, token, END] for token in range(2, V))] * is_saturated
    probabilities = scored(fitted(train, start, NgramConfig(order=4, smoothing=smoothing)), test, start, 4)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert smoothing == "none" or np.delete(probabilities, start, axis=1).min() > 1e-20


LINES = [source for source, _ in toys.pairs(300)] + ["six <s> </s> 1\\/2"]
QUERIES = ["one two six six six five", "three unheard three", "", "six 1\\/2"]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    (folder / "train.txt").write_text("".join(f"{line}\n" for line in LINES))
    (folder / "valid.txt").write_text("".join(f"{line}\n" for line in QUERIES) * 30)
    changes = {"data": {split: str(folder / f"{split}.txt") for split in ("train", "valid")}, "model.order": 3}
    config = attnlab.make_config("ptb_kn5", changes)
    return folder, config, attnlab.train(config, folder / "run")["valid"]


def read_arpa(text):
    header, *sections, end = text.split("\n\n")
    sections = [[line.split("\t") for line in section.split("\n")[1:]] for section in sections]
    assert header.split("\n")[1:] == [f"ngram {n}={len(section)}" for n, section in enumerate(sections, 1)]
    assert end == "\\end\\\n"
    table = {tuple(gram.split(" ")): (float(p), float(*weight)) for each in sections for p, gram, *weight in each}
    assert len(table) == sum(map(len, sections))

    def log10(gram):
        return table[gram][0] if gram in table else table.get(gram[:-1], (0, 0))[1] + log10(gram[1:])

    def score(line):
        words = ("<s>", *(word if (word,) in table else "<unk>" for word in line.split()), "</s>")
        return sum(log10(words[max(0, at - len(sections)) : at]) for at in range(2, len(words) + 1))

    return score


def test_a_text_scores_as_its_lines_do_and_as_they_do_in_its_arpa_file(counted):
    folder, _, scores = counted
    ours = attnlab.load(folder / "run").score(QUERIES)
    assert [each.tokens for each in ours] == [7, 4, 1, 3]
    assert (scores["tokens"], scores["unknown"]) == (450, 30)  # Which is more than one pass of the scorer.
    assert scores["loss"] == pytest.approx(-sum(each.log_probability for each in ours) / 15)
    command("convert.py", f"--workdir={folder / 'run'}", "--to=arpa", f"--output={folder / 'kn.arpa.gz'}")
    theirs = read_arpa(gzip.decompress((folder / "kn.arpa.gz").read_bytes()).decode())
    assert [theirs(line) * math.log(10) for line in QUERIES] == pytest.approx([each[0] for each in ours], abs=1e-4)
    with pytest.raises(UserError, match="exists"):
        attnlab.export(folder / "run", folder / "train.txt", to="arpa")


def test_kenlm_reads_the_same_scores(counted, tmp_path):
    kenlm, workdir = pytest.importorskip("kenlm"), counted[0] / "run"
    attnlab.export(workdir, tmp_path / "kn.arpa", to="arpa")
    theirs = [kenlm.Model(str(tmp_path / "kn.arpa")).score(line) * math.log(10) for line in QUERIES]
    assert theirs == pytest.approx([each[0] for each in attnlab.load(workdir).score(QUERIES)], abs=1e-4)


def test_a_counted_run_has_no_optimiser_and_is_not_counted_twice(counted):
    folder, config, scores = counted
    assert json.loads((folder / "run" / "config.json").read_text()).keys() == {
        "task",
        "seed",
        "data",
        "model",
        "decode",
    }
    assert attnlab.train(attnlab.make_config(folder / "run" / "config.json"), folder / "run")["valid"] == scores
    assert len((folder / "run" / "metrics.jsonl").read_text().splitlines()) == 1
    for changes in ({"optim.lr": 0.1}, {"train.steps": 5}, {"model.width": 8}, {"model.add_k": 0.5}):
        with pytest.raises(UserError, match=r"does not apply|applies only"):
            attnlab.make_config(config, changes)
    assert attnlab.make_config(config, {"model.family": "recurrent"}).train.steps > 1


def test_maximum_likelihood_recites_and_says_what_it_cannot_score(tmp_path):
    (tmp_path / "train.txt").write_text("to be, or not\n" * 3)
    (tmp_path / "valid.txt").write_text("to bo")
    changes = {split: str(tmp_path / f"{split}.txt") for split in ("train", "valid")} | {"tokenizer": "char"}
    config = attnlab.make_config("ptb_kn5", {"data": changes, "model": {"smoothing": "none", "order": 3}})
    assert attnlab.train(config, tmp_path / "run")["valid"]["impossible"] == 1
    assert attnlab.load(tmp_path / "run", max_tokens=12, beam=2).predict(["be"]) == [", or not\nto "]
    attnlab.export(tmp_path / "run", tmp_path / "mle.arpa", to="arpa")
    assert "\n0\te , <U+0020>\n" in (tmp_path / "mle.arpa").read_text()


def test_kneser_ney_reaches_its_published_perplexity_on_the_penn_treebank(corpora, tmp_path):
    scores = attnlab.train(attnlab.make_config("ptb_kn5"), tmp_path / "run")["test"]
    assert (scores["tokens"], scores["perplexity"]) == (82_430, pytest.approx(141.2, rel=0.002))
