"""Whether today's code gives a run the validation scores that the run recorded."""

import math
from collections.abc import Callable
from typing import NamedTuple

from attnlab import cluster, devices, sharding
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.computation import present_stamp
from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.storage import cached_json, is_cache_writable
from attnlab.tasks.base import Task
from configs.metrics import METRICS, PERCENTAGES
from configs.paths import values
from configs.schema import Config


class Rounding(NamedTuple):
    """The differences that are no sign of other code."""

    loss: float  # Relative.
    percentage: float  # In points. Rounding can tip the choice between two outputs.
    training_loss: float  # Relative, and for each update, since rounding grows from one to the next.


_IN_FLOAT32 = Rounding(loss=2e-5, percentage=0.1, training_loss=2e-5)
_ON_ACCELERATORS = Rounding(loss=0.02, percentage=1.0, training_loss=0.002)


class Rescored(NamedTuple):
    """The validation scores of one set of weights."""

    recorded: Metrics
    present: Metrics
    changed: list[str]  # The metrics that differ by more than rounding.

    def describe(self) -> str:
        def change(name: str) -> str:
            form = ".2f" if name in PERCENTAGES else ".5g"
            return f"{METRICS[name].title} was {self.recorded[name]:{form}} and is now {self.present[name]:{form}}"

        return f"validation {', and '.join(map(change, self.changed))}"


def rounding_of(directory: RunDirectory) -> Rounding:
    """An accelerator rounds products even in float32, and a run may have trained on other hardware than this."""
    manifest = directory.manifest()
    kinds = {kind for launch in (manifest, *manifest.get("resumes", ())) for kind in launch["devices"]}
    is_exact = kinds == {"cpu"} and devices.on_cpu() and directory.config().train.precision != "bfloat16"
    return _IN_FLOAT32 if is_exact else _ON_ACCELERATORS


def rescore(directory: RunDirectory, config: Config, make_task: Callable[[], Task]) -> Rescored | None:
    """Scores the run's final weights again, or those of its last validation. None if it has neither.

    Args:
        directory: The run.
        config: Its stored config, but naming the user's code that is to be tried.
        make_task: Gives the task of `config`. It is not called if this code has already scored these weights.
    """
    saved = checkpoints.saved_steps(directory)
    validated = [line for line in directory.metrics("valid") if line["step"] in saved]
    if not (recorded := (directory.scores() or {}).get("valid") or (validated[-1] if validated else None)):
        return None
    steps = recorded.get("averaged_steps", [recorded["step"]])

    def evaluate() -> Metrics:
        say(f"The code has changed since {directory.path} was trained. Scoring its validation set again.")
        for step in steps:
            checkpoints.verify(directory, step)
        task, weights = make_task(), sharding.replicate(checkpoints.mean_weights(directory, steps))
        return task.evaluate(weights, [task.Example(**record) for record in directory.examples("valid")]).scores

    key = [present_stamp(directory, config), checkpoints.identity(directory, steps), values(config), recorded]
    # Several processes must all score, whatever their own caches hold. And scoring needs no place to write.
    uses_cache = not cluster.has_partners() and is_cache_writable()
    try:
        present = cached_json("rescored", key, evaluate) if uses_cache else evaluate()
    except checkpoints.Damaged:
        return None
    rounding = rounding_of(directory)

    def has_changed(name: str) -> bool:
        if name in PERCENTAGES:
            return abs(present[name] - recorded[name]) > rounding.percentage
        return not math.isclose(present[name], recorded[name], rel_tol=rounding.loss, abs_tol=rounding.loss / 2)

    which = {name: recorded[name] for name in ("step", "averaged_steps") if name in recorded}
    changed = [name for name in config.metrics if name in recorded and has_changed(name)]
    return Rescored(recorded, which | present, changed)
