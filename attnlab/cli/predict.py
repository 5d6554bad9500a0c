"""Translates standard input: one line out for each line in.

    attnlab-predict --workdir=runs/mine --beam=4 < in.en > out.de

Decoding flags default to the run's own settings. Each may also be written --config.decode.NAME.
"""

import itertools
import sys

from attnlab.cli import command, trained
from attnlab.data.lines import decode_lines

# Enough to sort into full batches of like lengths, and few enough for memory to stay flat on any input.
_CHUNK_LINES = 8192


def main() -> None:
    parsed = trained.define_flags()

    def predict() -> None:
        run = trained.load(parsed)
        lines = decode_lines(sys.stdin.buffer, "Standard input", parsed.encoding)
        first_line, chunk_lines = 1, 1 if sys.stdin.isatty() else _CHUNK_LINES
        while chunk := list(itertools.islice(lines, chunk_lines)):
            print(*run.predict(chunk, first_line=first_line), sep="\n", flush=True)
            first_line += len(chunk)

    command.run(predict, parsed, __doc__)
