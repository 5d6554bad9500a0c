"""Orbax checkpoints, with no member or device axis. No other module touches Orbax.

A checkpoint has two items. `weights` is what is scored: the moving average if there is one, else the parameters.
`training` is the rest of what resuming needs.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from attnlab.runs.directory import RunDirectory
from configs.errors import UserError


def saved_steps(directory: RunDirectory) -> list[int]:
    """Finished checkpoints, oldest first. Orbax gives a checkpoint its bare number only when it is complete."""
    return sorted(int(entry.name) for entry in _folder(directory).glob("*") if entry.name.isdecimal())


def restore(directory: RunDirectory, step: int, item: str) -> Any:
    """One item, as nested dictionaries of NumPy arrays."""
    path = _folder(directory) / str(step) / item
    try:
        with ocp.PyTreeCheckpointer() as reader:
            return reader.restore(path)
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read the checkpoint {path}: {str(error)[:300]}") from error


def choose_steps(directory: RunDirectory, checkpoint: str) -> list[int]:
    """The steps that `best`, `last`, `average:N` or a step's number stands for."""
    steps = saved_steps(directory)
    if not steps:
        raise UserError(f"{directory.path} has no checkpoint yet.")
    kind, _, count = checkpoint.partition(":")
    if checkpoint == "best":
        return [directory.best_step(directory.config().train.select_by, steps) or steps[-1]]
    if checkpoint == "last":
        return steps[-1:]
    if kind == "average" and count.isdecimal() and 1 <= int(count) <= len(steps):
        return steps[-int(count) :]
    if checkpoint.isdecimal() and int(checkpoint) in steps:
        return [int(checkpoint)]
    raise UserError(
        f"--checkpoint must be best, last, average:N with N from 1 to {len(steps)}, or one of the saved steps "
        f"{', '.join(map(str, steps))}; got {checkpoint!r}."
    )


def mean_weights(directory: RunDirectory, steps: Sequence[int]) -> Any:
    weights = restore(directory, steps[0], "weights")
    if len(steps) == 1:
        return weights
    total = jax.tree.map(lambda x: x.astype(np.float64), weights)
    for step in steps[1:]:
        total = jax.tree.map(np.add, total, restore(directory, step, "weights"))
    return jax.tree.map(lambda x: (x / len(steps)).astype(np.float32), total)


@dataclasses.dataclass
class _LatestAndBest(ocp.checkpoint_managers.PreservationPolicy):
    """Orbax's own policies want a score when saving, but a checkpoint is saved before its validation can fail."""

    latest: int
    best_among: Callable[[list[int]], int | None]

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> Sequence[bool]:
        steps = [checkpoint.step for checkpoint in checkpoints]
        kept = {*sorted(steps)[-self.latest :], self.best_among(steps)}
        return [step in kept for step in steps]


class CheckpointWriter:
    """Saves in the background. Only the holder of the directory's lock may open one."""

    def __init__(self, directory: RunDirectory, keep: int, select_by: str) -> None:
        options = ocp.CheckpointManagerOptions(
            preservation_policy=_LatestAndBest(keep, lambda steps: directory.best_step(select_by, steps)),
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(_folder(directory), options=options)

    def save(self, step: int, **items: Any) -> None:
        arguments = ocp.args.Composite(**{name: ocp.args.PyTreeSave(tree) for name, tree in items.items()})
        self._manager.save(step, args=arguments, force=True)

    def close(self) -> None:
        """Waits for the last save, and raises if it failed."""
        try:
            self._manager.wait_until_finished()
        finally:
            self._manager.close()


def _folder(directory: RunDirectory) -> Path:
    return directory.path / "checkpoints"
