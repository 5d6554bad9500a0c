"""PyTorch on a workload: the same model, data, dropout, loss, token budget and precision.

Its batches are on the device before the clock starts, so its data costs nothing.
"""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from attnlab.data.batches import PackedBatches, StreamBatches, WindowBatches
from attnlab.data.corpus import Corpus
from attnlab.data.packing import Rows
from attnlab.data.pair_corpus import prepare_pairs
from attnlab.data.text_corpus import prepare_text
from benchmarks.harness import timed
from benchmarks.torch_models import LanguageModel, Lstm, Translator
from benchmarks.workloads import STEPS, WINDOW
from configs.schema import Config
from model.sequences import Sequences

_IGNORED = -100


def has_bfloat16() -> bool:
    """Without instructions for it, PyTorch's bfloat16 products are many times slower than its float32 ones."""

    def seconds(dtype: Any) -> float:
        square = torch.randn(256, 256, dtype=dtype)
        return min(timed(lambda: square @ square)[0])

    return torch.cuda.is_available() or seconds(torch.bfloat16) < 2 * seconds(torch.float32)


def packed_batches(corpus: Corpus, config: Config) -> Iterator[tuple[Sequences, ...]]:
    """attnlab's own batches, less those of the long shape, which would make the peer compile again."""
    batches = PackedBatches(corpus.sides, config.train.batch_tokens, config.seed)
    return (batches[step] for step in itertools.count() if batches.shape_of(step) == 0)


def bucketed_batches(corpus: Corpus, config: Config) -> Iterator[tuple[Sequences, ...]]:
    """Pairs of like lengths, one a row, as fairseq batches them."""
    source_lengths, target_lengths = (side.lengths for side in corpus.sides)
    buckets: list[list[int]] = [[]]
    for index in np.lexsort((source_lengths, target_lengths)):
        if (len(buckets[-1]) + 1) * target_lengths[index] > config.train.batch_tokens:
            buckets.append([])
        buckets[-1].append(index)
    for choice in itertools.cycle(np.random.default_rng(0).permutation(len(buckets))):
        examples = np.array(buckets[choice])
        slots = tuple(side.lengths[examples].max() for side in corpus.sides)
        yield Rows(slots, examples, np.arange(len(examples) + 1)).gather(corpus.sides, np.arange(len(examples)))


def train(config: Config, packed: bool, compile_mode: str | None, bfloat16: bool) -> list[dict[str, float]]:
    """The loss and the speed in each window of steps."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model, batches = _language_model(config) if config.task == "lm" else _translator(config, packed)
    optim, model = config.optim, model.to(device)
    if optim.name == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), optim.lr, fused=True)
    else:
        optimizer = torch.optim.Adam(
            model.parameters(), optim.lr, (optim.beta1, optim.beta2), optim.epsilon, fused=True
        )
    forward = torch.compile(model, mode=compile_mode) if compile_mode else model

    def placed(x: Any) -> Any:
        if isinstance(x, Sequences):
            return Sequences(*map(placed, x))
        return None if x is None else torch.tensor(x, dtype=torch.long, device=device)

    ready = [
        (list(map(placed, batch)), int((batch[2] != _IGNORED).sum())) for batch in itertools.islice(batches, STEPS)
    ]
    windows = []
    for first in range(0, STEPS, WINDOW):
        started, total = time.perf_counter(), torch.zeros((), device=device)
        for batch, tokens in ready[first : first + WINDOW]:
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                loss = forward(*batch)
            total += loss.detach()
            (loss / tokens).backward()
            if optim.clip_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), optim.clip_norm, foreach=True)
            optimizer.step()
        tokens = sum(tokens for _, tokens in ready[first : first + WINDOW])
        mean_loss = total.item() / tokens  # Also waits for the device.
        windows.append({"smoothed_loss": mean_loss, "tokens_per_second": tokens / (time.perf_counter() - started)})
    return windows


def _translator(config: Any, packed: bool) -> tuple[Any, Iterator[Any]]:
    """The model, and batches of its source, its inputs and their labels."""
    corpus = prepare_pairs(config.data)

    def shifted(source: Sequences, target: Sequences) -> Any:
        inputs = np.where(target.positions == 0, corpus.vocabulary.start, np.roll(target.tokens, 1, axis=1))
        return source, target._replace(tokens=inputs), np.where(target.segments > 0, target.tokens, _IGNORED)

    batches = (packed_batches if packed else bucketed_batches)(corpus, config)
    return Translator(config, corpus.vocabulary.size, packed), itertools.starmap(shifted, batches)


def _language_model(config: Config) -> tuple[Any, Iterator[Any]]:
    corpus, length = prepare_text(config.data), config.data.max_length
    kind, model = (StreamBatches, Lstm) if config.model.family == "recurrent" else (WindowBatches, LanguageModel)
    windows = kind(corpus.sides[0], corpus.vocabulary.start, length, config.train.batch_tokens, config.seed)
    return model(config, corpus.vocabulary.size), ((None, *windows[step]) for step in itertools.count())
