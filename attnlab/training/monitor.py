"""What a person sees of training: the progress bar, sample outputs, metrics.jsonl and TensorBoard."""

import contextlib
import datetime
import html
import sys
from collections.abc import Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from attnlab.messages import console, say
from attnlab.runs.directory import Metrics, RunDirectory

# tensorboardX imports PyTorch, wherever that is installed, for one type hint. That would take seconds.
_hides_torch = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
try:
    from tensorboardX import SummaryWriter
finally:
    if _hides_torch:
        del sys.modules["torch"]

_SHOWN = ("perplexity", "bits_per_byte", "bleu", "chrf", "exact_match")


class Monitor:
    def __init__(self, directory: RunDirectory, bar: Progress, board: SummaryWriter, step: int, last_step: int) -> None:
        self._directory, self._bar, self._board, self._last_step = directory, bar, board, last_step
        self._task = bar.add_task("compiling", completed=step, total=last_step)
        self._status = ""

    @classmethod
    @contextlib.contextmanager
    def open(cls, directory: RunDirectory, step: int, last_step: int) -> Iterator["Monitor"]:
        """Forgets what an earlier launch logged after `step`."""
        directory.forget_metrics_after(step)
        columns = BarColumn(bar_width=20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2)
        with bar, SummaryWriter(str(directory.path / "tensorboard"), purge_step=step + 1, flush_secs=10) as board:
            yield cls(directory, bar, board, step, last_step)

    def progress(self, line: Metrics, seconds_per_step: float, share_of_peak: float) -> None:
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
        # TensorBoard renders text as Markdown, except inside <pre>.
        self._board.add_text("valid/samples", f"<pre>{html.escape(samples)}</pre>", line["step"])

    def _log(self, line: Metrics) -> None:
        self._directory.append_metrics(line)
        for name, value in line.items():
            if isinstance(value, float):
                self._board.add_scalar(f"{line['split']}/{name}", value, line["step"])
