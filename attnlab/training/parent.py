"""Starting a run from another's weights, and knowing later whether those are still the same."""

import hashlib
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnlab.data.labels import label_key
from attnlab.messages import say
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from configs.errors import UserError
from configs.schema import Config
from model.encoding import assignments

_TABLES = ("embedding", "vectors", "frozen", "output_bias")  # These have a row for each token or position.


def find_parent(config: Config) -> RunDirectory | None:
    """The run that `train.init_from` names, if it is still there."""
    parent = RunDirectory(config.train.init_from)
    return parent if config.train.init_from and parent.exists and checkpoints.saved_steps(parent) else None


def parent_checkpoints(config: Config) -> list[Any] | None:
    """The `checkpoints.identity` of the parent's final weights, if there is a parent."""
    parent = find_parent(config)
    return checkpoints.identity(parent, checkpoints.choose_steps(parent, "final")) if parent else None


def has_other_weights(config: Config, recorded: Mapping[str, Any] | None) -> bool:
    """Whether the parent is known to have changed. `recorded` is the `parent` in the child's run.json."""
    parent = find_parent(config)
    if not parent or not recorded or parent_checkpoints(config) == recorded["checkpoints"]:
        return False
    return _digest(flatten_dict(checkpoints.read_weights(parent, "final")[1], sep="/")) != recorded["weights"]


def inherited_facts(config: Config, directory: RunDirectory) -> dict[str, Any]:
    """For a fine-tune with YaRN, `original_longest`: the source and target lengths that YaRN stretches.

    Args:
        config: The fine-tune's.
        directory: Its run, which remembers the lengths if the parent is gone.
    """
    if not config.train.init_from or 0 not in _yarn_lengths(config):
        return {}
    if not (parent := find_parent(config)):
        facts = directory.manifest()["data"] if directory.exists else {}
        return {name: value for name, value in facts.items() if name == "original_longest"}
    facts = parent.manifest()["data"]
    if given := max(_yarn_lengths(parent.config()), default=0):
        return {"original_longest": [given if parent.config().model.family != "decoder" else 0, given]}
    return {"original_longest": facts.get("original_longest", facts["longest"])}


def inherit(parent: RunDirectory, initial: Any, classes: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The parent's weights wherever a name matches, and the rest of `initial`.

    Also gives entries for run.json: the names that were `inherited`, and what identifies the `parent`'s weights.
    """
    steps, weights = checkpoints.read_weights(parent, "final")
    theirs, ours = flatten_dict(weights, sep="/"), flatten_dict(initial, sep="/")
    identity = {"checkpoints": checkpoints.identity(parent, steps), "weights": _digest(theirs)}
    head = {name for name in theirs if name.startswith("classifier/")}
    order = _class_order(parent.manifest()["data"].get("classes", []), classes)
    usable = theirs.keys() & ours.keys()
    if order is None:
        usable -= head
    else:
        theirs |= {name: theirs[name][..., order] for name in head}
    if not usable:
        raise UserError(f"train.init_from: this model has no weight in common with {parent.path}.")
    resized = {name for name in usable if theirs[name].shape != ours[name].shape}
    for name in sorted(resized):
        if theirs[name].shape[1:] != ours[name].shape[1:] or not name.endswith(_TABLES):
            raise UserError(
                f"train.init_from: {name} is {theirs[name].shape} in {parent.path} and {ours[name].shape} in this "
                f"model. To take that run's architecture too, give --init_from={shlex.quote(str(parent.path))} instead."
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
    return unflatten_dict(weights, sep="/"), {
        "inherited": {kind: sorted(names) for kind, names in report.items()},
        "parent": identity,
    }


def _class_order(theirs: Sequence[str], ours: Sequence[str]) -> list[int] | None:
    """Where the parent has each of our classes. None unless both have the same ones."""
    their_keys, our_keys = list(map(label_key, theirs)), list(map(label_key, ours))
    return [their_keys.index(key) for key in our_keys] if sorted(their_keys) == sorted(our_keys) else None


def _yarn_lengths(config: Config) -> list[int]:
    """The `original_length` of each encoding that uses YaRN, which is 0 where none is given."""
    every = map(assignments, config.model.position_paths.values())
    return [int(float(given.get("original_length", 0))) for given in every if given.get("extension") == "yarn"]


def _digest(weights: Mapping[str, np.ndarray]) -> str:
    whole = hashlib.sha256()
    for name in sorted(weights):
        whole.update(name.encode())
        whole.update(np.ascontiguousarray(weights[name]).data)
    return whole.hexdigest()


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
