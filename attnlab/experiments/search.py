"""Hyperparameters from Optuna's TPE. The study is rebuilt from the runs each time, so it survives a kill."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from configs.axes import Axis, Range
from configs.errors import UserError

try:
    import optuna
except ImportError:
    raise UserError('--trials needs Optuna: pip install ".[search]"') from None

_RANDOM_TRIALS = 8
_ATTEMPTS = 200

Tuned = dict[str, Any]


def propose(
    axes: Mapping[str, Axis],
    history: Sequence[tuple[Tuned, float | None]],
    count: int,
    is_valid: Callable[[Tuned], bool],
) -> list[Tuned]:
    """Up to `count` new settings. `history` has each earlier one's score, higher being better, or None if it failed.

    Variants with as many trials behind them get the same random ones, so that none starts with better luck.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=len(history), n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    space = {path: _distribution(axis) for path, axis in axes.items()}
    for tuned, score in history:
        # Told as the worst score. Optuna ignores a failed trial, and would keep trying rates that diverge.
        value = -math.inf if score is None else score
        study.add_trial(optuna.trial.create_trial(params=tuned, distributions=space, value=value))
    tried, proposed = [tuned for tuned, _ in history], list[Tuned]()
    for _ in range(_ATTEMPTS):
        asked = study.ask(space).params
        tuned = {path: _rounded(asked[path], axis) for path, axis in axes.items()}
        if tuned not in tried + proposed and is_valid(tuned):
            proposed.append(tuned)
        if len(proposed) == count:
            break
    return proposed


def _distribution(axis: Axis) -> Any:
    if not isinstance(axis, Range):
        return optuna.distributions.CategoricalDistribution(axis)
    if isinstance(axis.low, int):
        return optuna.distributions.IntDistribution(axis.low, int(axis.high), axis.log)
    return optuna.distributions.FloatDistribution(axis.low, axis.high, axis.log)


def _rounded(value: Any, axis: Axis) -> Any:
    """To three digits, which a paper can print."""
    if isinstance(axis, Range) and isinstance(value, float) and (short := float(f"{value:.3g}")) in axis:
        return short
    return value
