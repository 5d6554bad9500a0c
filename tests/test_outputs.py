"""No output flag replaces a file that a run reads or holds."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import attnlab
from attnlab.cli.outputs import check_outputs
from attnlab.runs.directory import HELD_BY_A_RUN
from attnlab.storage import cache_directory
from configs.errors import UserError
from tests import toys
from tests.processes import command
from tests.test_stored_runs import STORED


@pytest.fixture(scope="module")
def run(trained):
    return attnlab.load(trained)


def refuses(run, path, **options):
    try:
        check_outputs({"output": Path(path)}, run, **options)
    except UserError as error:
        assert "would overwrite" in str(error)
        return True
    return False


def test_eval_leaves_the_runs_corpus_alone(run, trained):
    corpus = Path(run.config.data.train.split(",")[1])
    before = corpus.read_bytes()
    assert "which is an input" in command("eval.py", f"--workdir={trained}", f"--output={corpus}", status=2)[1]
    assert corpus.read_bytes() == before


def test_every_file_of_a_run_is_safe_and_the_users_own_may_be_replaced(run, trained, tmp_path):
    other = shutil.copytree(trained, tmp_path / "other")
    assert {entry.name for entry in other.iterdir()} <= set(HELD_BY_A_RUN)
    assert all(refuses(run, path) for path in other.rglob("*") if path.is_file())
    for path in (other / "hyp.de", other / "lengths.png", tmp_path / "all.de"):  # The last is named like the corpus.
        path.write_text("An earlier output.")
        assert not refuses(run, path)


def test_links_moved_data_sweeps_and_the_cache_are_safe(run, trained, tmp_path):
    corpus = Path(run.config.data.train.split(",")[0])
    (tmp_path / "soft").symlink_to(corpus)
    os.link(trained / "test.jsonl", tmp_path / "hard")
    moved = shutil.copy(corpus, tmp_path)
    sweep = shutil.copytree(STORED.with_name("sweep_format_1") / "sweep", tmp_path / "sweep")
    cached = next(cache_directory().glob("tokens/*/0.tokens"))
    for path in (tmp_path / "soft", tmp_path / "hard", moved, sweep / "sweep.json", sweep / "report.html", cached):
        assert refuses(run, path), path


def test_a_known_sets_file_is_safe(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNLAB_DATA", str(tmp_path))
    (tmp_path / "multi30k").mkdir()
    (tmp_path / "multi30k/val.de.gz").touch()
    assert refuses(run, tmp_path / "multi30k/val.de.gz")


def test_data_in_a_folder_named_like_a_known_set_is_safe(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("multi30k:2/pairs.tsv")
    path.parent.mkdir()
    path.write_text("Hi.\tHallo.\n")
    assert refuses(run, path, data=[str(path)])
    assert not refuses(run, path, data=["multi30k:valid"])


def test_an_earlier_versions_corpus_is_safe_from_another_working_directory(tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    assert refuses(attnlab.load(stored / "run"), stored / "train.tsv")


def test_two_outputs_may_not_share_a_file(run, tmp_path):
    with pytest.raises(UserError, match="--plot and --position_plot name the same file"):
        check_outputs({"plot": tmp_path / "a.png", "position_plot": tmp_path / "." / "a.png"}, run)


def test_attention_does_not_replace_the_file_that_is_standard_input(trained, tmp_path):
    (tmp_path / "in.html").write_text("one two\n")
    before = os.dup(0)
    with (tmp_path / "in.html").open() as file:
        os.dup2(file.fileno(), 0)
    try:
        assert refuses(attnlab.load(trained), tmp_path / "in.html", read=[Path("/dev/stdin")])
    finally:
        os.dup2(before, 0)


@pytest.mark.thorough
def test_a_figure_does_not_replace_an_image_that_a_table_lists(tmp_path):
    for number in range(40):
        Image.fromarray(np.full((4, 4), number, np.uint8)).save(tmp_path / f"{number}.png")
    (tmp_path / "all.csv").write_text("image,caption\n" + "".join(f"{n}.png,grey\n" for n in range(40)))
    changes = {"data": {"train": str(tmp_path / "all.csv"), "image_size": 4, "image_width": 4}, "train.steps": 1}
    model = {"width": 8, "encoder_layers": 1, "filters": 2}
    attnlab.train(attnlab.make_config("fashion_captions", changes | {"model": model}), tmp_path / "run")
    flags = f"--workdir={tmp_path}/run", f"--attention={tmp_path}/7.png"
    assert "which is an input" in command("predict.py", *flags, stdin=f"{tmp_path}/3.png".encode(), status=2)[1]


def test_lengths_on_a_run_that_cannot_be_written_still_succeeds(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    (workdir / "lengths.png").mkdir()  # Permissions would not stop root.
    data = toys.write_pairs(tmp_path / "test", toys.pairs(2))
    scores, messages = command("eval.py", f"--workdir={workdir}", f"--data={data}", "--lengths=4", "--beam=1")
    assert "BLEU" in scores and "give --plot" in messages
