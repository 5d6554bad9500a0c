"""The flags of the commands that use a trained run."""

from typing import Any

from absl import flags

import attnlab
from attnlab.cli import command
from configs.errors import UserError
from configs.fields import checked
from configs.paths import every_setting

_DECODE = {path: field for path, field in every_setting().items() if path.startswith("decode.")}
# The backslash, and everything that any reader takes for the end of a line.
_ESCAPES = {ord(character): ascii(character)[1:-1] for character in "\\\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"}


def define_flags() -> flags.FlagValues:
    parsed = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=parsed)
    ensemble = "In place of --workdir: runs or patterns between commas, or a sweep's directory, to use as one model."
    flags.DEFINE_string("ensemble", None, ensemble, flag_values=parsed)
    flags.DEFINE_string("variant", None, "The variant whose seeds --ensemble takes from a sweep.", flag_values=parsed)
    command.define_checkpoint(parsed)
    flags.DEFINE_string("encoding", "utf-8", "The character encoding of the input.", flag_values=parsed)
    position = "Settings of the run's positional encoding that may change after training: rope:extension=yarn:factor=4."
    flags.DEFINE_string("position", None, position, flag_values=parsed)
    parsed["config.model.position"] = parsed["position"]
    command.define_trust_code(parsed)
    command.define_settings(parsed, _DECODE)
    for path, field in _DECODE.items():
        parsed[field.name] = parsed[f"config.{path}"]
        parsed[field.name].name = field.name
    return parsed


def load(parsed: flags.FlagValues) -> Any:
    decode = command.given(parsed, "config.decode.")
    for name, value in decode.items():  # Refuses a bad value before JAX is imported.
        checked(f"decode.{name}", _DECODE[f"decode.{name}"], value)
    options = {"position": parsed.position, "trust_code": parsed.trust_code, **decode}
    if parsed.ensemble is None and parsed.variant is None:
        workdir = command.required(parsed, "workdir")
        return attnlab.load(workdir, parsed.checkpoint, **options)
    if parsed.workdir or not parsed.ensemble:
        raise UserError("Give --workdir for one run, or --ensemble, with any --variant, for several.")
    from attnlab.runs.finding import between_commas

    return attnlab.ensemble(between_commas(parsed.ensemble), parsed.checkpoint, variant=parsed.variant, **options)


def one_line(run: Any, output: str) -> str:
    return output.translate(_ESCAPES) if run.task.outputs_have_line_breaks else " ".join(output.splitlines())
