"""One run, from text to scores."""

import os

from attnlab import devices
from attnlab.messages import say
from attnlab.plots import draw_loss_curve
from attnlab.runs.checkpoints import choose_steps
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.runs.run import Run
from attnlab.storage import write_json
from attnlab.training.launch import launch
from configs.schema import Config


def train(config: Config, workdir: str | os.PathLike[str]) -> dict[str, Metrics]:
    """Trains or resumes, and returns the best checkpoint's scores on `valid` and, if there is one, on `test`."""
    devices.configure()
    directory = RunDirectory(workdir)
    directory.check_ownership()
    validated: dict[int, Metrics] = {}

    def after_validation(scores: Metrics) -> None:
        validated[scores["step"]] = scores
        draw_loss_curve(directory)

    with directory.locked():
        task = launch(config, directory, after_validation)
        # The task that trained has already compiled its decoding.
        run = Run(directory, choose_steps(directory, "best"), task)
        scores = {"valid": validated.get(run.steps[0]) or run.evaluate("valid").scores}
        if directory.examples("test"):
            say(f"Scoring the best checkpoint, step {run.steps[0]}, on the test set.")
            scores["test"] = run.evaluate("test").scores
        write_json(directory.path / "scores.json", scores)
    return scores
