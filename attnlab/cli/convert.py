"""Writes a run's model in another program's format.

attnlab-convert --workdir=runs/kn5 --to=arpa --output=kn5.arpa
"""

from absl import flags

import attnlab
from attnlab.cli import command


def main() -> None:
    parsed = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=parsed)
    flags.DEFINE_string("to", None, "The format: arpa, for an n-gram model.", flag_values=parsed)
    flags.DEFINE_string("output", None, "Where to write it. Nothing may be there yet.", flag_values=parsed)

    def convert() -> None:
        workdir, to, output = (command.required(parsed, name) for name in ("workdir", "to", "output"))
        attnlab.export(workdir, output, to=to)

    command.run(convert, parsed, __doc__)
