"""Frozen dataclasses that describe a run, and named presets. Nothing here imports JAX."""
