"""What --dry_run prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from attnlab.cli.score_table import aligned
from attnlab.messages import printable


def cost_table(runs: Sequence[Mapping[str, Any]]) -> str:
    """Each run has a `name` and a cost. One of a sweep has its `group` too, which is None if it is over."""
    is_sweep = "group" in runs[0]
    rows = [["run", "parameters", "steps", "FLOPs", "MiB", *(["group"] * is_sweep)]]
    for run in runs:
        cost = [f"{run['parameters']:,}", f"{run['steps']:,}", f"{run['flops']:.2e}", f"{run['bytes'] / 2**20:,.0f}"]
        rows.append([printable(run["name"]), *cost, *([str(run.get("group") or "over")] * is_sweep)])
    lines = aligned(rows)
    if is_sweep:
        left = [run for run in runs if run["group"]]
        lines.append(f"{len(left):,} of {len(runs):,} runs to train: {sum(run['flops'] for run in left):.2e} FLOPs.")
    return "\n".join([*lines, "FLOPs are those of training's matrix products. MiB is an estimate, for each device."])
