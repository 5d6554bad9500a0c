"""In place of a compiled step, for a family without gradients: its one step is to count the corpus."""

import functools

import numpy as np

from attnlab import devices
from attnlab.training.launch import Launch
from attnlab.training.state import State


class Counting:
    def __init__(self, launch: Launch) -> None:
        self.task, self.corpus = launch.task(devices.choose_compute(launch.config.train)), launch.corpus

    @functools.cached_property
    def state(self) -> State:
        return State(np.int32(1), np.False_, self.task.fit(self.corpus), None, None, ())

    def describe(self) -> str:
        model = f"Model: {self.state.parameters:,} parameters, {self.corpus.vocabulary.size:,} tokens."
        return "\n".join([*self.corpus.report, model])
