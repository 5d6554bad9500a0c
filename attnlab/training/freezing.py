"""The parts of a model that `optim.freeze` keeps from training. They get no gradient and no optimiser state."""

import fnmatch
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from configs.errors import UserError
from configs.schema import Config
from configs.training import OptimConfig


def trainable(config: OptimConfig, params: Any) -> Any:
    if not (patterns := [each.strip().strip("/") for each in config.freeze.split(",") if each.strip()]):
        return params
    named = flatten_dict(params, sep="/")
    frozen: set[str] = set()
    for pattern in patterns:
        if not (matches := [name for name in named if _is_within(name, pattern)]):
            parts = dict.fromkeys("/".join(name.split("/")[:-1][:2]) or name for name in named)
            raise UserError(f"optim.freeze: no part is called {pattern!r}. There are {', '.join(parts)}.")
        frozen.update(matches)
    if len(frozen) == len(named):
        raise UserError("optim.freeze leaves nothing to train.")
    return unflatten_dict({name: x for name, x in named.items() if name not in frozen}, sep="/")


def check_added_tokens(config: Config, params: Any) -> None:
    if config.data.added_tokens and not any(name.endswith("embedding") for name in trainable(config.optim, params)):
        raise UserError(f"optim.freeze={config.optim.freeze} would keep data.added_tokens from being learnt. Empty it.")


def updated(params: Any, trained: Any) -> Any:
    """All of `params`, with the part that is trained replaced."""
    return unflatten_dict(flatten_dict(params) | flatten_dict(trained))


def _is_within(name: str, pattern: str) -> bool:
    """As in a path, * does not reach past a slash."""
    parts, wanted = name.split("/"), pattern.split("/")
    return len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))
