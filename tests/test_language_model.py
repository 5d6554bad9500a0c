import json
import math

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.special import log_softmax

import attnlab
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError
from tests import reference, toys
from tests.processes import command

TEXT = "three four five six\none two three four fünf six\none two"


@pytest.fixture(scope="module")
def workdir(text_config, tmp_path_factory):
    attnlab.train(text_config, folder := tmp_path_factory.mktemp("lm"))
    return folder


@pytest.fixture(scope="module")
def run(workdir):
    return attnlab.load(workdir)


def untrained(run, changes):
    """The task of `run` with other settings, and initial weights for it."""
    task = type(run.task)(attnlab.make_config(run.config, changes), run.vocabulary, run.task.facts, run.module.compute)
    return task, task.init(0)


def test_it_learns_to_count_and_continues_prompts_of_unequal_lengths(workdir):
    for beam in (1, 3):
        outputs = attnlab.load(workdir, beam=beam, max_tokens=8).predict(["one tw", "four five s", "two thre"])
        assert outputs == ["o three ", "ix\none t", "e four f"]


def test_each_token_is_scored_once_with_the_context_that_is_stated(run):
    task, params = untrained(run, {"model.position": "sinusoidal", "decode.stride": 5})
    [ids] = run.vocabulary.encode([TEXT], end=False)
    inputs = [run.vocabulary.start, *ids]

    def losses(first_in_context):
        """Token by token, in float64."""
        contexts = (inputs[first_in_context(at) : at + 1] for at in range(len(ids)))
        last_logits = (reference.logits(task.config.model, params, None, context)[-1] for context in contexts)
        return np.array([-log_softmax(logits)[id] for logits, id in zip(last_logits, ids, strict=True)])

    scores = task.evaluate(params, task.examples([TEXT]), lengths=[16, 24]).scores
    assert (scores["tokens"], "windows of 16 tokens" in scores["context"]) == (len(TEXT.encode()), True)
    assert scores["loss"] == scores["lengths"]["16"]["loss"]
    assert scores["bits_per_byte"] == pytest.approx(scores["loss"] / math.log(2))
    for length in (16, 24):
        apart = losses(lambda at, n=length: at // n * n)
        sliding = losses(lambda at, n=length: 5 * math.ceil(max(0, at + 1 - n) / 5))
        found = scores["lengths"][str(length)]
        assert (found["loss"], found["sliding_loss"]) == pytest.approx((apart.mean(), sliding.mean()), rel=1e-5)
        np.testing.assert_allclose(found["loss_by_position"], apart[:48].reshape(-1, length).mean(0), atol=1e-4)


def test_bits_per_byte_count_bytes_and_not_tokens(text_config, tmp_path):
    documents = [json.dumps({"text": f"fünf sechs {n}\nfünf"}) for n in range(200)]
    (tmp_path / "a.jsonl").write_text("\n".join(documents))
    changes = {"data": {"train": str(tmp_path / "a.jsonl"), "tokenizer": "byte_bpe"}, "model.position": "shape"}
    scores = attnlab.train(attnlab.make_config(text_config, changes), tmp_path / "run")["test"]
    texts = [each["text"] for each in RunDirectory(tmp_path / "run").examples("test")]
    run = attnlab.load(tmp_path / "run", max_tokens=12)
    bits = -sum(score.log_probability for score in run.score(texts)) / math.log(2)
    assert scores["bits_per_byte"] == pytest.approx(bits / len("".join(texts).encode()))
    assert scores["tokens"] == sum(map(len, run.vocabulary.encode(texts))) < len("".join(texts))
    assert run.predict(["fünf sechs 17\n"]) == ["fünf"]  # A document ends.


def test_a_length_past_a_learned_table_is_reported_and_never_clamped(run):
    task, params = untrained(run, {"model.position": "learned", "decode.max_tokens": 6})
    lengths = task.evaluate(params, task.examples([TEXT]), lengths=[16, 17]).scores["lengths"]
    assert math.isfinite(lengths["16"]["sliding_loss"])
    assert (lengths["17"]["loss"], "can represent only 16" in lengths["17"]["unsupported"]) == (None, True)
    assert len(task.predict(params, ["x" * 11, "one"])) == 2
    with pytest.raises(UserError, match=r"Line 2 has 12 tokens, and decode\.max_tokens is 6.* only 16"):
        task.predict(params, ["one", "x" * 12])


def test_random_positions_follow_the_seed_and_the_example_but_not_the_batch(run):
    texts = ["one two three", "four five", "six one"]

    def scores(texts, **changes):
        task, params = untrained(run, {"model.position": "randomized"} | changes)
        return [score.log_probability for score in task.score(params, task.examples(texts))]

    together = scores(texts)
    assert together == pytest.approx(scores(texts[::-1], **{"decode.batch_tokens": 32})[::-1], rel=1e-6)
    assert not np.allclose(together, scores(texts, seed=1), rtol=1e-4)


def test_samples_follow_the_seed_and_the_line_but_not_the_batch(workdir):
    def sample(prompts, first_line=1, **settings):
        run = attnlab.load(workdir, temperature=5, max_tokens=12, **{"top_k": 4} | settings)
        return run.predict(prompts, first_line=first_line)

    first = sample(["one", "one", ""])
    assert first[0] != first[1]
    assert sample(["one"], first_line=2) == first[1:2]
    assert sample(["one", "one", ""], seed=1) != first
    assert sample(["one"], top_k=1) == [" two three f"]


def test_eval_gives_lengths_under_an_extension_and_draws_them(workdir, run, tmp_path):
    flags = [
        f"--workdir={workdir}",
        "--lengths=64,16",
        "--position=rope:extension=yarn:factor=4",
        f"--plot={tmp_path}/a.png",
    ]
    scores = json.loads(command("eval.py", *flags, "--json")[0])
    assert (list(scores["lengths"]), scores["lengths"]["64"]["stride"]) == (["16", "64"], 32)
    assert scores["position"] == {"model.position": "rope:extension=yarn:factor=4.0"}
    assert scores["lengths"]["64"]["loss"] != run.evaluate(lengths=[64]).scores["lengths"]["64"]["loss"]
    assert imread(tmp_path / "a.png").std() > 0
    with pytest.raises(UserError, match="cannot replace the trained rope"):
        attnlab.load(workdir, position="alibi")


def test_predict_keeps_one_line_for_each_prompt(workdir):
    out, _ = command("predict.py", f"--workdir={workdir}", "--max_tokens=6", stdin=b"five si\r\none \n")
    assert out == "x\\none \ntwo th\n"


def test_a_flag_of_the_other_task_is_refused(workdir):
    with pytest.raises(UserError, match=r"decode\.bleu_tokenizer does not apply to task=lm"):
        attnlab.load(workdir, bleu_tokenizer="none")


def test_resuming_changes_no_bit_and_limits_hold_after_updates(text_config, tmp_path):
    changes = {
        "model": {"position": "randomized:of=kerple", "dropout": 0.1},
        "optim": {"decay_steps": 9, "lr": 1.0, "warmup": 0},
    }
    for name, stops in {"whole": [9], "resumed": [4, 9]}.items():
        for steps in stops:
            attnlab.train(attnlab.make_config(text_config, changes | {"train.steps": steps}), tmp_path / name)
    whole, resumed = (checkpoints.restore(RunDirectory(tmp_path / name), 9, "weights") for name in ("whole", "resumed"))
    toys.assert_trees_equal(resumed, whole)
    assert np.min(list(whole["decoder"]["position_0"].values())) == np.float32(0.01)


def test_a_text_shorter_than_a_window_is_refused(text_config, tmp_path):
    with pytest.raises(UserError, match=r"fewer than data\.max_length"):
        attnlab.train(attnlab.make_config(text_config, {"data.max_length": 8000}), tmp_path / "run")
