"""A run that attnlab 0.1.0 wrote, and a sweep of 0.2.0. Every later version must open them, so never renew them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import attnlab
from attnlab.runs.directory import RunDirectory
from tests import toys
from tests.processes import ROOT

STORED = Path(__file__).parent / "stored" / "format_1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    return RunDirectory("run")


def test_it_gives_the_scores_that_it_recorded(stored):
    run, recorded = attnlab.load("run"), stored.scores()["valid"]
    scores = run.evaluate("valid").scores
    toys.assert_same_scores(
        *({name: x for name, x in each.items() if "signature" not in name} for each in (scores, recorded))
    )
    assert run.predict(["two five one"]) == ["zwei fünf eins"]


def test_it_resumes_on_the_course_that_its_own_version_took(stored):
    attnlab.train(attnlab.make_config("run/config.json", {"train.steps": 305}), "run")
    expected = json.loads(Path("next_line.json").read_text())
    assert stored.metrics("train")[-1]["loss"] == pytest.approx(expected["loss"], rel=1e-3)


def test_loading_and_resuming_unpickle_nothing(stored):
    code = """
import pickle, sys
def refuse(*_, **__): raise SystemExit("unpickled")
pickle.load = pickle.loads = refuse
sys.addaudithook(lambda event, _: event == "pickle.find_class" and refuse())
sys.path.insert(0, sys.argv[1])
import attnlab
attnlab.train(attnlab.make_config("run/config.json", {"train.steps": 301}), "run")
"""
    subprocess.run([sys.executable, "-c", code, ROOT], check=True)


def test_a_stored_sweep_is_reported_again_without_training(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED.with_name("sweep_format_1"), tmp_path / "stored"))
    before = {path: path.read_bytes() for path in Path("sweep").glob("runs/*/metrics.jsonl")}
    recorded = sorted(RunDirectory(path.parent).scores()["test"]["loss"] for path in before)
    report = attnlab.sweep("sweep/sweep.json", "sweep")
    assert sorted(run["loss"] for run in report.runs) == pytest.approx(recorded, rel=1e-6)
    assert {path: path.read_bytes() for path in Path("sweep").glob("runs/*/metrics.jsonl")} == before
