"""The flags of the commands that use a trained run."""

from typing import Any

from absl import flags

import attnlab
from attnlab.cli import command
from configs.paths import settings
from configs.schema import DecodeConfig


def define_flags() -> flags.FlagValues:
    parsed = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=parsed)
    flags.DEFINE_string("checkpoint", "best", "best, last, average:N for the last N, or a step.", flag_values=parsed)
    flags.DEFINE_string("encoding", "utf-8", "The character encoding of the input.", flag_values=parsed)
    command.define_settings(parsed, DecodeConfig())
    for path, field, _ in settings(DecodeConfig()):
        parsed[field.name] = parsed[f"config.{path}"]
        parsed[field.name].name = field.name
    return parsed


def load(parsed: flags.FlagValues) -> Any:
    workdir, decode = command.required(parsed, "workdir"), command.given(parsed, "config.decode.")
    DecodeConfig(**decode)  # Refuses a bad value before JAX is imported.
    return attnlab.load(workdir, parsed.checkpoint, **decode)
