"""Models that write together: a token's probability is the mean of theirs. They may be of different families."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.family import Family
from model.sequences import Sequences


class Ensemble(nn.Module):
    """It has the methods of a `Family` that scoring and search use. A state or a carry has a part for each member."""

    members: tuple[Family, ...]

    def __call__(self, source: Sequences | None, target: Sequences) -> jax.Array:
        return _log_mean([jax.nn.log_softmax(member(source, target)) for member in self.members])

    def token_losses(
        self, source: Sequences | None, target: Sequences, labels_BT: jax.Array, chance: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        pairs = zip(self.members, carry, strict=True)
        results = [member.token_losses(source, target, labels_BT, chance, own) for member, own in pairs]
        return -_log_mean([-nll_BT for nll_BT, _ in results]), tuple(own for _, own in results)

    def start(self, *arguments: Any) -> Any:
        return tuple(member.start(*arguments) for member in self.members)

    def extend(self, state: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
        results = [member.extend(own, tokens_BN, parents_BN) for member, own in zip(self.members, state, strict=True)]
        return _log_mean([jax.nn.log_softmax(logits) for logits, _ in results]), tuple(own for _, own in results)

    @nn.nowrap
    def blank(self, rows: int) -> Any:
        return tuple(member.blank(rows) for member in self.members)

    @nn.nowrap
    def max_lengths(self) -> tuple[float, ...]:
        return tuple(map(min, zip(*(member.max_lengths() for member in self.members), strict=True)))


def _log_mean(log_probabilities: list[jax.Array]) -> jax.Array:
    return jax.nn.logsumexp(jnp.stack(log_probabilities), axis=0) - jnp.log(len(log_probabilities))
