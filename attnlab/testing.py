"""The properties that every positional encoding must have, checked on small random models.

attnlab.testing.check_position(MyEncoding)
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from configs.paths import from_dict
from model.compute import Compute
from model.encoding import parse
from model.families import FAMILIES
from model.family import Lengths
from model.sequences import Sequences

_VOCAB, _ROWS, _SLOTS = 11, 6, 10
_SOURCES, _TARGETS = [[3, 0, 5, 10], [7, 2]], [[4, 8, 0], [6, 1, 2, 2, 9]]
_FAR = 100_000


def check_position(encoding: type | str, settings: str = "") -> None:
    """Raises AssertionError, naming the property, unless the encoding has all seven in every architecture.

    `encoding` is a subclass of `attnlab.Position` or a built-in name. `settings` is like `base=5e5:layout=half`.
    """
    own, name = ((), encoding) if isinstance(encoding, str) else ((encoding,), encoding.__name__)
    for family in ARCHITECTURES:
        probe = Probe(f"{name}:{settings}" if settings else name, family, own)
        for each in PROPERTIES:
            try:
                getattr(probe, each)()
            except AssertionError as error:
                raise AssertionError(f"{name} fails `{each}` with model.family={family}: {error}") from None


ARCHITECTURES = ("transformer", "decoder")
PROPERTIES = ("shift", "cache", "packing", "causality", "precision", "beyond_training", "fusion")


class Probe:
    """A model with one encoding. It has grouped-query attention, and no parameter is left at its initial value."""

    def __init__(self, spec: str, family: str, own: tuple[type, ...] = ()) -> None:
        sizes = {"width": 24, "heads": 4, "kv_heads": 2, "key_size": 8, "value_size": 8, "mlp_width": 20}
        settings = {"family": family, "position": spec, "decoder_layers": 2, "norm": "pre", **sizes}
        if family == "transformer":
            causal_only = any(getattr(parse(part, own)[0], "causal_only", False) for part in spec.split(":of="))
            settings |= {"encoder_layers": 1, "encoder_position": "none" if causal_only else ""}
        config = from_dict({"model": settings}).model
        self.model: Any = FAMILIES[family](config, _VOCAB, Lengths(5, 5, 1100), Compute(attention="plain"), own)
        self.encoding = self.model.encodings()["decoder"]
        self.invariant = self.encoding.position.shift_invariant and not self.encoding.remapping

        random, row = np.random.default_rng(0), Sequences(*[jax.ShapeDtypeStruct((1, 1), jnp.int32)] * 3)
        initial = self.model.lazy_init(jax.random.key(0), row, row)["params"]
        noisy = jax.tree.map(lambda x: np.float32(np.asarray(x) + random.normal(0, 0.15, x.shape)), initial)
        self.params = self.model.constrain(jax.device_put(noisy))
        self._apart = pack_by_hand([[each] for each in _SOURCES]), pack_by_hand([[each] for each in _TARGETS])
        self._compiled = functools.cache(self._compile)

    def shift(self) -> None:
        """Adding 1,000 to all positions changes nothing if the encoding says so, and otherwise something."""
        moved = _distance(self._logits(*self._apart, shift=min(1000, self._far)), self._logits(*self._apart))
        if self.invariant:
            _expect(moved < 2e-3, f"it declares shift_invariant, but shifting moved the logits by {moved:.2g}")
        elif not self.encoding.position.shift_invariant:
            _expect(moved > 1e-4, "shifting changed nothing, so it should declare shift_invariant = True")

    def cache(self) -> None:
        """Decoding step by step equals the full pass, after ragged prompts and while beams are reordered."""
        hypotheses, steps, random, variables = 3, 4, np.random.default_rng(0), {"params": self.params}
        model = self.model.clone(compute=Compute())
        start = jax.jit(lambda *inputs: model.apply(*inputs, hypotheses, steps, method="start"))
        extend = jax.jit(functools.partial(model.apply, method="extend"))
        state = start(variables, pack_by_hand([[each] for each in _SOURCES], rows=2))
        sources = pack_by_hand([[each] for each in _SOURCES for _ in range(hypotheses)])
        histories: list[list[list[int]]] = [[[]] * hypotheses] * 2
        for step in range(steps):
            tokens, parents = (random.integers(0, high, (2, hypotheses), np.int32) for high in (_VOCAB, hypotheses))
            histories = [[[*histories[b][parents[b, n]], tokens[b, n]] for n in range(hypotheses)] for b in range(2)]
            logits, state = extend(variables, state, tokens, parents)
            expected = self._logits(sources, pack_by_hand([[each] for row in histories for each in row]))[
                step :: step + 1
            ]
            _expect_close(logits.reshape(-1, _VOCAB), expected, f"cached logits at step {step}")

    def packing(self) -> None:
        """Sequences that share a row have the logits and gradients that they have apart."""
        _expect_close(
            self._run(pack_by_hand([_SOURCES]), pack_by_hand([_TARGETS])), self._run(*self._apart), "packed results"
        )

    def causality(self) -> None:
        """Appending tokens changes no earlier logit."""
        sources = pack_by_hand([_SOURCES[:1]])
        short, long = (self._logits(sources, pack_by_hand([[_TARGETS[1][:length]]])) for length in (2, 5))
        _expect_close(long[:2], short, "the first logits of a longer target")

    def precision(self) -> None:
        """At position 100,000, or as far as the encoding goes, bfloat16 stays near float32."""
        narrow = self._run(*self._apart, shift=self._far, compute=Compute(jnp.bfloat16, "plain"))[0]
        error = _distance(narrow, self._logits(*self._apart, shift=0 if self.invariant else self._far))
        _expect(
            error < 0.05,
            f"bfloat16 is off by {error:.2g} at position {self._far:,}. Keep positions in int32 or float32",
        )

    def beyond_training(self) -> None:
        """Far beyond the trained length, logits are finite and positions are not clamped, up to any declared limit."""
        length = int(min(48, self.encoding.max_length // 2))
        long = pack_by_hand([[np.arange(length) % _VOCAB]], rows=1, slots=length)
        far, nearer = (self._logits(*self._apart, shift=shift) for shift in (self._far, self._far // 2))
        finite = np.isfinite(self._logits(long, long)).all() and np.isfinite(far).all()
        _expect(finite, "logits are not finite. If positions have a limit, declare max_length")
        clamped = not self.encoding.position.shift_invariant and np.array_equal(far, nearer)
        _expect(not clamped, "distant positions are all alike. If they have a limit, declare max_length")

    def fusion(self) -> None:
        """The fused path and its shortcuts give the plain path's logits and gradients."""
        packed = pack_by_hand([_SOURCES]), pack_by_hand([_TARGETS])
        _expect_close(
            self._run(*packed, compute=Compute(attention="emulated", tile=4)), self._run(*packed), "fused results"
        )

    @property
    def _far(self) -> int:
        return int(min(_FAR, self.encoding.max_length - 2 * _SLOTS))

    def _logits(self, source: Sequences, target: Sequences, shift: int = 0) -> np.ndarray:
        return self._run(source, target, shift)[0]

    def _run(
        self, source: Sequences, target: Sequences, shift: int = 0, compute: Compute | None = None
    ) -> tuple[np.ndarray, Any]:
        """The logits of the real tokens, in order, and a gradient where there is anything to compare it with."""
        compute = compute or self.model.compute
        source, target = (side._replace(positions=side.positions + shift) for side in (source, target))
        differentiate = compute.dtype == jnp.float32 and len(source.tokens) == _ROWS
        gradients, logits = self._compiled(compute, differentiate)(self.params, source, target)
        return np.asarray(logits)[target.segments > 0], gradients

    def _compile(self, compute: Compute, differentiate: bool) -> Any:
        def loss(params: Any, source: Sequences, target: Sequences) -> tuple[jax.Array, jax.Array]:
            logits = self.model.clone(compute=compute).apply({"params": params}, source, target)
            return jnp.where(target.segments[..., None] > 0, jnp.sin(logits), 0).sum(), logits

        return jax.jit(jax.grad(loss, has_aux=True) if differentiate else loss)


def pack_by_hand(sequences_by_row: Sequence[Sequence[Any]], rows: int = _ROWS, slots: int = _SLOTS) -> Sequences:
    packed = np.zeros((3, rows, slots), np.int32)
    for row, sequences in enumerate(sequences_by_row):
        cells = [(token, at, number) for number, tokens in enumerate(sequences, 1) for at, token in enumerate(tokens)]
        packed[:, row, : len(cells)] = np.array(cells).reshape(-1, 3).T
    return Sequences(*packed)


def _distance(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def _expect(condition: Any, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{problem}.")


def _expect_close(actual: Any, expected: Any, what: str) -> None:
    for (path, got), wanted in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        error, size = (float(np.abs(x).max()) for x in (np.asarray(got) - np.asarray(wanted), wanted))
        where = f" in the gradient of {jax.tree_util.keystr(path[1:], simple=True, separator='/')}" if path[1:] else ""
        _expect(math.isfinite(error) and error <= 3e-5 * max(1, size), f"{what} differ by {error:.2g}{where}")
