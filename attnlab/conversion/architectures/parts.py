"""What an architecture gives the importer, and the parts of our parameter trees that architectures share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from attnlab.conversion.checkpoint import Checkpoint
from attnlab.data.vocabulary import Vocabulary

QKV = ("query", "key", "value")


class Description(NamedTuple):
    """What is known of a model without its weights."""

    settings: dict[str, Any]  # Of a config.
    vocabulary: Vocabulary | None = None  # A model of images has none.


class Weights(NamedTuple):
    params: dict[str, Any]
    settings: dict[str, Any]  # Those that only the weights tell, such as which tables are tied.
    facts: dict[str, Any]  # What the task would have found in its data.


def sublayer(name: str, maps: dict[str, Any], norm: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: maps, f"{name}_residual": {"norm": norm}}


def layers(count: int, block: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    return {f"layers_{index}": block(index) for index in range(count)}


def tables(table: np.ndarray, output: np.ndarray | None, role: str) -> dict[str, Any]:
    """One table for every role or, if the `output` has its own, `table` under the name of its `role`."""
    if output is None:
        return {"embedding": {"embedding": table}}
    return {f"{role}_embedding": {"embedding": table}, "output_embedding": {"embedding": output}}


def bert_block(source: Checkpoint, name: str, first_norm: str, second_norm: str, bias: bool = True) -> dict[str, Any]:
    """Swin names its blocks' weights as BERT does, the norms aside."""
    attention = {part: source.linear(f"{name}.attention.self.{part}", bias) for part in QKV}
    attention["output"] = source.linear(f"{name}.attention.output.dense")
    mlp = {"hidden": source.linear(f"{name}.intermediate.dense"), "output": source.linear(f"{name}.output.dense")}
    first = sublayer("self_attention", attention, source.norm(f"{name}.{first_norm}"))
    return first | sublayer("mlp", mlp, source.norm(f"{name}.{second_norm}"))
