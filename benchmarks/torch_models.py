"""The peers' models: the same sizes, dropout and loss as attnlab's. Each returns its summed, smoothed loss."""

import itertools
from typing import Any

import torch
from torch import nn

from configs.schema import Config
from model.sequences import Sequences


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


class LanguageModel(nn.Module):
    """Pre-norm blocks with causal attention and no mask array, which lets PyTorch use flash attention."""

    def __init__(self, config: Config, vocab_size: int) -> None:
        super().__init__()
        model: Any = config.model
        self.embedding, self.positions = (nn.Embedding(n, model.width) for n in (vocab_size, config.data.max_length))
        for table in (self.embedding, self.positions):
            nn.init.normal_(table.weight, std=0.02)
        self.blocks = nn.Sequential(*(_Block(model) for _ in range(model.decoder_layers)), nn.LayerNorm(model.width))

    def forward(self, source: None, target: Sequences, labels: Any) -> Any:
        hidden = self.blocks(self.embedding(target.tokens) + self.positions(target.positions))
        logits = nn.functional.linear(hidden.flatten(0, 1), self.embedding.weight)
        return nn.functional.cross_entropy(logits, labels.flatten(), reduction="sum")


class Lstm(nn.Module):
    """`torch.nn.LSTM`, which is oneDNN's or cuDNN's fused one, with its state carried between batches."""

    def __init__(self, config: Config, vocab_size: int) -> None:
        super().__init__()
        model: Any = config.model
        self.embedding, self.dropout = nn.Embedding(vocab_size, model.width), nn.Dropout(model.dropout)
        self.lstm = nn.LSTM(model.width, model.width, model.decoder_layers, dropout=model.dropout)
        self.output, self.state = nn.Linear(model.width, vocab_size), None
        nn.init.normal_(self.embedding.weight, std=model.width**-0.5)

    def forward(self, source: None, target: Sequences, labels: Any) -> Any:
        hidden, state = self.lstm(self.dropout(self.embedding(target.tokens.T)), self.state)
        self.state = tuple(each.detach() for each in state)  # type: ignore[assignment]
        logits = self.output(self.dropout(hidden).flatten(0, 1))
        return nn.functional.cross_entropy(logits, labels.T.flatten(), reduction="sum")


class Captioner(nn.Module):
    """Convolutions into one GRU with Bahdanau's attention. It is called as the models of `transformers` are."""

    def __init__(self, config: Any, vocab_size: int) -> None:
        super().__init__()
        model, width, (rows, columns, channels) = config.model, config.model.width, config.data.image_shape
        sizes = [channels, *(min(model.filters * 2**n, width) for n in range(model.encoder_layers))]
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, 4, 2) for a, b in itertools.pairwise(sizes))
        self.norms, shrunk = nn.ModuleList(map(nn.LayerNorm, sizes[1:])), 2**model.encoder_layers
        self.places = nn.Parameter(torch.randn(-(-rows // shrunk) * -(-columns // shrunk), sizes[-1]) / 2)
        self.projection, self.readout = nn.Linear(sizes[-1], width), nn.Linear(3 * width, width)
        self.bridge, self.key, self.query = (nn.Linear(width, width) for _ in range(3))
        self.embedding, self.cell = nn.Embedding(vocab_size, width), nn.GRUCell(2 * width, width)
        self.score, self.output = nn.Linear(width, 1), nn.Linear(width, vocab_size)
        self.dropout = nn.Dropout(model.dropout)

    def forward(self, pixel_values: Any, labels: Any) -> tuple[Any]:
        logits = self._decode(pixel_values, labels.shape[1], labels.clamp(min=0))
        return (nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()),)

    def generate(self, pixel_values: Any, max_new_tokens: int, **_: Any) -> Any:
        return self._decode(pixel_values, max_new_tokens, None).argmax(-1)

    def _decode(self, x: Any, steps: int, forced: Any) -> Any:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = norm(convolution(nn.functional.pad(x, (1, 2, 1, 2))).movedim(1, -1)).relu().movedim(-1, 1)
        values = self.dropout(self.projection(x.flatten(2).mT + self.places).relu())
        keys, state, logits = self.key(values), self.bridge(values.mean(1)).tanh(), []
        token = torch.zeros(len(x), dtype=torch.long, device=x.device)
        for step in range(steps):
            y = self.dropout(self.embedding(token))
            context = (self.score((self.query(state)[:, None] + keys).tanh()).softmax(1) * values).sum(1)
            state = self.cell(torch.cat([y, context], 1), state)
            logits.append(self.output(self.dropout(self.readout(torch.cat([state, y, context], 1)).tanh())))
            token = logits[-1].argmax(-1) if forced is None else forced[:, step]
        return torch.stack(logits, 1)


class _Block(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        width, self.heads = model.width, model.heads
        self.qkv, self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, model.mlp_width), nn.GELU(), nn.Linear(model.mlp_width, width)
        )

    def forward(self, x: Any) -> Any:
        query, key, value = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.output(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(x)
