"""Architectures by name.

A family is a Flax module that is built from (its config, vocab_size, lengths, compute, own_positions) and has:

    __call__(source, target, chance)          logits for whole sequences
    losses(source, target, labels, smoothing, noise)   the summed losses of training
    start(source, hypotheses, length, draw, free)   a decoding state: any pytree of arrays with a row for each source
    extend(state, tokens, parents)            the next logits and state
    max_lengths()                             the longest source, target and sum of both that it can represent
    constrain(params)                         the parameters, brought back within their limits after an update
"""

from typing import Any

from model.decoder_only import DecoderOnly
from model.transformer import Transformer

FAMILIES: dict[str, Any] = {"transformer": Transformer, "decoder": DecoderOnly}
