"""A trained run, loaded for use."""

import os
from collections.abc import Iterable
from typing import Any

import flax.linen as nn

from attnlab import cluster, devices, sharding
from attnlab.data.cleaning import clean
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.runs.own_positions import load_own_positions
from attnlab.tasks import TASKS
from attnlab.tasks.base import Evaluation, Score, Task
from configs.errors import UserError
from configs.fields import parse_lengths
from configs.paths import override
from configs.schema import Config
from model.encoding import Own, adjust, parse

_WERE_CUT = "were cut at the limit set by decode.length_ratio and decode.extra_length, or by the positional encoding."


class Run:
    """A model with its weights and tokeniser. `attnlab.load` makes one."""

    def __init__(self, directory: RunDirectory, checkpoint: str, task: Task) -> None:
        self.directory, self.task = directory, task
        self.steps, weights = checkpoints.read_weights(directory, checkpoint)
        cluster.require_same(self.steps, "checkpoints. They must share the --workdir")
        self.config, self.vocabulary = task.config, task.vocabulary
        self.module: nn.Module = task.module
        self.params = sharding.replicate(weights)

    def predict(self, texts: Iterable[Any], *, first_line: int = 1) -> list[str]:
        """An output for each input, in order: a text, a pair of texts, or a file. They count from `first_line`."""
        inputs = self.task.inputs(_listed(texts), first_line)
        predictions = self.task.predict(self._whole_params(), inputs, first_line)
        if cut := [number for number, prediction in enumerate(predictions, first_line) if prediction.cut]:
            say(f"{len(cut):,} outputs, the first on line {cut[0]:,}, {_WERE_CUT}")
        return [prediction.text for prediction in predictions]

    def tokenize(self, texts: Iterable[str]) -> list[list[str]]:
        """How each text is split, after any cleaning."""
        cleaned = [clean(text, self.config.data.cleanings) for text in _listed(texts)]
        return [self.vocabulary.pieces(ids) for ids in self.vocabulary.encode(cleaned, end=False)]

    def score(self, examples: Iterable[Any]) -> list[Score]:
        """For each example, such as (source, target): the log-probability of its answer in nats, and its tokens."""
        return self.task.score(self._whole_params(), self.task.examples(examples))

    def examples(self, split: str) -> list[Any]:
        """The run's own `valid` or `test` set."""
        return [self.task.Example(**record) for record in self.directory.examples(split)]

    def evaluate(
        self,
        data: str | Iterable[Any] = "test",
        *,
        lengths: Iterable[int] = (),
        columns: str | None = None,
        encoding: str = "utf-8",
    ) -> Evaluation:
        """Scores and outputs on the run's own `valid` or `test` set, on files or a known set, or on examples."""
        if not isinstance(data, str):
            examples = self.task.examples(data)
        elif data not in ("valid", "test"):
            examples = self.task.read(data, columns, encoding)
        elif not (examples := self.examples(data)):
            raise UserError(f"This run has no {data} set. Name files with --data, or give --data=valid.")
        self.config.check_lengths(lengths := parse_lengths(lengths))
        scores, outputs = self.task.evaluate(self._whole_params(), examples, lengths)
        if scores.get("truncated"):
            say(f"{scores['truncated']:,} outputs {_WERE_CUT}")
        which: dict[str, Any] = {"step": self.steps[-1]}
        if len(self.steps) > 1:
            which["averaged_steps"] = self.steps
        if self.config.model.position_paths != self.directory.config().model.position_paths:
            which["position"] = self.config.model.position_paths
        return Evaluation(which | scores, outputs)

    def _whole_params(self) -> Any:
        if self.task.facts.get("lacks_head"):
            raise UserError(f"{self.directory.path} is an encoder with no head. Fine-tune it, with --init_from.")
        return self.params


def _listed(texts: Iterable[Any]) -> list[Any]:
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts, not one text.")
    return list(texts)


def load(
    workdir: str | os.PathLike[str],
    checkpoint: str | int = "best",
    *,
    position: str | None = None,
    trust_code: bool = False,
    **decode: Any,
) -> Run:
    """Opens a run directory.

    `checkpoint` is "best", "last", "average:N" or a step. `position` changes those settings of the run's encoding that
    may change after training. Other keywords change `decode` settings, as in `beam=1`. A run with its own encoding
    holds Python code, which runs only with `trust_code`.
    """
    devices.configure()
    directory = RunDirectory(workdir)
    task = make_task(directory, override(directory.usable_config(trust_code), {"decode": decode}), position)
    return Run(directory, str(checkpoint), task)


def make_task(directory: RunDirectory, config: Config, position: str | None = None) -> Task:
    own, compute = load_own_positions(config), devices.choose_compute(config.train)
    config = _adjusted(config, position, own) if position else config
    return TASKS[config.task](config, directory.vocabulary(), directory.manifest()["data"], compute, own)


def _adjusted(config: Config, position: str, own: Own) -> Config:
    trained = config.model.position_paths
    same = {path: spec for path, spec in trained.items() if parse(spec, own)[0] is parse(position, own)[0]}
    if not trained:
        raise UserError(f"--position does not apply to model.family={config.model.family}.")
    if not same:
        raise UserError(f"--position={position} cannot replace the trained {' and '.join(trained.values())}.")
    return override(config, {path: adjust(spec, position, own) for path, spec in same.items()})
