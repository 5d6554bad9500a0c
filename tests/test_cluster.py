"""Two real processes over loopback."""

import contextlib
import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

import attnlab
from attnlab import sharding
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.training.launch import check_launch
from attnlab.training.program import Program
from tests import toys
from tests.processes import ROOT, command

PROC = Path("/proc")


@contextlib.contextmanager
def two_processes(script, *flags, under_slurm=False, second=()):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    processes = []
    for number in (0, 1):
        environment, joining = {}, [f"--coordinator=127.0.0.1:{port}", "--processes=2", f"--process={number}"]
        if under_slurm:
            slurm = {"JOB_ID": 1, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "PROCID": number, "LOCALID": number}
            environment = {f"SLURM_{name}": str(x) for name, x in slurm.items()} | {"JAX_COORDINATOR_PORT": str(port)}
            joining = ["--cluster=slurm"]
        arguments = [sys.executable, ROOT / script, *flags, *joining, *second * number]
        environment = os.environ | environment | {"JAX_NUM_CPU_DEVICES": "1"}
        processes.append(subprocess.Popen(arguments, env=environment, stdout=PIPE, stderr=PIPE, text=True))
    try:
        yield processes
    finally:
        for process in processes:
            with process:
                process.kill()


def finish(processes, status=0):
    outputs = [process.communicate(timeout=150) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), outputs
    return outputs


def wait_for_a_line(workdir, processes):
    lines = len(RunDirectory(workdir).metrics())
    while len(RunDirectory(workdir).metrics()) <= lines:
        assert all(process.poll() is None for process in processes), [each.communicate() for each in processes]
        time.sleep(0.01)


@pytest.fixture(scope="module")
def config(toy_config):
    # Adam would blow the rounding noise of a zero gradient, such as a key bias's, up to a full step.
    return attnlab.make_config(toy_config, {"optim": {"epsilon": 1e-4, "decay_steps": 12}})


@pytest.fixture(scope="module")
def flag(config, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "given.json"
    path.write_text(json.dumps(dataclasses.asdict(config)))
    return f"--config={path}"


@pytest.mark.thorough
def test_a_run_moves_to_two_hosts_and_back_and_equals_one_that_stayed(config, flag, tmp_path):
    stayed, moved = tmp_path / "stayed", tmp_path / "moved"
    attnlab.train(config, stayed)
    attnlab.train(attnlab.make_config(config, {"train.steps": 3}), moved)
    (moved / "computation.json").unlink()  # So that both processes must replay the run together.
    with two_processes("train.py", flag, f"--workdir={moved}", "--config.train.steps=6", "--json") as processes:
        (scores, log), (followers_scores, followers_log) = finish(processes)
    assert "2 x cpu in 2 processes" in log and not followers_scores and "step" not in followers_log
    [expected] = [line for line in RunDirectory(stayed).metrics("valid") if line["step"] == 6]
    assert (expected.pop("split"), expected["examples"]) == ("valid", 11)
    toys.assert_same_scores(json.loads(scores)["valid"], expected)
    attnlab.train(config, moved)
    toys.assert_trees_close(*(checkpoints.restore(RunDirectory(each), 12, "weights") for each in (moved, stayed)))
    assert [line["step"] for line in RunDirectory(moved).metrics("train")] == list(range(1, 13))


def test_eval_under_slurm_counts_every_example_once(trained, tmp_path):
    data = toys.write_pairs(tmp_path / "test", pairs := toys.pairs(11, 5))
    flags = f"--workdir={trained}", f"--data={data}", "--json", f"--output={tmp_path}/hyp", "--batch_tokens=128"
    with two_processes("eval.py", *flags, under_slurm=True) as processes:
        [(scores, _), _] = finish(processes)
    expected, outputs = attnlab.load(trained).evaluate(pairs)
    toys.assert_same_scores(json.loads(scores), expected)
    assert (tmp_path / "hyp").read_text(encoding="utf-8").splitlines() == outputs


def test_a_signal_to_one_process_saves_and_a_death_ends_the_other(flag, tmp_path):
    long = [f"--config.{name}=1e6" for name in ("train.steps", "optim.decay_steps", "train.eval_every")]
    flags = flag, f"--workdir={tmp_path}", *long, "--config.train.checkpoint_every=1e6"
    with two_processes("train.py", *flags) as processes:
        wait_for_a_line(tmp_path, processes)
        processes[1].terminate()
        finish(processes, 128 + signal.SIGTERM)
    assert (saved := checkpoints.saved_steps(RunDirectory(tmp_path))) == [RunDirectory(tmp_path).metrics()[-1]["step"]]
    with two_processes("train.py", *flags) as processes:
        wait_for_a_line(tmp_path, processes)
        processes[1].kill()
        assert "resume from the last checkpoint" in finish(processes[:1], 1)[0][1]
    assert attnlab.load(tmp_path).steps == saved


def test_processes_with_different_settings_are_refused(flag, tmp_path):
    with two_processes("train.py", flag, f"--workdir={tmp_path}", second=("--config.seed=1",)) as processes:
        assert all("have different settings or data" in error for _, error in finish(processes, 2))


def test_each_process_reads_only_its_own_rows(config, text_config, tmp_path, monkeypatch):
    for each in (config, text_config):
        program = Program(check_launch(each, RunDirectory(tmp_path)))
        rows = len(program.batches[0][0].tokens)
        with monkeypatch.context() as patch:
            patch.setattr("jax.device_count", lambda: 6)
            shares = []
            for first in (0, 2, 4):
                patch.setattr(sharding, "own_devices", lambda first=first: slice(first, first + 2))
                shares.append(program.dispatcher([0]).assemble(0, 1).batches[0].tokens[:, 0, 0])
        joined = [row.tolist() for share in shares for row in share.reshape(-1, share.shape[-1])]
        assert joined[:rows] == program.batches[0][0].tokens.tolist() and len(joined) < rows + 6


@pytest.mark.skipif(not PROC.exists(), reason="reads /proc")
def test_by_default_no_socket_is_opened_even_inside_a_slurm_job(flag, tmp_path):
    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "SLURM_PROCID": "0"}
    flags = "--config.train.steps=1e6", "--config.optim.decay_steps=1e6", "--config.train.eval_every=1e6"
    arguments = [sys.executable, ROOT / "train.py", flag, f"--workdir={tmp_path}", *flags]
    with subprocess.Popen(arguments, env=os.environ | slurm | {"SLURM_LOCALID": "0"}, stdin=DEVNULL) as run:
        try:
            wait_for_a_line(tmp_path, [run])
            sockets = {name for name in open_files(run.pid) if name.startswith("socket:")}
        finally:
            run.kill()
    networked = "".join(path.read_text() for kind in ("tcp", "udp") for path in PROC.glob(f"net/{kind}*"))
    assert not [name for name in sockets if f" {name[8:-1]} " in networked]


def open_files(pid):
    for path in (PROC / str(pid) / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield str(path.readlink())


@pytest.mark.parametrize(
    "flags", [["--processes=2"], ["--cluster=mpi"], ["--coordinator=host", "--processes=2", "--process=2"]]
)
def test_incomplete_cluster_flags_are_refused_before_any_connection(flag, flags, tmp_path):
    assert "--c" in command("train.py", flag, f"--workdir={tmp_path}", *flags, status=2)[1]
