"""Architectures by name.

A family is a Flax module that is built from (its config, vocab_size, trained_length, compute) and has these methods:

    __call__(source, target, noise)     logits for whole sequences
    start(source, hypotheses, length)   a decoding state, which may be any pytree
    extend(state, tokens, parents)      the next logits and state
    max_lengths()                       the longest source and target that it can represent
"""

from typing import Any

from model.transformer import Transformer

FAMILIES: dict[str, Any] = {"transformer": Transformer}
