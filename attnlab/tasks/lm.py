"""Language modelling: predict each token of a text from those before it."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from attnlab.data.batches import StreamBatches, WindowBatches
from attnlab.data.corpus import Corpus
from attnlab.data.text_corpus import prepare_text
from attnlab.data.texts import Document, as_documents, encode_documents, open_text
from attnlab.messages import say
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, loss_scores, require_examples
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.inference import ToGenerate, ToScore
from attnlab.tasks.writing import Writing
from configs.data import LONGEST_CONTEXT
from configs.errors import UserError
from configs.schema import LanguageModelConfig
from model.sequences import Sequences

_BOOTSTRAP_BLOCKS = 100
_PROBED_TOKENS = 512
_IMPOSSIBLE = 200  # Nats. Such a probability is zero even in float32.


class LanguageModeling(Writing):
    config: LanguageModelConfig

    Example = Document
    has_outputs, outputs_have_line_breaks = False, True
    prepare = staticmethod(prepare_text)

    def batches(self, corpus: Corpus) -> WindowBatches:
        length, train = self.config.data.max_length, self.config.train
        if problem := self._problem(length):
            raise UserError(f"data.max_length: {problem}")
        if (tokens := len(corpus.sides[0].tokens)) < length:
            raise UserError(f"data.train has {tokens:,} training tokens, fewer than data.max_length.")
        kind = StreamBatches if self.inference.carries else WindowBatches
        return kind(corpus.sides[0], self.vocabulary.start, length, train.batch_tokens, self.config.seed)

    def shortened(self, batch: tuple[Sequences, np.ndarray]) -> tuple[Sequences, np.ndarray]:
        return jax.tree.map(lambda x: x[:, :_PROBED_TOKENS], batch)

    def fit(self, corpus: Corpus) -> Any:
        labels, start = np.asarray(corpus.sides[0].tokens), self.vocabulary.start
        inputs = np.roll(labels, 1)
        inputs[corpus.sides[0].starts] = start
        return self.module.fit(inputs, labels, start, self.vocabulary.end)

    def unpack(self, batch: tuple[Sequences, jax.Array]) -> tuple[None, Sequences, jax.Array]:
        return None, *batch

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Document]:
        source = open_text(spec, "test", self.config.data.columns if columns is None else columns, encoding)
        return source.cleaned(self.config.data.cleanings).documents()

    def examples(self, given: Iterable[Any]) -> list[Document]:
        return as_documents(given, self.config.data.cleanings)

    def score(self, params: Any, examples: Sequence[Document]) -> list[Score]:
        return [Score(-float(nll.sum()), len(nll)) for nll in self._usual_losses(params, self._encode(examples))]

    def evaluate(
        self, params: Any, examples: Sequence[Document], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        documents, trained = self._encode(examples), self.config.data.max_length
        tokens = sum(map(len, documents))
        require_examples(tokens)
        losses = self._usual_losses(params, documents)
        carries, windows = self.inference.carries, f"non-overlapping windows of {trained} tokens within each document"
        nll = sum(float(each.sum()) for each in losses)
        scores = {
            "examples": len(examples),
            **loss_scores(nll, tokens),
            "bits_per_byte": nll / math.log(2) / max(1, sum(len(each.text.encode()) for each in examples)),
            "context": f"{'each document in one pass' if carries else windows}; each token is scored once",
        }
        if self.vocabulary.unknown is not None:
            scores["unknown"] = sum(each.count(self.vocabulary.unknown) for each in documents)
        if impossible := sum(int((each > _IMPOSSIBLE).sum()) for each in losses):
            scores["impossible"] = impossible
        if resample:
            scores["resampled"] = _resampled(examples, losses)
        if lengths:
            scores["trained_length"] = trained
            scores["lengths"] = {
                str(length): self._at_length(
                    params, documents, length, losses if length == trained and not carries else None
                )
                for length in lengths
            }
        return Evaluation(scores, [])

    def candidates(self, params: Any, inputs: Sequence[str], first_line: int, count: int) -> list[list[Prediction]]:
        """What follows each prompt, without the prompt."""
        prompts, limit = self._prompts(inputs), self.config.decode.max_tokens
        for number, prompt in enumerate(prompts, first_line):
            if problem := self._problem(len(prompt) - 1 + limit):
                raise UserError(
                    f"Line {number} has {len(prompt):,} tokens, and decode.max_tokens is {limit:,}. {problem}"
                )
        if not self.inference.carries and any(len(each) - 1 + limit > self.config.data.max_length for each in prompts):
            say(f"This may pass the trained length, {self.config.data.max_length}, where some encodings fail.")
        return self._continue(params, prompts, limit, first_line, count)

    def forward_pass(self, given: str, written: Sequence[int]) -> Pass:
        [prompt] = self._prompts([given])
        ids, stretch = [*prompt, *written], (len(prompt) - 1 + self.config.decode.max_tokens) / self.lengths.target
        return Pass(self.call_arguments(None, ids, prompt[:-1], stretch), (), ids)

    def as_input(self, example: Document) -> tuple[str, Sequence[int]]:
        return "", self._encode([example])[0][: self.config.data.max_length]

    def samples(self, params: Any, examples: Sequence[Document], outputs: Sequence[str]) -> str:
        """Continues the start of the first document, within the trained length."""
        length = min(self.config.data.max_length, 128)
        prompt = self._prompts([examples[0].text[:1000]])[0][: max(1, length // 4)]
        limit = min(length - len(prompt), self.config.decode.max_tokens)
        [[continuation]] = self._continue(params, [prompt], limit, 1, 1)
        shown = {"prompt": self.vocabulary.decode([prompt])[0], "output": continuation.text}
        return "".join(textwrap.indent(f"{name}  {text!r}\n", "  ") for name, text in shown.items())

    def _at_length(
        self, params: Any, documents: list[list[int]], length: int, apart: list[np.ndarray] | None
    ) -> dict[str, Any]:
        if problem := self._problem(length):
            return {"loss": None, "sliding_loss": None, "unsupported": problem}
        say(f"Scoring at length {length:,}.")
        stride = min(self.config.decode.stride or max(1, length // 2), length)
        apart = apart or self._token_losses(params, documents, length, stride=length)
        sliding = self._token_losses(params, documents, length, stride)
        full = np.concatenate([nll[: len(nll) // length * length].reshape(-1, length) for nll in apart])
        return {
            "loss": float(np.concatenate(apart).mean()),
            "sliding_loss": float(np.concatenate(sliding).mean()),
            "stride": stride,
            "full_windows": len(full),
            "loss_by_position": full.mean(axis=0).round(4).tolist() if len(full) else [],
        }

    def _usual_losses(self, params: Any, documents: list[list[int]]) -> list[np.ndarray]:
        length = max(map(len, documents), default=0) if self.inference.carries else self.config.data.max_length
        return self._token_losses(params, documents, length, stride=length)

    def _token_losses(self, params: Any, documents: list[list[int]], length: int, stride: int) -> list[np.ndarray]:
        """Every token's loss, once, from the first window that holds it."""
        items, owners = [], []
        for index, labels in enumerate(documents):
            inputs = [self.vocabulary.start, *labels[:-1]]
            for first, last, seen in _windows(len(labels), length, stride):
                items.append(ToScore(None, inputs[first:last], labels[first:last], length / self.lengths.target))
                owners.append((index, seen))
        parts: list[list[np.ndarray]] = [[np.zeros(0)] for _ in documents]
        for (index, seen), nll in zip(owners, self.inference.token_losses(params, items), strict=True):
            parts[index].append(nll[seen:])
        return [np.concatenate(each) for each in parts]

    def _continue(
        self, params: Any, prompts: list[list[int]], limit: int, first_line: int, count: int
    ) -> list[list[Prediction]]:
        items = [
            ToGenerate(prompt[:-1], prompt[-1], limit, (len(prompt) - 1 + limit) / self.lengths.target, number)
            for number, prompt in enumerate(prompts, first_line)
        ]
        return [
            [
                Prediction(self.vocabulary.decode_after(prompt, each.tokens), False, each.tokens, each.score)
                for each in found
            ]
            for prompt, found in zip(
                prompts, self.inference.generate(params, items, lambda _: limit, count), strict=True
            )
        ]

    def _prompts(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.vocabulary.encode(texts, end=False)
        return [[self.vocabulary.start, *ids] if self._knows_ends or not ids else ids for ids in encoded]

    @property
    def _knows_ends(self) -> bool:
        """Otherwise the start token occurs once in training and the end token never, so neither has been learnt."""
        return self.facts["has_documents"] or self.vocabulary.ends_lines

    def _encode(self, examples: Sequence[Document]) -> list[list[int]]:
        documents, end = encode_documents(examples, self.vocabulary), [self.vocabulary.end]
        return [
            ids + end if example.complete and self._knows_ends and ids[-1:] != end else ids
            for ids, example in zip(documents, examples, strict=True)
        ]

    def _problem(self, length: int) -> str | None:
        if length > self.max_target:
            advice = self.advice_for_length(length) if length <= LONGEST_CONTEXT else ""
            limit = f"the positional encoding can represent only {self.max_target:,}"
            return f"{length:,} positions are needed, but {limit}.{advice}"
        if length > LONGEST_CONTEXT:
            return f"{length:,} positions are needed, and the limit is {LONGEST_CONTEXT:,}."
        return None


def _resampled(examples: Sequence[Document], losses: list[np.ndarray]) -> dict[str, list[float]]:
    """The items are documents. A long one, like running text, is cut into blocks, as many under any tokeniser."""
    sizes = [len(each.text.encode()) for each in examples]
    block, items = sum(sizes) / _BOOTSTRAP_BLOCKS, []
    for size, nll in zip(sizes, losses, strict=True):
        parts = np.array_split(nll, max(1, min(len(nll), round(size / max(block, 1)))))
        items += [(part.sum(), len(part), size * len(part) / max(1, len(nll))) for part in parts]
    nats, tokens, size = resampled_sums(items).T
    return {"loss": (nats / tokens).tolist(), "bits_per_byte": (nats / math.log(2) / size).tolist()}


def _windows(tokens: int, length: int, stride: int) -> Iterator[tuple[int, int, int]]:
    """Each window's start and end, and how many of its tokens earlier windows have scored."""
    scored = first = 0
    while scored < tokens:
        last = min(first + length, tokens)
        yield first, last, scored - first
        scored, first = last, first + stride
