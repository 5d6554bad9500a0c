"""An n-gram language model: a trie in sorted arrays, searched on the device."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from configs.baselines import NgramConfig
from model.baselines.carrying import Carrying
from model.baselines.contexts import NONE, contexts, no_context
from model.baselines.ngram_counts import count_grams
from model.baselines.smoothing import smooth
from model.sequences import Sequences

LOG_ZERO = -99 * math.log(10)  # ARPA's stand-in, which keeps sums finite.


class Trie(NamedTuple):
    """Node 0 is the empty context. The unigrams follow, then the bigrams, and so on."""

    token: Any
    first_child: Any  # Node i's children are first_child[i] up to first_child[i + 1], sorted by token.
    log_probability: Any
    log_weight: Any  # Of backing off from this node as a context.

    def child(self, node: jax.Array, token: jax.Array) -> jax.Array:
        """By binary search. NONE if there is no such child, or no such node."""
        end = jnp.where(node == NONE, 0, self.first_child[node + 1])

        def halve(bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            low, high = bounds
            middle = low + (high - low) // 2
            is_above = (low < high) & (self.token[middle] < token)
            return jnp.where(is_above, middle + 1, low), jnp.where(is_above, high, middle)

        first = jnp.minimum(self.first_child[node], end)
        found, _ = lax.while_loop(lambda bounds: (bounds[0] < bounds[1]).any(), halve, (first, end))
        return jnp.where((found < end) & (self.token[found] == token), found, NONE)

    def suffixes(self, contexts_BTC: jax.Array) -> jax.Array:
        """[C + 1, B, T]: the nodes of each context's last 0, 1, ... C tokens."""
        size = contexts_BTC.shape[-1]

        def descend(nodes: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            tokens_BT, remaining = inputs
            has_begun = jnp.arange(size + 1)[:, None, None] >= remaining
            return jnp.where(has_begun, self.child(jnp.where(has_begun, nodes, NONE), tokens_BT), nodes), None

        roots = jnp.zeros((size + 1, *contexts_BTC.shape[:2]), jnp.int32)
        return lax.scan(descend, roots, (jnp.moveaxis(contexts_BTC, -1, 0), jnp.arange(size, 0, -1)))[0]

    def backed_off(self, log_probability: jax.Array, node: jax.Array) -> jax.Array:
        return log_probability + jnp.where(node == NONE, 0, self.log_weight[node])


class NgramModel(Carrying):
    config: NgramConfig

    @nn.nowrap
    def fit(self, inputs: np.ndarray, labels: np.ndarray, start: int, end: int) -> dict[str, np.ndarray]:
        """The parameters for a text in which each label follows its input."""
        orders = count_grams(inputs, labels, start, self.vocab_size, self.config.order)
        can_occur_V = (np.arange(self.vocab_size) != start) | (start == end)
        probabilities, weights = zip(*smooth(orders, can_occur_V, self.config), strict=True)
        children = [np.bincount(each.context, minlength=len(w)) for each, w in zip(orders, weights, strict=True)]
        leaves = len(orders[-1].token)
        return Trie(
            np.concatenate([[NONE], *(each.token for each in orders)], dtype=np.int32),
            np.concatenate([[1], *children, np.zeros(leaves, int)]).cumsum().astype(np.int32),
            _log(np.concatenate([[1], *probabilities])),
            _log(np.concatenate([*weights, np.ones(leaves)])),
        )._asdict()

    def __call__(self, source: None, target: Sequences, chance: Any = None) -> jax.Array:
        return self.logits(self.outputs(source, target, chance, self.blank(len(target.tokens)))[0])

    def outputs(self, source: Any, target: Sequences, chance: Any, carry: Any) -> tuple[jax.Array, Any]:
        contexts_BTC, carry = contexts(target, carry)
        return self._trie.suffixes(contexts_BTC), carry

    def token_losses(
        self, source: Any, target: Sequences, labels_BT: jax.Array, chance: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        """From the shortest context to the longest: the label's own probability if it has one, or else back off."""
        trie, (suffixes, carry) = self._trie, self.outputs(source, target, chance, carry)

        def lengthen(so_far_BT: jax.Array, node_BT: jax.Array) -> tuple[jax.Array, None]:
            gram_BT = trie.child(node_BT, labels_BT)
            return jnp.where(gram_BT == NONE, trie.backed_off(so_far_BT, node_BT), trie.log_probability[gram_BT]), None

        return -lax.scan(lengthen, jnp.zeros(labels_BT.shape), suffixes)[0], carry

    def logits(self, outputs: jax.Array) -> jax.Array:
        """The same for every token at once, which is quicker by reading a node's children than by searching them."""
        trie, size = self._trie, self.vocab_size

        def lengthen(so_far_V: jax.Array, node: jax.Array) -> tuple[jax.Array, None]:
            grams_V = trie.first_child[node] + jnp.arange(size)
            tokens_V = jnp.where((node != NONE) & (grams_V < trie.first_child[node + 1]), trie.token[grams_V], size)
            return trie.backed_off(so_far_V, node).at[tokens_V].set(trie.log_probability[grams_V], mode="drop"), None

        every = jnp.vectorize(lambda nodes: lax.scan(lengthen, jnp.zeros(size), nodes)[0], signature="(c)->(v)")
        return every(jnp.moveaxis(outputs, 0, -1))

    @nn.nowrap
    def blank(self, rows: int) -> jax.Array:
        return no_context(rows, self.config.order - 1)

    @property
    def _trie(self) -> Trie:
        return Trie(**jax.tree.map(jnp.asarray, dict(self.variables["params"])))


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities, out=np.full(len(probabilities), LOG_ZERO), where=probabilities > 0).astype(np.float32)
