"""Faster forms of plain functions. Each is tested against the plain version, in values and gradients."""
