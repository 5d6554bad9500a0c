"""Several processes as one run. Until `join_cluster` is called there is one process, and nothing opens a socket.

Every process runs the same program on its share of each batch. The leader alone writes files and messages.
"""

import hashlib
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from attnlab import devices, messages
from configs.errors import UserError

# jax.distributed's names for where it can find the coordinator, the count of processes and this one's number.
_DETECTED = {"slurm": "slurm", "tpu": "gcetpu", "gke": "gketpu"}
_HEARTBEAT_SECONDS = 60  # A process that is silent for this long is dead, and the others then exit.


def join_cluster(
    cluster: str | None = None,
    *,
    coordinator: str | None = None,
    processes: int | None = None,
    process: int | None = None,
) -> None:
    """Joins the other processes of a run. Call it first, in every one of them.

    Give either `cluster` ("slurm", "tpu" or "gke"), or process 0's HOST:PORT, their count and this one's number.
    """
    explicit = [each is not None for each in (coordinator, processes, process)]
    if any(explicit) if cluster else not all(explicit):
        raise UserError("Give --cluster alone, or all of --coordinator, --processes and --process.")
    if cluster and cluster not in _DETECTED:
        raise UserError(f"--cluster must be one of {', '.join(_DETECTED)}; got {cluster!r}.")
    if not cluster and not (str(coordinator).rpartition(":")[2].isdecimal() and 0 <= (process or 0) < (processes or 0)):
        raise UserError("--coordinator is HOST:PORT, and --process counts from 0 up to one below --processes.")
    devices.configure()
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method=_DETECTED[cluster] if cluster else "deactivate",
            coordinator_bind_address=coordinator,  # By default it would listen on every interface.
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except (ValueError, KeyError) as error:
        raise UserError(f"--cluster={cluster}: this does not look like such a job: {error}") from None
    messages.console.quiet = not is_leader()
    require_same(jax.local_device_count(), "numbers of devices")


def is_leader() -> bool:
    return jax.process_index() == 0


def has_partners() -> bool:
    return jax.process_count() > 1


def leaders(value: int) -> int:
    """The leader's value, in every process. It also waits for them all."""
    return int(_from_every_process(np.int32(value))[0])


def anyones(value: int) -> int:
    """The greatest of the processes' values."""
    return int(_from_every_process(np.int32(value)).max())


def require_same(value: Any, what: str) -> None:
    digests = _from_every_process(np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8))
    if (differing := np.flatnonzero((digests != digests[0]).any(axis=1))).size:
        raise UserError(f"Processes 0 and {differing[0]} have different {what}.")


def _from_every_process(value: Any) -> np.ndarray:
    return np.asarray(value)[None] if jax.process_count() == 1 else multihost_utils.process_allgather(value)
