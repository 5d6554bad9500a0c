"""The base of the encodings that only change position ids, and leave the rest to another encoding."""

import abc
import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax

from model.dropout import Noise
from model.positions.base import Site


class Draw(NamedTuple):
    """What random positions depend on outside training. Each row holds one example."""

    keys_B2: Any  # From the run's seed and the example, so that batching changes nothing.
    stretch_B: Any  # How many times as long as the longest in training the example is; at least 1.


@dataclasses.dataclass(frozen=True)
class Remapping(abc.ABC):
    site: Site
    of: str = "sinusoidal"  # The encoding that gets the new ids. It comes last, since it may have settings itself.

    length_setting: ClassVar[str] = ""  # As for `Position`.

    @abc.abstractmethod
    def check(self) -> None:
        """Refuses bad settings, through `require`."""

    @abc.abstractmethod
    def ids_needed(self) -> int:
        """How many ids a table must have for sequences of the site's `max_length`."""

    @abc.abstractmethod
    def max_length(self, ids: float) -> float:
        """The longest sequence, if the other encoding can represent this many ids."""

    @abc.abstractmethod
    def in_training(self, positions_BT: jax.Array, segments_BT: jax.Array, noise: Noise) -> jax.Array: ...

    @abc.abstractmethod
    def in_evaluation(self, positions_BT: jax.Array, draw: Draw) -> jax.Array: ...

    def own_key(self, key_data: jax.Array) -> jax.Array:
        """A key that the encoder and the decoder do not share."""
        return jax.random.fold_in(jax.random.wrap_key_data(key_data), int(self.site.causal))
