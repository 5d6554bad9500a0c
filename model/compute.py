"""How a model is computed. None of this changes its parameters or their names."""

import dataclasses
from typing import Any, Literal

import jax.numpy as jnp


@dataclasses.dataclass(frozen=True)
class Compute:
    dtype: Any = jnp.float32  # Of activations. Parameters are always float32.
    # "cudnn" uses cuDNN for every shape that it accepts, and "auto" for those where it is also faster. "pallas" is our
    # own kernel. "plain" is "xla" with no shortcut, and "emulated", for checks, is the cuDNN branch computed by XLA.
    attention: Literal["xla", "cudnn", "auto", "pallas", "plain", "emulated"] = "xla"
    tile: int = 0  # A sequence of more than two tiles of this many queries is attended to tile by tile. 0 is never.
    most_logits: int = 2**62  # That training holds at once.
    rematerialize: bool = False  # Keeps only each layer's input for the backward pass.
    whole: int = 0  # Without a causal mask, tiles skip nothing, so a sequence of up to this length gets none.
    interpret: bool = False  # Runs Pallas kernels without a GPU, slowly.
