"""Training beside PyTorch, in real target tokens a second. attnlab runs as its commands, timed by its own metrics."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from attnlab.runs.directory import RunDirectory
from benchmarks import workloads
from benchmarks.harness import Machine, Row, alone, command, flags_for, require_learning, train
from configs.schema import Config

_MEMBERS = 8
PEERS: dict[str, dict[str, Any]] = {
    "eager float32": {"packed": False, "compile_mode": None, "bfloat16": False},
    "eager bfloat16": {"packed": False, "compile_mode": None, "bfloat16": True},
    "compiled float32": {"packed": True, "compile_mode": "default", "bfloat16": False},
    "compiled": {"packed": True, "compile_mode": "default", "bfloat16": True},
    "CUDA graphs": {"packed": True, "compile_mode": "reduce-overhead", "bfloat16": True},
}


def tiny(machine: Machine) -> Iterator[Row]:
    config = workloads.tiny(machine)
    peers = ["CUDA graphs"] if machine.has_gpu else ["eager float32", "eager bfloat16", "compiled float32"]
    yield (row := _beside("train Tiny", config, peers, machine))
    if machine.has_gpu or machine.toy:
        workdir = machine.scratch / "members"
        command("sweep.py", *flags_for(config, workdir, machine), f"--seeds={_MEMBERS}", f"--group_size={_MEMBERS}")
        each = [speeds_of("a member", RunDirectory(run).metrics("train")) for run in workdir.glob("runs/*")]
        yield row._replace(work=f"train Tiny, {_MEMBERS} members", ours=np.sum(each, axis=0).tolist())


def base(machine: Machine) -> Iterator[Row]:
    yield _beside("train base", workloads.base(machine), ["compiled"], machine)


def language_model(machine: Machine) -> Iterator[Row]:
    yield _beside("train a 124M language model", workloads.gpt2(machine), ["compiled"], machine)


def lstm(machine: Machine) -> Iterator[Row]:
    peers = ["eager float32", "eager bfloat16"]
    for size in ("small", "medium"):
        yield _beside(f"train ptb_lstm_{size}", workloads.lstm(size, machine), peers, machine)


def _beside(work: str, config: Config, peers: Sequence[str], machine: Machine) -> Row:
    """Against the fastest of `peers`."""
    ours = speeds_of("attnlab", train(config, work.replace(" ", "_"), machine).metrics("train"))
    theirs = {peer: alone(_time_peer, config, peer, is_peer=True) for peer in peers}
    speeds = {peer: speeds_of(peer, windows) for peer, windows in theirs.items() if windows}
    best = max(speeds, key=lambda peer: statistics.median(speeds[peer]))
    others = (
        f"{peer} {statistics.median(speeds[peer]):,.0f}" if peer in speeds else f"{peer} left out: no hardware for it"
        for peer in peers
        if peer != best
    )
    return Row(work, "tokens/s", ours, f"PyTorch, {best}", speeds[best], "; ".join(others))


def _time_peer(config: Config, peer: str) -> list[dict[str, float]]:
    from benchmarks import torch_peer

    if peer == "eager bfloat16" and not torch_peer.has_bfloat16():
        return []
    return torch_peer.train(config, **PEERS[peer])


def speeds_of(contender: str, windows: list[dict[str, float]]) -> list[float]:
    require_learning(contender, windows[0]["smoothed_loss"], windows[-1]["smoothed_loss"])
    return [window["tokens_per_second"] for window in windows[workloads.WARM_UP_WINDOWS :]]
