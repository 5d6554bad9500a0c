"""A trace of a few training steps, and where their time went, by part of the model."""

import collections
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from attnlab.messages import say

_SHOWN = 20
_INSTRUCTION = re.compile(r'%?([\w.\-]+) = (?:.*op_name="([^"]*)")?')
_CONTAINERS = ("while", "conditional", "call")  # Their time is that of what they hold.


@contextlib.contextmanager
def profiling(folder: Path, compiled: Any, steps: int) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        yield
    newest = max(folder.rglob("*.xplane.pb"), key=lambda path: path.stat().st_mtime)
    seconds = _by_part(jax.profiler.ProfileData.from_file(str(newest)), compiled.as_text())
    total, per_step = seconds.total(), 1e3 / steps / jax.local_device_count()
    lines = [f"{time * per_step:9.2f} {time / total:6.1%}  {part}" for part, time in seconds.most_common(_SHOWN)]
    say("\n".join([f"\nProfile of {steps} steps: {total * per_step:.2f} ms a step on each device", *lines]))
    say(f"Open the trace in XProf or Perfetto: {newest.parent}\n")


def _by_part(profile: Any, program: str) -> collections.Counter[str]:
    sources = dict(_INSTRUCTION.findall(program))
    planes = [plane for plane in profile.planes if plane.name.startswith("/device")] or profile.planes
    seconds: Any = collections.Counter()
    for event in (event for plane in planes for line in plane.lines for event in line.events):
        if (operation := dict(event.stats).get("hlo_op")) and not operation.startswith(_CONTAINERS):
            seconds[_part(sources.get(operation, ""), operation)] += event.duration_ns / 1e9
    return seconds


def _part(source: str, operation: str) -> str:
    """`.../transpose(jvp(Transformer))/decoder/layers_2/mlp/hidden/dot_general` is `decoder/mlp/hidden, backward`."""
    steps = re.findall(r"[\w.]+", source.rpartition("/")[0])
    modules = (step.partition(".")[0] for step in steps if not re.fullmatch(_WRAPPERS, step))
    name = "/".join(dict.fromkeys(modules)) or f"other: {re.sub(r'[.0-9]+$', '', operation)}"
    return f"{name}, backward" if "transpose(" in source else name


_WRAPPERS = (
    r"jit|p?[vs]?map|shard_map|jvp|transpose|while|body|cond|closed_call|checkpoint|all_members|layers_\d+|[A-Z_].*"
)
