import shutil

import jax
import numpy as np
import pytest
import sacrebleu
from scipy.special import log_softmax

import attnlab
from attnlab.cli.score_table import score_table
from attnlab.data.sources import Pair
from attnlab.plots.curves import draw_lengths
from attnlab.runs.directory import RunDirectory
from attnlab.tasks import inference
from attnlab.tasks.inference import ToGenerate
from attnlab.tasks.text_metrics import Bleu, bleu_tokenizer_for
from attnlab.tasks.translation import Translation
from configs.errors import UserError
from model.compute import Compute
from tests import reference, toys

ELEVEN = [*toys.pairs(9, seed=7), ("one two three four", "eins zwei drei fünf"), ("six " * 40, "sechs " * 38)]


@pytest.fixture(scope="module")
def run(trained):
    return attnlab.load(trained)


def test_scores_equal_the_float64_reference_in_the_order_given(run):
    for (source, target), score in zip(ELEVEN, run.score(ELEVEN), strict=True):
        source_ids, target_ids = run.vocabulary.encode([source.strip(), target.strip()])
        logits = reference.logits(run.config.model, run.params, source_ids, [run.vocabulary.start, *target_ids[:-1]])
        expected = log_softmax(logits, -1)[np.arange(len(target_ids)), target_ids].sum()
        assert score == (pytest.approx(expected, rel=1e-4, abs=1e-4), len(target_ids))


@pytest.mark.parametrize("rows", [2, 4, 16])
def test_eleven_examples_score_the_same_at_any_batch_size(trained, run, rows):
    scores, outputs = attnlab.load(trained, batch_tokens=32 * rows).evaluate(ELEVEN)
    toys.assert_same_scores(scores, run.evaluate(ELEVEN).scores)
    assert (scores["examples"], scores["tokens"]) == (11, sum(len(target.split()) + 1 for _, target in ELEVEN))
    assert scores["bleu"] == sacrebleu.corpus_bleu(outputs, [[target.strip() for _, target in ELEVEN]]).score
    assert scores["perplexity"] == pytest.approx(np.exp(scores["loss"]))


def test_a_moved_run_repeats_its_validation_line(trained, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "elsewhere")
    scores = attnlab.load(moved, 200).evaluate("valid").scores
    assert scores | {"split": "valid"} == RunDirectory(trained).metrics("valid")[1]


def test_blank_lines_keep_their_places_and_only_wholly_blank_ones_go_unscored(run):
    scores, outputs = run.evaluate([("one two", "eins zwei"), ("", ""), (" ", "drei"), ("two one", "")])
    assert (outputs, scores["examples"], scores["tokens"]) == (["eins zwei", "", "", "zwei eins"], 3, 6)


def test_the_module_and_its_parameters_are_plain_flax(run):
    [source] = run.vocabulary.encode(["three one"])
    start = attnlab.Sequences(np.array([[run.vocabulary.start]]), np.array([[0]]), np.array([[1]]))
    logits = jax.jit(run.module.apply)({"params": run.params}, toys.rows([source], slots=3), start)
    assert run.vocabulary.decode([[int(logits.argmax())]]) == ["drei"]


def test_decoding_compiles_once_for_each_length_bucket(trained):
    run, texts = attnlab.load(trained, beam=1), ["one " * words for words in range(1, 51)]
    first = run.predict(texts)
    assert len(run.task.inference.searcher.compiled) == 2
    assert run.predict(texts[::-1]) == first[::-1]
    assert len(run.task.inference.searcher.compiled) == 2


def test_a_beam_that_overflows_the_small_cache_is_searched_again(trained, monkeypatch):
    texts, settings = ["one two three four five six", "two", "six one four"] * 3, {"beam": 4, "batch_tokens": 128}
    expected = attnlab.load(trained, **settings).predict(texts)
    monkeypatch.setattr(inference, "_SPARE_SLOTS", -15)  # Leaves 8 slots.
    run = attnlab.load(trained, **settings)
    assert run.predict(texts) == expected
    assert run.task.inference.roomy_searcher.compiled


def test_a_generated_line_break_stays_inside_its_line_and_the_cut_is_reported(trained, capsys):
    run = attnlab.load(trained, beam=1)
    params, table = jax.tree.map(np.array, run.params), run.vocabulary.tokenizer.get_vocab()
    # With the last norm's scale at zero, the logits are constant; this makes a token with a line feed the likeliest.
    params["decoder"]["norm"] = {"scale": np.zeros(32, np.float32), "bias": np.ones(32, np.float32)}
    params["embedding"]["embedding"][table["Ċ"]] = 9
    run.params = params
    assert run.vocabulary.decode([[table["Ċ"]]]) == ["\n"]
    assert run.predict(["one", "two"]) == ["", ""]
    assert "2 outputs, the first on line 1, were cut" in capsys.readouterr().err
    assert run.evaluate([("one", "eins")]).scores["truncated"] == 1


def test_nothing_runs_past_a_learned_table(run):
    config = attnlab.make_config(run.config, {"model.position": "learned:length=8", "decode.min_length": 20})
    task = Translation(config, run.vocabulary, run.task.facts, Compute())
    params = task.init(0)
    with pytest.raises(UserError, match=r"Line 2 has 12 tokens in its source, but .* can represent only 8"):
        task.predict(params, ["one", "one" + " one" * 10])
    with pytest.raises(UserError, match="Pair 1 has 9 tokens in its target"):
        task.score(params, [Pair("one", " ".join(["eins"] * 8))])
    [[endless]] = task.inference.generate(params, [ToGenerate([5], 0, task._output_limit(7), 1, 1)], task._output_limit)
    assert (len(endless.tokens), endless.ended) == (8, False)

    scores = task.evaluate(params, task.examples([("one", "eins"), ("one " * 11, "eins")]), lengths=[4]).scores
    assert np.isfinite(scores["lengths"]["4"]["loss"])
    for unsupported in (scores, scores["lengths"]["11"]):
        assert "bleu" not in unsupported and "Pair 2 has 12 tokens" in unsupported["unsupported"]


@pytest.mark.parametrize(("side", "longest"), [("source", 40), ("target", 38)])
def test_lengths_group_every_pair_and_score_each_group_as_a_set_of_its_own(trained, side, longest, tmp_path):
    run = attnlab.load(trained, lengths_of=side)
    scores = run.evaluate(ELEVEN, lengths=[6, 1, 3]).scores
    assert (list(scores["lengths"]), scores["lengths"]["1"]) == (["1", "3", "6", str(longest)], {"examples": 0})
    for low, high in ((1, 3), (3, 6), (6, longest)):
        group = [pair for pair in ELEVEN if low < len(getattr(Pair(*pair), side).split()) <= high]
        alone, outputs = run.evaluate(group)
        toys.assert_same_scores(scores["lengths"][str(high)] | {"step": alone["step"]}, alone)
        assert alone["length_ratio"] == len(" ".join(outputs).split()) / sum(len(pair[1].split()) for pair in group)
    draw_lengths(scores, tmp_path / "lengths.pdf")
    assert f"{side} tokens up to" in score_table({"test": scores})


def test_a_decoder_alone_learns_to_translate(trained, tmp_path):
    config = attnlab.make_config(
        trained / "config.json", {"model": {"family": "decoder", "decoder_layers": 2, "position": "rope"}}
    )
    assert attnlab.train(config, tmp_path)["test"]["exact_match"] >= 50


def test_misuse_of_the_api_is_explained(run, tmp_path):
    with pytest.raises(UserError, match="Line 1 has 5,001 tokens, and the limit is 4,096"):
        run.predict(["one " * 5000])
    with pytest.raises(TypeError, match="list of texts"):
        run.predict("one")
    with pytest.raises(TypeError, match="pairs"):
        run.score(("ab", "cd"))
    with pytest.raises(UserError, match="not a run directory"):
        attnlab.load(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    assert run.predict([]) == run.score([]) == []


def test_one_exact_and_one_unrelated_output_score_half():
    references = ["the cat sat on the mat", "a dog runs in the park"]
    scores = Bleu("13a", []).scores([references[0], "we never saw any such thing"], [[each] for each in references])
    assert (scores["bleu"], scores["exact_match"]) == pytest.approx((50, 50))
    assert "tok:13a" in scores["signature"]
    with pytest.raises(ValueError, match="shorter"):
        Bleu("13a", []).scores(references, [references[:1]])


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("He flew to 北京 on Monday.", "13a"),
        ("Tom是我的朋友。", "zh"),
        ("私は猫が好きです。", "char"),
        ("ฉันชอบแมว", "char"),
        ("", "13a"),
    ],
)
def test_bleus_tokeniser_suits_the_script(reference, tokenizer):
    assert bleu_tokenizer_for([reference]) == tokenizer
