"""One run of a group, as the host sees it: its metrics, checkpoints and validations, and whether it goes on."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from attnlab import cluster, sharding
from attnlab.messages import say
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.tasks.base import Task
from attnlab.training.launch import Launch
from attnlab.training.monitor import Monitor
from attnlab.training.state import State, to_checkpoint


class Timing(NamedTuple):
    seconds: float  # That a dispatch took.
    members: int  # That shared them.
    step_at_peak: float  # The seconds that a step of the group would take at the devices' peak FLOP/s.


class Member:
    """Of several processes, only the leader has a monitor. It decides whatever depends on the run's files."""

    def __init__(self, launch: Launch, task: Task, after_validation: Callable[[RunDirectory], None]) -> None:
        self.task, self.directory, self.step = task, launch.directory, launch.step
        self.validated: dict[int, Metrics] = {}  # In this launch, by step.
        self.diverged: str | None = None  # What went wrong, and what to do.
        self._train, self._valid = launch.config.train, launch.corpus.examples["valid"]
        self._after_validation, self._saved_step, self._stopped_early = after_validation, launch.step, False
        self._window: dict[str, float] = collections.defaultdict(float)  # Sums since the last line of metrics.
        self._monitor: Monitor | None = None

    @property
    def is_active(self) -> bool:
        return self.step < self._train.steps and not self.diverged and not self._stopped_early

    def open(self, state: State, stack: contextlib.ExitStack) -> None:
        if cluster.is_leader():
            self._monitor = Monitor(self.directory, self._train, self.step, stack)
        # A run can be killed between a checkpoint and that step's validation. A fine-tune shows where it starts from.
        if self._train.validates_at(self.step) if self.step else self._train.init_from:
            lines = self.directory.metrics("valid") if self._monitor else []
            if cluster.leaders(all(line["step"] != self.step for line in lines)):
                self.validate(state)
        self._check_patience()

    def absorb(self, end: int, metrics: Any, timing: Timing, state: Callable[[], State], is_last: bool) -> None:
        """Takes in a dispatch that should have reached step `end`. It logs and saves if that is due, or `is_last`."""
        made = int(metrics["updated"].sum())
        self.step += made
        if self.step == end and self._monitor:
            self._log(self._monitor, metrics, timing, is_last or self._train.logs_at(end))
        is_due = is_last or self.step < end or self._train.saves_at(end)
        if is_due and self._monitor and self.step > self._saved_step:
            self._monitor.checkpoints.save(self.step, **to_checkpoint(state()))
            self._saved_step = self.step
        if self.step < end:
            kept = f"The checkpoint of step {self.step} holds the last good state. " if self.step else ""
            self._diverge(
                f"The loss or its gradient is not finite at step {self.step + 1}. {kept}"
                "Start a new run with a lower optim.lr, a longer optim.warmup or an optim.clip_norm."
            )

    def finish_with(self, state: State) -> None:
        """Takes in a model that was counted, unless an earlier launch did."""
        if self.is_active:
            self.step = self._train.steps
            if self._monitor:
                self._monitor.checkpoints.save(self.step, **to_checkpoint(state))
            self.validate(state)

    def validate(self, state: State) -> None:
        if self._monitor:
            self._monitor.validating()
        weights = sharding.replicate(state.weights)
        scores, outputs = self.task.evaluate(weights, self._valid)
        if not np.isfinite(scores["loss"]):
            advice = "Start a new run with a lower optim.lr." if self.step else "The parent's weights give that."
            self._diverge(f"The validation loss is not finite at step {self.step}. {advice}")
            return
        samples = self.task.samples(weights, self._valid, outputs)
        self.validated[self.step] = {"step": self.step, **scores}
        if self._monitor:
            self._monitor.log_validation({"step": self.step, "split": "valid", **scores}, samples)
            self._after_validation(self.directory)
        self._check_patience()

    def _log(self, monitor: Monitor, metrics: Any, timing: Timing, is_due: bool) -> None:
        window, made = self._window, int(metrics["updated"].sum())
        for name, values in metrics.items():
            for value in values[:made].tolist():  # In order, so that sums do not depend on where dispatches end.
                window[name] += value
        window["seconds"] += timing.seconds
        line = {
            "step": self.step,
            "split": "train",
            "loss": window["loss"] / window["predictions"],
            "smoothed_loss": window["objective"] / window["predictions"],
            "lr": float(metrics["lr"][made - 1]),
            "grad_norm": window["grad_norm"] / window["updated"],
            "tokens_per_second": window["tokens"] / window["seconds"],
        } | ({"members": timing.members} if timing.members > 1 else {})
        seconds_per_step = window["seconds"] / window["updated"]
        monitor.progress(line, seconds_per_step, timing.step_at_peak / seconds_per_step)
        if is_due:
            monitor.log_training(line)
            window.clear()

    def _check_patience(self) -> None:
        if self.is_active and cluster.leaders(bool(self._monitor) and self.directory.is_out_of_patience(self._train)):
            best = self.directory.best_step(self._train.select_by)
            say(f"Stopped early at step {self.step}: validation {self._train.select_by} was best at step {best}.")
            self._stopped_early = True

    def _diverge(self, message: str) -> None:
        self.diverged = message
        if self._monitor:
            self.directory.update_manifest(diverged=message)
