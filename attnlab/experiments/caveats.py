"""What a reviewer would ask about a comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attnlab.experiments.comparability import differing
from attnlab.experiments.results import Result, by_setting, by_variant, validation_means
from attnlab.experiments.statistics import is_tie
from configs.axes import SETTINGS, Axis, Range
from configs.paths import values

_EDGE = 0.1  # Of a searched range.


def of_sweep(results: Sequence[Result], metric: str) -> list[str]:
    started = [run for run in results if run.manifest]

    def budget(run: Result) -> str:
        return f"{run.point.config.train.steps:,} steps of {run.point.config.train.batch_tokens:,} tokens"

    def training_data(run: Result) -> Any:
        return run.fingerprints["data.train"], *(
            run.manifest["data"].get(name) for name in ("pairs", "characters", "examples")
        )

    def decoding(run: Result) -> Any:
        return {path: value for path, value in values(run.point.config.decode).items() if "batch" not in path}

    tried = {variant: len(by_setting(runs)) for variant, runs in by_variant(results).items()}
    found = _differing("differ in their training data", started, training_data, show=False)
    found += _differing("differ in budget", [run for run in started if run.point.config.model.has_gradients], budget)
    found += _differing("were not tuned alike", results, lambda run: f"best of {tried[run.point.variant]} settings")
    if metric not in ("loss", "bits_per_byte"):
        found += _differing("differ in their decode settings", started, decoding, show=False)
    if names := dict.fromkeys(str(run.point.variant) for run in results if run.test.get("impossible")):
        found.append(f"{' | '.join(names)}: some tokens have probability 0, so the true loss is infinite.")
    if any(run.test and run.test["split"] != "test" for run in results):
        found.append("There is no test set, so the scores are of the validation set that chose among checkpoints.")
    return found


def of_variant(
    name: str, runs: Sequence[Result], chosen: Sequence[Result], metric: str, axes: Mapping[str, Axis]
) -> list[str]:
    found = []
    if lost := [run for run in runs if run.status != "finished"]:
        what = "failed" if all(run.status == "failed" for run in lost) else "failed or did not finish"
        effect = "A setting with such a run is never chosen." if chosen else "It has no score."
        found.append(f"{name}: {len(lost)} of {len(runs)} runs {what}. {effect}")
    for path, value in chosen[0].point.tuned.items() if chosen else ():
        if any(other[path] != value for other in _as_good(runs, chosen[0], metric)):
            continue  # Then no value is the best.
        if edge := _edge(path, value, [run.point.tuned[path] for run in runs], axes.get(path)):
            found.append(f"{name}: the best {path}, {value}, is {edge}. Extend the sweep past it.")
    return found


def _as_good(runs: Sequence[Result], chosen: Result, metric: str) -> list[dict[str, Any]]:
    """The settings that tie with the chosen one on validation."""
    scores = [(seeds[0].point.tuned, score) for score, _, seeds in validation_means(runs, metric)]
    best = next(score for tuned, score in scores if tuned == chosen.point.tuned)
    return [tuned for tuned, score in scores if is_tie(score, best)]


def _edge(path: str, value: Any, tried: list[Any], axis: Axis | None) -> str | None:
    if SETTINGS[path].type not in (int, float) or len(set(tried)) < 2:
        return None
    least = SETTINGS[path].metadata["least"]  # Nothing lies below a dropout of 0.
    if isinstance(axis, Range):
        low, high = axis.place(value) < _EDGE and axis.low > least, axis.place(value) > 1 - _EDGE
    else:
        low, high = least < value == min(tried), value == max(tried)
    return f"at the {'lower' if low else 'upper'} edge of those tried" if low or high else None


def _differing(what: str, runs: Sequence[Result], of: Callable[[Result], Any], show: bool = True) -> list[str]:
    return differing(what, [(str(run.point.variant), of(run)) for run in runs], show)
