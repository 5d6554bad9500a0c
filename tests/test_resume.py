import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import attnlab
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.tasks.inference import Inference
from attnlab.tasks.translation import Translation
from configs.errors import UserError
from tests import toys
from tests.processes import command
from tests.toys import assert_trees_close, assert_trees_equal


@pytest.fixture(scope="module")
def uninterrupted(toy_config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("uninterrupted")
    attnlab.train(toy_config, workdir)
    return workdir


@pytest.fixture
def copy(uninterrupted, tmp_path):
    return shutil.copytree(uninterrupted, tmp_path / "copy")


def checkpoint(workdir, step=12):
    return [checkpoints.restore(RunDirectory(workdir), step, item) for item in ("weights", "training")]


def metrics(workdir, split=None):
    return [line | {"tokens_per_second": None} for line in RunDirectory(workdir).metrics(split)]


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file() and path.name != ".lock"}


def config_flag(config, folder):
    (folder / "given.json").write_text(json.dumps(dataclasses.asdict(config)))
    return f"--config={folder / 'given.json'}"


def test_stopping_in_warm_up_and_at_an_epochs_end_changes_no_bit(toy_config, uninterrupted, tmp_path):
    corpus = Translation.prepare(toy_config.data)
    epoch = Translation(
        toy_config, corpus.vocabulary, corpus.facts, attnlab.load(uninterrupted).module.compute
    ).batches(corpus)
    assert epoch.steps_per_epoch == 5 < toy_config.optim.warmup
    for steps in (3, 5, 12):
        attnlab.train(attnlab.make_config(toy_config, {"train.steps": steps, "optim.decay_steps": 12}), tmp_path)
    assert_trees_equal(checkpoint(tmp_path), checkpoint(uninterrupted))
    assert metrics(tmp_path, "train") == metrics(uninterrupted, "train")
    assert [each["step"] for each in RunDirectory(tmp_path).manifest()["resumes"]] == [3, 5]


def test_a_half_written_checkpoint_and_line_are_done_again(toy_config, uninterrupted, copy):
    (copy / "checkpoints/12").rename(copy / "checkpoints/12.orbax-checkpoint-tmp")
    shutil.rmtree(copy / "checkpoints/12.orbax-checkpoint-tmp/weights")
    (copy / "metrics.jsonl").write_bytes((copy / "metrics.jsonl").read_bytes()[:-20])
    assert attnlab.load(copy, "last").steps == [10]
    attnlab.train(toy_config, copy)
    assert_trees_equal(checkpoint(copy), checkpoint(uninterrupted))
    assert metrics(copy) == metrics(uninterrupted)


def test_running_out_of_memory_in_validation_keeps_that_steps_checkpoint(
    toy_config, uninterrupted, tmp_path, monkeypatch
):
    def exhausted(*_, **__):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"Out of memory.*decode\.batch_tokens"):
        patch.setattr(Inference, "_search_batch", exhausted)
        attnlab.train(toy_config, tmp_path)
    assert checkpoints.saved_steps(RunDirectory(tmp_path)) == [5, 6]
    attnlab.train(toy_config, tmp_path)
    assert metrics(tmp_path) == metrics(uninterrupted)


def test_one_device_equals_four_and_a_run_moves_between_counts(toy_config, tmp_path):
    # Adam would blow the rounding noise of a zero gradient, such as a key bias's, up to a full step.
    flags = [config_flag(attnlab.make_config(toy_config, {"optim": {"epsilon": 1e-4, "decay_steps": 12}}), tmp_path)]
    one, four = tmp_path / "one", tmp_path / "four"
    assert "1 x cpu" in command("train.py", *flags, f"--workdir={one}", devices=1)[1]
    assert "4 x cpu" in command("train.py", *flags, f"--workdir={four}", "--config.train.steps=6", devices=4)[1]
    assert_trees_close(checkpoint(four, 6), checkpoint(one, 6))
    moved = shutil.copytree(four, tmp_path / "moved")
    command("train.py", *flags, f"--workdir={moved}", devices=1)
    attnlab.train(attnlab.make_config(tmp_path / "given.json"), four)
    for workdir in (moved, four):
        assert_trees_close(checkpoint(workdir), checkpoint(one))
        assert [line["loss"] for line in metrics(workdir)] == pytest.approx(
            [line["loss"] for line in metrics(one)], 1e-5
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"optim.lr": 0.014}, r"optim\.lr was 0\.01 and is now 0\.014"),
        ({"model.position": "learned", "data.vocab_size": 300}, r"data\.vocab_size was .*model\.position was"),
        ({"train.steps": 13}, r"past optim\.decay_steps=12.*train\.init_from"),
        ({"train.steps": 13, "optim.decay_steps": 13}, r"optim\.decay_steps was 12"),
        ({"train.steps": 11}, "already reached step 12"),
        ({"data.valid": ""}, r"data\.valid does not hold what it did"),
    ],
)
def test_a_change_that_would_alter_the_run_is_refused_and_touches_nothing(toy_config, copy, changes, message):
    before = contents(copy)
    with pytest.raises(UserError, match=message):
        attnlab.train(attnlab.make_config(toy_config, changes), copy)
    assert contents(copy) == before


def test_data_may_move_but_not_change(toy_config, copy, tmp_path):
    moved = {"data.train": toys.write_pairs(tmp_path / "moved", toys.pairs(90)), "train.log_every": 3, "decode.beam": 1}
    assert attnlab.train(attnlab.make_config(toy_config, moved), copy)["valid"]["step"] == 12
    assert attnlab.load(copy).config.decode.beam == 1
    toys.write_pairs(tmp_path / "moved", toys.pairs(89))
    with pytest.raises(UserError, match=r"data\.train does not hold what it did"):
        attnlab.train(attnlab.make_config(toy_config, moved), copy)


def test_a_new_run_can_start_from_anothers_weights(toy_config, trained, tmp_path):
    continued = attnlab.make_config(toy_config, {"train.init_from": str(trained), "optim.lr": 1e-4})
    assert attnlab.train(continued, tmp_path / "a")["valid"]["exact_match"] > 70
    with pytest.raises(UserError, match=r"train\.init_from: .*mlp/hidden/bias is \(48,\)"):
        attnlab.train(attnlab.make_config(continued, {"model.mlp_width": 8}), tmp_path / "b")


def test_a_directory_in_use_or_with_other_files_is_left_alone(toy_config, copy, tmp_path):
    with RunDirectory(copy).locked():
        assert (
            "Another process" in command("train.py", f"--config={copy}/config.json", f"--workdir={copy}", status=2)[1]
        )
    for name in ("config.json", "run.json"):
        (folder := tmp_path / Path(name).stem).mkdir()
        (folder / name).write_text("{}")
        with pytest.raises(UserError, match=r"neither an empty directory nor a run|not written by attnlab"):
            attnlab.train(toy_config, folder)
        assert contents(folder) == {folder / name: b"{}"}
