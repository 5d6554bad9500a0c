"""Trains a model and prints its scores. Run the same command again to resume.

    attnlab-train --config=quickstart --workdir=runs/first
    attnlab-train --config=small --config.data.train=train.en,train.de --workdir=runs/mine
    attnlab-train --config=lm_small --config.data.train=book.txt --config.model.position=rope --workdir=runs/lm
    attnlab-train --config=sst2_bert --init_from=runs/bert --workdir=runs/sentiment

With --config, this text shows only that config's settings, with their values.
"""

import json

from absl import flags

import attnlab
from attnlab.cli import command
from attnlab.cli.score_table import score_table
from configs.paths import every_setting, settings
from configs.presets import PRESETS
from configs.schema import Config


def main() -> None:
    parsed = flags.FlagValues()
    sources = f"A preset ({', '.join(PRESETS)}), a Python file with get_config(), or a run's config.json."
    flags.DEFINE_string("config", None, sources, flag_values=parsed)
    flags.DEFINE_string("workdir", None, "The run's directory: a new one, or one to resume.", flag_values=parsed)
    flags.DEFINE_bool("json", False, "Print the final scores as one JSON object.", flag_values=parsed)
    flags.DEFINE_bool("dry_run", False, "Check the run and print its cost. Train nothing.", flag_values=parsed)
    flags.DEFINE_bool("profile", False, "Trace a few steps, and say where their time went.", flag_values=parsed)
    command.define_init_from(parsed)
    command.define_cluster(parsed)
    command.define_trust_code(parsed)
    command.define_settings(parsed, every_setting())

    def config() -> Config:
        changes = command.given(parsed, "config.")
        return attnlab.make_config(
            command.required(parsed, "config"), changes, init_from=parsed.init_from, trust_code=parsed.trust_code
        )

    def show_only_the_configs_settings() -> None:
        if not parsed.config:
            return
        applicable = {path: (command.meaning(field), value) for path, field, value in settings(config())}
        for path in every_setting():
            if path in applicable:
                parsed[f"config.{path}"].help, parsed[f"config.{path}"].default = applicable[path]
            else:
                delattr(parsed, f"config.{path}")

    def train() -> None:
        chosen = config()
        if parsed.dry_run:
            from attnlab.cli.cost_table import cost_table
            from attnlab.experiments.single import dry_run

            cost = dry_run(chosen, parsed.workdir)
            print(json.dumps(cost) if parsed.json else cost_table([{"name": parsed.config} | cost]))
            return
        workdir, is_leader = command.required(parsed, "workdir"), command.join_cluster(parsed)
        from attnlab.training.loop import Diverged

        try:
            scores = attnlab.train(chosen, workdir, profile=parsed.profile)
        except Diverged as error:
            command.fail(str(error), 1)
        if is_leader:
            print(json.dumps(scores) if parsed.json else score_table(scores))

    command.run(
        train,
        parsed,
        __doc__,
        show_only_the_configs_settings,
        "Interrupted. Run the same command to resume from the last checkpoint.",
    )
