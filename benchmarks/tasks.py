"""Each later task's training and prediction beside `transformers`, on the same data and at the same sizes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attnlab
from benchmarks.harness import REPEATS, Machine, Row, alone, timed, train
from benchmarks.training import speeds_of
from benchmarks.workloads import WARM_UP_WINDOWS
from configs.schema import Config

WINDOW, OUTPUT_TOKENS, _INPUTS = 8, 12, 256
STEPS = WINDOW * (WARM_UP_WINDOWS + REPEATS)
_SHARED = {
    "optim": {"name": "adamw", "lr": 5e-4, "warmup": 4, "schedule": "constant", "freeze": "", "clip_norm": 1.0},
    "train": {"steps": STEPS, "log_every": WINDOW, "eval_every": STEPS, "checkpoint_every": STEPS, "init_from": ""},
}
_BLOCKS = {"width": 256, "heads": 4, "mlp_width": 1024, "dropout": 0.1}
_BERT_MINI = {
    "model": _BLOCKS | {"encoder_layers": 4, "norm": "post", "position": "learned"},
    "data": {"tokenizer": "wordpiece", "vocab_size": 8000},
    "train.batch_tokens": 2048,
}
# Every output has the same length, since the two models have different weights.
_FIXED = {"decode": {"beam": 1, "length_ratio": 0, "extra_length": OUTPUT_TOKENS, "min_length": OUTPUT_TOKENS}}
_T5 = {"encoder_layers": 2, "decoder_layers": 2, "norm": "pre", "norm_type": "rms", "position": "t5"}
_WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "masked_lm": ("bert_small", _BERT_MINI | {"data.max_length": 128}),
    "classification": ("sst2", _BERT_MINI),
    "question_answering": ("xquad_bert", _BERT_MINI),
    "summarization": ("scitldr_t5", _FIXED | {"model": _BLOCKS | _T5, "data.vocab_size": 8000}),
    "speech_recognition": ("spoken_digits", _FIXED | {"model": _BLOCKS | {"encoder_layers": 4, "decoder_layers": 2}}),
    "image_classification": (
        "fashion_swin",
        {"model": {"width": 96, "heads": 3, "mlp_width": 384}, "train.batch_tokens": 32},
    ),
    "captioning": ("fashion_captions", _FIXED),
}


def _benchmark(task: str) -> Callable[[Machine], Iterator[Row]]:
    def benchmark(machine: Machine) -> Iterator[Row]:
        preset, changes = _WORKLOADS[task]
        config = attnlab.make_config(attnlab.make_config(preset, _SHARED), changes)
        if machine.toy:
            config = attnlab.make_config(config, {"model.width": 24})
        run = train(config, task, machine)
        our_seconds, inputs = alone(_time_ours, run.path)
        windows, their_seconds = alone(_time_peer, config, inputs, is_peer=True)
        peer, unit = (
            "PyTorch" if task == "captioning" else "transformers",
            "images/s" if "image" in task else "tokens/s",
        )
        yield Row(f"train {task}", unit, speeds_of("attnlab", run.metrics("train")), peer, speeds_of(peer, windows))
        ours, theirs = ([len(inputs) / each for each in seconds] for seconds in (our_seconds, their_seconds))
        yield Row(f"predict {task}", "inputs/s", ours, peer, theirs)

    benchmark.__name__ = task
    return benchmark


BENCHMARKS = list(map(_benchmark, _WORKLOADS))


def _time_ours(workdir: Path) -> tuple[list[float], list[Any]]:
    """From texts, features or pixels, to outputs."""
    run = attnlab.load(workdir)
    examples = run.examples("test")
    if run.config.task == "masked_lm":
        lines = [line.split()[:50] for line in examples[0].text.splitlines()[:_INPUTS]]
        inputs = run.task.inputs([" ".join([*words[:1], "[MASK]", *words[2:]]) for words in lines], 1)
    elif run.config.task == "question_answering":
        inputs = examples[:_INPUTS]
    else:
        inputs = [each[0].copy() if hasattr(each[0], "copy") else each[0] for each in examples[:_INPUTS]]
    return timed(lambda: run.task.predict(run.params, inputs))[0], inputs


def _time_peer(config: Config, inputs: list[Any]) -> tuple[list[dict[str, float]], list[float]]:
    from benchmarks.task_peers import PEERS

    peer = PEERS[config.task](config)
    return peer.train(STEPS, WINDOW), timed(lambda: peer.predict(inputs, OUTPUT_TOKENS))[0]
