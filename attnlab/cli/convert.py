"""Makes a run of a Hugging Face GPT-2, BERT, T5 or Swin, or writes a run's model in another program's format.

attnlab-convert --source=gpt2 --workdir=runs/gpt2
attnlab-convert --workdir=runs/mine --to=ctranslate2 --output=mine_ct2
"""

from absl import flags

import attnlab
from attnlab.cli import command
from configs.errors import UserError


def main() -> None:
    parsed = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=parsed)
    flags.DEFINE_string("source", None, "To import: a model's directory, or its name on the Hub.", flag_values=parsed)
    flags.DEFINE_string("to", None, "To export: safetensors, ctranslate2, or arpa for n-grams.", flag_values=parsed)
    flags.DEFINE_string("output", None, "Where to write the export. Nothing may be there yet.", flag_values=parsed)
    command.define_checkpoint(parsed)
    command.define_trust_code(parsed)

    def convert() -> None:
        workdir = command.required(parsed, "workdir")
        if bool(parsed.source) == any(parsed[name].present for name in ("to", "output", "checkpoint")):
            raise UserError("Give either --source, to import, or --to and --output, to export.")
        if parsed.source:
            attnlab.import_model(parsed.source, workdir)
        else:
            to, output = (command.required(parsed, name) for name in ("to", "output"))
            attnlab.export(workdir, output, to=to, checkpoint=parsed.checkpoint, trust_code=parsed.trust_code)

    command.run(convert, parsed, __doc__)
