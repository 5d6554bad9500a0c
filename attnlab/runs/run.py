"""A trained run, loaded for use."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np

from attnlab import cluster, devices, sharding
from attnlab.data.cleaning import clean
from attnlab.data.words import Unit
from attnlab.decoding.search import length_penalty
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.computation import has_same_code, present_stamp
from attnlab.runs.directory import RunDirectory
from attnlab.runs.own_positions import load_own_positions
from attnlab.runs.position_views import position_views
from attnlab.runs.rescoring import rescore
from attnlab.runs.views import Attention, PositionView
from attnlab.runs.watching import Watcher, attention_map
from attnlab.tasks import task_class
from attnlab.tasks.base import Evaluation, Prediction, Score, Task
from attnlab.tasks.writing import Writing
from configs.decoding import DecodeConfig
from configs.errors import UserError, WrongType
from configs.fields import Role, convert, parse_lengths
from configs.paths import override, values, with_own_code
from configs.schema import Config
from model.compute import Compute
from model.encoding import Own, adjust, parse

# "valid" or "test", files or a known set, or examples.
Data = str | os.PathLike[str] | Iterable[Any]

_WERE_CUT = "were cut at the limit set by decode.length_ratio and decode.extra_length, or by the positional encoding."


class Hypothesis(NamedTuple):
    text: str
    score: float  # What the search ranks by: the log-probability over the length penalty.
    log_probability: float  # In nats.
    tokens: int  # Any end token included.
    ended: bool  # If not, the length limit cut it short.


class Run:
    """A model with its weights and tokeniser. `attnlab.load` makes one."""

    def __init__(self, directory: RunDirectory, checkpoint: str, task: Task) -> None:
        self.directory, self.task = directory, task
        self.steps, weights = checkpoints.read_weights(directory, checkpoint)
        cluster.require_same(self.steps, "checkpoints. They must share the --workdir")
        self.config, self.vocabulary = task.config, task.vocabulary
        self.module: nn.Module = task.module
        self.params = sharding.replicate(weights)

    @property
    def directories(self) -> list[RunDirectory]:
        return [self.directory]

    def predict(self, texts: Iterable[Any], *, first_line: int = 1) -> list[str]:
        """An output for each input, in order: a text, a pair of texts, or a file. They count from `first_line`."""
        return [each.text for each in self._predict(self._inputs(texts, first_line), first_line)]

    def n_best(self, texts: Iterable[Any], n: int, *, first_line: int = 1) -> list[list[Hypothesis]]:
        """For each input, the search's `n` best outputs, best first. A blank source has none."""
        task, decode = self.task, self.task.config.decode
        if not isinstance(task, Writing) or not isinstance(decode, DecodeConfig) or decode.temperature:
            raise UserError("--n_best needs a task that writes text, by search and not by sampling.")
        if not 1 <= n <= decode.beam:
            raise UserError(
                f"--n_best must be from 1 to decode.beam, which is {decode.beam}; got {n}. Give --beam too."
            )

        def scored(found: Prediction) -> Hypothesis:
            tokens, ended = len(found.ids), found.ids[-1] == self.vocabulary.end
            return Hypothesis(found.text, found.score, found.score * length_penalty(tokens, decode), tokens, ended)

        every = task.candidates(self.params, self._inputs(texts, first_line), first_line, n)
        return [list(map(scored, found)) for found in every]

    def attention(self, texts: Iterable[Any], by: Unit = "word") -> list[Attention]:
        """For each input: its output, as from `predict`, and the weights that led to it. A blank one has no maps."""
        return list(self.attentions(texts, by))

    def attentions(self, texts: Iterable[Any], by: Unit = "word") -> Iterator[Attention]:
        """The same, one at a time."""
        self._alone()
        by, texts, watch = convert("by", Unit, by), _listed(texts), Watcher(self.task, self.params)
        inputs = self._inputs(texts, 1)
        # An encoder without a head has no output, but it does attend.
        outputs = [Prediction("")] * len(inputs) if self.task.facts.get("lacks_head") else self._predict(inputs, 1)
        for text, given, output in zip(texts, inputs, outputs, strict=True):
            forward = self.task.forward_pass(given, output.ids)
            maps = {
                kind: attention_map(x, self.vocabulary, by) for kind, x in (watch(forward) if forward else {}).items()
            }
            name = "  |  ".join(text) if isinstance(text, tuple | list) else "an array" if np.ndim(text) else str(text)
            yield Attention(name, output.text, maps)

    def positions(
        self, data: Data = "valid", *, columns: str | None = None, encoding: str = "utf-8"
    ) -> dict[str, PositionView]:
        """For each stack: what its positional encoding adds, and how far its heads attend on a sample of `data`."""
        self._alone()
        return position_views(self.task, self.params, self._examples_of(data, columns, encoding))

    def tokenize(self, texts: Iterable[str]) -> list[list[str]]:
        """How each text is split, after any cleaning."""
        texts = _listed(texts)
        if not all(isinstance(text, str) for text in texts):
            raise WrongType("a list of texts", texts)
        cleaned = [clean(text, self.config.data.cleanings) for text in texts]
        return [self.vocabulary.pieces(ids) for ids in self.vocabulary.encode(cleaned, end=False)]

    def score(self, examples: Iterable[Any]) -> list[Score]:
        """For each example, such as (source, target): the log-probability of its answer in nats, and its tokens."""
        return self.task.score(self._whole_params(), self.task.examples(_listed(examples)))

    def examples(self, split: str) -> list[Any]:
        """The run's own `valid` or `test` set."""
        return [self.task.Example(**record) for record in self.directory.examples(split)]

    def evaluate(
        self,
        data: Data = "test",
        *,
        lengths: Iterable[int] = (),
        columns: str | None = None,
        encoding: str = "utf-8",
    ) -> Evaluation:
        """Scores and outputs on the run's own `valid` or `test` set, on files or a known set, or on examples.

        If today's code scores the run differently from the code that trained it, the scores have `code_changed`.
        """
        examples = self._examples_of(data, columns, encoding)
        self.config.check_lengths(lengths := parse_lengths(lengths))
        scores, outputs = self.task.evaluate(self._whole_params(), examples, lengths)
        if scores.get("truncated"):
            say(f"{scores['truncated']:,} outputs {_WERE_CUT}")
        return Evaluation(self._which() | scores | self._code_change, outputs)

    @functools.cached_property
    def _code_change(self) -> dict[str, Any]:
        """`code_changed`, with each validation score that differs: as `recorded`, and at `present`. It says so once."""
        directory = self.directory
        as_trained = with_own_code(directory.config(), self.config.model.own_code)
        if not cluster.anyones(not has_same_code(directory, as_trained)):
            return {}
        found = rescore(
            directory, as_trained, lambda: self.task if self.config == as_trained else make_task(directory, as_trained)
        )
        if not found or not found.changed:
            return {}
        say(f"Today's code scores {directory.path} differently from the code that trained it: {found.describe()}.")
        changed = {name: {"recorded": found.recorded[name], "present": found.present[name]} for name in found.changed}
        return {"code_changed": changed}

    def _inputs(self, texts: Iterable[Any], first_line: int) -> list[Any]:
        texts = _listed(texts)
        for number, given in enumerate(texts, first_line):
            if not self.task.is_input(given):
                raise WrongType(f"{self.task.input_form} as input {number}", given)
        return self.task.inputs(texts, first_line)

    def _predict(self, inputs: list[Any], first_line: int) -> list[Prediction]:
        predictions = self.task.predict(self._whole_params(), inputs, first_line)
        if cut := [number for number, prediction in enumerate(predictions, first_line) if prediction.cut]:
            say(f"{len(cut):,} outputs, the first on line {cut[0]:,}, {_WERE_CUT}")
        return predictions

    def _examples_of(self, data: Data, columns: str | None, encoding: str) -> list[Any]:
        if isinstance(data, os.PathLike):
            return self.task.read(os.fspath(Path(data).absolute()), columns, encoding)  # Never a set's name.
        if not isinstance(data, str):
            return self.task.examples(_listed(data))
        if data not in ("valid", "test"):
            return self.task.read(data, columns, encoding)
        if not (examples := self.examples(data)):
            raise UserError(f"This run has no {data} set. Name files with --data, or give --data=valid.")
        return examples

    def _which(self) -> dict[str, Any]:
        """The weights and the encoding that are in use."""
        which: dict[str, Any] = {"step": self.steps[-1]}
        if len(self.steps) > 1:
            which["averaged_steps"] = self.steps
        if self.config.model.position_paths != self.directory.config().model.position_paths:
            which["position"] = self.config.model.position_paths
        return which

    def _alone(self) -> None:
        """An ensemble refuses what only one model can do."""

    def _whole_params(self) -> Any:
        if self.task.facts.get("lacks_head"):
            raise UserError(f"{self.directory.path} is an encoder with no head. Fine-tune it, with --init_from.")
        return self.params


def _listed(texts: Iterable[Any]) -> list[Any]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise WrongType("a list of texts or of examples", texts)
    return list(texts)


def load(
    workdir: str | os.PathLike[str],
    checkpoint: str | int = "final",
    *,
    position: str | None = None,
    trust_code: bool = False,
    **decode: Any,
) -> Run:
    """Opens a run directory.

    `checkpoint` is "best", "last", "average:N", a step, or "final": the best, unless the run has `train.average_last`.
    `position` changes those settings of the run's encoding that may change after training. Other keywords change
    `decode` settings, as in `beam=1`. A run with its own encoding holds Python code, which runs only with `trust_code`.
    """
    devices.configure()
    directory = RunDirectory(workdir)
    task = make_task(directory, override(directory.usable_config(trust_code), {"decode": decode}), position)
    return Run(directory, str(checkpoint), task)


def make_task(
    directory: RunDirectory, config: Config, position: str | None = None, compute: Compute | None = None
) -> Task:
    """The task of a stored run. `position` is as for `load`, and `compute` by default suits the device."""
    own = load_own_positions(config)
    compute = compute or devices.choose_compute(config.train)
    config = _adjusted(config, position, own) if position else config
    return task_class(config.task)(config, directory.vocabulary(), directory.manifest()["data"], compute, own)


def sharing_tasks() -> Callable[[RunDirectory, Config], Task]:
    """Like `make_task`, but a run that is like the one before, as seeds are, uses that one's compiled programs."""
    last: dict[str, Task] = {}

    def make(directory: RunDirectory, config: Config) -> Task:
        built_from = values(config, Role.COMPILE, Role.DATA), config.decode, directory.manifest()["data"]
        key = repr((built_from, directory.vocabulary().digest, present_stamp(directory, config)))
        if key not in last:
            last.clear()
            last[key] = make_task(directory, config)
        return last[key].for_member(config)

    return make


def _adjusted(config: Config, position: str, own: Own) -> Config:
    trained = config.model.position_paths
    same = {path: spec for path, spec in trained.items() if parse(spec, own)[0] is parse(position, own)[0]}
    if not trained:
        raise UserError(f"--position does not apply to model.family={config.model.family}.")
    if not same:
        raise UserError(f"--position={position} cannot replace the trained {' and '.join(trained.values())}.")
    return override(config, {path: adjust(spec, position, own) for path, spec in same.items()})
