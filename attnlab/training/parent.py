"""Starting a run from another's weights."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError

_TABLES = ("embedding", "vectors", "frozen", "output_bias")  # These have a row for each token or position.


def inherit(parent: RunDirectory, initial: Any, classes: Sequence[str]) -> tuple[Any, dict[str, list[str]]]:
    """The parent's weights wherever a name matches, and the names that were loaded, resized, new and unused."""
    theirs, ours = flatten_dict(checkpoints.read_weights(parent, "final")[1], sep="/"), flatten_dict(initial, sep="/")
    has_same_classes = parent.manifest()["data"].get("classes", []) == list(classes)
    usable = {name for name in theirs if name in ours and (has_same_classes or not name.startswith("classifier/"))}
    if not usable:
        raise UserError(f"train.init_from: this model has no weight in common with {parent.path}.")
    resized = {name for name in usable if theirs[name].shape != ours[name].shape}
    for name in sorted(resized):
        if theirs[name].shape[1:] != ours[name].shape[1:] or not name.endswith(_TABLES):
            raise UserError(
                f"train.init_from: {name} is {theirs[name].shape} in {parent.path} and {ours[name].shape} in this "
                f"model. To take that run's architecture too, give --init_from={parent.path} instead."
            )
    report = {
        "loaded": usable - resized,
        "resized": resized,
        "new": ours.keys() - usable,
        "unused": theirs.keys() - usable,
    }
    say(f"Starting from the weights and tokeniser of {parent.path}.")
    for kind, names in report.items():
        if names:
            sizes = sum((theirs if kind == "unused" else ours)[name].size for name in names)
            say(f"  {kind}: {sizes:,} parameters in {_parts(names, {*theirs, *ours})}")
    weights = ours | {name: _resized(theirs[name], np.asarray(ours[name]), name) for name in usable}
    return unflatten_dict(weights, sep="/"), {kind: sorted(names) for kind, names in report.items()}


def _resized(old: np.ndarray, initial: np.ndarray, name: str) -> np.ndarray:
    """A new row starts near the mean of the old, so that a new token takes little from the others (Hewitt, 2021)."""
    if len(old) >= len(initial):
        return old[: len(initial)]
    return np.concatenate([old, old.mean(axis=0) * (not name.endswith("frozen")) + 0.1 * initial[len(old) :]])


def _parts(names: Iterable[str], every: set[str]) -> str:
    """Each name, shortened to the largest part of the model that has only such names."""
    others = every - set(names)
    mixed = {"/".join(name.split("/")[:depth]) for name in others for depth in range(name.count("/") + 1)}
    prefixes = (("/".join(name.split("/")[: depth + 1]) for depth in range(name.count("/") + 1)) for name in names)
    return ", ".join(sorted({next(prefix for prefix in each if prefix not in mixed) for each in prefixes}))
