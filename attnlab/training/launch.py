"""From a config and a directory to a loop that is ready to run, for a new run or a resumed one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from attnlab import devices, user_code
from attnlab.data.batches import Batches
from attnlab.data.corpus import Corpus
from attnlab.messages import say
from attnlab.runs import checkpoints, resume
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.runs.own_positions import load_own_positions
from attnlab.runs.provenance import provenance
from attnlab.tasks import TASKS
from attnlab.tasks.base import Task
from attnlab.training.dispatch import Dispatcher
from attnlab.training.loop import Loop
from attnlab.training.state import from_checkpoint, initial_state
from configs.errors import UserError
from configs.paths import override
from configs.schema import Config


def launch(config: Config, directory: RunDirectory, after_validation: Callable[[Metrics], None]) -> Task:
    """Trains in `directory`, whose lock the caller holds, and returns the task. Writes nothing until all is checked."""
    saved = checkpoints.saved_steps(directory)
    # A run that failed before its first line of metrics has nothing to lose, so its settings may be corrected.
    stored = directory.config() if saved or (directory.exists and directory.metrics()) else None
    step = saved[-1] if saved else 0
    config = resume.resolve(config, stored)
    if stored:
        resume.check_settings(config, stored)
    if config.train.steps < step:
        raise UserError(f"train.steps={config.train.steps}, but this run has already reached step {step}.")
    compute = devices.choose_compute(config.train)
    if config.train.attention == "cudnn" and compute.attention != "cudnn":
        raise UserError("train.attention=cudnn needs bfloat16 and an NVIDIA GPU from Ampere on.")

    own = load_own_positions(config)
    config = config if own else override(config, {"model.position_file": ""})
    TASKS[config.task].check(config, own)

    parent = RunDirectory(config.train.init_from) if config.train.init_from and not saved else None
    owner = directory if stored else parent
    corpus = TASKS[config.task].prepare(config.data, owner.vocabulary() if owner else None)
    if own:
        code = Path(config.model.position_file).expanduser()
        corpus.facts["fingerprints"]["model.position_file"] = user_code.fingerprint(code)
    if stored:
        resume.check_data(corpus.facts["fingerprints"], directory.manifest()["data"]["fingerprints"])
    task = TASKS[config.task](config, corpus.vocabulary, corpus.facts, compute, own)
    batches = task.batches(corpus)

    if saved:
        weights, training = (checkpoints.restore(directory, step, item) for item in ("weights", "training"))
        state = from_checkpoint(initial_state(config.optim, weights), weights, training)
    else:
        params = task.init(config.seed)
        state = initial_state(config.optim, _parents_weights(parent, params) if parent else params)
    parameters = sum(x.size for x in jax.tree.leaves(state.params))

    if stored:
        if step < config.train.steps:
            manifest = directory.manifest()
            directory.write_manifest(manifest | {"resumes": [*manifest["resumes"], {"step": step, **provenance()}]})
        directory.write_config(config)
    else:
        directory.create(config, corpus, {"parameters": parameters, **provenance(), "resumes": []})
    _introduce(corpus, batches, parameters, task.module.compute)
    if saved:
        say(f"Resuming from step {step}." if step < config.train.steps else f"Already trained to step {step}.")
    dispatcher = Dispatcher(batches, config.train, parameters)
    Loop(task, directory, dispatcher, corpus.examples["valid"], state, after_validation).run()
    return task


def _parents_weights(parent: RunDirectory, like: Any) -> Any:
    weights = checkpoints.mean_weights(parent, checkpoints.choose_steps(parent, "best"))
    theirs, ours = (
        {jax.tree_util.keystr(path, simple=True, separator="/"): x.shape for path, x in jax.tree.leaves_with_path(tree)}
        for tree in (weights, like)
    )
    for name in sorted({*theirs, *ours}):
        if theirs.get(name) != ours.get(name):
            raise UserError(
                f"train.init_from: {name} is {theirs.get(name, 'absent')} in {parent.path} "
                f"and {ours.get(name, 'absent')} in this model."
            )
    say(f"Starting from the weights and tokeniser of {parent.path}.")
    return weights


def _introduce(corpus: Corpus, batches: Batches, parameters: int, compute: Any) -> None:
    attention = {"xla": "XLA attention", "cudnn": "cuDNN attention", "auto": "cuDNN attention where it is faster"}
    say("\n".join(corpus.report))
    say(f"Batches: {batches.describe()}.")
    say(f"Model: {parameters:,} parameters, {corpus.vocabulary.size:,} tokens.")
    say(f"Devices: {devices.describe()}, {compute.dtype.name}, {attention[compute.attention]}.")
