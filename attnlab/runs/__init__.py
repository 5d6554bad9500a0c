"""The run directory: its format, its checkpoints, and loading it."""
