"""A run's record of what its code computes, and how two such records are compared.

The record is computation.json. `attnlab.training.probe` fills it, and docs/stale-runs.md describes it.
"""

import functools
import site
import sys
import sysconfig
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from attnlab import source
from attnlab.runs.directory import RunDirectory
from attnlab.storage import digest, file_digest, user_path
from configs.paths import with_own_code
from configs.schema import Config

# An array's norm, and then a few random projections of it. The projections of two arrays are about as far apart as the
# arrays themselves.
Sketch = list[float]
Sketches = dict[str, Sketch]

_BUCKETS = 1021  # A prime, so that no row or column of a matrix falls into one bucket.
_PROJECTIONS = 4

# The relative differences that rounding can explain. Each is at least ten times what float32 gives.
_INITIAL_ROUNDING = 1e-4
_UPDATE_ROUNDING = 1e-3
_FORWARD_ROUNDING = 1e-5
# Rounding can carry an input over ReLU's kink, which moves the gradients of the layers before it by far more.
_BACKWARD_ROUNDING = 0.05


def code_stamp(config: Config, imports: Sequence[str] = ()) -> str:
    """Differs whenever the code that `config` runs may have changed: ours, a library's or the user's.

    Args:
        config: Names any file of the user's own code.
        imports: The other files that this code imports, from `users_modules`.
    """
    paths = [user_path(name) for name in (config.model.own_code, *imports) if name]
    return digest([source.code_digest(), [file_digest(path) if path.is_file() else None for path in paths]])


def present_stamp(directory: RunDirectory, config: Config) -> str:
    """The `code_stamp` that the run in `directory` would get now, under `config`."""
    if not directory.config().model.own_code:  # A sweep names the user's file even for runs that use none of it.
        config = with_own_code(config, "")
    return code_stamp(config, directory.computation().get("imports", ()))


def has_same_code(directory: RunDirectory, config: Config) -> bool:
    """Whether the source and the libraries are exactly those that the run was last launched with."""
    return present_stamp(directory, config) == directory.computation().get("code")


def users_modules() -> list[str]:
    """The files of the imported modules that are not attnlab's, Python's or an installed package's."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders = (*installed, *(str(source.ROOT / package) for package in source.PACKAGES))
    modules = [module for name, module in list(sys.modules.items()) if not name.endswith("main__")]
    files = (vars(module).get("__file__") for module in modules if isinstance(module, types.ModuleType))
    return sorted({file for file in files if isinstance(file, str) and not file.startswith(folders)})


def sketch(array: Any) -> Sketch:
    """Five numbers that stand for an array of any shape."""
    flat = np.nan_to_num(np.asarray(array, np.float32).ravel(), posinf=0, neginf=0)
    whole = len(flat) // _BUCKETS * _BUCKETS
    buckets = flat[:whole].reshape(-1, _BUCKETS).sum(axis=0, dtype=np.float64)
    buckets[: len(flat) - whole] += flat[whole:]
    norm = np.sqrt(np.einsum("i,i->", flat, flat, dtype=np.float64))
    return [float(f"{number:.8g}") for number in (norm, *buckets @ _directions())]


def differences(recorded: Mapping[str, Any], present: Mapping[str, Any]) -> list[str]:
    """What two records compute differently, beyond rounding, in words. A part that either lacks is not compared."""
    shared = recorded.keys() & present.keys()
    if "initial" in shared and (renamed := recorded["initial"].keys() ^ present["initial"].keys()):
        return [f"the model has other parameters, such as {min(renamed)}"]
    found = []
    if "batches" in shared and recorded["batches"] != present["batches"]:
        found.append("the training batches differ")
    elif "gradients" in shared and _gradients_differ(recorded["gradients"], present["gradients"]):
        found.append("the model or its loss computes something else")
    if "initial" in shared and _any_differs(recorded["initial"], present["initial"], _INITIAL_ROUNDING):
        found.append("the weights start with other values")
    if "updates" in shared and _any_differs(recorded["updates"], present["updates"], _UPDATE_ROUNDING):
        found.append("the optimiser makes other updates")
    return found


def relative_distances(recorded: Sketches, present: Sketches) -> dict[str, float]:
    """For each array that is not zero in both: about the norm of its change, over its own norm."""
    distances = {}
    for name, (norm, *projections) in recorded.items():
        other_norm, *other_projections = present[name]
        if size := max(norm, other_norm):
            distances[name] = float(np.linalg.norm(np.subtract(projections, other_projections))) / size
    return distances


def _any_differs(recorded: Sketches, present: Sketches, rounding: float) -> bool:
    if recorded.keys() != present.keys():
        return True
    return any(distance > rounding for distance in relative_distances(recorded, present).values())


def _gradients_differ(recorded: Sketches, present: Sketches) -> bool:
    """A change to the forward pass or the loss moves every gradient. One to the backward pass moves some by much."""
    distances = relative_distances(recorded, present)
    # A gradient that is zero in theory, such as that of a key's bias, is all rounding.
    norms = {name: max(recorded[name][0], present[name][0]) for name in distances}
    negligible = 1e-4 * max(norms.values(), default=0)
    telling = [distance for name, distance in distances.items() if norms[name] > negligible]
    return bool(telling) and (min(telling) > _FORWARD_ROUNDING or max(telling) > _BACKWARD_ROUNDING)


@functools.cache
def _directions() -> np.ndarray:
    # NumPy promises that RandomState, unlike its newer generators, gives the same numbers in every version.
    return np.random.RandomState(0).standard_normal((_BUCKETS, _PROJECTIONS)) / _PROJECTIONS**0.5
