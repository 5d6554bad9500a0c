"""Whether today's code, data and parent would compute something else for a stored run. See docs/stale-runs.md."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from attnlab import cluster
from attnlab.data.corpus import Corpus
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.computation import differences, has_same_code, present_stamp
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.runs.inputs import data_sizes, named_paths
from attnlab.runs.rescoring import rescore
from attnlab.runs.run import make_task, sharing_tasks
from attnlab.storage import cached_json, is_cached
from attnlab.tasks.inference import OtherParameters
from attnlab.training.first_steps import replay_first_steps
from attnlab.training.launch import Launch, check_launch, prepare_corpus, preparing_once
from attnlab.training.parent import find_parent, has_other_weights, parent_checkpoints
from attnlab.training.probe import probe, probe_compute
from attnlab.training.recording import probed
from configs.errors import UserError
from configs.fields import Role
from configs.paths import values, with_own_code
from configs.schema import Config

# The facts about prepared data that a model or its batches depend on.
_SHAPING_FACTS = {
    "pairs": "other counts of pairs",
    "characters": "other counts of characters",
    "examples": "other counts of examples",
    "classes": "other classes",
    "longest": "other lengths",
    "original_longest": "another original length for YaRN",
}


class Verdict(NamedTuple):
    reasons: Sequence[str] = ()  # Why the run is stale. There are none if it is current.
    # If today's code trains alike but decodes or measures differently: its validation scores, and what has changed.
    valid: Metrics | None = None
    rescored: str = ""


class Checker:
    """Gives verdicts on stored runs, and writes to none. Runs that are alike share their data and compiled programs."""

    def __init__(self) -> None:
        self.prepare = preparing_once()
        self.make_task = sharing_tasks()

    def require_current(self, launch: Launch) -> None:
        """Refuses to resume a stale run."""
        if reasons := self.verdict(launch).reasons:
            raise UserError(
                f"{launch.directory.path} is stale: {'; '.join(reasons)}. "
                "Undo that change, or give another --workdir for a new run."
            )

    def known_verdict(self, launch: Launch) -> Verdict | None:
        """The verdict if it needs no replay: because nothing has changed, or because this code has made the replay."""
        directory = launch.directory
        if not _has_results(directory):
            return Verdict()
        if changed := _changed_files(launch.corpus, directory):
            return Verdict([f"{path} does not hold what it did, or is now read differently" for path in changed])
        if _is_unchanged(directory, launch.config):
            return Verdict()
        if not cluster.has_partners() and is_cached("verdicts", _key(launch)):
            return self._cached_replay(launch)
        return None

    def verdict(self, launch: Launch) -> Verdict:
        """Replays what the run recorded, unless the verdict is known."""
        known = self.known_verdict(launch)
        if not cluster.has_partners():
            return self._cached_replay(launch) if known is None else known
        # Several processes replay together or not at all.
        return self._replay(launch) if cluster.anyones(known is None) or known is None else known

    def verdict_of_stored(self, config: Config, directory: RunDirectory) -> Verdict:
        """For a run that is only reported on. Its training data may have been moved or replaced since."""
        if not _has_results(directory) or _is_unchanged(directory, config):
            return Verdict()
        sizes = data_sizes(config)
        if sorted(sizes.values()) == sorted(directory.computation().get("files", sizes).values()):
            try:
                launch = check_launch(config, directory, self.prepare, here=False)
            except UserError as error:
                if _names_only_existing_files(config):
                    return Verdict([f"it can no longer be launched: {error}".rstrip(".")])
            else:
                return self.verdict(launch)
        say(f"{directory.path}: its training data is not here, so its batches and its loss cannot be checked.")
        present = probe(make_task(directory, config, compute=probe_compute(config)), None)
        reasons = _parent_changes(directory, config) + differences(directory.computation(), present)
        return self._with_scores(directory, config, reasons)

    def _cached_replay(self, launch: Launch) -> Verdict:
        return Verdict(*cached_json("verdicts", _key(launch), lambda: self._replay(launch)))

    def _replay(self, launch: Launch) -> Verdict:
        directory, config = launch.directory, launch.config
        say(f"Checking that today's code computes the same for {directory.path}.")
        if reasons := self._data_changes(launch):
            return Verdict(reasons)
        if recorded := directory.computation():
            reasons = _parent_changes(directory, config) + differences(recorded, probed(launch))
            return self._with_scores(directory, config, reasons)
        # attnlab 0.3 recorded only metrics.
        by_scores = self._with_scores(directory, config, [])
        if not by_scores.reasons and (reasons := replay_first_steps(dataclasses.replace(launch, step=0))):
            return Verdict(reasons)
        return by_scores

    def _data_changes(self, launch: Launch) -> list[str]:
        """From preparing the data as for a new run, which trains or inherits its tokeniser again."""
        directory, config = launch.directory, launch.config
        owner = (find_parent(config) or directory) if config.train.init_from else None
        corpus = prepare_corpus(config, directory, owner, self.prepare)
        if not _same_tokens(corpus.vocabulary, directory.vocabulary()):
            return ["the tokeniser would have other tokens"]
        if corpus.vocabulary != launch.corpus.vocabulary and not _same_training_tokens(corpus, launch.corpus):
            return ["the tokeniser would split the text differently"]
        for split in ("valid", "test"):
            if not _same_examples(corpus.examples.get(split, []), directory.examples(split)):
                return [f"the {split} set would hold other examples"]
        recorded = directory.manifest()["data"]
        for name, meaning in _SHAPING_FACTS.items():
            if corpus.facts.get(name) != recorded.get(name):
                return [f"the prepared data has {meaning}"]
        return []

    def _with_scores(self, directory: RunDirectory, config: Config, reasons: list[str]) -> Verdict:
        """Another validation loss is one more reason. Any other score can be brought up to date without training."""
        as_trained = with_own_code(directory.config(), config.model.own_code)
        try:
            found = rescore(directory, as_trained, lambda: self.make_task(directory, as_trained))
        except OtherParameters:
            return Verdict(reasons or ["its weights no longer fit the model"])
        if found is None or not found.changed:
            return Verdict(reasons)
        if reasons or "loss" in found.changed:
            return Verdict([*reasons, found.describe()])
        return Verdict((), found.present, found.describe())


def _key(launch: Launch) -> list[Any]:
    """All that a verdict depends on."""
    directory = launch.directory
    held = checkpoints.identity(directory, checkpoints.saved_steps(directory)), directory.metrics()[:2]
    recorded = directory.computation(), (directory.scores() or {}).get("valid"), values(directory.config())
    present = present_stamp(directory, launch.config), parent_checkpoints(launch.config), launch.corpus.facts
    return [held, recorded, present]


def _has_results(directory: RunDirectory) -> bool:
    """A run that has nothing to lose just starts again. An imported one was not trained."""
    if not directory.exists or "imported" in directory.manifest():
        return False
    return bool(
        checkpoints.saved_steps(directory) or directory.metrics("train") or directory.manifest().get("diverged")
    )


def _is_unchanged(directory: RunDirectory, config: Config) -> bool:
    recorded = directory.manifest().get("parent", {}).get("checkpoints")
    return has_same_code(directory, config) and parent_checkpoints(config) in (None, recorded)


def _names_only_existing_files(config: Config) -> bool:
    """If so, an error in preparing them is not for want of a file or a download."""
    data = config.data
    if data.tokenizer not in TRAINERS and not named_paths(data.tokenizer):
        return False
    specs = [data.train, data.valid, data.test, *values(config.model, Role.FILE).values()]
    return all(named_paths(spec) for spec in specs if spec)


def _changed_files(corpus: Corpus, directory: RunDirectory) -> list[str]:
    """The settings whose files give other examples than they did."""
    present, recorded = corpus.facts["fingerprints"], directory.fingerprints()
    return sorted(path for path in present.keys() | recorded.keys() if present.get(path) != recorded.get(path))


def _parent_changes(directory: RunDirectory, config: Config) -> list[str]:
    if has_other_weights(config, directory.manifest().get("parent")):
        return [f"its parent, {config.train.init_from}, now has other weights"]
    return []


def _same_tokens(present: Vocabulary, recorded: Vocabulary) -> bool:
    """Their files may differ in form, as after an upgrade of `tokenizers`."""
    has_same_ids = present.tokenizer.get_vocab() == recorded.tokenizer.get_vocab()
    return has_same_ids and present.special == recorded.special


def _same_training_tokens(first: Corpus, second: Corpus) -> bool:
    sides = zip(first.sides, second.sides, strict=True)
    return all(np.array_equal(ours.tokens, theirs.tokens) for ours, theirs in sides)


def _same_examples(present: Sequence[Any], recorded: Sequence[Mapping[str, Any]]) -> bool:
    def is_same(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, np.ndarray):
            return np.array_equal(ours, theirs)
        return json.dumps(ours) == json.dumps(theirs)

    # A clip's or an image's name only says where its file was.
    return len(present) == len(recorded) and all(
        is_same(getattr(example, field), value)
        for example, record in zip(present, recorded, strict=True)
        for field, value in record.items()
        if field != "name"
    )
