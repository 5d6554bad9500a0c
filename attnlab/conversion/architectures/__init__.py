"""The architectures that can be imported, one a file. Absent settings have `transformers`' defaults."""

from typing import Protocol

from attnlab.conversion.architectures import bert, gpt2, swin, t5
from attnlab.conversion.architectures.parts import Description, Weights
from attnlab.conversion.checkpoint import Checkpoint


class Architecture(Protocol):
    """What each of those files defines."""

    PREFIX: str  # What a model with a head puts before the names of its body's weights.

    def describe(self, source: Checkpoint) -> Description:
        """Reads only the small files, and refuses all that they show to be unsupported."""

    def weights(self, source: Checkpoint) -> Weights:
        """Takes each tensor to its place in our blocks."""


# By the model_type in config.json.
ARCHITECTURES: dict[str, Architecture] = {"gpt2": gpt2, "bert": bert, "t5": t5, "swin": swin}
