"""This machine's cores and memory, and this process's use of them. Nothing here starts JAX."""

import gc
import os


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def collect_rarely() -> None:
    """Importing and tracing make millions of objects that live on, and each collection would walk them again."""
    gc.set_threshold(200_000)
