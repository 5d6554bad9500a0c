"""R-Drop and BPE dropout."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy
from tokenizers import Tokenizer, models, pre_tokenizers

import attnlab
from attnlab.data.batches import PackedBatches
from attnlab.data.bpe_dropout import BpeDropout
from attnlab.data.pair_corpus import prepare_pairs
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from configs.data import PairConfig
from configs.errors import UserError
from model.compute import Compute
from model.dropout import Noise
from model.kernels.chunked_loss import summed_losses
from model.losses import Objective, r_drop
from tests import toys

TEXTS = ["the theme of these theses", "", "aaaa aaa", "naïve 你好你好, </s> x=3"]


def test_r_drop_is_the_mean_loss_plus_the_mean_of_both_divergences():
    logits, targets = np.random.default_rng(0).normal(0, 2, (2, 3, 11)), np.array([4, 0, 7])
    p, q = softmax(logits, axis=-1)
    nll = -np.log(p * q)[range(3), targets] / 2
    expected = 0.9 * nll - 0.1 * np.log(p * q).mean(axis=-1) / 2 + 1.5 * (entropy(p.T, q.T) + entropy(q.T, p.T)) / 2
    toys.assert_trees_close(r_drop(tuple(logits), targets, 0.1, 1.5), (expected, nll))


@pytest.mark.parametrize("most_logits", [50, 1000])
def test_the_r_drop_kernel_has_the_plain_value_and_gradient(most_logits):
    random = np.random.default_rng(0)
    first, second, table = (np.float32(random.normal(size=(rows, 5))) for rows in (7, 7, 11))
    labels, real, objective = random.integers(0, 11, 7), np.arange(7) != 3, Objective(0.2, 2.5)

    def plain(passes, table):
        return tuple(each[real].sum() for each in r_drop([x @ table.T for x in passes], labels, *objective))

    def kernel(passes, table):
        return summed_losses(passes, (table, None), labels, real, objective, most_logits)

    results = (jax.jit(jax.value_and_grad(f, (0, 1), has_aux=True))((first, second), table) for f in (kernel, plain))
    toys.assert_trees_close(*results)


@pytest.mark.parametrize(("family", "attention"), [("transformer", "xla"), ("recurrent", "plain")])
def test_the_two_passes_differ_by_their_dropout_alone(family, attention):
    model, variables = toys.random_model(family=family, compute=Compute(attention=attention), decoder_layers=1)
    text, carry = toys.rows([[3, 4, 5], [6, 7]], [[8, 9]], slots=6), model.blank(2)
    keys = np.random.default_rng(0).integers(0, 2**32, (2, 2), np.uint32)

    @jax.jit
    def losses(rate):
        arguments = text, text, text.tokens
        return [
            model.apply(variables, *arguments, Objective(0.0, x), Noise(keys, rate), carry, method="losses")
            for x in (0, 1)
        ]

    toys.assert_trees_close(*losses(0.0))
    (_, once_carry), ((minimised, nll), twice_carry) = losses(0.3)
    assert minimised > nll + 0.01
    toys.assert_trees_close(twice_carry, once_carry)


def test_r_drop_is_refused_where_it_would_do_nothing():
    with pytest.raises(UserError, match=r"train\.r_drop applies to tasks that write text"):
        attnlab.make_config("sst2", {"train.r_drop": 1})


@pytest.fixture(scope="module", params=["byte_bpe", "bpe"])
def vocabulary(request):
    return Vocabulary(TRAINERS[request.param](TEXTS * 3, 330, "sentences"), 0, 1)


def ways_of(vocabulary, texts, rate, count):
    found = BpeDropout(vocabulary, rate).segmentations(texts, count)
    return [[way[n].tolist() for n in range(len(texts))] for way in found]


@given(st.lists(st.text("the ams你好,🙂", max_size=20), min_size=1, max_size=4))
def test_no_dropout_is_the_tokenisers_own_split_and_any_split_spells_the_text(vocabulary, texts):
    assert ways_of(vocabulary, texts, 0, 1) == [vocabulary.encode(texts)]
    ways = ways_of(vocabulary, texts, 0.4, 2)
    assert [vocabulary.decode(way) for way in ways] == [texts] * 2
    assert ways == ways_of(vocabulary, texts, 0.4, 2)


def test_each_split_has_the_probability_that_the_algorithm_gives_it():
    tokens, p = ["a", "b", "c", "ab", "bc", "abc", "</s>"], 0.3
    tokenizer = Tokenizer(models.BPE({x: n for n, x in enumerate(tokens)}, [("a", "b"), ("b", "c"), ("ab", "c")]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    [way] = ways_of(Vocabulary(tokenizer, 6, 6), ["abc"] * 20_000, p, 1)
    shares = {
        split: n / 20_000 for split, n in collections.Counter(" ".join(tokens[i] for i in x[:-1]) for x in way).items()
    }
    assert shares == pytest.approx(
        {"abc": (1 - p) ** 2, "ab c": (1 - p) * p, "a bc": p * (1 - p), "a b c": p**2}, abs=0.01
    )


def test_each_epoch_has_every_pair_once_in_a_split_that_the_seed_picks(tmp_path):
    pairs = list(dict.fromkeys(toys.pairs(200)))
    files = toys.write_pairs(tmp_path / "train", pairs)
    corpus = prepare_pairs(PairConfig(train=files, valid=files, max_length=8, bpe_dropout=0.1, segmentations=4))
    assert (corpus.facts["pairs"]["train"], corpus.facts["longest"]) == (len(pairs), [8, 8])

    def epochs(seed):
        batches, sources = PackedBatches(corpus.sides, 1, seed, copies=corpus.copies), []
        for step in range(round(4 * batches.steps_per_epoch)):
            [tokens], _, [segments] = batches[step][0]
            sources += [tuple(tokens[segments == n].tolist()) for n in range(1, segments.max() + 1)]
        return [frozenset(sources[n * len(pairs) :][: len(pairs)]) for n in range(4)]

    first, second = epochs(0), epochs(1)
    assert all(sorted(corpus.vocabulary.decode(epoch)) == sorted(source for source, _ in pairs) for epoch in first)
    assert len(set(first)) == 4 and set(first) == set(second) and first != second


def test_bpe_dropout_needs_merges(toy_config):
    with pytest.raises(UserError, match="needs a tokeniser with merges"):
        prepare_pairs(PairConfig(train=toy_config.data.train, tokenizer="word", bpe_dropout=0.1))
