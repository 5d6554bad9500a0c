"""What a task may ask of an architecture."""

import math
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax

from configs.models import ModelConfig
from model.compute import Compute
from model.encoding import Own
from model.positions.remapping import Draw
from model.sequences import Sequences


class Lengths(NamedTuple):
    """In tokens: the longest source and target in training, and the longest that the data settings allow on a side."""

    source: int  # 0 if the task has no source.
    target: int
    allowed: int
    # The source and target that a parent was trained on, if this run stretches the parent's positions.
    original: tuple[int, int] = (0, 0)


class Family(nn.Module):
    """One that writes text has all of these methods, and `losses` or, without gradients, `fit`.

    Its `__call__(source, target)` gives logits. That of any other family gives vectors, for one of its heads.
    """

    config: ModelConfig
    vocab_size: int
    lengths: Lengths
    compute: Compute = Compute()
    own_positions: Own = ()
    classes: int = 0  # If the task classifies.

    # Whether it computes one position after another, and so is fastest on many short rows.
    is_sequential: ClassVar[bool] = False

    def token_losses(
        self, source: Sequences | None, target: Sequences, labels_BT: jax.Array, chance: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        """Each label's negative log-probability, and the new carry."""
        raise NotImplementedError

    def start(
        self, source: Sequences, hypotheses: int, length: int, draw: Draw | None = None, free: int | None = None
    ) -> Any:
        """A decoding state: any pytree of arrays with a row for each source or prompt."""
        raise NotImplementedError

    def extend(self, state: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
        """The next logits and state. Hypothesis n becomes the earlier hypothesis `parents[n]`, then `tokens[n]`."""
        raise NotImplementedError

    @nn.nowrap
    def blank(self, rows: int) -> Any:
        """The carry before any text. A carry is what a row remembers from one batch to the next: usually nothing."""
        return ()

    @nn.nowrap
    def max_lengths(self) -> tuple[float, float, float]:
        """The longest source, target and sum of both that it can represent."""
        return math.inf, math.inf, math.inf

    @nn.nowrap
    def constrain(self, params: Any) -> Any:
        """The parameters, brought back within their limits after an update."""
        return params
