"""A task knows its examples, batches, loss, predictions and metrics, and nothing of any architecture."""

import importlib
import inspect

from attnlab.tasks.base import Task


def task_class(name: str) -> type[Task]:
    """The task that is defined in the file of this name. The dataclasses of configs/schema.py say which there are."""
    module = importlib.import_module(f"{__name__}.{name}")
    classes = (each for _, each in inspect.getmembers(module, inspect.isclass) if each.__module__ == module.__name__)
    return next(each for each in classes if issubclass(each, Task))
