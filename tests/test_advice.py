"""Messages that give advice, and what happens when a user follows it."""

import configparser
import re
import shlex
import shutil

import pytest

import attnlab
from attnlab.experiments.single import dry_run
from configs.errors import UserError
from tests import toys
from tests.processes import ROOT, command


def refusal(function, *arguments, **keywords):
    with pytest.raises(UserError) as error:
        function(*arguments, **keywords)
    return str(error.value)


def flags_in(message):
    return dict(re.findall(r"--config\.([\w.]+)=(\S+?)\.?(?=\s|$)", message))


def launches(base, changes):
    return dry_run(attnlab.make_config(base, changes), None)["parameters"] > 0


@pytest.fixture(scope="module")
def bases(toy_config, text_config, tmp_path_factory):
    longer = toys.write_pairs(tmp_path_factory.mktemp("advice") / "test", [("one " * 9, "eins"), ("one", "eins " * 14)])
    pairs = attnlab.make_config(toy_config, {"data.test": longer})
    masked = {"data.train": text_config.data.train, "data.max_length": 16, "model.width": 16, "model.encoder_layers": 1}
    return {
        "pairs": pairs,
        "decoder": attnlab.make_config(pairs, {"model.family": "decoder"}),
        "text": text_config,
        "masked": attnlab.make_config("bert_small", masked),
        "images": attnlab.make_config("fashion_swin", {"model.depths": "1"}),
    }


@pytest.mark.parametrize(
    ("base", "position", "advised"),
    [
        ("pairs", "forgetting", "model.encoder_position=rope"),
        ("masked", "forgetting", "model.position=rope"),
        ("text", "learned:length=8", "model.position=learned:length=16"),
        ("text", "randomized:range=8:of=rope", "model.position=randomized:range=16:of=rope"),
        ("masked", "learned:length=8", "model.position=learned:length=16"),
        ("pairs", "learned:length=4", "model.position=learned:length=15"),
        ("decoder", "learned:length=4", "model.position=learned:length=17"),
    ],
)
def test_an_encoding_that_does_not_fit_names_flags_that_do(bases, base, position, advised):
    changes = {"model.position": position}
    message = refusal(launches, bases[base], changes)
    assert f"--config.{advised}" in message
    assert launches(bases[base], changes | flags_in(message))


def test_an_image_model_is_not_told_to_set_what_it_lacks(bases):
    assert flags_in(refusal(launches, bases["images"], {"model.position": "forgetting"})) == {"model.position": "rope"}


@pytest.mark.parametrize(
    ("changes", "advice", "followed"),
    [
        ({"optim.name": "adam"}, "Set it to 0", {"optim.weight_decay": 0}),
        ({"optim.name": "adam"}, "optim.name=adamw", {"optim.name": "adamw"}),
        ({"optim.lr": 0, "optim.warmup": 0}, "Set either", {"optim.warmup": 5}),
        ({"model.heads": 5}, "model.key_size and model.value_size", {"model.key_size": 4, "model.value_size": 4}),
        ({"train.average_last": 9}, "as many train.keep_checkpoints", {"train.keep_checkpoints": 9}),
        ({"model.family": "seq2seq", "model.width": 7}, "Make it even", {"model.width": 8}),
        ({"data.added_tokens": "<a>", "optim.freeze": "embedding"}, "Empty it", {"optim.freeze": ""}),
    ],
)
def test_settings_that_contradict_each_other_say_how_to_agree(toy_config, changes, advice, followed):
    assert advice in refusal(launches, toy_config, changes)
    assert launches(toy_config, changes | followed)


def test_a_finished_decay_and_another_architecture_both_say_how_to_go_on(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "my run")
    longer = attnlab.make_config(workdir / "config.json", {"train.steps": 400})
    flags = flags_in(refusal(dry_run, longer, workdir).replace("THIS_WORKDIR", "here"))
    flags["train.init_from"] = str(workdir)
    assert dry_run(attnlab.make_config(longer, flags), tmp_path / "more")["steps"] == 400

    wider = attnlab.make_config(longer, flags | {"model.mlp_width": 8, "train.steps": 1})
    [flag] = shlex.split(re.search(r"give (--init_from=.*) instead", refusal(attnlab.train, wider, tmp_path / "a"))[1])
    assert attnlab.make_config(wider, init_from=flag.removeprefix("--init_from=")).model == longer.model


def test_n_best_says_to_widen_the_beam(trained):
    assert "Give --beam too" in refusal(attnlab.load(trained).n_best, ["one two"], 3)
    assert len(attnlab.load(trained, beam=3).n_best(["one two"], 3)[0]) == 3


@pytest.mark.thorough
def test_a_report_is_no_ensemble_but_its_runs_are(trained, tmp_path):
    command("sweep.py", f"--runs={trained}", f"--workdir={tmp_path}")
    assert "Give the runs themselves" in refusal(attnlab.ensemble, tmp_path)
    assert attnlab.ensemble(trained).predict(["two five"]) == attnlab.load(trained).predict(["two five"])


def test_every_extra_that_a_message_names_exists():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "attnlab").rglob("*.py"))
    named = {*re.findall(r'pip install "\.\[(\w+)\]"', source), *re.findall(r'extra\("[\w.]+", "(\w+)"\)', source)}
    assert {"audio", "search"} <= named <= set(setup["options.extras_require"])
