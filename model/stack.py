"""What the encoder and the decoder share: positions, N blocks, and the last norm of a pre-norm model."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import BlockConfig
from model.bias import position_bias
from model.block import Block, Source, make_norm
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout, noise_in
from model.encoding import Encoding
from model.placement import Placement
from model.positions.remapping import Draw
from model.sequences import Mask

# What is random in a forward pass: Noise in training, a Draw outside it, or nothing.
Chance = Noise | Draw | None


class Stack(nn.Module):
    config: BlockConfig
    compute: Compute
    encoding: Encoding
    normalizes_input: bool = False  # As BERT does.

    def setup(self) -> None:
        position = self.encoding.position
        copies = 1 if position.layer_shared else position.site.layers
        self.positions = [position.clone(parent=self, name=f"position_{index}") for index in range(copies)]
        self.layers = [Block(self.config, self.compute) for _ in range(position.site.layers)]
        self.input_norm, self.norm = make_norm(self.config, self.compute), make_norm(self.config, self.compute)

    def position_ids(self, positions_BT: jax.Array, segments_BT: jax.Array, chance: Chance) -> jax.Array:
        """The positions that the encoding's hooks see."""
        remapping, rows = self.encoding.remapping, len(positions_BT)
        if remapping is None:
            return positions_BT
        if isinstance(chance, Noise):
            return remapping.in_training(positions_BT, segments_BT, chance)
        return remapping.in_evaluation(positions_BT, chance or Draw(jnp.zeros((rows, 2), jnp.uint32), jnp.ones(rows)))

    def run(
        self,
        x_BTD: jax.Array,
        ids_BT: jax.Array,
        mask: Mask,
        chance: Chance,
        sources: Sequence[Source] = (),
        caches: Sequence[Cache] = (),
        cached_ids_BS: jax.Array | None = None,
    ) -> tuple[jax.Array, tuple[Memory, ...]]:
        """`sources` and `caches` have an entry for each layer, or none."""
        noise = noise_in(chance)
        key_ids_BS = ids_BT if cached_ids_BS is None else cached_ids_BS
        consecutive = not caches and self.encoding.remapping is None and self.compute.attention != "plain"
        biases = [position_bias(position, ids_BT, key_ids_BS, consecutive) for position in self.positions]

        x_BTD = self.positions[0].embed(x_BTD, ids_BT)
        x_BTD = self.input_norm(x_BTD) if self.normalizes_input else x_BTD
        x_BTD = dropout(x_BTD.astype(self.compute.dtype), noise, self.path)

        def through(stack: Stack, x_BTD: jax.Array, index: int) -> tuple[jax.Array, Memory]:
            own = index % len(biases)
            place = Placement(stack.positions[own], ids_BT, key_ids_BS, biases[own], index)
            source, cache = sources[index] if sources else None, caches[index] if caches else None
            return stack.layers[index](x_BTD, mask, place, noise, source, cache)

        written = []
        for index in range(len(self.layers)):
            layer = functools.partial(through, index=index)
            x_BTD, memory = (nn.remat(layer) if self.compute.rematerialize and noise else layer)(self, x_BTD)
            written.append(memory)
        return self.norm(x_BTD) if self.config.norm == "pre" else x_BTD, tuple(written)
