"""Trains a model and prints its scores. Run the same command again to resume.

    attnlab-train --config=quickstart --workdir=runs/first
    attnlab-train --config=small --config.data.train=train.en,train.de --workdir=runs/mine

With --config, this text shows that config's values.
"""

import json
from typing import Any

from absl import flags

import attnlab
from attnlab.cli import command
from attnlab.cli.score_table import score_table
from configs.paths import values
from configs.presets import PRESETS
from configs.schema import Config


def main() -> None:
    parsed = flags.FlagValues()
    sources = f"A preset ({', '.join(PRESETS)}), a Python file with get_config(), or a run's config.json."
    flags.DEFINE_string("config", None, sources, flag_values=parsed)
    flags.DEFINE_string("workdir", None, "The run's directory: a new one, or one to resume.", flag_values=parsed)
    flags.DEFINE_bool("json", False, "Print the final scores as one JSON object.", flag_values=parsed)
    command.define_settings(parsed, Config())

    def config() -> Config:
        return attnlab.make_config(command.required(parsed, "config"), command.given(parsed, "config."))

    def current() -> dict[str, Any]:
        return {f"config.{path}": value for path, value in values(config()).items()} if parsed.config else {}

    def train() -> None:
        chosen, workdir = config(), command.required(parsed, "workdir")
        from attnlab.training.loop import Diverged

        try:
            scores = attnlab.train(chosen, workdir)
        except Diverged as error:
            command.fail(str(error), 1)
        print(json.dumps(scores) if parsed.json else score_table(scores))

    command.run(train, parsed, __doc__, current, "Interrupted. The same command resumes from the last checkpoint.")
