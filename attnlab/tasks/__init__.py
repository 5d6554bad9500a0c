"""Tasks by name. A task knows its examples, batches, loss, predictions and metrics, and nothing of any architecture."""

from attnlab.tasks.base import Task
from attnlab.tasks.language_modeling import LanguageModeling
from attnlab.tasks.translation import Translation

TASKS: dict[str, type[Task]] = {"translation": Translation, "lm": LanguageModeling}
