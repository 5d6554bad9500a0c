"""Muon, with its work in a few batched products that the devices share."""

import collections
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from attnlab.training.optimizers.adam import adam
from configs.training import OptimConfig


def muon(config: OptimConfig, axis: str | None) -> optax.GradientTransformation:
    """Jordan et al. (2024) for the matrices of linear maps, and Adam for embeddings and vectors."""

    def labels(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, x: "muon" if path[-1].key == "kernel" else "adam", params)

    stacks = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    orthogonal = optax.contrib.scale_by_muon(weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: stacks, tree))
    # An orthogonal matrix has a root mean square of max(shape) ** -0.5, and Adam's updates one of about 0.2.
    to_adams_size = optax.stateless_with_tree_map(lambda update, _: update * 0.2 * max(update.shape) ** 0.5)
    return optax.partition(
        {
            "muon": optax.chain(
                _stacked_by_shape(_shared_out(orthogonal, axis) if axis else orthogonal), to_adams_size
            ),
            "adam": adam(config, axis),
        },
        labels,
    )


def _stacked_by_shape(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Gives `inner` one stack for each shape, so that it runs a few batched products and not hundreds of small ones."""

    def stack(tree: Any) -> dict[str, jax.Array]:
        groups = collections.defaultdict(list)
        for leaf in jax.tree.leaves(tree):
            groups[_shape_name(leaf)].append(leaf)
        return {name: jnp.stack(leaves) for name, leaves in groups.items()}

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        stacks, state = inner.update(stack(updates), state)
        remaining = {name: iter(stacked) for name, stacked in stacks.items()}
        return jax.tree.map(lambda leaf: next(remaining[_shape_name(leaf)]), updates), state

    return optax.GradientTransformation(lambda params: inner.init(stack(params)), update)


def _shared_out(muon: optax.GradientTransformation, axis: str) -> optax.GradientTransformation:
    """Each device orthogonalises its share of every stack. That can cost as much as the forward and backward pass."""

    def update(stacks: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        def own(stack: jax.Array) -> jax.Array:
            share = -(-len(stack) // lax.axis_size(axis))
            return jnp.take(stack, lax.axis_index(axis) * share + jnp.arange(share), axis=0, mode="clip")

        directions, _ = muon.update(jax.tree.map(own, stacks), state._replace(mu=jax.tree.map(own, state.mu)))
        whole = jax.tree.map(
            lambda part, stack: lax.all_gather(part, axis, tiled=True)[: len(stack)], directions, stacks
        )
        # Every device keeps the whole momentum. The directions of this call are unused, and so never computed.
        return whole, muon.update(stacks, state)[1]

    return optax.GradientTransformation(muon.init, update)


def _shape_name(array: jax.Array) -> str:
    return "x".join(map(str, array.shape))
