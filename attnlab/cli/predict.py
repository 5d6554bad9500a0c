r"""Writes one line of prediction for each line of standard input: a text, two between a tab, or a file's path.

    attnlab-predict --workdir=runs/mine --beam=4 < in.en > out.de
    echo "ROMEO:" | attnlab-predict --workdir=runs/lm --temperature=0.8 --top_p=0.95 --seed=1 --max_tokens=200
    echo "unbelievable" | attnlab-predict --workdir=runs/mine --tokens
    attnlab-predict --workdir=runs/mine --beam=5 --n_best=3 < in.en
    echo "a dog runs ." | attnlab-predict --workdir=runs/mine --attention=page.html

A language model's line breaks are written \n, and its backslashes \\. Decoding flags default to the run's own settings.
Each may also be written --config.decode.NAME.
"""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import flags

from attnlab.cli import command, trained
from attnlab.data.lines import decode_lines
from attnlab.messages import say
from attnlab.storage import user_path
from configs.errors import UserError

# JSON lets these stand, but a reader or a terminal may obey them.
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
_MOST_SHOWN = 200


def main() -> None:
    parsed = trained.define_flags()
    flags.DEFINE_bool("json", False, "Write each output as a JSON string.", flag_values=parsed)
    flags.DEFINE_bool("tokens", False, "Only show how each line is split, as a JSON list.", flag_values=parsed)
    n_best = "Write so many outputs for each line, at most --beam: its number, score, log-probability and text."
    flags.DEFINE_integer("n_best", None, n_best, flag_values=parsed)
    attention = "Also show every head's attention in this file: an .html page, a .pdf, or for one line a .png."
    flags.DEFINE_string("attention", None, attention, flag_values=parsed)
    flags.DEFINE_enum("by", "word", ["word", "token"], "What --attention shows: word or token.", flag_values=parsed)
    heads = "What a .pdf or .png shows: encoder, decoder or cross, then any :LAYER and :HEAD, from 0. By default, all."
    flags.DEFINE_string("heads", "", heads, flag_values=parsed)

    def predict() -> None:
        if parsed.tokens + (parsed.n_best is not None) + (parsed.attention is not None) > 1:
            raise UserError("Give only one of --tokens, --n_best and --attention.")
        if parsed.attention is None and (parsed["by"].present or parsed.heads):
            raise UserError("--by and --heads need --attention.")
        lines = decode_lines(sys.stdin.buffer, "Standard input", parsed.encoding)
        if parsed.attention is not None:
            _show_attention(parsed, list(itertools.islice(lines, _MOST_SHOWN + 1)))
            return
        run = trained.load(parsed)
        first_line, chunk_lines = 1, 1 if sys.stdin.isatty() else run.task.inputs_at_once
        while chunk := list(itertools.islice(lines, chunk_lines)):
            print("".join(f"{line}\n" for line in _answers(parsed, run, chunk, first_line)), end="", flush=True)
            first_line += len(chunk)

    command.run(predict, parsed, __doc__)


def _answers(parsed: flags.FlagValues, run: Any, lines: list[str], first_line: int) -> Iterator[str]:
    if parsed.tokens:
        yield from (json.dumps(each, ensure_ascii=False).translate(_JSON_ESCAPES) for each in run.tokenize(lines))
    elif parsed.n_best is None:
        yield from (_shown(parsed, run, output) for output in run.predict(lines, first_line=first_line))
    else:
        for number, found in enumerate(run.n_best(lines, parsed.n_best, first_line=first_line), first_line):
            if parsed.json:
                yield json.dumps([each._asdict() for each in found])
            else:
                for each in found:
                    yield f"{number}\t{each.score:.4f}\t{each.log_probability:.4f}\t{trained.one_line(run, each.text)}"


def _shown(parsed: flags.FlagValues, run: Any, output: str) -> str:
    return json.dumps(output) if parsed.json else trained.one_line(run, output)


def _show_attention(parsed: flags.FlagValues, lines: list[str]) -> None:
    if len(lines) > _MOST_SHOWN:
        raise UserError(f"--attention shows at most {_MOST_SHOWN} lines.")
    from attnlab.cli.outputs import check_outputs
    from attnlab.plots import attention, attention_page
    from attnlab.tasks.media import MediaTask

    path, found = user_path(parsed.attention), []
    attention.check_request(path, parsed.heads, sum(map(bool, map(str.strip, lines))) or len(lines))
    run = trained.load(parsed)
    # A line may be the path of a clip or an image.
    listed = [user_path(line.strip()) for line in lines if isinstance(run.task, MediaTask) and line.strip()]
    check_outputs({"attention": path}, run, read=[Path("/dev/stdin"), *listed])
    for each in run.attentions(lines, parsed.by):
        found.append(each)
        attention_page.check_size(found)
    print(*(_shown(parsed, run, each.output) for each in found), sep="\n", flush=True)
    attention.draw_attention([each for each in found if each.input.strip()] or found, path, parsed.heads)
    say(f"Wrote {path}")
