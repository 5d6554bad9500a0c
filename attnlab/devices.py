"""The devices: what they are, and what suits them."""

import contextlib
import functools
import importlib.util
import os
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import host
from attnlab.storage import cache_directory
from configs.errors import UserError
from configs.schema import Config
from configs.training import TrainConfig
from model.compute import Compute

_MOST_CPU_DEVICES = 4  # Each holds its own copy of the model and repeats Adam's work.
_SMALL_BATCH = 512


def configure(training: Config | None = None) -> None:
    """Tunes JAX, for any run that is to train, leaving alone whatever the user has already set."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # Cores that each work on their own rows are faster than cores that share every small operation. A recurrent
    # model's small batch is the exception: there, summing the cores' gradients costs more than that gains.
    is_small = training and training.model.family == "recurrent" and training.train.batch_tokens < _SMALL_BATCH
    count = 1 if is_small else min(len(host.usable_cores()), _MOST_CPU_DEVICES)
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # Too late, if the user's program has already run JAX.
            jax.config.update("jax_num_cpu_devices", count)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def host_device() -> Any:
    """A CPU device, unless the user's JAX_PLATFORMS leaves the CPU out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def memory_bytes() -> int:
    """Of each device."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats.get("bytes_limit") or host.memory_bytes() // jax.local_device_count()


def require_memory(needed: int) -> None:
    """On a CPU the allocation would succeed, and the kernel would later kill the process without a word."""
    if on_cpu() and needed > memory_bytes():
        raise MemoryError


@functools.cache
def peak_flops(dtype: Any) -> float:
    """The most that all devices reach in a large matrix product. Measured, so that it holds for any device."""
    size, count = 512 if on_cpu() else 4096, jax.local_device_count()
    square = jax.pmap(lambda shift: jnp.sin(jnp.arange(size**2) + shift).reshape(size, size).astype(dtype))(
        np.arange(count)
    )
    multiply, seconds = jax.pmap(lambda x: jax.lax.fori_loop(0, 8, lambda _, y: y @ x / size, x)), []
    for _ in range(5):
        started = time.perf_counter()
        multiply(square).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return jax.device_count() * 8 * 2 * size**3 / min(seconds)


def describe() -> str:
    processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{processes}"


def choose_compute(train: TrainConfig, device: Any = None, members: int = 1) -> Compute:
    """The fastest way to compute on `device`, within what `train.precision` and `train.attention` allow."""
    device = device or jax.local_devices()[0]
    # NVIDIA's GPUs have bfloat16 and cuDNN's attention from Ampere, which is compute capability 8.0.
    ampere = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    ampere = ampere and float(device.compute_capability) >= 8
    automatic = "bfloat16" if ampere or device.platform == "tpu" else "float32"
    precision = automatic if train.precision == "auto" else train.precision
    if train.attention == "plain":
        return Compute(jnp.dtype(precision), "plain", rematerialize=train.rematerialize)
    # cuDNN's attention cannot be mapped over members.
    has_cudnn = ampere and precision == "bfloat16" and members == 1
    usual: Any = "auto" if has_cudnn else "xla"
    attention = train.attention if has_cudnn else usual
    if train.attention == "pallas":
        attention = "pallas" if ampere and importlib.util.find_spec("jax.experimental.pallas.triton") else usual
    # A CPU wants tiles that stay in its cache. An accelerator needs them only to fit its memory.
    tile, most_logits = (128, 2**25) if device.platform == "cpu" else (1024, 2**30 // members)
    return Compute(jnp.dtype(precision), attention, tile, most_logits, train.rematerialize, whole=512)


def compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "gpu":
        return {}
    return {
        "xla_gpu_enable_triton_gemm": False,  # cuBLAS is faster here, and leaves less to autotune.
        "xla_gpu_dot_merger_threshold_mb": 0,  # Merging the q, k and v products costs copies to part them again.
    }


class OutOfMemory(UserError):
    pass


@contextlib.contextmanager
def out_of_memory_advice(advice: str) -> Iterator[None]:
    """Turns running out of memory into a message that names the setting to change."""
    try:
        yield
    except UserError:
        raise
    except (MemoryError, jax.errors.JaxRuntimeError, ValueError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise OutOfMemory(f"Out of memory {advice}") from error
        raise
