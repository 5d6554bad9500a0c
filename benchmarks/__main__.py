"""Runs the benchmarks that this machine allows, and prints attnlab's figures beside its peers'.

python -m benchmarks
python -m benchmarks --only=tiny,long_context --set=train.attention=pallas
"""

import importlib.metadata
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from absl import app, flags, logging

from benchmarks import commands, decoding, imports, long_context, ngrams, preparation, tasks, training
from benchmarks.harness import Machine, Row, alone, hardware

# Each with the kinds of machine that it is for.
BENCHMARKS: dict[str, tuple[Callable[[Machine], Iterator[Row]], str]] = {
    benchmark.__name__: (benchmark, machines)
    for benchmark, machines in (
        (training.tiny, "cpu gpu"),
        (training.base, "gpu"),
        (training.language_model, "gpu"),
        (training.lstm, "cpu gpu"),
        (ngrams.ngrams, "cpu"),
        (long_context.long_context, "cpu gpu"),
        (decoding.ctranslate2, "cpu"),
        (decoding.transformers, "gpu"),
        *((benchmark, "cpu gpu") for benchmark in tasks.BENCHMARKS),
        (imports.imports, "cpu"),
        (commands.packing, "cpu gpu"),
        (preparation.preparation, "cpu gpu"),
        (commands.start_up, "cpu gpu"),
        (commands.sweep, "cpu gpu"),
        (commands.staleness, "cpu"),
        (commands.quality, "cpu gpu"),
    )
}
_PACKAGES = ("attnlab", "jax", "flax", "torch", "transformers", "ctranslate2", "nltk", "kenlm")

_ONLY = flags.DEFINE_list("only", [], f"Any of: {', '.join(BENCHMARKS)}.")
_SET = flags.DEFINE_multi_string("set", [], "A setting for attnlab alone, as in --set=train.attention=xla.")
_TOY = flags.DEFINE_bool("toy", False, "Tiny sizes on any machine, to check that the benchmarks run.")
flags.register_validator("only", lambda names: set(names) <= set(BENCHMARKS), f"Choose from {', '.join(BENCHMARKS)}.")


def spread(figures: Sequence[float], unit: str = "") -> str:
    def shown(figure: float) -> str:
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3f}" if unit == "nats" else f"{figure:.2f}"

    between = f" ({shown(min(figures))} to {shown(max(figures))})" if len(figures) > 1 else ""
    return shown(statistics.median(figures)) + between


def line(row: Row) -> str:
    """The ratio is of the medians, and its spread that of every pairing of repeats. Above 1, attnlab is ahead."""
    cells = [row.work, f"{spread(row.ours, row.unit)} {row.unit}", row.peer, "", "", row.note]
    if row.theirs:
        power = 1 if row.unit.endswith("/s") else -1
        ratios = [(ours / theirs) ** power for ours in row.ours for theirs in row.theirs]
        ratio = (statistics.median(row.ours) / statistics.median(row.theirs)) ** power
        cells[3:5] = spread(row.theirs, row.unit), f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"| {' | '.join(cells)} |"


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)  # Libraries are talkative.
    has_gpu, described = alone(hardware)
    installed = {found.name.lower(): found.version for found in importlib.metadata.distributions()}
    print(f"{described}; {', '.join(f'{name} {installed[name]}' for name in _PACKAGES if name in installed)}\n")
    print("| Work | attnlab | Peer | Peer's | Ratio | Note |\n|---|---|---|---|---|---|", flush=True)
    suited = [name for name, (_, kinds) in BENCHMARKS.items() if _TOY.value or ("gpu" if has_gpu else "cpu") in kinds]
    for name in _ONLY.value or suited:
        with tempfile.TemporaryDirectory() as scratch:
            machine = Machine(has_gpu, _TOY.value, dict(each.split("=", 1) for each in _SET.value), Path(scratch))
            for row in BENCHMARKS[name][0](machine):
                print(line(row), flush=True)


if __name__ == "__main__":
    app.run(main)
