"""`torch.nn.Transformer` on a workload: the same model, data, dropout, loss, token budget and precision.

Its batches are on the device before the clock starts, so its data costs nothing.
"""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from attnlab.data.batches import PackedBatches
from attnlab.data.corpus import Corpus
from attnlab.data.packing import Rows
from attnlab.data.pair_corpus import prepare_pairs
from benchmarks.workloads import WARM_UP_WINDOWS, WINDOW, WINDOWS
from configs.schema import Config
from model.sequences import Sequences

_IGNORED = -100
_STEPS = WINDOW * (WARM_UP_WINDOWS + WINDOWS)


class Translator(nn.Module):
    def __init__(self, config: Config, vocab_size: int, packed: bool) -> None:
        super().__init__()
        model: Any = config.model
        self.heads, self.smoothing, self.packed = model.heads, config.train.label_smoothing, packed
        self.embedding = nn.Embedding(vocab_size, model.width)
        nn.init.normal_(self.embedding.weight, std=model.width**-0.5)
        self.dropout = nn.Dropout(model.dropout)
        sizes = model.width, model.heads, model.encoder_layers, model.decoder_layers, model.mlp_width
        self.transformer = nn.Transformer(*sizes, model.dropout, batch_first=True, norm_first=True)
        # PyTorch also drops attention weights and the MLP's hidden units. The paper does neither.
        for layer in (*self.transformer.encoder.layers, *self.transformer.decoder.layers):
            layer.dropout = nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
        angles = torch.arange(config.data.max_length)[:, None] * 1e4 ** (-torch.arange(0, model.width, 2) / model.width)
        self.register_buffer("sinusoids", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def forward(self, source: Sequences, target: Sequences, labels: Any) -> Any:
        """The summed, smoothed loss."""
        length = labels.shape[1]
        future = torch.ones(length, length, dtype=torch.bool, device=labels.device).triu(1)
        if self.packed:
            masks = {
                "src_mask": self._blocked(source, source),
                "tgt_mask": self._blocked(target, target) | future,
                "memory_mask": self._blocked(target, source),
                "tgt_is_causal": False,
            }
        else:
            padding = source.segments == 0
            masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
            masks |= {"tgt_mask": future, "tgt_is_causal": True}
        hidden = self.transformer(self._embed(source), self._embed(target), src_is_causal=False, **masks)
        logits = nn.functional.linear(hidden.flatten(0, 1), self.embedding.weight)
        return nn.functional.cross_entropy(logits, labels.flatten(), reduction="sum", label_smoothing=self.smoothing)

    def _embed(self, side: Sequences) -> Any:
        scaled = self.embedding(side.tokens) * self.embedding.embedding_dim**0.5
        return self.dropout(scaled + self.sinusoids[side.positions])

    def _blocked(self, queries: Sequences, keys: Sequences) -> Any:
        # Padding sees everything, because a query that sees nothing is NaN.
        blocked = (queries.segments[:, :, None] != keys.segments[:, None, :]) & (queries.segments[:, :, None] > 0)
        return blocked.repeat_interleave(self.heads, 0)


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


def train(config: Config, packed: bool, compile_mode: str | None, parts: int = 1) -> list[dict[str, float]]:
    """The loss and the speed in each window of steps."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    corpus = prepare_pairs(config.data)
    torch.manual_seed(0)
    model = Translator(config, corpus.vocabulary.size, packed).to(device)
    optim = config.optim
    optimizer = torch.optim.Adam(model.parameters(), optim.lr, (optim.beta1, optim.beta2), optim.epsilon, fused=True)
    forward = torch.compile(model, mode=compile_mode) if compile_mode else model

    def on_device(source: Sequences, target: Sequences) -> tuple[list[Any], int]:
        labels = np.where(target.segments > 0, target.tokens, _IGNORED)
        inputs = np.where(target.positions == 0, corpus.vocabulary.start, np.roll(target.tokens, 1, axis=1))
        arrays = (*source, inputs, target.positions, target.segments, labels)
        pieces = zip(
            *(torch.tensor(array, dtype=torch.long, device=device).chunk(parts) for array in arrays), strict=True
        )
        return [(Sequences(*p[:3]), Sequences(*p[3:6]), p[6]) for p in pieces], int((target.segments > 0).sum())

    source_batches = (packed_batches if packed else bucketed_batches)(corpus, config)
    batches = [on_device(*batch) for batch in itertools.islice(source_batches, _STEPS)]
    windows = []
    for first in range(0, _STEPS, WINDOW):
        started, total = time.perf_counter(), torch.zeros((), device=device)
        for pieces, tokens in batches[first : first + WINDOW]:
            optimizer.zero_grad()
            for piece in pieces:
                with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                    loss = forward(*piece)
                total += loss.detach()
                (loss / tokens).backward()
            optimizer.step()
        tokens = sum(tokens for _, tokens in batches[first : first + WINDOW])
        mean_loss = total.item() / tokens  # Also waits for the device.
        windows.append({"smoothed_loss": mean_loss, "tokens_per_second": tokens / (time.perf_counter() - started)})
    return windows
