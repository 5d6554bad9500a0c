"""Beam 4 beside CTranslate2 on a CPU and `transformers` on a GPU, from text to text, with the same weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import attnlab
from benchmarks import workloads
from benchmarks.harness import Machine, Row, alone, command, timed, train

_BEAM = 4
_SLOTS = 32  # In a row of the shortest bucket.
# Peers stop by another rule, which agrees with ours only without a length penalty. Rounding parts a few outputs, and
# under transformers so does the length limit, which it sets for a whole batch.
_LEAST_AGREEMENT = {"CTranslate2": 0.95, "transformers": 0.5}


def ctranslate2(machine: Machine) -> Iterator[Row]:
    data = {"data.train": "scan", "data.holdout": 64} if machine.toy else {"data.train": "multi30k_tok"}
    config = attnlab.make_config("small", data | {"train": {"steps": 400, "eval_every": 400}, "decode.beam": 1})
    workdir = train(config, "small", machine).path
    command("convert.py", f"--workdir={workdir}", "--to=ctranslate2", f"--output={workdir.with_suffix('.ct2')}")
    for alpha in (0, 1):
        yield _beside(f"beam 4, small, length penalty {alpha}", "CTranslate2", workdir, alpha, 0, "float32")


def transformers(machine: Machine) -> Iterator[Row]:
    # Post-norm, as Marian is. It trains until its outputs are sentences, which end when they should.
    changes = {
        "model.norm": "post",
        "optim.warmup": 200,
        "train": {"steps": 800, "eval_every": 800, "checkpoint_every": 800},
    }
    workdir = train(attnlab.make_config(workloads.base(machine), changes), "marian", machine).path
    for batch in (32, 256):
        precision = "bfloat16" if machine.has_gpu else "float32"
        yield _beside(f"beam 4, base, batches of {batch}", "transformers", workdir, 0, batch, precision)


def _beside(work: str, peer: str, workdir: Path, alpha: float, batch: int, precision: str) -> Row:
    our_seconds, ours, job = alone(_time_ours, workdir, alpha, batch)
    their_seconds, theirs = alone(_time_peer, peer, job, is_peer=True)
    same = np.mean([a == b for a, b in zip(ours, theirs, strict=True)])
    if same < _LEAST_AGREEMENT[peer] and not alpha:
        raise SystemExit(f"Only {same:.0%} of {peer}'s translations are attnlab's.")
    our_speeds, their_speeds = ([len(ours) / each for each in seconds] for seconds in (our_seconds, their_seconds))
    return Row(work, "sentences/s", our_speeds, f"{peer}, {precision}", their_speeds, f"{same:.1%} the same")


def _time_ours(workdir: Path, alpha: float, batch: int) -> tuple[list[float], list[str], dict[str, Any]]:
    import jax

    limit: Any = {"length_ratio": 2, "extra_length": 50, "batch_tokens": batch * _SLOTS}
    run = attnlab.load(workdir, beam=_BEAM, normalization="length", length_penalty=alpha, **limit)
    texts, width = [pair.source for pair in run.examples("test")], run.task.module.config.width
    angles = np.arange(1024)[:, None] * 1e4 ** (-np.arange(0, width, 2) / width)
    positions = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, width).astype(np.float32)
    job = {"workdir": workdir, "config": run.config, "params": jax.device_get(run.params), "positions": positions}
    return *timed(lambda: run.predict(texts)), job | {"texts": texts, "batch": batch or 64}


def _time_peer(peer: str, job: dict[str, Any]) -> tuple[list[float], list[str]]:
    from attnlab.runs.directory import RunDirectory

    vocabulary = RunDirectory(job["workdir"]).vocabulary()
    if peer == "CTranslate2":
        from benchmarks import ctranslate2_peer

        search = ctranslate2_peer.searcher(job | {"export": job["workdir"].with_suffix(".ct2")}, vocabulary)
    else:
        from benchmarks import transformers_peer

        search = transformers_peer.searcher(job["config"], vocabulary, job["params"], job["positions"], job["batch"])
    return timed(lambda: [text.strip() for text in vocabulary.decode(search(vocabulary.encode(job["texts"])))])
