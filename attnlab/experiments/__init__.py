"""Whole experiments, from a config to scores."""
