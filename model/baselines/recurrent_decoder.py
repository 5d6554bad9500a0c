"""The recurrent decoder, and its four ways to see the source. y is the last token, and c a context vector.

first_state   s = f(s, y)                                         Sutskever et al. (2014)
every_step    s = f(s, [y; c]), with one c for the whole source   Cho et al. (2014)
bahdanau      c = attend(s), then s = f(s, [y; c])                Bahdanau et al. (2015)
luong         s = f(s, [y; h̃]), then h̃ = tanh(W [attend(s); s])    Luong et al. (2015)
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.baselines import RecurrentDecoderConfig
from model.baselines.alignment import Annotations, attend, is_additive
from model.baselines.cells import CELLS, State
from model.baselines.layer import Matrix, advance, choose, over_time
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels.recurrence import Times
from model.linear import Linear


class Hidden(NamedTuple):
    """Arrays of [B, N, D]."""

    layers: tuple[State, ...]
    context: jax.Array  # c, or Luong's h̃.


class _Inputs(NamedTuple):
    from_token_BNG: jax.Array
    position_BN: jax.Array
    segment_BN: jax.Array
    initial: Hidden | None  # What position 0 starts from.
    kept_BND: list[jax.Array]  # Each layer's dropout, as a factor.


class RecurrentDecoder(nn.Module):
    config: RecurrentDecoderConfig
    compute: Compute

    def setup(self) -> None:
        config, cell = self.config, CELLS[self.config.cell]
        width, gates, layers = config.width, cell.gates * config.width, range(config.decoder_layers)
        self.bridges = [Linear(width) for _ in layers]
        self.token, self.key, self.readout = Linear(gates), Linear(width), Linear(config.d_embedding)
        matrices = {f"recurrent_{n}": (width, gates) for n in layers}
        matrices |= {f"input_{n}": (width, gates) for n in layers[1:]}
        vectors = {f"input_bias_{n}": gates for n in layers[1:]} | {f"bias_{n}": width for n in layers if cell.has_bias}
        if config.context != "first_state" and config.input_feeding:
            matrices["context"] = width, gates
        if config.context == "luong":
            matrices["attentional"] = 2 * width, width
        if is_additive(config):
            matrices["query"], vectors["score"] = (width, width), width
        if config.window == "predictive":
            matrices["centre"], vectors["centre"] = (width, width), width
        self.matrices = {name: Matrix(shape, name=name)() for name, shape in matrices.items()}
        self.vectors = {
            name: self.param(f"{name}_vector", nn.initializers.normal(0 if "bias" in name else size**-0.5), (size,))
            for name, size in vectors.items()
        }

    def keys(self, annotations_BSD: jax.Array) -> jax.Array:
        has_own = self.config.context == "bahdanau" or (self.config.context == "luong" and self.config.score != "dot")
        return self.key(annotations_BSD) if has_own else annotations_BSD

    def initial(self, summary_BND: jax.Array) -> Hidden:
        """Each layer starts from tanh(W c), where c sums up the source. An LSTM has that in its memory cell too."""
        states = CELLS[self.config.cell].states
        layers = tuple((jnp.tanh(bridge(summary_BND).astype(jnp.float32)),) * states for bridge in self.bridges)
        return Hidden(layers, summary_BND.astype(jnp.float32) * (self.config.context == "every_step"))

    def __call__(
        self,
        y_BTNE: jax.Array,
        positions_BTN: jax.Array,
        segments_BTN: jax.Array,
        source: Annotations,
        hidden: Hidden,
        initial: Hidden | None = None,
        noise: Noise | None = None,
    ) -> tuple[jax.Array, Hidden]:
        """T steps from `hidden`. Training has one hypothesis, with an `initial` for each step. Decoding has T = 1."""
        config, ones_BTND = self.config, jnp.ones((*y_BTNE.shape[:3], self.config.width))
        kept = [dropout(ones_BTND, noise, (*self.path, str(n))) for n in range(config.decoder_layers)]
        inputs = _Inputs(self.token(y_BTNE), positions_BTN, segments_BTN, initial, kept)
        is_watched = self.is_mutable_collection("intermediates")
        step, constants = functools.partial(_step, config, is_watched), (self.vectors, source)
        hidden, (outputs, weights_TBNS) = over_time(
            self.compute, step, self.matrices, constants, hidden, _turned(inputs)
        )
        if weights_TBNS is not None:
            self.sow("intermediates", "weights", weights_TBNS.transpose(1, 2, 0, 3))
        s_BTND, c_BTND = (x.astype(y_BTNE.dtype) for x in _turned(outputs))
        if config.context == "luong":
            return c_BTND, hidden
        # Cho and Bahdanau have a maxout layer here.
        seen = [s_BTND, y_BTNE] if config.context == "first_state" else [s_BTND, y_BTNE, c_BTND]
        return dropout(jnp.tanh(self.readout(jnp.concatenate(seen, axis=-1))), noise, self.readout.path), hidden


def _step(
    config: RecurrentDecoderConfig, is_watched: bool, times: Times, constants: Any, hidden: Hidden, now: _Inputs
) -> tuple[Hidden, Any]:
    (vectors, source), cell, weights = constants, CELLS[config.cell], None
    before, c = hidden if now.initial is None else choose(now.position_BN == 0, now.initial, hidden)

    def look(s_BND: jax.Array) -> tuple[jax.Array, jax.Array]:
        return attend(config, times, vectors, s_BND, source, now.position_BN, now.segment_BN)

    if config.context == "bahdanau":
        c, weights = look(before[-1][0])
    from_input, layers = now.from_token_BNG, list[State]()
    if config.context != "first_state" and config.input_feeding:
        from_input += times("context", c)
    for n, state in enumerate(before):
        if n:
            from_input = times(f"input_{n}", layers[-1][0] * now.kept_BND[n]) + vectors[f"input_bias_{n}"]
        layers.append(advance(cell, from_input, times(f"recurrent_{n}", state[0]), state, vectors.get(f"bias_{n}")))
    s = layers[-1][0]
    if config.context == "luong":
        c, weights = look(s)
        c = jnp.tanh(times("attentional", jnp.concatenate([c, s], axis=-1))) * now.kept_BND[0]
    return Hidden(tuple(layers), c), ((s, c), weights if is_watched else None)


def _turned(tree: Any) -> Any:
    """Between rows first and time first."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
