"""Variants are compared on the same items, or not compared."""

import csv
import dataclasses
import json
import re

import numpy as np
import pytest

import attnlab
from attnlab.data.corpus import Corpus
from attnlab.data.media import Medium
from attnlab.data.sources import Pair
from attnlab.data.squad import Question
from attnlab.data.texts import Document
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from attnlab.experiments.comparison import compare
from attnlab.experiments.report import figures, finding, tables, write_report
from attnlab.experiments.results import Result, choose
from attnlab.runs.directory import RunDirectory
from attnlab.sweep_files import make_sweep
from configs.errors import UserError
from configs.scoring import default_metric
from tests import toys
from tests.test_conversion import STORED

TEXT = "one two three four five six"
EXAMPLES = {
    "lm": Document(TEXT, True),
    "masked_lm": Document(TEXT, True),
    "question_answering": Question("which", TEXT, ["two"], 4),
    "translation": Pair(TEXT, TEXT),
    "summarization": Pair(TEXT, TEXT),
}


def made_up(folder, sweep, scores=lambda config: {}, examples=lambda config: [EXAMPLES[config.task]]):
    """Finished runs with real tokenisers and examples. Every metric of the n-th run is n, unless `scores` says."""
    results = []
    for number, point in enumerate(sweep.grid(), 1):
        config = point.config
        seen = TEXT if config.data.vocab_size > 300 else "one two"
        vocabulary = Vocabulary(TRAINERS[config.data.tokenizer]([seen], 300, "sentences"), 0, 0)
        vocabulary = vocabulary.extended(config.data.added_tokens.split())
        facts = {"fingerprints": {"data.train": str(getattr(config.data, "image_size", ""))}}
        facts["examples"] = dict.fromkeys(("valid", "test"), len(examples(config)))
        corpus = Corpus(vocabulary, (), dict.fromkeys(("valid", "test"), examples(config)), facts, [])
        directory = RunDirectory(folder / str(number))
        directory.path.mkdir()
        directory.create(config, corpus, {"parameters": 1, "devices": ["cpu"]})
        valid = dict.fromkeys(config.metrics, float(number)) | scores(config)
        test = valid | {"split": "test", "resampled": {metric: [number] * 50 for metric in config.metrics}}
        results.append(Result(point, directory, "finished", "", directory.manifest(), valid, test))
    return results


def test_every_mask_rate_is_scored_on_the_masks_of_the_default(tmp_path):
    attnlab.import_model(STORED / "bert", tmp_path / "run")
    run = attnlab.load(tmp_path / "run")
    config = attnlab.make_config(run.config, {"data.mask_rate": 0.6})
    other = type(run.task)(config, run.vocabulary, run.task.facts, run.module.compute)
    text = [Document(" ".join(np.random.default_rng(0).choice(list("abcdefgh"), 180)), True)]
    scores = other.evaluate(run.params, text).scores
    assert scores == run.task.evaluate(run.params, text).scores
    assert scores["tokens"] == 10 * round(0.15 * 18)  # Ten windows of 18 tokens.


@pytest.mark.parametrize(
    ("preset", "over", "metric", "reason"),
    [
        ("bert_small", {"data.mask_rate": "0.15,0.6"}, "loss", None),
        ("bert_small", {"data.max_length": "16,32"}, "loss", "different windows"),
        ("bert_small", {"data.next_sentence": "false,true"}, "accuracy", "different windows"),
        ("bert_small", {"data.added_tokens": ["", "<x>"]}, "accuracy", "different tokenisers"),
        ("xquad_bert", {"data.overlap": "8,16"}, "f1", None),
        ("xquad_bert", {"data.overlap": "8,16"}, "loss", "different windows"),
        ("xquad_bert", {"data.max_length": "64,128"}, "loss", "different windows"),
        ("xquad_bert", {"data.tokenizer": "char,word"}, "loss", "different tokenisers"),
        ("lm_small", {"data.max_length": "16,32"}, "loss", None),
        ("lm_small", {"data.tokenizer": "char,bpe"}, "loss", "different tokenisers"),
        ("lm_small", {"data.tokenizer": "char,bpe,whitespace"}, "bits_per_byte", None),
        ("ptb_kn5", {"data.vocab_size": "300,400"}, "bits_per_byte", "lose different parts"),
        ("small", {"data.tokenizer": "char,bpe"}, "bleu", None),
    ],
)
def test_a_setting_that_changes_what_is_scored_allows_no_comparison(tmp_path, preset, over, metric, reason):
    sweep = make_sweep(preset, over=over, metric=metric)
    comparison = compare(made_up(tmp_path, sweep), sweep.paths, metric, "")
    assert comparison.is_fair == (reason is None) == any(standing.difference for standing in comparison.standings)
    if reason:
        assert reason in comparison.warnings[0]
        assert finding.sentences(comparison) == ["These variants cannot be compared: their scores are not of one kind."]
        assert [standing.mean(metric) for standing in comparison.standings] == [1, 2]  # As given, and not ranked.


@pytest.mark.parametrize(("held_out", "is_fair"), [({10: "a", 20: "a"}, True), ({10: "a", 20: "b"}, False)])
def test_the_stored_examples_decide_and_not_the_settings(tmp_path, held_out, is_fair):
    sweep = make_sweep("small", over={"data.holdout": list(held_out)})
    results = made_up(tmp_path, sweep, examples=lambda config: [Pair("a", held_out[config.data.holdout])])
    assert compare(results, sweep.paths, "bleu", "").is_fair == is_fair


@pytest.mark.parametrize(("names", "is_fair"), [({8: "a.png", 16: "a.png"}, True), ({8: "a.png", 16: "b.png"}, False)])
def test_image_sizes_are_compared_only_on_the_same_images(tmp_path, names, is_fair):
    def images(config):
        return [Medium(np.zeros(config.data.image_shape, np.uint8), "a shoe", names[config.data.image_size])]

    sweep = make_sweep("fashion_captions", over={"data.image_size": list(names)})
    assert compare(made_up(tmp_path, sweep, examples=images), sweep.paths, "bleu", "").is_fair == is_fair


def test_other_scores_are_shown_side_by_side_only_if_they_are_of_one_kind(tmp_path):
    sweep = make_sweep("small", over={"data.tokenizer": "char,bpe", "decode.bleu_tokenizer": "13a,none"})
    results = made_up(tmp_path, sweep, lambda config: {"signature": config.decode.bleu_tokenizer})
    assert not compare(results, sweep.paths, "bleu", "").is_fair
    table = tables.tables(compare(results, sweep.paths, "chrf", ""))["scores"]
    assert table.header == ["variant", "chrF", "exact match"]
    assert "only in results.csv: BLEU, loss." in table.caption


def by_length(config):
    scores = dict.fromkeys([*config.metrics, "sliding_loss"], 1.0) | {"stride": getattr(config.decode, "stride", 0)}
    sides = {} if config.task == "lm" else {"lengths_of": config.decode.lengths_of}
    return {"lengths": {"8": scores}, "trained_length": 4} | sides


@pytest.mark.parametrize(
    ("preset", "over", "is_shown"),
    [
        ("small", {"model.norm": "pre,post"}, True),
        ("small", {"data.max_length": "16,32"}, True),
        ("small", {"data.tokenizer": "char,bpe"}, False),
        ("small", {"decode.lengths_of": "source,target"}, False),
        ("small", {"data.source_prefix": "a,a b"}, False),
        ("scitldr_t5", {"data.max_length": "16,32"}, False),
        ("lm_small", {"data.tokenizer": "char,bpe"}, False),
    ],
)
def test_scores_by_length_are_compared_only_if_a_length_means_the_same_items(tmp_path, preset, over, is_shown):
    sweep = make_sweep(preset, over=over)
    results = made_up(tmp_path, sweep, by_length)
    comparison = compare(results, sweep.paths, default_metric([run.point.config for run in results]), "")
    assert comparison.is_fair
    assert ("length_0" in tables.tables(comparison)) == is_shown
    assert any("At length 8" in sentence for sentence in finding.sentences(comparison)) == is_shown
    assert all(row["loss@8"] == 1 for row in tables.rows(comparison))


def test_each_variants_stride_is_stated(tmp_path):
    sweep = make_sweep("lm_small", over={"decode.stride": "2,4"})
    table = tables.tables(compare(made_up(tmp_path, sweep, by_length), sweep.paths, "loss", ""))["length_1"]
    assert "move by 2 (decode.stride=2); 4 (decode.stride=4)." in table.caption


def test_an_added_token_makes_a_language_models_metric_bits_per_byte():
    configs = [attnlab.make_config("lm_small", {"data.added_tokens": tokens}) for tokens in ("", "<x>")]
    assert (default_metric(configs[:1]), default_metric(configs)) == ("loss", "bits_per_byte")


@pytest.mark.parametrize(
    ("preset", "path", "given", "metric"),
    [
        ("small", "data.clean", ["", "lower"], ""),
        ("small", "data.valid", "a.tsv,b.tsv", ""),
        ("small", "data.holdout", "10,20", ""),
        ("small", "data.vocab_size", "300,400", "loss"),
        ("small", "decode.bleu_tokenizer", "13a,char", ""),
        ("bert_small", "data.max_length", "16..64", ""),
        ("bert_small", "data.vocab_size", "300,400", ""),
        ("xquad_bert", "data.overlap", "8,16", "loss"),
        ("ptb_kn5", "data.vocab_size", "300,400", ""),
        ("spoken_digits", "data.mels", "20,40", ""),
    ],
)
def test_what_changes_the_validation_items_is_not_tuned_and_the_advice_works(preset, path, given, metric):
    settings = {"over": {path: given}, "metric": metric}
    with pytest.raises(UserError, match=f"{path} cannot be chosen on validation") as refusal:
        make_sweep(preset, tune=[path], trials=2, **settings)
    if "data.valid," in str(refusal.value):
        assert len(make_sweep(preset, {"data.valid": "valid.tsv"}, tune=[path], **settings).all_variants()) == 1
    if ".." not in given:
        assert len(make_sweep(preset, tune=[], **settings).all_variants()) == 2


@pytest.mark.parametrize(
    ("preset", "path", "given"),
    [
        ("small", "data.vocab_size", "300,400"),
        ("lm_small", "data.vocab_size", "300,400"),
        ("bert_small", "data.mask_rate", "0.1,0.4"),
    ],
)
def test_what_leaves_the_validation_items_alone_can_be_tuned(preset, path, given):
    assert len(make_sweep(preset, over={path: given}, tune=[path]).grid()) == 2


def test_stored_runs_that_were_validated_on_other_masks_are_not_chosen_among(tmp_path):
    sweep = make_sweep("bert_small", over={"data.mask_rate": "0.15,0.6"}, tune=["data.mask_rate"])
    results = made_up(tmp_path, sweep, lambda config: {"tokens": 100 * config.data.mask_rate})
    with pytest.raises(UserError, match=r"No setting can be chosen on validation.* different tokens"):
        choose(results, "loss")


def test_an_upgrade_of_sacrebleu_between_two_runs_changes_nothing(tmp_path):
    sweep = make_sweep("small", over={"optim.lr": "1,2"})
    results = made_up(tmp_path, sweep, lambda config: {"signature": f"tok:13a|version:{config.optim.lr}"})
    assert choose(results, "bleu") == results[1:]


def test_a_loss_in_other_units_breaks_no_tie(tmp_path):
    sweep = make_sweep("small", over={"data.tokenizer": "bpe,char"}, tune=["data.tokenizer"])
    results = made_up(tmp_path, sweep, lambda config: {"bleu": 100, "loss": -len(config.data.tokenizer)})
    assert choose(results, "bleu") == results[:1]


def test_an_infinite_loss_is_never_the_best_however_small_the_number_that_stands_for_it(tmp_path):
    def scores(config):
        return {"impossible": 1} if config.model.smoothing == "none" else {}

    sweep = make_sweep("ptb_kn5", over={"model.smoothing": "none,laplace"}, tune=[])
    results = made_up(tmp_path, sweep, scores)
    comparison = compare(results, sweep.paths, "loss", "laplace")
    assert comparison.winner == "laplace"
    assert (comparison.standings[1].difference, finding.verdict(comparison.standings[1], comparison)) == (
        None,
        "infinite loss",
    )
    tuned = make_sweep("ptb_kn5", over=sweep.over, tune=["model.smoothing"]).grid()
    results = [dataclasses.replace(run, point=point) for run, point in zip(results, tuned, strict=True)]
    assert choose(results, "loss") == results[1:]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Gives the results of a sweep of unigram models under two seeds, which differ in model.add_k."""
    folder = tmp_path_factory.mktemp("counted")
    (folder / "text.txt").write_text("".join(f"{source}\n" for source, _ in toys.pairs(300)))
    changes = {"data.train": str(folder / "text.txt"), "model": {"order": 1, "smoothing": "laplace"}}
    sweep = make_sweep("ptb_kn5", changes, over={"model.add_k": "1,1.1"}, seeds=2)
    results = []
    for number, point in enumerate(sweep.grid()):
        attnlab.train(point.config, folder / str(number))
        run = attnlab.load(folder / str(number))
        test = run.task.evaluate(run.params, run.examples("test"), resample=True).scores | {"split": "test"}
        results.append(dataclasses.replace(Result.read(point, run.directory), test=test))
    return results


def test_copies_of_an_n_gram_model_get_no_test_over_seeds_and_enough_digits(counted, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda *_: {})
    gap = counted[2].test["loss"] - counted[0].test["loss"]
    assert 0 < abs(gap) < 0.0005
    report = write_report(compare(counted, ["model.add_k"], "loss", ""), {}, tmp_path, "")
    [difference] = [variant["difference"] for variant in report.variants if variant["difference"]]
    assert (difference["p"], difference["p_holm"], difference["margin"]) == (None, None, None)
    for text in (
        report.text,
        *((tmp_path / name).read_text() for name in ("results.md", "results.tex", "report.html")),
    ):
        assert not re.search(r"±|\\pm|Holm p|Train three", text)
        shown = re.search(r"\s([+-]0\.0+[1-9]\d*)\b", text.replace("$-$", "-").replace('">', " "))
        assert float(shown[1]) == pytest.approx(gap, rel=0.5)
    json.dumps(report.variants, allow_nan=False)
    with (tmp_path / "results.csv").open() as file:
        assert [float(row["loss"]) for row in csv.DictReader(file)] == [run.test["loss"] for run in counted]


def test_n_gram_models_that_tie_have_no_best_and_are_not_told_to_add_seeds(counted):
    same = [counted[0], dataclasses.replace(counted[2], test=counted[0].test)]
    comparison = compare(same, ["model.add_k"], "loss", "")
    loss = counted[0].test["loss"]
    assert finding.sentences(comparison) == [f"add_k=1.0 and add_k=1.1 tie, with a test loss of {loss:.3f}."]
    assert (comparison.winner, finding.verdict(comparison.standings[1], comparison)) == (None, "tie")
