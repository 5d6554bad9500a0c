"""One run, from text to scores."""

import contextlib
import os
import tempfile
from typing import Any

from attnlab import cluster, devices
from attnlab.messages import say
from attnlab.plots.curves import draw_loss_curve
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.runs.run import Run
from attnlab.training.cost import estimate_cost
from attnlab.training.launch import Launch, check_launch
from attnlab.training.loop import Diverged, train_group
from attnlab.training.member import Member
from attnlab.training.program import make_program
from attnlab.training.staleness import Checker
from configs.schema import Config


def train(config: Config, workdir: str | os.PathLike[str], *, profile: bool = False) -> dict[str, Metrics]:
    """Trains or resumes, and returns the final weights' scores on `valid` and, if there is one, on `test`.

    `profile` traces a few early steps, and says where their time went.
    """
    devices.configure(config)
    directory = RunDirectory(workdir)
    directory.check_ownership()
    with directory.locked() if cluster.is_leader() else contextlib.nullcontext():
        launch = _checked(config, directory)
        [member] = train_group(make_program(launch), [launch], draw_loss_curve, profile=profile)
        if member.diverged:
            raise Diverged(member.diverged)
        return conclude(member, on_test=True)


def conclude(member: Member, on_test: bool) -> dict[str, Metrics]:
    """Scores the final weights with the task that trained them, which has already compiled its decoding."""
    directory = member.directory
    cluster.leaders(0)  # The others wait until the leader has finished saving.
    run = Run(directory, "final", member.task)
    is_mean, step = len(run.steps) > 1, run.steps[-1]
    scores = {
        "valid": run.evaluate("valid").scores if is_mean or step not in member.validated else member.validated[step]
    }
    if on_test and directory.examples("test"):
        which = f"the mean of the last {len(run.steps)} checkpoints" if is_mean else f"the checkpoint of step {step}"
        say(f"Scoring {which} on the test set.")
        scores["test"] = run.evaluate("test").scores
    if cluster.is_leader():
        directory.write_scores(scores)
    return scores


def dry_run(config: Config, workdir: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Checks all that `train` would, and gives the run's cost. Only the cache of prepared data is written."""
    devices.configure(config)
    with tempfile.TemporaryDirectory() as empty:
        launch = _checked(config, RunDirectory(workdir or empty))
    program = make_program(launch)
    cost = estimate_cost(program)
    say(program.describe())
    return cost.of_run(launch.config.train.steps)


def _checked(config: Config, directory: RunDirectory) -> Launch:
    checker = Checker()
    launch = check_launch(config, directory, checker.prepare)
    checker.require_current(launch)
    return launch
