r"""Writes one line of prediction for each line of standard input: a text, two between a tab, or a file's path.

    attnlab-predict --workdir=runs/mine --beam=4 < in.en > out.de
    echo "ROMEO:" | attnlab-predict --workdir=runs/lm --temperature=0.8 --top_p=0.95 --seed=1 --max_tokens=200
    echo "unbelievable" | attnlab-predict --workdir=runs/mine --tokens

A language model's line breaks are written \n, and its backslashes \\. Decoding flags default to the run's own settings.
Each may also be written --config.decode.NAME.
"""

import itertools
import json
import sys

from absl import flags

from attnlab.cli import command, trained
from attnlab.data.lines import decode_lines

# JSON lets these stand, but a reader or a terminal may obey them.
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def main() -> None:
    parsed = trained.define_flags()
    flags.DEFINE_bool("json", False, "Write each output as a JSON string.", flag_values=parsed)
    flags.DEFINE_bool("tokens", False, "Only show how each line is split, as a JSON list.", flag_values=parsed)

    def predict() -> None:
        run = trained.load(parsed)
        lines = decode_lines(sys.stdin.buffer, "Standard input", parsed.encoding)
        first_line, chunk_lines = 1, 1 if sys.stdin.isatty() else run.task.inputs_at_once
        while chunk := list(itertools.islice(lines, chunk_lines)):
            if parsed.tokens:
                shown = [
                    json.dumps(tokens, ensure_ascii=False).translate(_JSON_ESCAPES) for tokens in run.tokenize(chunk)
                ]
            else:
                outputs = run.predict(chunk, first_line=first_line)
                shown = [json.dumps(each) if parsed.json else trained.one_line(run, each) for each in outputs]
            print(*shown, sep="\n", flush=True)
            first_line += len(chunk)

    command.run(predict, parsed, __doc__)
