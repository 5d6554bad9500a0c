"""What the commands share: flags made from settings, help, and exit statuses."""

import dataclasses
import os
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from absl import flags

from attnlab.host import collect_rarely
from configs.errors import UserError


def define_settings(parsed: flags.FlagValues, fields: Mapping[str, dataclasses.Field]) -> None:
    """A flag for each setting. Values stay text: the config converts them, as it does those from any other route."""
    for path, field in fields.items():
        define: Any = flags.DEFINE_bool if field.type is bool else flags.DEFINE_string
        define(f"config.{path}", None, meaning(field), flag_values=parsed)


def define_trust_code(parsed: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "trust_code", False, "Run the Python code of a run's own positional encoding.", flag_values=parsed
    )


def meaning(field: dataclasses.Field) -> str:
    choices = typing.get_args(field.type)
    return field.metadata["meaning"] + (f" One of: {', '.join(choices)}." if choices else "")


def given(parsed: flags.FlagValues, prefix: str) -> dict[str, Any]:
    """The flags under `prefix` that were set, by the rest of their names."""
    named = (name for name in parsed if name.startswith(prefix) and parsed[name].value is not None)
    return {name.removeprefix(prefix): parsed[name].value for name in named}


def required(parsed: flags.FlagValues, name: str) -> str:
    if not (value := parsed[name].value):
        raise UserError(f"--{name} is required. {parsed[name].help}")
    return value


def run(
    main: Callable[[], None],
    parsed: flags.FlagValues,
    usage: str | None,
    before_help: Callable[[], None] = lambda: None,
    interrupted: str = "Interrupted.",
) -> None:
    """Parses the command line and calls `main`. `before_help` may change what the flags show."""
    flags.DEFINE_bool("help", False, "Show this text.", short_name="h", flag_values=parsed)
    # Results are UTF-8 with LF line ends, whatever the locale.
    typing.cast(Any, sys.stdout).reconfigure(encoding="utf-8", newline="\n")
    collect_rarely()
    try:
        if leftover := parsed(sys.argv)[1:]:
            raise UserError(f"Unexpected argument {leftover[0]!r}. Write flags as --name=value, with no space.")
        if parsed.help:
            before_help()
            print(_help(parsed, usage or ""))
        else:
            main()
        sys.stdout.flush()
    except (UserError, flags.Error) as error:
        fail(str(error), 2)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        fail(str(error), 1)
    except KeyboardInterrupt:
        fail(interrupted, 130)


def fail(message: str, status: int) -> typing.NoReturn:
    from attnlab.messages import say

    say(message if status == 130 else f"Error: {message}")
    sys.exit(status)


def _help(parsed: flags.FlagValues, usage: str) -> str:
    entries = []
    for name in (name for name in parsed if name == parsed[name].name):
        value = parsed[name].default
        shown = "" if value in (None, "") or name == "help" else f"={value}"
        entries.append(f"  --{name}{shown}\n{flags.text_wrap(parsed[name].help, 100, indent=' ' * 6)}")
    return f"{usage}\nFlags:\n" + "\n".join(entries)
