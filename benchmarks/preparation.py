"""The time and memory of preparing a corpus of WMT's size, and of a tenth of that."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Machine, Row, alone

_SHARD_PAIRS = 450_000
_WORDS = 3_000_000  # Of which 4.5M pairs use over two million, about as WMT's two languages do.


def preparation(machine: Machine) -> Iterator[Row]:
    """`train.py --dry_run` from an empty cache: holding out, BPE of 37,000 tokens, tokenising and packing."""
    pairs = 2000 if machine.toy else _SHARD_PAIRS
    alone(_write_shards, machine.scratch, pairs)
    for name, count in (("part-0", pairs), ("part-*", 10 * pairs)):
        data = ",".join(str(machine.scratch / f"{name}.{side}") for side in ("source", "target"))
        arguments = [
            sys.executable,
            str(ROOT / "train.py"),
            "--config=base",
            f"--config.data.train={data}",
            "--dry_run",
        ]
        environment, started = (
            os.environ | {"ATTNLAB_CACHE": str(machine.scratch / f"cache_{count}")},
            time.perf_counter(),
        )
        _, status, usage = os.wait4(subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise SystemExit("Preparing the data failed.")
        memory = f"at most {usage.ru_maxrss * 1024 / 1e9:.2f} GB resident"
        yield Row(f"prepare {count:,} pairs", "s", [time.perf_counter() - started], note=memory)


def _write_shards(folder: Path, pairs: int) -> None:
    """Made-up words under Zipf's law, 25 to a sentence on average. Rarer ones are longer."""
    random = np.random.default_rng(0)
    syllables = np.array([first + second for first in "bcdfghklmnprstvwz" for second in "aeiouä"], object)
    words = syllables[np.arange(_WORDS) % len(syllables)]
    for least_rank in (len(syllables) // 2, 300, 5000, 100_000):
        words[least_rank:] += syllables[random.integers(len(syllables), size=_WORDS - least_rank)]
    cumulative = np.cumsum(np.arange(1, _WORDS + 1) ** -1.1)
    for shard in range(10):
        lengths = np.clip(random.gamma(3, 8.3, pairs), 1, 80).astype(int)
        for side in ("source", "target"):
            text = words[np.searchsorted(cumulative, random.uniform(0, cumulative[-1], lengths.sum()))]
            text[lengths.cumsum() - 1] += "\n"
            (folder / f"part-{shard}.{side}").write_text(" ".join(text).replace("\n ", "\n"), encoding="utf-8")
