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
from attnlab.messages import say
from attnlab.storage import user_path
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
        paths = _output_paths(parsed)
        is_leader = command.join_cluster(parsed)
        run = trained.load(parsed)
        from attnlab.cli.outputs import check_outputs

        if "output" in paths and not run.task.has_outputs:
            raise UserError(f"--output writes predictions, and scoring task={run.config.task} makes none.")
        check_outputs(paths, run, data=[] if parsed.data in ("valid", "test") else [parsed.data])
        reading = {"columns": parsed.columns, "encoding": parsed.encoding}
        views = run.positions(parsed.data, **reading) if "position_plot" in paths else None
        scores, outputs = run.evaluate(parsed.data, lengths=lengths, **reading)
        if not is_leader:
            return
        print(json.dumps(scores) if parsed.json else score_table({parsed.data: scores}))
        if "output" in paths:
            lines = "".join(f"{trained.one_line(run, output)}\n" for output in outputs)
            paths["output"].write_text(lines, encoding="utf-8", newline="\n")
        if views:
            attnlab.draw_positions({run.config.model.position: views}, paths["position_plot"])
            say(f"Drew {paths['position_plot']}")
        if "plot" in paths:
            _draw_lengths(scores, paths["plot"])
        elif lengths and not parsed.ensemble:  # An ensemble has no directory of its own.
            try:
                _draw_lengths(scores, run.directory.path / "lengths.png")
            except OSError as error:  # The scores are the result, and a run may be another's or read-only.
                say(f"Cannot draw in {run.directory.path}: {error.strerror}. To draw elsewhere, give --plot.")

    command.run(evaluate, parsed, __doc__)


def _output_paths(parsed: flags.FlagValues) -> dict[str, Path]:
    """By flag, for those that are given."""
    paths = {flag: user_path(name) for flag in ("output", "plot", "position_plot") if (name := parsed[flag].value)}
    for flag, path in paths.items():
        if flag != "output" and (path.suffix.lower() not in (".png", ".pdf", ".svg") or not path.parent.is_dir()):
            raise UserError(f"--{flag} needs a name that ends in .png, .pdf or .svg, in a folder that exists.")
    return paths


def _draw_lengths(scores: dict[str, Any], path: Path) -> None:
    from attnlab.plots.curves import draw_lengths

    draw_lengths(scores, path)
    say(f"Drew {path}")
