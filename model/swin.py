"""The Swin Transformer (Liu et al., 2021): our block on windows of patches, each window a row of its own."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from configs.errors import UserError
from configs.models import SwinConfig
from model.attention_model import WithPositions
from model.bias import position_bias
from model.block import make_norm
from model.dropout import Noise, dropout, noise_in
from model.encoder_only import HEAD_GAIN
from model.encoding import Encoding
from model.linear import Linear
from model.pixels import centred, tiled, untiled
from model.placement import Placement
from model.sequences import Mask, segment_mask
from model.stack import Chance, Stack


class Stage(Stack):
    """Every second block shifts the windows by half their side, so that neighbouring windows learn of each other."""

    def __call__(self, x_BYXD: jax.Array, noise: Noise | None, is_first: bool) -> jax.Array:
        images, size, _, width = x_BYXD.shape
        if is_first:
            x_BSD = self.positions[0].embed(
                x_BYXD.reshape(images, -1, width), jnp.tile(jnp.arange(size**2), (images, 1))
            )
            x_BYXD = dropout(x_BSD, noise, self.path).reshape(x_BYXD.shape)
        for index in range(len(self.layers)):
            block = functools.partial(Stage.through, index=index, noise=noise)
            x_BYXD = (nn.remat(block) if self.compute.rematerialize and noise else block)(self, x_BYXD)
        return x_BYXD

    def through(self, x_BYXD: jax.Array, index: int, noise: Noise | None) -> jax.Array:
        (images, size, _, width), side = x_BYXD.shape, self.encoding.position.site.side
        shift, windows = side // 2 if index % 2 and size > side else 0, (size // side) ** 2
        squares = tiled(jnp.roll(x_BYXD, (-shift, -shift), axis=(1, 2)), side)

        # What the shift brings round from the far edge is another sequence, as in a packed row.
        has_wrapped = jnp.arange(size) >= size - shift
        regions = tiled((1 + has_wrapped + 2 * has_wrapped[:, None])[None, ..., None], side).reshape(windows, -1)
        mask = Mask(jnp.tile(segment_mask(regions, regions), (images, 1, 1)))
        position, ids_1T = self.positions[index % len(self.positions)], jnp.arange(side**2)[None]
        ids_BT = jnp.tile(ids_1T, (images * windows, 1))
        place = Placement(position, ids_BT, ids_BT, position_bias(position, ids_1T, ids_1T, False), index)
        if noise is not None:
            salts = jnp.arange(windows, dtype=jnp.uint32)[:, None] * np.uint32(0x9E3779B9)
            noise = noise._replace(keys_B2=(noise.keys_B2[:, None] + salts).reshape(-1, 2))

        x_BTD, _ = self.layers[index](squares.reshape(images * windows, side**2, width), mask, place, noise)
        return jnp.roll(untiled(x_BTD.reshape(squares.shape), side), (shift, shift), axis=(1, 2))


class Swin(WithPositions):
    """`lengths.source` is the side of an image, in pixels."""

    config: SwinConfig

    @nn.compact
    def __call__(self, pixels_BYXC: jax.Array, chance: Chance = None) -> jax.Array:
        """Logits [B, classes], from pixels that run from 0 to 255."""

        def norm(name: str, x: jax.Array) -> jax.Array:
            return make_norm(self.config, self.compute, name)(x)

        def joined(x_BYXD: jax.Array, side: int) -> jax.Array:
            return jax.lax.collapse(tiled(x_BYXD, side), 3)

        patches = joined(centred(pixels_BYXC, self.compute.dtype), self.config.patch_size)
        x_BYXD = norm("patch_norm", Linear(self.config.width, name="patches")(patches))
        for index, (name, encoding) in enumerate(self.encodings().items()):
            config = self._of_stage(index)
            if index:  # Four neighbouring patches merge into one of twice the width.
                x_BYXD = Linear(config.width, name=f"merge_{index}")(norm(f"merge_norm_{index}", joined(x_BYXD, 2)))
            x_BYXD = Stage(config, self.compute, encoding, name=name)(x_BYXD, noise_in(chance), index == 0)
        return Linear(self.classes, HEAD_GAIN, name="classifier")(norm("norm", x_BYXD).mean(axis=(1, 2)))

    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        config, encodings = self.config, {}
        for index, depth in enumerate(config.stages):
            size, rest = divmod(self.lengths.source, config.patch_size * 2**index)
            if rest or size % (side := min(size, config.window_size)):
                raise UserError(
                    f"data.image_size={self.lengths.source} must split into whole patches and windows in stage "
                    f"{index + 1}, where a patch has {config.patch_size * 2**index} pixels a side and a window "
                    f"{config.window_size} patches. Change it, model.patch_size, model.window_size or model.depths."
                )
            stage = self._of_stage(index)
            encodings[f"stage_{index}"] = self.make_encoding(
                stage, config.position, depth, False, size**2, size**2, side
            )
        if (first := encodings["stage_0"]).remapping or first.max_length < first.position.site.max_length:
            raise UserError(f"model.position={config.position} cannot give every patch its own place.")
        return encodings

    @nn.nowrap
    def max_lengths(self) -> tuple[float, float, float]:
        self.encodings()
        return super().max_lengths()

    @nn.nowrap
    def _of_stage(self, index: int) -> SwinConfig:
        names = ("width", "heads", "kv_heads", "mlp_width")
        return dataclasses.replace(self.config, **{name: getattr(self.config, name) * 2**index for name in names})
