"""Orbax checkpoints, with no member or device axis. No other module touches Orbax.

A checkpoint has two items. `weights` is what is scored: the moving average if there is one, else the parameters.
`training` is the rest of what resuming needs. Orbax notices few kinds of damage, so each file has a checksum.
"""

import concurrent.futures
import contextlib
import errno
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from attnlab.messages import say
from attnlab.runs.directory import RunDirectory
from attnlab.storage import CHECKSUMS, file_digest, find_damage, write_checksums
from configs.errors import UserError

_OVERHEAD_BYTES = 2**18  # Of a checkpoint, beyond its arrays.
# What a kill leaves behind of a checkpoint that was being written or removed.
_LEFTOVER = re.compile(r"\d+\.(partial|orbax-checkpoint-tmp).*")


class Damaged(UserError):
    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"The checkpoint {path} is damaged: {why}.")
        self.path = path


def saved_steps(directory: RunDirectory) -> list[int]:
    """Finished checkpoints, oldest first. A checkpoint gets its bare number only when it is complete."""
    return sorted(int(entry.name) for entry in _folder(directory).glob("*") if entry.name.isdecimal())


def verify(directory: RunDirectory, step: int) -> None:
    path = _folder(directory) / str(step)
    if not (path / CHECKSUMS).exists():  # attnlab 0.1 wrote none, so all that can be asked is whether it reads.
        for item in ("weights", "training"):
            restore(directory, step, item)
    elif damage := find_damage(path):
        raise Damaged(path, damage)


def identity(directory: RunDirectory, steps: Sequence[int]) -> list[Any]:
    """Differs whenever the checkpoints of `steps` may hold other values. It reads none of their arrays."""
    paths = [_folder(directory) / str(step) for step in steps]
    # One without checksums is known by where it is.
    return [file_digest(path / CHECKSUMS) if (path / CHECKSUMS).exists() else str(path) for path in paths]


def restore(directory: RunDirectory, step: int, item: str) -> Any:
    """One item, as nested dictionaries of NumPy arrays."""
    path = _folder(directory) / str(step)
    try:
        return _read_item(path / item)
    except MemoryError:
        raise
    except Exception as error:  # Orbax raises nothing narrower.
        raise Damaged(path, f"{item} cannot be read: {' '.join(str(error).split())[:200]}") from error


def choose_steps(directory: RunDirectory, checkpoint: str, without: Collection[int] = ()) -> list[int]:
    """The steps that `final`, `best`, `last`, `average:N` or a step's number stands for."""
    steps = [step for step in saved_steps(directory) if step not in without]
    if not steps:
        raise UserError(f"{directory.path} has no {'checkpoint that is whole' if without else 'checkpoint yet'}.")
    kind, _, count = checkpoint.partition(":")
    if checkpoint == "final" and (last := directory.config().train.average_last):
        return steps[-last:]
    if checkpoint in ("final", "best"):
        return [directory.best_step(directory.config().train.select_by, steps) or steps[-1]]
    if checkpoint == "last":
        return steps[-1:]
    if kind == "average" and count.isdecimal() and 1 <= int(count) <= len(steps):
        return steps[-int(count) :]
    if checkpoint.isdecimal() and int(checkpoint) in steps:
        return [int(checkpoint)]
    raise UserError(
        f"--checkpoint must be final, best, last, average:N with N from 1 to {len(steps)}, or one of the saved steps "
        f"{', '.join(map(str, steps))}; got {checkpoint!r}."
    )


def read_weights(directory: RunDirectory, checkpoint: str) -> tuple[list[int], Any]:
    """The chosen steps, and the mean of their weights. A damaged checkpoint is named and passed over."""
    damaged: set[int] = set()
    while True:
        steps = choose_steps(directory, checkpoint, damaged)
        try:
            for step in steps:
                verify(directory, step)
            return steps, mean_weights(directory, steps)
        except Damaged as error:
            if error.path.exists():  # Otherwise a live run has just removed it.
                if checkpoint.isdecimal():
                    raise
                say(f"{error} Passing over it.")
                damaged.add(int(error.path.name))


def last_whole_step(directory: RunDirectory) -> tuple[int, list[int]]:
    """Where to resume, which is 0 for a new run, and the damaged checkpoints that would have been used."""
    damaged: list[int] = []
    whole: set[int] = set()
    for checkpoint in ("best", "last") if saved_steps(directory) else ():
        while (step := choose_steps(directory, checkpoint, damaged)[0]) not in whole:
            try:
                verify(directory, step)
                whole.add(step)
            except Damaged as error:
                say(f"{error} Passing over it.")
                damaged.append(step)
    return max(whole, default=0), damaged


def set_aside(directory: RunDirectory, step: int) -> None:
    """Keeps a damaged checkpoint under another name, so that its step can be saved again."""
    names = (_folder(directory) / f"{step}.damaged{number or ''}" for number in itertools.count())
    (_folder(directory) / str(step)).rename(next(name for name in names if not name.exists()))


def mean_weights(directory: RunDirectory, steps: Sequence[int]) -> Any:
    weights = restore(directory, steps[0], "weights")
    if len(steps) == 1:
        return weights
    total = jax.tree.map(lambda x: x.astype(np.float64), weights)
    for step in steps[1:]:
        total = jax.tree.map(np.add, total, restore(directory, step, "weights"))
    return jax.tree.map(lambda x: (x / len(steps)).astype(np.float32), total)


class CheckpointWriter:
    """Saves in the background, and keeps the latest and the best. Its opener must hold the directory's lock."""

    def __init__(self, directory: RunDirectory, keep: int, select_by: str) -> None:
        self._directory, self._keep, self._select_by = directory, keep, select_by
        self._has_read_back = False
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._saving = self._thread.submit(self._remove_leftovers)

    def save(self, step: int, **items: Any) -> None:
        self._saving.result()
        # Chosen now, while the checkpoints that have been validated are all on disk.
        earlier = saved_steps(self._directory)
        kept = {*[*earlier, step][-self._keep :], self._directory.best_step(self._select_by, earlier)}
        self._saving = self._thread.submit(self._write, step, items, [each for each in earlier if each not in kept])

    def check(self) -> None:
        """Raises if a save has failed."""
        if self._saving.done():
            self._saving.result()

    def close(self) -> None:
        """Waits for the last save, and raises if it failed."""
        self._thread.shutdown()
        self._saving.result()

    def _write(self, step: int, items: dict[str, Any], outdated: list[int]) -> None:
        folder = _folder(self._directory)
        partial = folder / f"{step}.partial"
        try:
            partial.mkdir(parents=True)
            # Asked first, because Orbax fails noisily. A file system that does not know its size gives a total of 0.
            disk = shutil.disk_usage(partial)
            if disk.total and disk.free < _OVERHEAD_BYTES + sum(np.asarray(x).nbytes for x in jax.tree.leaves(items)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            for name, tree in items.items():
                _write_item(partial / name, tree)
                if not self._has_read_back:  # So that a run which cannot be saved stops now, and not at its end.
                    _require_readable(partial / name, tree)
            self._has_read_back = True
            write_checksums(partial)
            # Or a power cut could leave the name without the bytes.
            for path in filter(Path.is_file, partial.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        except (OSError, ValueError) as error:
            self._remove_leftovers()
            # TensorStore reports a full disk as a ValueError, with hundreds of characters around the cause.
            known = (os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
            cause = next((text for text in known if text in str(error)), str(error)[:300])
            raise OSError(
                f"Cannot save step {step} in {folder}: {cause}. The earlier checkpoints are whole."
            ) from error
        partial.rename(folder / str(step))
        for each in outdated:
            shutil.rmtree((folder / str(each)).rename(folder / f"{each}.partial"))

    def _remove_leftovers(self) -> None:
        for entry in _folder(self._directory).glob("*"):
            if _LEFTOVER.fullmatch(entry.name):
                shutil.rmtree(entry)


def _write_item(path: Path, tree: Any) -> None:
    with _checkpointer() as writer, _plain_name() as link:
        link.symlink_to(path.parent)
        writer.save(link / path.name, tree)


def _read_item(path: Path) -> Any:
    with _checkpointer() as reader, _plain_name() as links:
        links.mkdir()
        entries = list(path.iterdir())
        # Under a path with brackets, attnlab 0.3 never wrote the joint index. That of its one process is whole.
        if not (path / "manifest.ocdbt").exists():
            entries += path.glob("ocdbt.process_0/*")
        for entry in entries:
            (links / entry.name).symlink_to(entry)
        return reader.restore(links)


def _require_readable(path: Path, tree: Any) -> None:
    try:
        restored = _read_item(path)
        pairs = zip(jax.tree.leaves(restored), jax.tree.leaves(tree), strict=True)
        is_same = all(np.array_equal(read, written, equal_nan=True) for read, written in pairs)
    except MemoryError:
        raise
    except Exception as error:  # Orbax raises nothing narrower.
        raise OSError(f"what was written cannot be read back: {' '.join(str(error).split())}") from error
    if not is_same:
        raise OSError("what was written reads back with other values")


@contextlib.contextmanager
def _plain_name() -> Iterator[Path]:
    """A free path to link from. Orbax would take the user's own path for a pattern, and TensorStore for a URL."""
    with tempfile.TemporaryDirectory(prefix="attnlab") as folder:
        yield Path(folder, "checkpoint")


def _checkpointer() -> Any:
    """For this process alone. Every process has all the weights, so Orbax need not wait for the others."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(index, {index}, barrier_sync_key_prefix=f"process_{index}")
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _folder(directory: RunDirectory) -> Path:
    return directory.path / "checkpoints"
