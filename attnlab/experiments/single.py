"""One run, from text to scores."""

import os
from typing import Any

from attnlab import devices
from attnlab.plots import draw_loss_curve
from attnlab.runs.checkpoints import choose_steps
from attnlab.runs.directory import RunDirectory
from attnlab.runs.run import Run
from attnlab.storage import write_json
from attnlab.training.launch import launch
from configs.schema import Config


def train(config: Config, workdir: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """Trains or resumes, and returns the best checkpoint's scores on `valid` and, if there is one, on `test`."""
    devices.configure()
    directory = RunDirectory(workdir)
    directory.check_ownership()
    with directory.locked():
        task = launch(config, directory, after_validation=lambda: draw_loss_curve(directory))
        # The task that trained has already compiled its decoding.
        run = Run(directory, choose_steps(directory, "best"), task)
        splits = [split for split in ("valid", "test") if split in directory.manifest()["data"]["pairs"]]
        scores = {split: run.evaluate(split).scores for split in splits}
        write_json(directory.path / "scores.json", scores)
    return scores
