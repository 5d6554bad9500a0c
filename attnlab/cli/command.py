"""What the commands share: flags made from settings, help, and exit statuses."""

import dataclasses
import os
import signal
import sys
import traceback
import typing
from collections.abc import Callable, Mapping
from typing import Any

from absl import flags

from attnlab import stopping
from attnlab.host import collect_rarely
from configs.errors import UserError
from configs.schema import TASK_CONFIGS


def define_settings(parsed: flags.FlagValues, fields: Mapping[str, dataclasses.Field]) -> None:
    """A flag for each setting. Values stay text: the config converts them, as it does those from any other route."""
    for path, field in fields.items():
        define: Any = flags.DEFINE_bool if field.type is bool else flags.DEFINE_string
        define(f"config.{path}", None, meaning(field), flag_values=parsed)


def define_trust_code(parsed: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "trust_code", False, "Run the Python code of a run's own positional encoding.", flag_values=parsed
    )


def define_checkpoint(parsed: flags.FlagValues) -> None:
    meaning = "best, last, average:N for the last N, or a step. final is best, unless the run has train.average_last."
    flags.DEFINE_string("checkpoint", "final", meaning, flag_values=parsed)


def define_init_from(parsed: flags.FlagValues) -> None:
    meaning = (
        "A run to fine-tune. Its architecture replaces the config's, and its weights and tokeniser start this run."
    )
    flags.DEFINE_string("init_from", None, meaning, flag_values=parsed)


def define_cluster(parsed: flags.FlagValues) -> None:
    automatic = "slurm, tpu or gke: join the other processes of this job, which that system describes."
    flags.DEFINE_string("cluster", None, automatic, flag_values=parsed)
    flags.DEFINE_string("coordinator", None, "Without --cluster: process 0's HOST:PORT.", flag_values=parsed)
    flags.DEFINE_integer("processes", None, "With --coordinator: how many processes there are.", flag_values=parsed)
    flags.DEFINE_integer("process", None, "With --coordinator: this one's number, from 0.", flag_values=parsed)


def join_cluster(parsed: flags.FlagValues) -> bool:
    """Only if the flags ask for that. Gives whether this process is the one that shows and writes results."""
    where = {name: parsed[name].value for name in ("cluster", "coordinator", "processes", "process")}
    if all(value is None for value in where.values()):
        return True
    from attnlab import cluster

    # Collective libraries print to the descriptor of standard output, which is only for results.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    cluster.join_cluster(**where)
    return cluster.is_leader()


def meaning(field: dataclasses.Field) -> str:
    choices = list(TASK_CONFIGS) if field.name == "task" else typing.get_args(field.type)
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
            with stopping.listening():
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
    except KeyboardInterrupt as stop:
        fail(f"{stop} {interrupted}".strip(), 128 + getattr(stop, "number", signal.SIGINT))
    except Exception:
        if _has_partners():  # Most often, one of them has died.
            traceback.print_exc()
            fail("A process of this run failed. The same commands resume from the last checkpoint.", 1)
        raise


def fail(message: str, status: int) -> typing.NoReturn:
    from attnlab.messages import console, say

    console.quiet = False
    say(message if status > 128 else f"Error: {message}")
    # An orderly exit would wait: for a step that is still compiling, or for processes that are not leaving.
    if status > 128 or _has_partners():
        os._exit(status)
    sys.exit(status)


def _has_partners() -> bool:
    return "attnlab.cluster" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _help(parsed: flags.FlagValues, usage: str) -> str:
    entries = []
    for name in (name for name in parsed if name == parsed[name].name):
        value = parsed[name].default
        shown = "" if value in (None, "") or name == "help" else f"={value}"
        entries.append(f"  --{name}{shown}\n{flags.text_wrap(parsed[name].help, 100, indent=' ' * 6)}")
    return f"{usage}\nFlags:\n" + "\n".join(entries)
