"""BERT's pre-training: predict masked tokens and, if asked, whether a window's second part follows its first."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import sharding
from attnlab.data.corpus import Corpus
from attnlab.data.masking import MASK, SCORING_RATE, Masked, MaskedBatches, mask_id, masked, room
from attnlab.data.text_corpus import prepare_text
from attnlab.data.texts import Document, as_documents, encode_documents, open_text
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, Sums, loss_scores, require_examples
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.inference import Batched
from attnlab.tasks.reading import ID, Reading, framed, pass_over
from configs.data import MaskedTextConfig
from configs.errors import UserError
from configs.schema import MaskedLanguageModelConfig
from model.dropout import Noise
from model.kernels.cross_entropy import lean_cross_entropy
from model.losses import Objective, cross_entropy

_BLANK = re.compile(rf"( ?{re.escape(MASK)})")  # A byte-level token holds the space before it.


class MaskedLanguageModeling(Reading):
    config: MaskedLanguageModelConfig

    Example = Document
    has_outputs = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._check_rows = Batched(
            lambda params, rows: self.module.apply({"params": params}, rows, method=self._row_sums), self.config.decode
        )

    @staticmethod
    def prepare(data: MaskedTextConfig, vocabulary: Vocabulary | None = None) -> Corpus:
        corpus = prepare_text(data, vocabulary)
        facts = corpus.facts | {"longest": [data.max_length, 1]}
        return dataclasses.replace(corpus, vocabulary=corpus.vocabulary.extended(special=[MASK]), facts=facts)

    def batches(self, corpus: Corpus) -> MaskedBatches:
        self.check_length()
        config = self.config
        if (tokens := len(corpus.sides[0].tokens)) < config.data.max_length:
            raise UserError(f"data.train has {tokens:,} training tokens, fewer than data.max_length.")
        return MaskedBatches(corpus.sides[0], config.data, self.vocabulary, config.train.batch_tokens, config.seed)

    def init(self, seed: int) -> Any:
        rows = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), self._masked([[self.vocabulary.end]]))
        return self.module.lazy_init(jax.random.key(seed), rows, method=self._row_sums)["params"]

    def head(self, model: Any, x_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        """The likeliest token that stands for text."""
        vocabulary = self.vocabulary
        controls = [*vocabulary.special.values(), vocabulary.start, vocabulary.end, mask_id(vocabulary)]
        is_text = ~np.isin(np.arange(vocabulary.size), controls)
        return jnp.where(is_text, model.logits(x_BTD), -jnp.inf).argmax(axis=-1)

    def sums(self, model: Any, batch: Masked, noise: Noise | None, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        x_BTD, counts_B = model(batch.text, batch.is_second_BT, noise), batch.real_BM.sum(axis=1, dtype=jnp.float32)
        objective, loss = model.summed_losses(
            (_chosen(x_BTD, batch),), batch.labels_BM, batch.real_BM, Objective(smoothing)
        )
        if self.config.data.next_sentence:
            # Weighted by a row's masked tokens, so that the objective is BERT's sum of two means.
            _, nll_B = cross_entropy(model.next_sentence_logits(x_BTD[:, 0]), 1 * batch.is_random_B, 0)
            objective += (nll_B * counts_B * batch.has_parts_B).sum()
        tokens = batch.text.segments.sum(dtype=jnp.float32)
        return {"objective": objective, "loss": loss, "predictions": counts_B.sum(), "tokens": tokens}, carry

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Document]:
        source = open_text(spec, "test", self.config.data.columns if columns is None else columns, encoding)
        return source.cleaned(self.config.data.cleanings).documents()

    def examples(self, given: Iterable[Any]) -> list[Document]:
        return as_documents(given, self.config.data.cleanings)

    def inputs(self, given: Sequence[Any], first_line: int) -> list[list[str]]:
        """Each as the texts around its masks, with the masks between them. Cleaning leaves the masks alone."""
        pieces, cleaned = [_BLANK.split(text) for text in given], super().inputs
        return [[x if n % 2 else cleaned([x], first_line)[0] for n, x in enumerate(each)] for each in pieces]

    def score(self, params: Any, examples: Sequence[Document]) -> list[Score]:
        """Of the masked tokens alone."""
        sums = (self._window_sums(params, [each]).sum(axis=0) for each in examples)
        return [Score(-float(nll), int(tokens)) for nll, tokens, *_ in sums]

    def predict(self, params: Any, inputs: Sequence[list[str]], first_line: int = 1) -> list[Prediction]:
        """Each text with every [MASK] filled in, all at once."""
        examples, limit = [framed(self.vocabulary, self._ids(pieces)) for pieces in inputs], self.config.data.max_length
        for number, example in enumerate(examples, first_line):
            if len(example) > limit:
                raise UserError(f"Line {number} has {len(example):,} tokens, and data.max_length is {limit:,}.")
        predictions = []
        for pieces, example, ids in zip(inputs, examples, self.run(params, examples), strict=True):
            is_mask = example[:, ID] == mask_id(self.vocabulary)
            filled, words = list(pieces), self.vocabulary.pieces(ids[is_mask].astype(int).tolist())
            for n, word in zip(range(1, len(pieces), 2), words, strict=True):
                goes_on = word.startswith("##") and len(word) > 2
                filled[n] = word[2:] if goes_on else pieces[n].replace(MASK, word.strip() or word)
            predictions.append(Prediction(" ".join("".join(filled).splitlines())))
        return predictions

    def evaluate(
        self, params: Any, examples: Sequence[Document], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        """The masks depend only on the tokens and the windows: not on the checkpoint, the seed or data.mask_rate."""
        rows = self._window_sums(params, examples)
        nll, tokens, right, pairs, right_pairs = rows.sum(axis=0).tolist()
        require_examples(tokens)
        scores = {"examples": len(examples), **loss_scores(nll, int(tokens)), "accuracy": 100 * right / tokens}
        if pairs:
            scores["next_sentence_accuracy"] = 100 * right_pairs / pairs
        if resample:
            nats, counts, rights, *_ = resampled_sums(rows).T
            scores["resampled"] = {"loss": (nats / counts).tolist(), "accuracy": (100 * rights / counts).tolist()}
        return Evaluation(scores, [])

    def samples(self, params: Any, examples: Sequence[Document], outputs: Sequence[str]) -> str:
        ids = self.vocabulary.encode([examples[0].text[:300]], end=False)[0][: self.config.data.max_length // 3]
        words = self.vocabulary.decode([ids])[0].split()
        text = " ".join(MASK if n % 7 == 3 else word for n, word in enumerate(words))
        [filled] = self.predict(params, [_BLANK.split(text)])
        return f"  source     {text}\n  output     {filled.text}\n"

    def forward_pass(self, given: list[str], written: Sequence[int]) -> Pass | None:
        ids = self._ids(given)[: self.config.data.max_length - 2]
        return pass_over(framed(self.vocabulary, ids)) if ids else None

    def as_input(self, example: Document) -> tuple[list[str], Sequence[int]]:
        return [example.text], ()

    def _ids(self, pieces: list[str]) -> list[int]:
        first, *rest = self.vocabulary.encode(pieces[::2], end=False)
        return first + [id for ids in rest for id in (mask_id(self.vocabulary), *ids)]

    def _masked(self, documents: Sequence[Sequence[int]]) -> Masked:
        """Windows that do not overlap, within each document."""
        size, lengths = room(self.config.data), np.array(list(map(len, documents)))
        ends = np.repeat(lengths.cumsum(), -(-lengths // size))
        firsts = np.concatenate(
            [np.arange(end - n, end, size) for n, end in zip(lengths, lengths.cumsum(), strict=True)]
        )
        tokens, counts = np.concatenate(documents), np.minimum(size, ends - firsts)
        data = dataclasses.replace(self.config.data, mask_rate=SCORING_RATE)
        return masked(tokens, firsts, counts, data, self.vocabulary, np.random.default_rng(0))

    def _window_sums(self, params: Any, examples: Sequence[Document]) -> np.ndarray:
        if not (documents := list(filter(None, encode_documents(examples, self.vocabulary)))):
            return np.zeros((0, 5))
        windows = self._masked(documents)
        count = len(windows.at_BM)
        rows = self._check_rows.rows(count, self.config.data.max_length)

        def batch(first: int) -> Masked:
            return jax.tree.map(lambda x: sharding.pad_rows(x[first : first + rows], rows), windows)

        sums = [self._check_rows(params, batch(first)) for first in range(0, count, rows)]
        return np.concatenate(sums, dtype=np.float64)[:count]

    def _row_sums(self, model: Any, batch: Masked) -> jax.Array:
        """For each row: its loss, its masked tokens and those that are right, and the same two for its second part."""
        x_BTD = model(batch.text, batch.is_second_BT)
        logits_BMV, is_random_B = model.logits(_chosen(x_BTD, batch)), batch.is_random_B
        of_words = lean_cross_entropy(logits_BMV, batch.labels_BM, 0.0)[1], 1, logits_BMV.argmax(-1) == batch.labels_BM
        if self.config.data.next_sentence:
            is_random_B = model.next_sentence_logits(x_BTD[:, 0]).argmax(axis=-1) == 1
        of_parts = batch.has_parts_B, batch.has_parts_B & (is_random_B == batch.is_random_B)
        return jnp.stack([*((each * batch.real_BM).sum(axis=1) for each in of_words), *of_parts], axis=1)


def _chosen(x_BTD: jax.Array, batch: Masked) -> jax.Array:
    return jnp.take_along_axis(x_BTD, batch.at_BM[..., None], axis=1)
