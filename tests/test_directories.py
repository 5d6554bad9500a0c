"""Any directory that the file system allows holds a run, and nothing in one is lost or overwritten."""

import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import attnlab
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.runs.finding import between_commas, find_runs
from attnlab.storage import cache_directory
from attnlab.tasks.translation import Translation
from configs.errors import UserError
from tests.processes import command
from tests.toys import assert_trees_equal

# What patterns, URLs, shells, format strings and flags take for syntax, and a byte that is not UTF-8.
AWKWARD = "[]*?{}%#&;:,=~$!'\"\\`|<>()@+ \t\n.-é語\udcff"
names = st.text(
    st.sampled_from(AWKWARD) | st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=12
)
names = names.filter(lambda name: name not in (".", ".."))


@pytest.fixture(scope="module")
def config(text_config):
    model = {"width": 8, "mlp_width": 8, "heads": 2, "position": "none"}
    train = {"steps": 4, "batch_tokens": 32, "checkpoint_every": 2}
    return attnlab.make_config(
        text_config, {"model": model, "train": train, "optim": {"name": "adamw", "decay_steps": 4}}
    )


@pytest.fixture(scope="module")
def plain(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("plain")
    return workdir, attnlab.train(config, workdir)


@hypothesis.given(names)
@hypothesis.example(AWKWARD)
def test_a_checkpoint_is_read_back_under_any_name(name):
    with tempfile.TemporaryDirectory() as parent:
        directory, weights = RunDirectory(Path(parent, name, name)), {"kernel": np.arange(3, dtype=np.float32)}
        with contextlib.closing(checkpoints.CheckpointWriter(directory, 1, "loss")) as writer:
            writer.save(1, weights=weights)
        assert_trees_equal(checkpoints.restore(directory, 1, "weights"), weights)


@pytest.mark.thorough
@hypothesis.settings(max_examples=3, phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate])
@hypothesis.given(parent=names, name=names)
@hypothesis.example(parent=AWKWARD, name=AWKWARD[::-1])
@hypothesis.example(parent="a, b", name="~draft")
def test_runs_train_resume_sweep_and_score_under_any_name(config, plain, parent, name):
    loss = pytest.approx(plain[1]["test"]["loss"], rel=1e-4)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, parent)).mkdir()
        text = shutil.copy(config.data.train, folder / "text.txt")
        given = dataclasses.asdict(attnlab.make_config(config, {"data.train": str(text)}))
        (folder / "given.json").write_text(json.dumps(given))
        (work := folder / "work").mkdir()

        def run(script, *flags):
            return json.loads(command(script, *flags, "--json", cwd=work)[0])

        workdir = "./~" if name == "~" else name
        flags = f"--config={folder}/given.json", f"--workdir={workdir}"
        assert run("train.py", *flags, "--config.train.steps=2")["test"]["step"] == 2
        assert run("train.py", *flags)["test"]["loss"] == loss
        assert run("eval.py", f"--workdir={workdir}", "--lengths=8")["loss"] == loss
        report = run("sweep.py", flags[0], f"--workdir={folder}/sweep {name}", "--seeds=2")
        assert report["runs"][0]["loss"] == loss
        report = run("sweep.py", f"--runs={folder}/sweep {name}/runs/*", f"--workdir=report {name}")
        assert [row["seed"] for row in report["runs"]] == [0, 1]


def test_a_run_trains_and_scores_under_brackets(config, plain, tmp_path):
    workdir = tmp_path / "[2026] thesis" / "exp[1]"
    assert attnlab.train(config, workdir) == plain[1]


def test_runs_are_found_under_brackets_and_commas(plain, tmp_path):
    runs = [shutil.copytree(plain[0], tmp_path / "a, [b]" / name) for name in ("x,1", "y")]
    for flag in (f"{runs[0]},{runs[1]}", f"{runs[0].parent}/*", str(runs[0].parent)):
        assert [run.path for run in find_runs(between_commas(flag), "--runs")] == runs


def test_the_weights_that_were_saved_without_a_joint_index_are_found(plain, tmp_path):
    """As attnlab 0.3 left them under a path with brackets."""
    workdir = shutil.copytree(plain[0], tmp_path / "run")
    for item in workdir.glob("checkpoints/*/*/"):
        (item / "manifest.ocdbt").unlink()
        shutil.rmtree(item / "d")
    for checksums in workdir.glob("checkpoints/*/checksums.json"):
        checksums.unlink()
    assert_trees_equal(attnlab.load(workdir).params, attnlab.load(plain[0]).params)


def test_a_save_that_cannot_be_restored_stops_the_run_at_its_first_checkpoint(config, tmp_path, monkeypatch):
    write = checkpoints._write_item

    def write_nothing_readable(path, tree):
        write(path, tree)
        shutil.rmtree(path / "ocdbt.process_0")
        shutil.rmtree(path / "d")

    monkeypatch.setattr(checkpoints, "_write_item", write_nothing_readable)
    with pytest.raises(OSError, match=r"Cannot save step 2 .*cannot be read back"):
        attnlab.train(config, tmp_path)
    assert not checkpoints.saved_steps(RunDirectory(tmp_path))


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2].ljust(len(x), b"\0"), lambda x: x[: len(x) // 2]])
@pytest.mark.parametrize("pattern", ["tokens/*/1.tokens", "splits/*/slices.npy", "tokenizers/*/tokenizer.json"])
def test_a_damaged_cache_is_built_again(toy_config, tmp_path, monkeypatch, capsys, damage, pattern):
    monkeypatch.setenv("ATTNLAB_CACHE", str(tmp_path))
    data = dataclasses.replace(toy_config.data, valid="")
    tokens = [np.array(side.tokens) for side in Translation.prepare(data).sides]
    [path] = cache_directory().glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert_trees_equal([side.tokens for side in Translation.prepare(data).sides], tokens)
    assert "is damaged" in capsys.readouterr().err


def test_a_test_set_that_was_cut_short_is_not_scored(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    os.truncate(workdir / "test.jsonl", (workdir / "test.jsonl").stat().st_size // 2)
    with pytest.raises(UserError, match=r"test\.jsonl is damaged"):
        attnlab.load(workdir).evaluate()
