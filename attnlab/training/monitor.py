"""What a run writes as it trains, and what a person sees of it: the progress bar, samples, metrics and checkpoints."""

import contextlib
import datetime

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from attnlab.messages import console, say
from attnlab.runs.checkpoints import CheckpointWriter
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.training.board import Board
from configs.metrics import PERCENTAGES
from configs.training import TrainConfig

_SHOWN = ("perplexity", "bits_per_byte", *PERCENTAGES)


class Monitor:
    def __init__(self, directory: RunDirectory, train: TrainConfig, step: int, stack: contextlib.ExitStack) -> None:
        """Forgets what an earlier launch logged after `step`. `stack` closes it."""
        directory.forget_metrics_after(step)
        columns = BarColumn(bar_width=20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2)
        self._directory, self._bar, self._last_step, self._status = directory, stack.enter_context(bar), train.steps, ""
        self._task = bar.add_task("compiling", completed=step, total=train.steps)
        self._board = stack.enter_context(contextlib.closing(Board(directory.path / "tensorboard", step)))
        writer = CheckpointWriter(directory, train.keep_checkpoints, train.select_by)
        self.checkpoints = stack.enter_context(contextlib.closing(writer))

    def progress(self, line: Metrics, seconds_per_step: float, share_of_peak: float) -> None:
        self.checkpoints.check()
        left = datetime.timedelta(seconds=round(seconds_per_step * (self._last_step - line["step"])))
        speed = f"{line['tokens_per_second']:,.0f} tokens/s, {share_of_peak:.0%} of peak FLOP/s"
        self._status = f"loss {line['loss']:.3f}  {speed}  {left} left"
        self._bar.update(self._task, completed=line["step"], description=self._status)

    def log_training(self, line: Metrics) -> None:
        self._log(line)
        if not console.is_terminal:  # A log file gets lines in place of the bar.
            say(f"step {line['step']}/{self._last_step}  {self._status}")

    def validating(self) -> None:
        self._bar.update(self._task, description="validating")

    def log_validation(self, line: Metrics, samples: str) -> None:
        self._log(line)
        scores = "  ".join(f"{name} {line[name]:.2f}" for name in _SHOWN if name in line)
        cut = f"  ({line['truncated']:,} outputs cut at the length limit)" if line.get("truncated") else ""
        say(f"\nValidation at step {line['step']}: loss {line['loss']:.3f}  {scores}{cut}\n{samples}")
        self._board.text("valid/samples", samples, line["step"])

    def _log(self, line: Metrics) -> None:
        self._directory.append_metrics(line)
        for name, value in line.items():
            if isinstance(value, float):
                self._board.scalar(f"{line['split']}/{name}", value, line["step"])
