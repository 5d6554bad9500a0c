"""A trained run, loaded for use."""

import os
from collections.abc import Iterable
from typing import Any

import flax.linen as nn

from attnlab import devices
from attnlab.data.sources import Pair, Source, open_source
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.tasks import TASKS
from attnlab.tasks.translation import Evaluation, Score
from configs.errors import UserError
from configs.paths import override

_WERE_CUT = "were cut at the limit set by decode.length_ratio and decode.extra_length, or by the positional encoding."


class Run:
    """A model with its weights and tokeniser. `attnlab.load` makes one."""

    def __init__(self, directory: RunDirectory, steps: list[int], task: Any) -> None:
        self.directory, self.steps, self._task = directory, steps, task
        self.config, self.vocabulary = task.config, task.vocabulary
        self.module: nn.Module = task.module
        self.params = devices.replicate(checkpoints.mean_weights(directory, steps))

    def predict(self, texts: Iterable[str], *, first_line: int = 1) -> list[str]:
        """One translation for each text, in order. Messages number the texts from `first_line`."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts, not one text.")
        predictions = self._task.predict(self.params, list(texts), first_line)
        if cut := [number for number, prediction in enumerate(predictions, first_line) if prediction.cut]:
            say(f"{len(cut):,} outputs, the first on line {cut[0]:,}, {_WERE_CUT}")
        return [prediction.text for prediction in predictions]

    def score(self, pairs: Iterable[tuple[str, str]]) -> list[Score]:
        """For each (source, target), the target's log-probability in nats and its number of tokens."""
        return self._task.score(self.params, _pairs(pairs))

    def evaluate(
        self, data: str | Iterable[tuple[str, str]] = "test", *, columns: str | None = None, encoding: str = "utf-8"
    ) -> Evaluation:
        """Scores and outputs on the run's own `valid` or `test` set, on files or a known set, or on pairs."""
        if not isinstance(data, str):
            pairs = _pairs(data)
        elif data in ("valid", "test"):
            pairs = self.directory.examples(data) or []
            if not pairs:
                raise UserError(f"This run has no {data} set. Name one: --data=test.en,test.de")
        else:
            pairs = list(self._open(data, columns, encoding))
        if half_blank := [number for number, pair in enumerate(pairs, 1) if any(pair) and not all(pair)]:
            say(
                f"{len(half_blank):,} pairs, the first being pair {half_blank[0]:,}, are blank on one side. They count."
            )
        scores, outputs = self._task.evaluate(self.params, pairs)
        if scores["truncated"]:
            say(f"{scores['truncated']:,} outputs {_WERE_CUT}")
        averaged = {"averaged_steps": self.steps} if len(self.steps) > 1 else {}
        return Evaluation({"step": self.steps[-1], **averaged, **scores}, outputs)

    def _open(self, spec: str, columns: str | None, encoding: str) -> Source:
        if columns is None:
            trained = tuple(self.directory.manifest()["data"]["column_names"])
            return open_source(spec, "test", self.config.data.columns, encoding, trained)
        source = open_source(spec, "test", columns, encoding)
        if columns and not source.takes_columns:
            raise UserError("--columns does not apply to two aligned files. Give the source's file first.")
        return source


def load(workdir: str | os.PathLike[str], checkpoint: str | int = "best", **decode: Any) -> Run:
    """Opens a run directory.

    `checkpoint` is "best", "last", "average:N" or a step. Keywords change `decode` settings, as in `beam=1`.
    """
    devices.configure()
    directory = RunDirectory(workdir)
    config = override(directory.config(), {"decode": decode})
    steps = checkpoints.choose_steps(directory, str(checkpoint))
    return Run(
        directory, steps, TASKS[config.task](config, directory.vocabulary(), devices.choose_compute(config.train))
    )


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[Pair]:
    checked = []
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2:
            raise TypeError(f"Expected a list of (source, target) pairs, but one item is {pair!r}.")
        checked.append(Pair(pair[0].strip(), pair[1].strip()))
    return checked
