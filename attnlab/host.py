"""This machine's cores and memory, and this process's use of them. Nothing here starts JAX."""

import gc
import os
import resource
from pathlib import Path

# A container's limit, under cgroups 2 and 1.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def memory_bytes() -> int:
    """The most that this process may use: the machine's memory, or any lower limit of a container or of `ulimit`."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    texts = (path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.is_file())
    limits += [int(text) for text in texts if text.isdecimal()]
    return min(limit for limit in limits if limit > 0)


def collect_rarely() -> None:
    """Importing and tracing make millions of objects that live on, and each collection would walk them again."""
    gc.set_threshold(200_000)
