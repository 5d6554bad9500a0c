"""Whole sweeps, with real worker processes."""

import csv
import json
import os
import shutil
import signal

import pytest

import attnlab
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError
from tests.processes import Launched, command

# One of its encodings ends its process as soon as it is to be trained, unless a file says that it is mended.
CONFIG = """
import os, pathlib, sys
import attnlab

class Fragile(attnlab.Position):
    def embed(self, x, positions):
        if len(sys.argv) > 1 and not pathlib.Path("mended").exists():
            os.abort()
        return x + positions[..., None] / 16

def get_config():
    model = {{"width": 16, "mlp_width": 16, "heads": 2, "decoder_layers": 1, "dropout": 0.1, "position": "alibi"}}
    train = {{"steps": 30, "batch_tokens": 64, "log_every": 5, "eval_every": 15, "checkpoint_every": 5}}
    data = {{"train": {text!r}, "max_length": 8}}
    return attnlab.make_config("lm_small", {{"data": data, "model": model, "train": train, "optim.name": "adamw"}})

def get_sweep():
    return {{"variants": {{"=1+1 <script>": {{}}, "own_50%": {{"model.position": Fragile}}}}, "lengths": [8, 16]}}
"""
FLAGS = ["--config=study.py", "--over=optim.lr=0.01,0.03,2e9", "--seeds=2"]

SBATCH = """#!/bin/bash
id=$$; last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1"); cat "$1" >> submitted
export SLURM_JOB_ID=$id SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_JOB_NODELIST=localhost
touch queue.$id
(for task in $(seq 0 "${last:-0}"); do
  [ -n "$last" ] && export SLURM_ARRAY_JOB_ID=$id SLURM_ARRAY_TASK_ID=$task
  bash "$1"
done; rm queue.$id) < /dev/null >> slurm.log 2>&1 &
echo "Submitted batch job $id"
"""
SLURM = {
    "sbatch": SBATCH,
    "srun": '#!/bin/bash\nshift 5; exec "$@"\n',
    "squeue": "#!/bin/bash\nls | grep ^queue; :\n",
}


def sweep(folder, *flags, status=0):
    return command("sweep.py", *flags, cwd=folder, devices=1, status=status)


def rows(workdir, *without):
    with (workdir / "results.csv").open(newline="", encoding="utf-8") as file:
        return [{name: x for name, x in row.items() if name not in without} for row in csv.DictReader(file)]


def weights_written(workdir):
    return {path: path.stat().st_mtime_ns for path in workdir.glob("runs/*/checkpoints/*")}


@pytest.fixture(scope="module")
def folder(text_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    (folder / "study.py").write_text(CONFIG.format(text=text_config.data.train))
    (folder / "mended").touch()
    return folder


@pytest.fixture(scope="module")
def whole(folder):
    return json.loads(sweep(folder, *FLAGS, "--workdir=whole", "--json")[0])


def test_a_grid_chooses_on_validation_and_only_then_scores_the_test_set(folder, whole):
    found = rows(folder / "whole")
    assert [(row["variant"], row["optim.lr"], row["seed"], row["status"]) for row in found] == [
        (variant, rate, seed, "failed" if rate == "2000000000.0" else "finished")
        for variant in ("'=1+1 <script>", "own_50%")
        for rate in ("0.01", "0.03", "2000000000.0")
        for seed in "01"
    ]
    for variant in (found[:4], found[6:10]):
        best = min(variant[:2], variant[2:], key=lambda seeds: sum(float(row["valid_loss"]) for row in seeds))
        assert [row for row in variant if row["loss"]] == best
        assert [row for row in variant if "test" in RunDirectory(row["workdir"]).scores()] == best
    assert all("not finite" in row["error"] and not row["valid_loss"] for row in found if row["status"] == "failed")
    assert sum("2 of 6 runs failed" in warning for warning in whole["warnings"]) == 2
    assert {path.stem for path in (folder / "whole/figures").iterdir()} == {
        "ranking",
        "learning",
        "lengths",
        "positions",
        "sensitivity",
    }


def test_a_member_is_an_ordinary_run(folder, whole):
    [row, _] = [row for row in rows(folder / "whole") if row["loss"] and row["model.position"] == "Fragile"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        scores = attnlab.load(row["workdir"], trust_code=True).evaluate(lengths=[16]).scores
        copy = shutil.copytree(row["workdir"], folder / "copy")
        resumed = attnlab.train(attnlab.make_config(copy / "config.json", trust_code=True), copy)
    assert [scores["loss"], resumed["test"]["loss"]] == pytest.approx([float(row["loss"])] * 2, rel=1e-5)
    assert scores["lengths"]["16"]["sliding_loss"] == pytest.approx(float(row["sliding_loss@16"]), rel=1e-5)


def test_a_variants_chosen_seeds_make_an_ensemble(folder, whole):
    with pytest.raises(UserError, match=r"Name one with --variant: .*own_50%"):
        attnlab.ensemble(folder / "whole")
    joined = attnlab.ensemble(folder / "whole", variant="=1+1 <script>")
    chosen = [row["workdir"] for row in rows(folder / "whole")[:6] if row["loss"]]
    assert [str(each.path) for each in joined.directories] == chosen and len(chosen) == 2


def test_crashed_killed_and_extended_gives_the_same_results(folder, whole):
    workdir = folder / "rough"
    (folder / "mended").unlink()
    try:
        report, _ = sweep(folder, "--config=study.py", "--over=optim.lr=0.01", "--workdir=rough")
    finally:
        (folder / "mended").touch()
    assert [(row["status"], "SIGABRT" in row["error"]) for row in rows(workdir)] == [
        ("finished", False),
        ("failed", True),
    ]
    assert "There is no score for own_50%" in " ".join(report.split())
    first = weights_written(workdir)

    for number, status, saved in ((signal.SIGKILL, -9, 7), (signal.SIGINT, 130, 20)):
        launched = Launched("sweep.py", *FLAGS, "--workdir=rough", cwd=folder, devices=1)
        launched.until(lambda saved=saved: len(list(workdir.glob("runs/*/checkpoints/*"))) >= len(first) + saved)
        launched.signal(number).finish(status)
    sweep(folder, *FLAGS, "--workdir=rough")
    assert rows(workdir, "tokens_per_second", "workdir") == rows(folder / "whole", "tokens_per_second", "workdir")
    assert first.items() <= weights_written(workdir).items()


def test_existing_runs_give_the_same_report_and_are_only_read(folder, whole, monkeypatch):
    monkeypatch.chdir(folder)
    before = {path: path.stat().st_mtime_ns for path in (folder / "whole").rglob("*")}
    with pytest.raises(UserError, match="--trust_code"):
        attnlab.report(["whole"], "again")
    again = attnlab.report(["whole/runs/*"], "again", trust_code=True, baseline="alibi")
    for ours, theirs in zip(again.variants, whole["variants"], strict=True):
        assert (ours["chosen"], ours["verdict"]) == (theirs["chosen"], theirs["verdict"])
        assert ours["score"] == pytest.approx(theirs["score"], rel=1e-4)
    assert before == {path: path.stat().st_mtime_ns for path in (folder / "whole").rglob("*")}


def test_a_dry_run_says_what_is_left_and_writes_nothing(folder, whole):
    before = weights_written(folder / "whole")
    runs = json.loads(sweep(folder, *FLAGS, "--seeds=3", "--workdir=whole", "--dry_run", "--json")[0])["runs"]
    assert [run["name"].endswith("seed=2") for run in runs] == [run["group"] is not None for run in runs]
    assert (runs[0]["parameters"], before) == (
        int(rows(folder / "whole")[0]["parameters"]),
        weights_written(folder / "whole"),
    )
    alone = command("train.py", "--config=study.py", "--dry_run", "--workdir=none", cwd=folder)[0]
    assert f"{runs[0]['parameters']:,}" in alone and f"{runs[0]['flops']:.2e}" in alone
    assert not (folder / "none").exists()


def test_a_bad_last_point_or_a_changed_config_is_refused_before_any_training(folder, whole, text_config):
    with pytest.raises(UserError, match="rotary, seed=0: Unknown positional encoding"):
        attnlab.sweep(text_config, folder / "bad", over={"model.position": ["rope", "rotary"]})
    assert not (folder / "bad").exists()
    _, error = sweep(folder, *FLAGS, "--workdir=whole", "--config.model.width=32", status=2)
    assert "model.width was 16 and is now 32" in error
    with pytest.raises(UserError, match="neither an empty directory nor a sweep"):
        attnlab.sweep(text_config, folder)


@pytest.mark.thorough
def test_a_search_gives_its_best_trial_every_seed_and_resumes(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    settings = {"variants": {}, "over": {"optim.lr": "1e-4..1e-1:log"}, "seeds": 2, "lengths": [], "workers": 1}
    first = attnlab.sweep("study.py", "search", trials=2, **settings)
    more = attnlab.sweep("study.py", "search", trials=3, **settings)
    trials = [row for row in more.runs if row["seed"] == 0]
    assert [row["workdir"] for row in trials[:2]] == [row["workdir"] for row in first.runs[:2]]
    best = min(trials, key=lambda row: row["valid_loss"])["optim.lr"]
    assert len({row["optim.lr"] for row in trials}) == 3
    assert [(row["optim.lr"], row["seed"]) for row in more.runs if row["chosen"]] == [(best, 0), (best, 1)]


@pytest.mark.thorough
def test_groups_go_through_slurm(folder, whole, tmp_path, monkeypatch):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    flags = ["--config=study.py", "--over=optim.lr=0.01", "--seeds=2", "--workdir=cluster", "--slurm=partition=fast"]
    sweep(folder, *flags)
    assert all(
        line in (folder / "submitted").read_text() for line in ("--partition=fast", "--array=0-1", "--gpus-per-node=1")
    )
    expected = [row for row in rows(folder / "whole") if row["optim.lr"] == "0.01"]
    for row, alone in zip(rows(folder / "cluster"), expected, strict=True):
        assert RunDirectory(row["workdir"]).manifest()["compiled"]["members"] == 2
        assert float(row["valid_loss"]) == pytest.approx(float(alone["valid_loss"]), rel=1e-3) and row["loss"]
