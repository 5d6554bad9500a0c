"""The live table of a sweep, from its runs' own files, so that it works wherever they train."""

import collections
import contextlib
import datetime
import time
from collections.abc import Callable, Iterator, Sequence

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from attnlab.experiments.results import Result, by_variant
from attnlab.messages import console, printable, say
from attnlab.runs.directory import Metrics, RunDirectory
from configs.metrics import METRICS
from configs.sweeps import Point


@contextlib.contextmanager
def showing(runs: Sequence[tuple[Point, RunDirectory]], metric: str) -> Iterator[Callable[[], None]]:
    """Gives the function that looks again. A log file gets a line for each run that ends, in place of the table."""
    watch = _Watch(runs, metric)
    with (
        Live(console=console, transient=True, auto_refresh=False)
        if console.is_terminal
        else contextlib.nullcontext() as live
    ):

        def tick() -> None:
            ended = watch.look()
            if live:
                live.update(watch.table(), refresh=True)
            elif ended:
                say("\n".join(ended))

        yield tick
        tick()


class _Watch:
    def __init__(self, runs: Sequence[tuple[Point, RunDirectory]], metric: str) -> None:
        self._results, self._metric, self._started = [Result.read(*run) for run in runs], metric, time.monotonic()
        self._changed: dict[int, int] = {}
        self._latest: dict[RunDirectory, Metrics] = {}

    def look(self) -> list[str]:
        """Reads the runs whose files have changed, and says which have ended."""
        lines = []
        for index, before in enumerate(self._results):
            if before.status != "unfinished":
                continue
            changed = 0
            with contextlib.suppress(FileNotFoundError):
                changed += before.directory.path.stat().st_mtime_ns
                changed += (before.directory.path / "metrics.jsonl").stat().st_mtime_ns
            if changed == self._changed.get(index, 0):
                continue
            self._changed[index] = changed
            result = self._results[index] = Result.read(before.point, before.directory)
            self._latest[result.directory] = (result.directory.metrics("train") or [{}])[-1]
            if result.status != "unfinished":
                ended = sum(each.status != "unfinished" for each in self._results)
                outcome = f"failed: {result.error}" if result.error else f"validation {self._score(result)}"
                lines.append(f"[{ended}/{len(self._results)}] {result.point}: {outcome}")
        return lines

    def table(self) -> Table:
        elapsed = datetime.timedelta(seconds=round(time.monotonic() - self._started))
        table = Table(
            "variant", "", "finished", "failed", "training", "best validation", box=None, caption=str(elapsed)
        )
        for variant, runs in by_variant(self._results).items():
            count = collections.Counter(run.status for run in runs)
            latest = [self._latest.get(run.directory) for run in runs if run.status == "unfinished"]
            going = [line for line in latest if line]
            steps = sum(run.point.config.train.steps for run in runs if run.status != "unfinished")
            bar = ProgressBar(
                sum(run.point.config.train.steps for run in runs), steps + sum(line["step"] for line in going), 16
            )
            sign, finished = METRICS[self._metric].sign, [run for run in runs if run.status == "finished"]
            table.add_row(
                Text(printable(str(variant))),
                bar,
                f"{count['finished']}/{len(runs)}",
                Text(str(count["failed"] or ""), "red"),
                f"step {going[0]['step']:,}, loss {going[0]['loss']:.3f}" if going else "",
                self._score(max(finished, key=lambda run: sign * run.valid[self._metric])) if finished else "",
            )
        return table

    def _score(self, result: Result) -> str:
        metric = METRICS[self._metric]
        return f"{metric.title} {result.valid[self._metric]:.{metric.decimals}f}"
