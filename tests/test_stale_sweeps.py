"""Sweeps on a copy of the source, which is then edited."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.processes import ROOT

pytestmark = pytest.mark.thorough

MINE = """
import attnlab


class Steps(attnlab.Position):
    shift_invariant = True

    def bias(self, params, query_position, key_position, head):
        return -0.3 * abs(key_position - query_position) * (1 + head)


def get_config():
    model = {"width": 16, "mlp_width": 16, "heads": 2, "decoder_layers": 1}
    train = {"steps": 10, "batch_tokens": 64}
    data = {"train": "text.txt", "max_length": 16}
    return attnlab.make_config("lm_small", {"model": model, "train": train, "data": data, "optim.name": "adamw"})


def get_sweep():
    return {"over": {"model.position": ["rope", "alibi", "Steps"]}, "lengths": [16, 64]}
"""


def launch(folder, script, *flags, status=0):
    environment = os.environ | {"ATTNLAB_CACHE": str(folder.parent / "cache")}
    done = subprocess.run(
        [sys.executable, script, *flags], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr


def sweep(folder, *flags, status=0):
    return launch(folder, "sweep.py", "--config=mine.py", "--workdir=sweep", "--json", *flags, status=status)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def named_as_stale(messages):
    return sorted(re.findall(r"^  (\w+, seed=\d) \(", messages, re.MULTILINE))


def metrics_by_run(folder):
    return {path.parent.name: path.read_bytes() for path in folder.glob("sweep/runs/*/metrics.jsonl")}


def losses(report, name="loss"):
    return {(run["variant"], run["seed"]): run[name] for run in json.loads(report)["runs"]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept") / "checkout"
    for name in ("attnlab", "configs", "model"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("sweep.py", "eval.py", "train.py", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    (folder / "mine.py").write_text(MINE)
    (folder / "text.txt").write_text("one two three four five six\n" * 100)
    return folder, sweep(folder, "--seeds=2")[0]


@pytest.fixture
def folder(swept, tmp_path):
    return shutil.copytree(swept[0], tmp_path / "checkout", symlinks=True)


def test_comments_renames_and_a_new_class_make_nothing_stale(folder, swept):
    before = metrics_by_run(folder)
    assert "Replaying" not in sweep(folder, "--seeds=2")[1]
    replace(folder / "model/positions/alibi.py", "exponents", "powers_of_two")
    replace(folder / "model/positions/kerple.py", "return ", "return  ")
    replace(folder / "attnlab/data/texts.py", "import dataclasses", "import dataclasses  # A comment.")
    replace(folder / "mine.py", "def get_config", "class Another(attnlab.Position):\n    pass\n\n\ndef get_config")
    report, messages = sweep(folder, "--seeds=2")
    assert "Replaying 6 runs" in messages
    assert losses(report) == pytest.approx(losses(swept[1]), rel=1e-6)
    assert metrics_by_run(folder) == before
    assert "Replaying" not in sweep(folder, "--seeds=2")[1]


@pytest.mark.parametrize(
    ("file", "old", "new", "variant"),
    [("model/positions/alibi.py", "8 * np", "2 * np", "alibi"), ("mine.py", "-0.3", "-0.1", "Steps")],
)
def test_editing_one_encoding_makes_exactly_its_runs_stale(folder, swept, file, old, new, variant):
    before, stored = metrics_by_run(folder), (folder / "sweep/sweep.json").read_bytes()
    stale = [f"{variant}, seed=0", f"{variant}, seed=1"]
    replace(folder / file, old, new)
    for flags in (["--seeds=3"], ["--seeds=2", "--dry_run"]):
        report, messages = sweep(folder, *flags, status=2)
        assert (report, named_as_stale(messages)) == ("", stale)
    assert (metrics_by_run(folder), (folder / "sweep/sweep.json").read_bytes()) == (before, stored)

    assert "--retrain" in messages
    report, messages = sweep(folder, "--seeds=2", "--retrain")
    assert "Training 2 of 6 runs" in messages
    changed = {run for run, loss in losses(report).items() if loss != pytest.approx(losses(swept[1])[run], rel=1e-6)}
    assert changed == {(variant, 0), (variant, 1)}
    kept = {path.parent.stem: path.read_bytes() for path in folder.glob("sweep/stale/*/metrics.jsonl")}
    assert kept == {name: lines for name, lines in before.items() if name.startswith(variant)}

    # An old seed and a new one are never pooled, whichever code the old one keeps a copy of.
    runs = f"--runs=sweep/stale/{variant}_seed=0*,sweep/runs/{variant}_seed=1*"
    messages = launch(folder, "sweep.py", runs, "--workdir=report", "--trust_code", status=2)[1]
    assert f"({variant}_seed=0-" in messages and "1 of 2 runs is stale" in messages


def test_eval_says_what_has_changed_and_train_refuses(folder):
    replace(folder / "model/positions/alibi.py", "8 * np", "0.5 * np")
    [run] = folder.glob("sweep/runs/alibi_seed=0*")
    scores, messages = launch(folder, "eval.py", f"--workdir={run}", "--json")
    recorded = json.loads((run / "scores.json").read_text())["valid"]["loss"]
    assert json.loads(scores)["code_changed"]["loss"]["recorded"] == recorded
    assert "differently from the code that trained it" in messages
    assert "is stale" in launch(folder, "train.py", f"--config={run}/config.json", f"--workdir={run}", status=2)[1]


def test_another_metric_is_reported_until_the_edit_is_undone(folder, swept):
    def bits(report):
        return losses(report, "valid_bits_per_byte")

    replace(folder / "attnlab/tasks/lm.py", '"bits_per_byte": nll /', '"bits_per_byte": 2 * nll /')
    report, _ = sweep(folder, "--seeds=2")
    assert bits(report) == pytest.approx({run: 2 * score for run, score in bits(swept[1]).items()})
    assert sum("scores it differently" in warning for warning in json.loads(report)["warnings"]) == 6
    replace(folder / "attnlab/tasks/lm.py", "2 * nll /", "nll /")
    assert bits(sweep(folder, "--seeds=2")[0]) == bits(swept[1])


def test_an_edit_while_the_sweep_trains_is_noticed(folder):
    """This encoding edits its own file as soon as a worker reads it, which only a worker does with arguments."""
    edit = "import pathlib, sys\nif sys.argv[1:2] and sys.argv[1].isdecimal():\n"
    edit += "    pathlib.Path(__file__).write_text(pathlib.Path(__file__).read_text().replace('-0.3 *', '-0.1 *', 1))\n"
    (folder / "mine.py").write_text(MINE + edit)
    report, messages = sweep(folder, "--seeds=3", status=2)
    assert report == "" and named_as_stale(messages)[:2] == ["Steps, seed=0", "Steps, seed=1"]


def test_an_edit_beyond_the_trained_length_is_scored_again_without_training(folder, swept):
    before = metrics_by_run(folder)
    replace(folder / "mine.py", "abs(key_position - query_position)", "(abs(key_position - query_position) % 16)")
    report, _ = sweep(folder, "--seeds=2")
    now, then = losses(report, "loss@64"), losses(swept[1], "loss@64")
    assert {run[0] for run in now if now[run] != pytest.approx(then[run], rel=1e-6)} == {"Steps"}
    assert metrics_by_run(folder) == before
