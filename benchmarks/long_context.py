"""One causal attention with a position bias, forward and backward, at length 8,192.

The peer is FlexAttention on a GPU. That has no backward pass on a CPU, where the peer is attention with a bias array.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness import Machine, Row, alone, timed

_HEAD_SIZE = 64


def long_context(machine: Machine) -> Iterator[Row]:
    heads, length = (16, 8192) if machine.has_gpu else (2, 512 if machine.toy else 8192)
    for position in ("alibi", "t5", "kerple"):
        seconds, ours, params, mebibytes = alone(_time_ours, position, heads, length, machine)
        peer, their_seconds, theirs = alone(_time_peer, position, heads, length, params, is_peer=True)
        if (error := np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) > 0.03 or np.isnan(error):
            raise SystemExit(f"The outputs of {peer} and attnlab differ by {error:.2g} under {position}.")
        memory = f"{mebibytes[1]:,.0f} MiB, and {mebibytes[0]:,.0f} at half the length"
        speeds, their_speeds = ([length / each for each in times] for times in (seconds, their_seconds))
        yield Row(f"{position} attention at {length:,}", "tokens/s", speeds, peer, their_speeds, memory)


def _inputs(heads: int, length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((3, 1, heads, length, _HEAD_SIZE), np.float32)


def _time_ours(position: str, heads: int, length: int, machine: Machine) -> tuple[list[float], Any, Any, list[float]]:
    import jax
    import jax.numpy as jnp

    from attnlab import devices
    from configs.training import TrainConfig
    from model.attention import attend
    from model.bias import position_bias
    from model.encoding import make_encoding
    from model.kernels import fast_attention
    from model.kernels.problem import Problem
    from model.positions.base import Site
    from model.sequences import Mask

    chosen: Any = machine.changes.get("train.attention", "auto")
    compute = devices.choose_compute(TrainConfig(attention=chosen))
    site = Site(heads * _HEAD_SIZE, heads, heads, _HEAD_SIZE, _HEAD_SIZE, 1, True, length, length)
    encoding: Any = make_encoding(position, site).position
    variables = encoding.init(jax.random.key(0), method="bias_params")

    def loss(variables: Any, qkv: Any, segments: jax.Array) -> tuple[jax.Array, jax.Array]:
        slots = jnp.arange(segments.shape[1])[None]
        bias = position_bias(encoding.bind(variables), slots, slots, consecutive=True)
        problem = Problem(qkv[0], qkv[1], qkv[2], _HEAD_SIZE, Mask.of(segments, segments, causal=True), bias=bias)
        output = fast_attention.heads(compute, problem, attend).astype(jnp.float32)
        return (output**2).sum(), output

    mebibytes = []
    for size in (length // 2, length):
        inputs = variables, list(jnp.asarray(_inputs(heads, size), compute.dtype)), jnp.ones((1, size), jnp.int32)
        step = jax.jit(jax.grad(loss, (0, 1), has_aux=True)).lower(*inputs).compile(devices.compiler_options())
        reserved: Any = step.memory_analysis()
        mebibytes.append(reserved.temp_size_in_bytes / 2**20)
    seconds, (_, output) = timed(lambda: jax.block_until_ready(step(*inputs)))
    params = {"weights": jax.tree.leaves(jax.device_get(encoding.apply(variables, method="bias_params")))}
    if position == "t5":
        params["buckets"] = [np.asarray(encoding.bind(variables).bucket(-jnp.arange(length)))]
    return seconds, np.asarray(output), params, mebibytes


def _time_peer(position: str, heads: int, length: int, params: Any) -> tuple[str, list[float], Any]:
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    device, dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
    qkv = [torch.tensor(x, device=device, dtype=dtype, requires_grad=True) for x in _inputs(heads, length)]
    weights = [torch.tensor(x, device=device, requires_grad=position != "alibi") for x in params["weights"]]
    buckets = [torch.tensor(x, device=device, dtype=torch.long) for x in params.get("buckets", ())]

    def biased(score: Any, row: Any, head: Any, query: Any, key: Any) -> Any:
        distance = (query - key).abs()
        if position == "t5":
            return score + weights[0][buckets[0][distance], head]
        if position == "kerple":
            return score - weights[1][head] * torch.log1p(weights[0][head] * distance)
        return score - weights[0][head] * distance

    def with_array() -> Any:
        slots, head = torch.arange(length), torch.arange(heads)[None, :, None, None]
        bias = biased(0, 0, head, slots[:, None], slots).masked_fill(slots[:, None] < slots, -torch.inf)
        return torch.nn.functional.scaled_dot_product_attention(*qkv, attn_mask=bias)

    if device == "cuda":
        causal = create_block_mask(lambda row, head, query, key: query >= key, None, None, length, length, device)
        flex = torch.compile(flex_attention)

    def step() -> Any:
        output = (flex(*qkv, score_mod=biased, block_mask=causal) if device == "cuda" else with_array()).float()
        output.square().sum().backward()
        qkv[0].grad[0, 0, 0, 0].item()  # Waits for the device.
        return output.detach()

    seconds, output = timed(step)
    return "FlexAttention" if device == "cuda" else "PyTorch with a bias array", seconds, output.cpu().numpy()
