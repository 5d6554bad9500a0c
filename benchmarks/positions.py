"""The time and peak memory of a training step under every positional encoding.

python -m benchmarks.positions
python -m benchmarks.positions --lengths=512 --positions=none,rope,t5
"""

import concurrent.futures
import statistics
import time
from typing import Any

import jax
import numpy as np
from absl import app, flags

import attnlab
from attnlab import devices, sharding
from attnlab.data.batches import WindowBatches
from attnlab.data.token_arrays import TokenArray
from attnlab.data.tokenizer_training import characters
from attnlab.data.vocabulary import Vocabulary
from attnlab.runs.resume import resolve
from attnlab.tasks.lm import LanguageModeling
from attnlab.training.dispatch import Dispatcher
from attnlab.training.state import group, hyperparameters, initial_state
from attnlab.training.step import make_step
from model.positions import POSITIONS

_LENGTHS = flags.DEFINE_list("lengths", "128,2048", "Window lengths.")
_POSITIONS = flags.DEFINE_list("positions", list(POSITIONS), "Encodings. The first is the baseline.")

_ON_CPU = {"model": {"decoder_layers": 2}, "train.batch_tokens": 4096}
_ON_ACCELERATOR = {"model": {"width": 512, "heads": 8, "mlp_width": 2048}, "train.batch_tokens": 16_384}
_ROUNDS = 3


class Trial:
    """The real step of a language model, on random tokens."""

    def __init__(self, position: str, length: int) -> None:
        changes = {"model.position": position, "data.max_length": length, "optim": {"name": "adamw", "lr": 1e-4}}
        sized = attnlab.make_config("lm_small", _ON_CPU if devices.on_cpu() else _ON_ACCELERATOR)
        config = resolve(attnlab.make_config(sized, changes))
        vocabulary = Vocabulary(characters(["abcdef"], 300, "running text"), start=0, end=1)
        task = LanguageModeling(config, vocabulary, {"longest": [0, length]}, devices.choose_compute(config.train))
        text = TokenArray.of([np.random.default_rng(0).integers(vocabulary.size, size=100_000).tolist()])
        batches = WindowBatches(text, vocabulary.start, length, config.train.batch_tokens, config.seed)
        self._steps = 1 if devices.on_cpu() else 10
        dispatcher = Dispatcher([batches], config.train, parameters=1)
        self._state = sharding.replicate(group([initial_state(config.optim, task.init(config.seed))]))
        hyper = sharding.replicate(group([hyperparameters(config)]))
        self._inputs = hyper, dispatcher.assemble(0, self._steps).batches, np.int32(self._steps)
        self._lowered = make_step(task.loss, config.optim, task.module.constrain).lower(self._state, *self._inputs)

    def compile(self) -> "Trial":
        self._compiled: Any = self._lowered.compile(devices.compiler_options())
        return self

    def seconds(self) -> float:
        started = time.perf_counter()
        self._state, metrics = self._compiled(self._state, *self._inputs)
        if np.asarray(metrics["updated"]).sum() != self._steps:
            raise SystemExit("The loss is not finite.")
        return (time.perf_counter() - started) / self._steps

    def megabytes(self) -> float:
        """What the compiler reserves on each device: the state, the batches and the peak of the temporaries."""
        memory = self._compiled.memory_analysis()
        return (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 2**20

    def is_fused(self) -> bool:
        return "__cudnn$fmha" in self._lowered.as_text()


def main(_: list[str]) -> None:
    devices.configure()
    print(f"{devices.describe()}; jax {jax.__version__}")
    for length in map(int, _LENGTHS.value):
        with concurrent.futures.ThreadPoolExecutor() as compiler:
            futures = {position: compiler.submit(Trial(position, length).compile) for position in _POSITIONS.value}
        trials = {position: future.result() for position, future in futures.items()}
        # Encodings take turns, so that a machine's slow moments fall on all alike. The first round warms up.
        rounds = [{position: trial.seconds() for position, trial in trials.items()} for _ in range(1 + _ROUNDS)][1:]
        seconds = {position: statistics.median(each[position] for each in rounds) for position in trials}
        print(f"{f'length {length}':16}{'ms':>10}{'ratio':>8}{'MiB':>8}  attention")
        for position, trial in trials.items():
            ratio, kernel = seconds[position] / seconds[_POSITIONS.value[0]], "cuDNN" if trial.is_fused() else "XLA"
            print(
                f"{position:16}{1e3 * seconds[position]:10.1f}{ratio:8.2f}{trial.megabytes():8.0f}  {kernel}",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
