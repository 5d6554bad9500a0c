"""Scores a trained run: loss, perplexity, BLEU, chrF and exact match.

    attnlab-eval --workdir=runs/mine
    attnlab-eval --workdir=runs/mine --data=test.en,test.de --checkpoint=average:3 --output=hyp.de --json

Decoding flags default to the run's own settings. Each may also be written --config.decode.NAME.
"""

import json
from pathlib import Path

from absl import flags

from attnlab.cli import command, trained
from attnlab.cli.score_table import score_table
from configs.errors import UserError


def main() -> None:
    parsed = trained.define_flags()
    data = "The run's own test or valid set, two aligned files joined by a comma, a table, or a known set."
    flags.DEFINE_string("data", "test", data, flag_values=parsed)
    flags.DEFINE_string("columns", None, "A table's source and target; by default, as in training.", flag_values=parsed)
    flags.DEFINE_string("output", None, "Write the translations to this file, one a line.", flag_values=parsed)
    flags.DEFINE_bool("json", False, "Print the scores as one JSON object.", flag_values=parsed)

    def evaluate() -> None:
        run, data = trained.load(parsed), parsed.data
        output = _output_path(parsed.output, data, run.directory.path) if parsed.output else None
        scores, outputs = run.evaluate(data, columns=parsed.columns, encoding=parsed.encoding)
        print(json.dumps(scores) if parsed.json else score_table({data: scores}))
        if output:
            output.write_text("".join(f"{line}\n" for line in outputs), encoding="utf-8", newline="\n")

    command.run(evaluate, parsed, __doc__)


def _output_path(name: str, data: str, workdir: Path) -> Path:
    """Refuses, before any decoding, a file that cannot be written or that the scores depend on."""
    from attnlab.data.sources import open_source
    from attnlab.runs.directory import RUN_FILES

    path = Path(name).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"--output: cannot write a file at {path}.")
    inputs = [workdir / file for file in RUN_FILES] + list(
        () if data in ("valid", "test") else open_source(data, "test").files
    )
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise UserError(f"--output would overwrite {path}, which is an input.")
    return path
