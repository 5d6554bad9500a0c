"""What the tasks that write text, one token after another, share."""

import abc
import copy
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from attnlab.decoding.buckets import alone
from attnlab.tasks.base import Prediction, Sums, Task
from attnlab.tasks.inference import Inference
from configs.schema import Config
from model.dropout import Noise
from model.losses import Objective
from model.sequences import Sequences


class Writing(Task):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.inference = Inference(self.module, self.config, self.vocabulary.end)

    def for_member(self, config: Config) -> Self:
        other = super().for_member(config)
        other.inference = copy.copy(self.inference)
        other.inference.seed = config.seed
        return other

    def with_module(self, module: Any) -> Self:
        other = copy.copy(self)
        other.module, other.inference = module, Inference(module, self.config, self.vocabulary.end)
        other.max_source, other.max_target, other.max_total = module.max_lengths()
        return other

    def init(self, seed: int) -> Any:
        def row(tokens: np.ndarray) -> Sequences:
            ids = jax.ShapeDtypeStruct((1, len(tokens)), jnp.int32)
            return Sequences(jax.ShapeDtypeStruct((1, *tokens.shape), tokens.dtype), ids, ids)

        source = row(self.any_source()) if self.lengths.source else None
        return self.module.lazy_init(jax.random.key(seed), source, row(np.zeros(1, np.int32)))["params"]

    def any_source(self) -> np.ndarray:
        """Its shape decides those of a front end's weights."""
        return np.zeros(1, np.int32)

    def sums(self, model: Any, batch: Any, noise: Noise | None, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        source, inputs, labels_BT = self.unpack(batch)
        settings = Objective(smoothing, self.config.train.r_drop)
        (objective, loss), carry = model.losses(source, inputs, labels_BT, settings, noise, carry)
        return {"objective": objective, "loss": loss, "tokens": (inputs.segments > 0).sum(dtype=jnp.float32)}, carry

    def predict(self, params: Any, inputs: Sequence[Any], first_line: int = 1) -> list[Prediction]:
        return [found[0] if found else Prediction("") for found in self.candidates(params, inputs, first_line, 1)]

    def call_arguments(self, source: Any, target: Sequence[int], seeds_draw: Any, stretch: float) -> tuple[Any, ...]:
        draw = self.inference.draw([(seeds_draw, stretch)], 1)
        return None if source is None else alone(source), alone(target[:-1]), draw

    @abc.abstractmethod
    def candidates(self, params: Any, inputs: Sequence[Any], first_line: int, count: int) -> list[list[Prediction]]:
        """Up to `count` outputs for each input, best first."""

    @abc.abstractmethod
    def unpack(self, batch: Any) -> tuple[Sequences | None, Sequences, jax.Array]:
        """A training batch as its source, the decoder's inputs, and the token after each input."""
