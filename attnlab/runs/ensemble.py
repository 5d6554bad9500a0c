"""Several runs, used as one."""

import functools
import math
import shlex
from collections.abc import Sequence
from typing import Any

from attnlab.messages import say
from attnlab.runs.directory import RunDirectory
from attnlab.runs.finding import Names, find_runs, listed
from attnlab.runs.run import Run, load
from attnlab.storage import user_path
from attnlab.sweep_files import SWEEP_FILE, read_sweep_file
from attnlab.tasks.writing import Writing
from configs.data import INPUT_FORM
from configs.errors import UserError, unknown
from configs.paths import values
from model.ensemble import Ensemble

_SHARED = ("task", "data.source_prefix", *INPUT_FORM)


class EnsembleRun(Run):
    """Its config, and so its `decode` settings, are those of its first member."""

    def __init__(self, members: Sequence[Run]) -> None:
        first, self.members = members[0], members
        if not isinstance(first.task, Writing):
            raise UserError(f"An ensemble needs a task that writes text, and this is task={first.config.task}.")
        for other in members[1:]:
            if problem := _difference(first, other):
                raise UserError(f"{first.directory.path} and {other.directory.path} make no ensemble: {problem}.")
        self.directory, self.config, self.vocabulary = first.directory, first.config, first.vocabulary
        self.steps, self.module = first.steps, Ensemble(tuple(member.task.module for member in members))
        self.task = first.task.with_module(self.module)
        self.params = {f"members_{index}": member.params for index, member in enumerate(members)}

    @property
    def directories(self) -> list[RunDirectory]:
        return [member.directory for member in self.members]

    def examples(self, split: str) -> list[Any]:
        """Only if all held out the same. Otherwise one member may have trained on another's test set."""
        if len({repr(each.examples(split)) for each in self.directories}) > 1:
            raise UserError(f"These runs have different {split} sets. Name data that none trained on, with --data.")
        return super().examples(split)

    def _which(self) -> dict[str, Any]:
        return {"members": [{"workdir": str(each.directory.path)} | each._which() for each in self.members]}

    @functools.cached_property
    def _code_change(self) -> dict[str, Any]:
        changed = {
            str(run.directory.path): run._code_change["code_changed"] for run in self.members if run._code_change
        }
        return {"code_changed": changed} if changed else {}

    def _alone(self) -> None:
        raise UserError("Each member of an ensemble has its own attention and positions. Open one by itself.")


def ensemble(runs: Names, checkpoint: str | int = "final", *, variant: str | None = None, **options: Any) -> Run:
    """Opens runs as one model, which gives each token the mean of their probabilities.

    `runs` are paths or patterns. A sweep's directory stands for the seeds that it chose on validation, of `variant` if
    it has several. The other arguments are those of `load`.
    """
    names = listed(runs)
    if variant is not None and not any(map(_is_sweep, names)):
        raise UserError("--variant applies only where --ensemble names a sweep's directory.")
    paths = [path for name in names for path in (_chosen(name, variant) if _is_sweep(name) else [name])]
    directories = find_runs(paths, "--ensemble")
    say("\n  ".join([f"An ensemble of {len(directories)}:", *(str(each.path) for each in directories)]))
    return EnsembleRun([load(each.path, checkpoint, **options) for each in directories])


def _is_sweep(name: str) -> bool:
    return (user_path(name) / SWEEP_FILE).is_file()


def _chosen(name: str, variant: str | None) -> list[str]:
    folder = user_path(name)
    stored = read_sweep_file(folder / SWEEP_FILE)
    if not stored.get("sweep"):
        raise UserError(f"{folder} holds only a report. Give the runs themselves to --ensemble.")
    if not (chosen := stored.get("chosen")):
        again = shlex.join(["attnlab-sweep", f"--workdir={folder}"])
        raise UserError(f"{folder} lists no chosen runs. Finish the sweep, or renew its report: {again}")
    if variant is None and len(chosen) > 1:
        raise UserError(f"{folder} has several variants. Name one with --variant: {'; '.join(chosen)}.")
    if variant is not None and variant not in chosen:
        raise unknown("variant", variant, chosen)
    return [str(folder / path) for path in chosen[variant or next(iter(chosen))]]


def _difference(first: Any, other: Any) -> str | None:
    ours, theirs = values(first.config), values(other.config)
    if path := next((path for path in _SHARED if ours.get(path) != theirs.get(path)), None):
        return f"they differ in {path}"
    if first.vocabulary != other.vocabulary:
        return "their tokenisers differ. Train one with the other's tokenizer.json as data.tokenizer"
    if ours["data.max_length"] > theirs["data.max_length"] and math.isfinite(other.task.max_target):
        return "the first has a data.max_length that the other's positions may not reach. Put the other first"
    if first.task.inference.carries != other.task.inference.carries:
        return "one reads a text in windows, and the other carries its state through it"
    return None
