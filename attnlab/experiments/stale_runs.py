"""Keeping stale runs out of a sweep's training and out of every report."""

from collections.abc import Sequence
from typing import Any

from attnlab.experiments.coordinator import Coordinator, Placed
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.messages import say
from attnlab.runs.computation import has_same_code
from configs.errors import UserError

Plans = list[dict[str, Any]]

_RETRAIN = "Give --retrain to train only these again, which keeps the old ones under stale/, or undo the change."


def current_plans(runs: Sequence[Placed], coordinator: Coordinator, directory: SweepDirectory, retrain: bool) -> Plans:
    """Plans the runs. Stale ones are refused, or with `retrain` are moved aside and planned afresh."""
    plans = coordinator.plan(runs)
    stale = coordinator.find_stale(runs, plans)
    if not stale:
        return plans
    if not retrain:
        raise stale_error(runs, stale, _RETRAIN)
    for index in stale:
        point, run = runs[index]
        say(f"{point} is stale: {'; '.join(stale[index])}. Its old run is now {directory.set_aside(run)}.")
    return coordinator.plan(runs)


def dry_plans(runs: Sequence[Placed], coordinator: Coordinator, retrain: bool) -> Plans:
    """The same, but it moves nothing and submits no job."""
    plans = coordinator.plan(runs)
    stale = coordinator.find_stale(runs, plans, on_planner=True)
    if stale and not retrain:
        raise stale_error(runs, stale, _RETRAIN)
    return [plan | {"is_over": False} if index in stale else plan for index, plan in enumerate(plans)]


def require_one_code(runs: Sequence[Placed], plans: Plans, coordinator: Coordinator) -> None:
    """Once the runs have trained as planned. A worker that started after an edit has run other code than the rest."""
    trained = (placed for placed, plan in zip(runs, plans, strict=True) if not plan["is_over"])
    if all(has_same_code(run, point.config) for point, run in trained if run.exists):
        return
    if stale := coordinator.find_stale(runs, coordinator.plan(runs)):
        raise stale_error(runs, stale, "The code changed while the sweep ran. Run it again with --retrain.")


def stale_error(runs: Sequence[Placed], stale: dict[int, list[str]], advice: str) -> UserError:
    """Names each stale run. `stale` has its reasons, by its index in `runs`."""
    lines = [f"  {runs[index][0]} ({runs[index][1].path.name}): {'; '.join(why)}" for index, why in stale.items()]
    count = f"{len(stale):,} of {len(runs):,} runs {'is' if len(stale) == 1 else 'are'}"
    return UserError("\n".join([f"{count} stale: today's code or data would compute something else.", *lines, advice]))
