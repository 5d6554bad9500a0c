"""Ensembles, n-best lists, and the mean of a run's last checkpoints."""

import json
import shutil

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import attnlab
from configs.errors import UserError
from model.ensemble import Ensemble
from tests import toys
from tests.processes import command

SOURCES = ["one two", "", "six five four three"]


def test_an_ensemble_of_two_families_gives_the_mean_probability_whole_and_step_by_step():
    sizes = {"encoder_layers": 1, "decoder_layers": 1}
    members, variables = zip(*(toys.random_model(family=x, **sizes) for x in ("transformer", "seq2seq")), strict=True)
    both = Ensemble(members).bind({"params": {f"members_{n}": each["params"] for n, each in enumerate(variables)}})
    source, target = toys.rows([[3, 4, 5]], slots=4), toys.rows([[toys.START, 6, 7]], slots=3)

    @jax.jit
    def results():
        state, steps = both.start(source, 1, 3), []
        for token in target.tokens[0]:
            logits, state = both.extend(state, np.array([[token]]), np.array([[0]]))
            steps.append(logits[0, 0])
        nll, _ = both.token_losses(source, target, np.array([[6, 7, 2]]), None, both.blank(1))
        alone = [member.apply(own, source, target)[0] for member, own in zip(members, variables, strict=True)]
        return alone, both(source, target)[0], steps, nll[0]

    alone, whole, steps, nll = results()
    expected = np.log(softmax(alone, axis=-1).mean(axis=0))
    toys.assert_trees_close(
        [whole, log_softmax(steps, axis=-1), nll], [expected, expected, -expected[range(3), [6, 7, 2]]]
    )


@pytest.fixture(scope="module")
def earlier(trained, tmp_path_factory):
    """The same run, as it was at step 100."""
    copy = shutil.copytree(trained, tmp_path_factory.mktemp("earlier") / "run")
    for step in ("200", "300"):
        shutil.rmtree(copy / "checkpoints" / step)
    return copy


def test_eval_scores_an_ensemble_and_names_its_members(trained, earlier):
    scores = json.loads(command("eval.py", f"--ensemble={earlier},{trained}", "--json", "--beam=1")[0])
    assert scores["members"] == [{"workdir": str(earlier), "step": 100}, {"workdir": str(trained), "step": 300}]
    runs = [attnlab.load(each) for each in (earlier, trained)]
    losses = [-sum(x.log_probability for x in run.score(run.examples("test"))) / scores["tokens"] for run in runs]
    assert losses[1] < scores["loss"] < np.mean(losses)  # The logarithm is concave.


def test_runs_that_cannot_be_joined_are_refused(trained, earlier, tmp_path):
    def changed(name, old, new):
        copy = shutil.copytree(earlier, tmp_path / name)
        (copy / name).write_text((copy / name).read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
        return attnlab.ensemble([trained, copy])

    with pytest.raises(UserError, match="their tokenisers differ"):
        changed("tokenizer.json", "<s>", "<S>")
    with pytest.raises(UserError, match=r"they differ in data\.clean"):
        changed("config.json", '"clean": ""', '"clean": "lower"')
    with pytest.raises(UserError, match="different test sets"):
        (joined := changed("test.jsonl", "one", "two")).evaluate()
    with pytest.raises(UserError, match="Open one by itself"):
        joined.attention(["one"])


def test_an_n_best_list_starts_with_the_prediction_and_has_the_models_own_scores(trained):
    run = attnlab.load(trained, beam=4)
    found = run.n_best(SOURCES, 3)
    assert list(map(len, found)) == [3, 0, 3]
    assert [found[0][0].text, found[2][0].text] == ["eins zwei", "sechs fünf vier drei"]
    for source, hypotheses in zip(SOURCES[::2], found[::2], strict=True):
        assert [each.score for each in hypotheses] == sorted((each.score for each in hypotheses), reverse=True)
        scores = run.score([(source, each.text) for each in hypotheses])
        toys.assert_trees_close([(x.log_probability, x.tokens) for x in hypotheses], list(map(tuple, scores)), 1e-4)
    with pytest.raises(UserError, match=r"from 1 to decode\.beam, which is 4"):
        run.n_best(SOURCES, 5)

    out, _ = command("predict.py", f"--workdir={trained}", "--beam=4", "--n_best=3", stdin="\n".join(SOURCES).encode())
    assert [line.split("\t") for line in out.splitlines()] == [
        [str(n + 1), f"{x.score:.4f}", f"{x.log_probability:.4f}", x.text] for n in (0, 2) for x in found[n]
    ]


def test_a_finished_run_can_be_told_to_average_its_last_checkpoints(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "run")
    scores = attnlab.train(attnlab.make_config(copy / "config.json", {"train.average_last": 2}), copy)
    assert [each["averaged_steps"] for each in scores.values()] == [[200, 300]] * 2
    toys.assert_trees_equal(attnlab.load(copy).params, attnlab.load(trained, "average:2").params)
    assert attnlab.load(copy, "best").steps == attnlab.load(trained).steps == [300]
