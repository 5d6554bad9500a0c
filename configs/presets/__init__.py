"""Named configs, each written as a difference from another. docs/results.md has their scores and times."""

import inspect
from collections.abc import Callable

from configs.presets import baselines, recipes, tasks, transformers
from configs.schema import Config

# Every public function of these modules is a preset.
PRESETS: dict[str, Callable[[], Config]] = {
    name: function
    for module in (transformers, recipes, baselines, tasks)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and not name.startswith("_")
}
