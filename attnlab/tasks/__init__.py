"""Tasks by name. A task knows its examples, batches, loss, predictions and metrics, and nothing of any architecture."""

from attnlab.tasks.translation import Translation

TASKS = {"translation": Translation}
