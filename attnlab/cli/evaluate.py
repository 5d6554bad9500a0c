"""Scores a trained run: its loss, and its task's own scores, such as BLEU, bits per byte or accuracy.

    attnlab-eval --workdir=runs/mine
    attnlab-eval --workdir=runs/mine --data=test.en,test.de --checkpoint=average:3 --output=hyp.de --json
    attnlab-eval --workdir=runs/rope --lengths=64,128,256 --position=rope:extension=yarn:factor=4
    attnlab-eval --ensemble=runs/seeds
    attnlab-eval --workdir=runs/rope --position_plot=rope.png

Decoding flags default to the run's own settings. Each may also be written --config.decode.NAME.
"""

import json
from pathlib import Path
from typing import Any

from absl import flags

import attnlab
from attnlab.cli import command, trained
from attnlab.cli.score_table import score_table
from configs.errors import UserError
from configs.fields import parse_lengths


def main() -> None:
    parsed = trained.define_flags()
    data = "The run's own test or valid set, files in any form that training takes, or a known set."
    lengths = "Also score a language model at each of these context lengths, or translation in groups up to each."
    flags.DEFINE_string("data", "test", data, flag_values=parsed)
    flags.DEFINE_string(
        "columns", None, "The fields of a table to read; by default, as in training.", flag_values=parsed
    )
    flags.DEFINE_list("lengths", None, lengths, flag_values=parsed)
    flags.DEFINE_string(
        "plot", None, "The .png, .pdf or .svg of --lengths; by default in the run's directory.", flag_values=parsed
    )
    position_plot = "Also draw the positional encoding, and each head's mean attention distance: a .png, .pdf or .svg."
    flags.DEFINE_string("position_plot", None, position_plot, flag_values=parsed)
    flags.DEFINE_string("output", None, "Write the predictions to this file, one a line.", flag_values=parsed)
    flags.DEFINE_bool("json", False, "Print the scores as one JSON object.", flag_values=parsed)
    command.define_cluster(parsed)

    def evaluate() -> None:
        lengths = parse_lengths(parsed.lengths or ())
        if parsed.plot and not lengths:
            raise UserError("--plot needs --lengths.")
        plot, position_plot = (_figure_path(parsed, flag) for flag in ("plot", "position_plot"))
        is_leader, run = command.join_cluster(parsed), trained.load(parsed)
        output = _output_path(parsed.output, parsed.data, run) if parsed.output else None
        reading = {"columns": parsed.columns, "encoding": parsed.encoding}
        views = run.positions(parsed.data, **reading) if position_plot else None
        scores, outputs = run.evaluate(parsed.data, lengths=lengths, **reading)
        if not is_leader:
            return
        from attnlab.messages import say

        print(json.dumps(scores) if parsed.json else score_table({parsed.data: scores}))
        if output:
            output.write_text(
                "".join(f"{trained.one_line(run, each)}\n" for each in outputs), encoding="utf-8", newline="\n"
            )
        if position_plot and views:
            attnlab.draw_positions({run.config.model.position: views}, position_plot)
            say(f"Drew {position_plot}")
        if lengths and (plot or not parsed.ensemble):  # An ensemble has no directory of its own.
            from attnlab.plots.curves import draw_lengths

            draw_lengths(scores, plot := plot or run.directory.path / "lengths.png")
            say(f"Drew {plot}")

    command.run(evaluate, parsed, __doc__)


def _figure_path(parsed: flags.FlagValues, flag: str) -> Path | None:
    path = Path(name).expanduser() if (name := parsed[flag].value) else None
    if path and (path.suffix.lower() not in (".png", ".pdf", ".svg") or not path.parent.is_dir()):
        raise UserError(f"--{flag} needs a name that ends in .png, .pdf or .svg, in a folder that exists.")
    return path


def _output_path(name: str, data: str, run: Any) -> Path:
    """Refuses, before any decoding, a file that cannot be written or that the scores depend on."""
    from attnlab.data.sources import files_behind
    from attnlab.runs.directory import RUN_FILES

    path = Path(name).expanduser()
    if not run.task.has_outputs:
        raise UserError(f"--output writes predictions, and scoring task={run.config.task} makes none.")
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"--output: cannot write a file at {path}.")
    inputs = [directory.path / file for directory in run.directories for file in RUN_FILES]
    inputs += () if data in ("valid", "test") else files_behind(data)
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise UserError(f"--output would overwrite {path}, which is an input.")
    return path
