"""The training loop: dispatch steps, then log, save and validate when each is due."""

import collections
import concurrent.futures
import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from attnlab import devices
from attnlab.messages import say
from attnlab.runs.checkpoints import CheckpointWriter
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.tasks.base import Task
from attnlab.training.dispatch import Dispatch, Dispatcher
from attnlab.training.monitor import Monitor
from attnlab.training.state import State, group, hyperparameters, member, to_checkpoint
from attnlab.training.step import make_step


class Diverged(RuntimeError):
    """The loss or its gradient stopped being finite."""


class Loop:
    """Trains one run, as a group of one, from `state` to `train.steps` or an early stop."""

    def __init__(
        self,
        task: Task,
        directory: RunDirectory,
        dispatcher: Dispatcher,
        valid: list[Any],
        state: State,
        after_validation: Callable[[Metrics], None],
    ) -> None:
        self._task, self._directory, self._dispatcher, self._valid = task, directory, dispatcher, valid
        self._after_validation, self._train = after_validation, task.config.train
        self._step = self._saved_step = int(state.step)
        self._state = devices.replicate(group([state]))
        self._hyper = devices.replicate(group([hyperparameters(task.config)]))
        self._window: dict[str, float] = collections.defaultdict(float)  # Sums since the last line of metrics.
        self._clock = time.perf_counter()

    def run(self) -> None:
        train = self._train
        with (
            Monitor.open(self._directory, self._step, train.steps) as self._monitor,
            contextlib.closing(
                CheckpointWriter(self._directory, train.keep_checkpoints, train.select_by)
            ) as self._writer,
        ):
            # A run can be killed between a checkpoint and that step's validation.
            validated = [line["step"] for line in self._directory.metrics("valid")]
            if self._step and self._due(self._step, train.eval_every) and self._step not in validated:
                self._validate(member(self._state, 0))
            if self._step < train.steps and not self._out_of_patience():
                advice = "while training. Raise train.accumulation, which keeps the batch, or lower train.batch_tokens."
                with devices.out_of_memory_advice(advice):
                    self._advance(self._compile())

    def _compile(self) -> dict[int, Any]:
        """The step for each batch shape. One compiles while the next is traced."""
        step = make_step(self._task.loss, self._task.config.optim, self._task.module.constrain)
        with concurrent.futures.ThreadPoolExecutor() as compiler:
            futures = {
                example.shape: compiler.submit(
                    step.lower(*self._arguments(example)).compile, devices.compiler_options()
                )
                for example in self._dispatcher.examples(self._step, self._train.steps)
            }
        return {shape: future.result() for shape, future in futures.items()}

    def _advance(self, compiled: dict[int, Any]) -> None:
        train = self._train
        self._clock = time.perf_counter()
        for dispatch in self._dispatcher.prefetch(self._step, train.steps, self._logs_at):
            self._state, metrics = compiled[dispatch.shape](*self._arguments(dispatch))
            self._absorb(dispatch.end, metrics)
            if self._due(self._step, train.checkpoint_every, train.eval_every):
                state = self._save()
                if self._due(self._step, train.eval_every):
                    self._validate(state)
                    if self._out_of_patience():
                        return
                self._clock = time.perf_counter()

    def _arguments(self, dispatch: Dispatch) -> tuple[Any, ...]:
        return self._state, self._hyper, dispatch.batches, np.int32(dispatch.steps)

    def _absorb(self, end: int, grouped_metrics: Any) -> None:
        metrics = member(grouped_metrics, 0)
        made = int(metrics["updated"].sum())
        self._step += made
        if self._step < end:
            if self._step > self._saved_step:
                self._save()
            kept = f"The checkpoint of step {self._step} holds the last good state. " if self._step else ""
            raise Diverged(
                f"The loss or its gradient is not finite at step {self._step + 1}. {kept}"
                "Start a new run with a lower optim.lr, a longer optim.warmup or an optim.clip_norm."
            )
        previously, self._clock = self._clock, time.perf_counter()
        window = self._window
        for name, values in metrics.items():
            for value in values[:made].tolist():  # In order, so that sums do not depend on where dispatches end.
                window[name] += value
        window["seconds"] += self._clock - previously
        line = {
            "step": self._step,
            "split": "train",
            "loss": window["loss"] / window["tokens"],
            "smoothed_loss": window["objective"] / window["tokens"],
            "lr": float(metrics["lr"][made - 1]),
            "grad_norm": window["grad_norm"] / window["updated"],
            "tokens_per_second": window["tokens"] / window["seconds"],
        }
        self._monitor.progress(line, window["seconds"] / window["updated"])
        if self._logs_at(self._step):
            self._monitor.log_training(line)
            window.clear()

    def _save(self) -> State:
        state, self._saved_step = member(self._state, 0), self._step
        self._writer.save(self._step, **to_checkpoint(state))
        return state

    def _validate(self, state: State) -> None:
        self._monitor.validating()
        weights = devices.replicate(state.weights)
        scores, outputs = self._task.evaluate(weights, self._valid)
        if not np.isfinite(scores["loss"]):
            raise Diverged(
                f"The validation loss is not finite at step {self._step}. Start a new run with a lower optim.lr."
            )
        samples = self._task.samples(weights, self._valid, outputs)
        self._monitor.log_validation({"step": self._step, "split": "valid", **scores}, samples)
        self._after_validation({"step": self._step, **scores})

    def _out_of_patience(self) -> bool:
        best, patience = self._directory.best_step(self._train.select_by), self._train.patience
        since = sum(line["step"] > (best or 0) for line in self._directory.metrics("valid"))
        if patience and since >= patience and self._step < self._train.steps:
            say(f"Stopped early at step {self._step}: validation {self._train.select_by} was best at step {best}.")
            return True
        return False

    def _logs_at(self, step: int) -> bool:
        # Also at each checkpoint, so that a resumed run logs the same lines as an uninterrupted one.
        return self._due(step, self._train.log_every, self._train.checkpoint_every, self._train.eval_every)

    def _due(self, step: int, *intervals: int) -> bool:
        return step == self._train.steps or any(step % interval == 0 for interval in intervals)
