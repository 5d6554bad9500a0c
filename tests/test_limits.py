"""Wrong types, absurd sizes and an early Ctrl-C each get a message, at once."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import attnlab
from attnlab import host
from attnlab.tasks.inference import Generated
from attnlab.tasks.lm import LanguageModeling
from configs.errors import UserError
from model.compute import Compute
from tests import toys
from tests.processes import ROOT


@pytest.fixture(scope="module")
def run(trained):
    return attnlab.load(trained)


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("attention", [("one", "eins")], r"a text as input 1; got \('one', 'eins'\)"),
        ("predict", ["one", None], "a text as input 2; got None"),
        ("predict", [b"one"], "a text as input 1"),
        ("predict", None, "a list of texts"),
        ("tokenize", [1], "a list of texts"),
        ("score", [("one", None)], r"\(source, target\) pairs"),
        ("evaluate", [None], r"\(source, target\) pairs"),
        ("positions", 3, "a list of texts or of examples"),
    ],
)
def test_an_input_of_the_wrong_type_is_named(run, method, given, message):
    with pytest.raises(UserError, match=message):
        getattr(run, method)(given)


def test_a_path_stands_for_its_name(run, tmp_path, monkeypatch):
    pairs = toys.pairs(3)
    monkeypatch.chdir(tmp_path)
    Path("test.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    assert run.evaluate(Path("test.tsv")) == run.evaluate(pairs)
    assert attnlab.make_config("small", {"data.train": Path("test.tsv")}).data.train == "test.tsv"


@pytest.mark.parametrize(
    "path",
    [
        *(f"model.{name}" for name in ("width", "mlp_width", "heads", "key_size", "value_size", "embedding_size")),
        *("model.encoder_layers", "model.decoder_layers", "data.vocab_size", "train.batch_tokens"),
    ],
)
def test_an_absurd_size_is_refused_by_its_config(path):
    with pytest.raises(UserError, match=f"{path} must be at most"):
        attnlab.make_config("quickstart", {path: "2e9"})


def test_weights_that_cannot_fit_are_refused_before_any_is_made(text_config, tmp_path, monkeypatch):
    monkeypatch.setattr("attnlab.training.launch.Launch.state", None)
    with pytest.raises(UserError, match=r"Out of memory: 40,0[\d,]+ parameters need .* Lower model\.width"):
        attnlab.train(attnlab.make_config(text_config, {"model.width": 1e5}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_memory_is_the_least_of_the_machines_and_any_limit(tmp_path, monkeypatch):
    machine = host.memory_bytes()
    monkeypatch.setattr(host, "_MEMORY_LIMITS", [tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    assert host.memory_bytes() >= machine
    (tmp_path / "memory.max").write_text("3000\n")
    assert host.memory_bytes() == 3000
    monkeypatch.setattr(host.resource, "getrlimit", lambda kind: (2000, -1))
    assert host.memory_bytes() == 2000


@pytest.mark.parametrize("script", ["train.py", "eval.py", "predict.py", "sweep.py", "convert.py"])
def test_ctrl_c_during_the_first_imports_prints_no_traceback(script):
    code = f"""
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "absl" and os.kill(os.getpid(), signal.SIGINT))
runpy.run_path({script!r}, run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_validation_sample_keeps_to_max_tokens(text_config):
    config = attnlab.make_config(text_config, {"decode.max_tokens": 3})
    corpus = LanguageModeling.prepare(config.data)
    task = LanguageModeling(config, corpus.vocabulary, corpus.facts, Compute())
    limits = []
    task.inference.generate = lambda _, items, *rest: limits.append(items[0].limit) or [[Generated([], True, 0.0)]]
    task.samples(None, corpus.examples["valid"], [])
    assert limits == [3]
