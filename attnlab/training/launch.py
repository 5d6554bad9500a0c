"""From a config and a directory to a run that has been checked, and from that to the state it starts in."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from attnlab import cluster, devices
from attnlab.data.corpus import Corpus
from attnlab.data.vocabulary import Vocabulary
from attnlab.data.word_vectors import with_word_vectors
from attnlab.messages import say
from attnlab.runs import checkpoints, resume
from attnlab.runs.computation import code_stamp, users_modules
from attnlab.runs.directory import RunDirectory
from attnlab.runs.own_positions import load_own_positions
from attnlab.runs.provenance import provenance
from attnlab.tasks import task_class
from attnlab.tasks.base import Task
from attnlab.training.optimizers import check_optimizer
from attnlab.training.parent import inherit, inherited_facts
from attnlab.training.state import State, from_checkpoint, initial_state
from configs.data import DataConfig
from configs.errors import UserError
from configs.fields import Role
from configs.models import TokenConfig
from configs.paths import values, with_own_code
from configs.schema import Config
from configs.training import A_RUN
from model.compute import Compute
from model.encoding import Own

# (task, data, a run whose tokeniser to use) -> corpus
Prepare = Callable[[str, DataConfig, RunDirectory | None], Corpus]


@dataclasses.dataclass(frozen=True)
class Launch:
    """A new run or a resumed one. Only `record` writes, and its caller must hold the directory's lock."""

    config: Config
    directory: RunDirectory
    corpus: Corpus
    own: Own
    step: int  # Of the last checkpoint.
    stored: Config | None  # What the directory was last launched with.
    damaged: list[int]  # Checkpoints that were passed over.
    code: str  # The `code_stamp` of what was loaded.
    imports: list[str]  # The other files that the user's own code may use.

    def task(self, compute: Compute) -> Task:
        return task_class(self.config.task)(self.config, self.corpus.vocabulary, self.corpus.facts, compute, self.own)

    def state(self, task: Task, carry: Any) -> tuple[State, dict[str, Any]]:
        """Also gives what run.json should say of where the weights came from."""
        optim = self.config.optim
        if self.step:
            weights, rest = (checkpoints.restore(self.directory, self.step, item) for item in ("weights", "training"))
            return from_checkpoint(initial_state(optim, weights, carry), weights, rest), {}
        params, parent = task.init(self.config.seed), self.config.train.init_from
        if self.corpus.vectors_VE is not None:
            params = task.module.with_word_vectors(params, self.corpus.vectors_VE)
        if not parent:
            return initial_state(optim, params, carry), {}
        params, origin = inherit(RunDirectory(parent), params, task.classes)
        return initial_state(optim, params, carry), origin

    def record(self, parameters: int, origin: dict[str, Any]) -> None:
        directory, steps = self.directory, self.config.train.steps
        if not self.stored:
            directory.create(
                self.config, self.corpus, {"parameters": parameters, **provenance(), "resumes": [], **origin}
            )
            return
        for step in self.damaged:
            checkpoints.set_aside(directory, step)
        if self.step < steps:
            resumes = [*directory.manifest()["resumes"], {"step": self.step, **provenance()}]
            directory.update_manifest(resumes=resumes, diverged=None)
        has_other_code = directory.computation().get("code") != self.code
        if self.damaged or has_other_code or not resume.has_same_scores(self.config, self.stored):
            directory.forget_scores()
        directory.write_config(self.config)
        if self.step:
            say(f"Resuming from step {self.step}." if self.step < steps else f"Already trained to step {self.step}.")


def check_launch(config: Config, directory: RunDirectory, prepare: Prepare | None = None, here: bool = True) -> Launch:
    """Prepares the data, and refuses what cannot be trained or resumed, on these devices if `here`. Only reads.

    Whether a stored run is stale is for `attnlab.training.staleness` to say.
    """
    directory.check_ownership()
    if config.train.init_from == A_RUN:
        raise UserError("This config fine-tunes a trained model. Name its run directory with --init_from.")
    if directory.exists and "imported" in directory.manifest():
        raise UserError(f"{directory.path} was imported. To train it, give it as --init_from, with another --workdir.")
    # A run that failed before its first line of metrics has nothing to lose, so its settings may be corrected.
    has_begun = checkpoints.saved_steps(directory) or (directory.exists and directory.metrics("train"))
    stored = directory.config() if has_begun else None
    step, damaged = checkpoints.last_whole_step(directory)
    config = resume.resolve(config, stored)
    if stored:
        resume.check_settings(config, stored)
    if config.train.steps < step:
        raise UserError(f"train.steps={config.train.steps}, but this run has already reached step {step}.")
    if here and config.train.attention == "cudnn" and devices.choose_compute(config.train).attention != "cudnn":
        raise UserError("train.attention=cudnn needs bfloat16 and an NVIDIA GPU from Ampere on.")

    check_optimizer(config.optim)
    own = load_own_positions(config)
    config = config if own else with_own_code(config, "")
    imports = users_modules() if own else []
    code = code_stamp(config, imports)
    task_class(config.task).check(config, own)

    parent = RunDirectory(config.train.init_from) if config.train.init_from else None
    corpus = prepare_corpus(config, directory, directory if stored else parent, prepare)
    shared = values(config, *(role for role in Role if role is not Role.FILE)), corpus.facts["fingerprints"]
    cluster.require_same((shared, corpus.vocabulary.digest), "settings or data")
    cluster.require_same(step, "checkpoints. They must share the --workdir")
    return Launch(config, directory, corpus, own, step, stored, damaged, code, imports)


def prepare_corpus(
    config: Config, directory: RunDirectory, owner: RunDirectory | None, prepare: Prepare | None = None
) -> Corpus:
    """The corpus of the run in `directory`, in the tokeniser of the run `owner`, or else in a new one."""
    corpus = (prepare or preparing_once())(config.task, config.data, owner)
    if isinstance(config.model, TokenConfig) and config.model.word_vectors:
        corpus = with_word_vectors(corpus, config.model.word_vectors)
    return dataclasses.replace(corpus, facts=corpus.facts | inherited_facts(config, directory))


def preparing_once() -> Prepare:
    """Remembers the last few corpora, so that the runs of a sweep do not each read the files to fingerprint them."""

    @functools.lru_cache(4)
    def prepare(task: str, data: DataConfig, vocabulary: Vocabulary | None) -> Corpus:
        return task_class(task).prepare(data, vocabulary)

    return lambda task, data, owner: prepare(task, data, owner and owner.vocabulary())
