"""Spreading arrays and work over the devices of one process or of several."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from attnlab.devices import compiler_options

AXIS = "devices"


def replicate(tree: Any) -> Any:
    """Puts a whole copy on every device. Every process must give the same values."""
    if jax.process_count() == 1:
        return jax.device_put(tree, _sharding())
    return jax.make_array_from_process_local_data(_sharding(), tree)


def replicated_like(shape: tuple[int, ...], dtype: Any) -> Any:
    """What `pmap(...).lower` takes for a replicated array. Over several processes it takes only real ones."""
    if jax.process_count() == 1:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=_sharding())
    return np.zeros(shape, dtype)


def distribute(tree: Any) -> Any:
    """From arrays with a first axis of this process's devices, to what a compiled `pmap` takes."""
    return tree if jax.process_count() == 1 else jax.make_array_from_process_local_data(_sharding(AXIS), tree)


def _sharding(*axes: str) -> NamedSharding:
    in_order = sorted(jax.devices(), key=lambda device: device.process_index)
    return NamedSharding(Mesh(np.array(in_order), (AXIS,)), PartitionSpec(*axes))


def own_devices() -> slice:
    """This process's, among those of all."""
    count = jax.local_device_count()
    return slice(jax.process_index() * count, (jax.process_index() + 1) * count)


def pad_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """Adds rows of zeros, which as segments are padding."""
    if len(array) == rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])


class RowMap:
    """Compiles `function(params, batch)` once for each shape, and deals the batch's rows to the devices in turn."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._mapped = jax.pmap(function, AXIS, in_axes=(None, 0))
        self.compiled: dict[Any, Any] = {}

    def __call__(self, params: Any, batch: Any) -> Any:
        count, rows = jax.device_count(), len(jax.tree.leaves(batch)[0])
        share = -(-rows // count)

        def dealt(x: np.ndarray) -> np.ndarray:
            return pad_rows(x, count * share).reshape(share, count, *x.shape[1:]).swapaxes(0, 1)[own_devices()]

        def collected(x: np.ndarray) -> np.ndarray:
            return x.swapaxes(0, 1).reshape(count * share, *x.shape[2:])[:rows]

        shards = jax.tree.map(dealt, batch)
        shapes = tuple(x.shape for x in jax.tree.leaves(shards))
        if shapes not in self.compiled:
            self.compiled[shapes] = self._mapped.lower(params, shards).compile(compiler_options())
        result = self.compiled[shapes](params, distribute(shards))
        if jax.process_count() > 1:
            result = multihost_utils.process_allgather(result, tiled=True)
        return jax.tree.map(collected, jax.device_get(result))
