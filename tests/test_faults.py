"""What can go wrong in a long run, each in a real process."""

import dataclasses
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time

import pytest

import attnlab
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError
from tests.processes import Launched, command
from tests.toys import assert_trees_equal

STEPS = 600


@pytest.fixture(scope="module")
def config(text_config):
    model = {"width": 16, "mlp_width": 16, "heads": 2, "dropout": 0.1, "position": "none"}
    train = {"steps": STEPS, "log_every": 5, "checkpoint_every": 10, "eval_every": 100, "keep_checkpoints": 2}
    return attnlab.make_config(text_config, {"model": model, "train": train, "optim.name": "adamw"})


@pytest.fixture(scope="module")
def train(config, tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "given.json"
    path.write_text(json.dumps(dataclasses.asdict(config)))
    return lambda workdir, *flags: Launched("train.py", f"--config={path}", f"--workdir={workdir}", *flags, devices=1)


@pytest.fixture(scope="module")
def whole(train, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    train(workdir).finish()
    return workdir


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def steps_of(workdir):
    return checkpoints.saved_steps(RunDirectory(workdir))


def metrics(workdir):
    return [line | {"tokens_per_second": None} for line in RunDirectory(workdir).metrics()]


def assert_same_end(workdir, whole):
    for item in ("weights", "training"):
        assert_trees_equal(*(checkpoints.restore(RunDirectory(each), STEPS, item) for each in (workdir, whole)))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.thorough
def test_twenty_kills_change_no_bit_and_repeat_no_step(train, whole, tmp_path):
    chance, workdir, during_a_save = random.Random(0), tmp_path / "run", 0
    for turn in range(20):
        before, leftovers = max(steps_of(workdir), default=0), set(workdir.glob("checkpoints/*.partial"))
        run = train(workdir)
        if turn % 4 == 0:  # Somewhere in the start-up, which writes too.
            time.sleep(chance.uniform(0.1, 1.5))
        elif turn % 4 == 1:
            run.frozen_when(lambda: set(workdir.glob("checkpoints/*.partial")) - leftovers)  # noqa: B023
        else:
            run.until(lambda: max(steps_of(workdir), default=0) > before)  # noqa: B023
            time.sleep(chance.uniform(0, 0.08))
        run.signal(signal.SIGKILL).finish(-signal.SIGKILL)
        during_a_save += any(workdir.glob("checkpoints/*.partial"))
        assert max(steps_of(workdir), default=0) >= before
        for step in steps_of(workdir):
            checkpoints.verify(RunDirectory(workdir), step)
    train(workdir).finish()
    assert during_a_save >= 5
    assert_same_end(workdir, whole)
    assert metrics(workdir) == metrics(whole)
    assert not list(workdir.glob("checkpoints/*.*"))


def test_a_signal_saves_the_step_reached_and_says_how_to_resume(train, whole, tmp_path):
    rarely = "--config.train.checkpoint_every=9999", "--config.train.eval_every=9999", "--config.train.log_every=1"
    for number in (signal.SIGTERM, signal.SIGINT):
        lines = len(metrics(tmp_path))
        run = train(tmp_path, *rarely).until(lambda: len(metrics(tmp_path)) > lines)  # noqa: B023
        message = run.signal(number).finish(128 + number)[1].splitlines()[-1]
        last = metrics(tmp_path)[-1]["step"]
        assert message.startswith(f"Saved step {last}.") and "same command to resume" in message
        assert steps_of(tmp_path)[-1] == last < STEPS
    train(tmp_path, *rarely).finish()
    assert_same_end(tmp_path, whole)


def test_a_second_run_is_refused_and_eval_disturbs_nothing(train, config, whole, tmp_path):
    live = train(tmp_path).frozen_when(lambda: steps_of(tmp_path))
    assert "Another process is training" in train(tmp_path).finish(2)[1]
    before = files(tmp_path)
    assert json.loads(command("eval.py", f"--workdir={tmp_path}", "--json", devices=1)[0])["step"] < STEPS
    assert files(tmp_path) == before
    live.signal(signal.SIGCONT)
    while live.process.is_alive():  # Checkpoints are now removed as fast as they can be read.
        assert checkpoints.read_weights(RunDirectory(tmp_path), "last")[1]
    live.finish()
    assert_same_end(tmp_path, whole)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(("damage", "item"), [(flip_a_bit, "weights"), (truncate, "training")])
def test_a_damaged_checkpoint_is_named_passed_over_and_kept(train, whole, copy, damage, item, capsys):
    last = copy / f"checkpoints/{STEPS}"
    damage(max((path for path in (last / item).rglob("d/*") if path.is_file()), key=lambda path: path.stat().st_size))
    damaged = files(last)
    assert attnlab.load(copy, "last").steps == [STEPS - 10]
    assert f"{last} is damaged" in capsys.readouterr().err
    with pytest.raises(UserError, match="does not match its checksum"):
        attnlab.load(copy, STEPS)
    assert re.search(f"{STEPS} is damaged.*Resuming from step {STEPS - 10}", train(copy).finish()[1], re.DOTALL)
    assert files(copy / f"checkpoints/{STEPS}.damaged") == damaged
    assert_same_end(copy, whole)
    assert metrics(copy) == metrics(whole)


def test_with_every_checkpoint_damaged_nothing_starts_afresh(train, copy):
    for path in copy.glob("checkpoints/*/weights/_METADATA"):
        truncate(path)
    before = files(copy)
    assert "no checkpoint that is whole" in train(copy).finish(2)[1]
    assert files(copy) == before


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("spare_bytes", [0, 40_000])
def test_a_full_disk_is_reported_and_the_run_goes_on_once_there_is_room(train, whole, small_disk, spare_bytes):
    workdir = small_disk / "run"
    run = train(workdir, "--config.train.keep_checkpoints=99")
    # Between saves. If the disk fills during one, TensorStore may print a traceback before our message.
    run.frozen_when(lambda: steps_of(workdir) and not any(workdir.glob("checkpoints/*.partial")))
    finished = steps_of(workdir)
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - spare_bytes))
    error = run.signal(signal.SIGCONT).finish(1)[1]
    assert "No space left on device" in error.splitlines()[-1] and "Traceback" not in error
    assert set(finished) <= set(steps_of(workdir))
    (small_disk / "filler").unlink()
    train(workdir).finish()
    assert_same_end(workdir, whole)


def test_a_loss_that_is_not_finite_ends_the_command_with_the_last_good_state(train, tmp_path):
    error = train(tmp_path, "--config.optim.lr=1e9", "--config.optim.warmup=0").finish(1)[1]
    assert steps_of(tmp_path)[-1] == int(re.search(r"not finite at step (\d+)", error)[1]) - 1


def test_a_step_too_large_for_memory_names_the_settings(train, tmp_path):
    flags = "--config.train.batch_tokens=1e6", "--config.model.mlp_width=5e5", "--config.train.accumulation=1"
    assert re.search(r"Out of memory.*train\.accumulation.*train\.batch_tokens", train(tmp_path, *flags).finish(2)[1])


def test_changed_data_a_newer_format_and_others_files_are_refused_untouched(train, config, copy, tmp_path):
    (tmp_path / "changed.txt").write_text("One" + "one two three four five six\n"[3:] * 150)
    before = files(copy)
    assert "data.train does not hold" in train(copy, f"--config.data.train={tmp_path}/changed.txt").finish(2)[1]
    assert "neither an empty directory nor a run" in train(tmp_path).finish(2)[1]
    assert files(copy) == before
    RunDirectory(copy).update_manifest(format_version=99)
    assert "has format 99" in train(copy).finish(2)[1]
    assert "Upgrade attnlab" in command("eval.py", f"--workdir={copy}", status=2)[1]
