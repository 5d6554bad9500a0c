"""How a model is computed. None of this changes its parameters or their names."""

import dataclasses
from typing import Any, Literal

import jax.numpy as jnp


@dataclasses.dataclass(frozen=True)
class Compute:
    dtype: Any = jnp.float32  # Of activations. Parameters are always float32.
    # "cudnn" uses cuDNN for every shape that it accepts, and "auto" for those where it is also faster.
    # Two serve only checks: "emulated" is the cuDNN branch computed by XLA, and "plain" is "xla" with no shortcut.
    attention: Literal["xla", "cudnn", "auto", "emulated", "plain"] = "xla"
