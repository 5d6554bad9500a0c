"""Classifying a text, as for sentiment, or a pair of texts, as for similarity and entailment."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from attnlab.data import corpus, labelled, splits
from attnlab.data.labelled import Labelled, LabelledFiles
from attnlab.data.labels import class_ids, describe_classes, find_classes
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import say
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, Sums, are_texts, spread_samples
from attnlab.tasks.class_metrics import class_evaluation, label_scores
from attnlab.tasks.reading import ID, LABEL, Reading, example_sums, framed, pass_over
from configs.data import LabelConfig
from configs.errors import UserError, WrongType
from model.dropout import Noise
from model.losses import cross_entropy


class Classification(Reading):
    Example = Labelled
    input_form = "a text, or a pair of texts"

    @staticmethod
    def prepare(data: LabelConfig, vocabulary: Vocabulary | None = None) -> corpus.Corpus:
        files = LabelledFiles(data.columns, data.encoding, data.cleanings)
        given = files.reader.read_splits(data)
        fingerprints = splits.fingerprints(given) | {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
        found = labelled.with_held_out(given, data.holdout)
        facts: dict[str, Any] = {"examples": splits.counts(found), "column_names": files.names}
        if files.unlabelled:
            facts["unlabelled"] = files.unlabelled
        report = splits.describe(found, labelled.identity)
        train = found.pop("train")
        classes = find_classes([example.label for example in given["train"]])
        parts = len(train[0].texts)
        for split, examples in found.items():
            _labels(examples, classes, parts, f"The {split} set's example")

        def texts() -> Iterator[str]:
            every = [text for each in train for text in each.texts]
            return corpus.spread(every, sum(map(len, every)))

        def encoded() -> Iterator[list[TokenArray]]:
            for chunk in corpus.chunks(train, lambda each: sum(map(len, each.texts)) + 1):
                examples, _ = encode([each.texts for each in chunk], chosen, data.max_length)
                for example, label in zip(examples, _labels(chunk, classes, parts), strict=True):
                    example[0, LABEL] = label
                yield [TokenArray.joined(examples)]

        key = [corpus.cache_key(data, {}), fingerprints]
        chosen = corpus.find_vocabulary(data, vocabulary, key, texts, "sentences")
        [side] = corpus.stored("labelled", [key, chosen.digest], encoded)
        report += [
            describe_classes(side.tokens[side.starts, LABEL], classes),
            f"Tokens in an example: {corpus.describe_lengths(side.lengths)}. "
            f"{(side.lengths == data.max_length).sum():,} are cut to data.max_length, or fill it.",
            f"First example: {'  |  '.join(train[0].texts)[:300]}  ->  {train[0].label}",
            *corpus.describe_split(chosen, [TokenArray(side.tokens[:, ID], side.lengths)]),
        ]
        facts |= {"fingerprints": fingerprints, "longest": [data.max_length, 1], "classes": classes, "parts": parts}
        return corpus.Corpus(chosen, (side,), found, facts, report)

    def head(self, model: Any, x_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        """Any token of a packed row may be an example's first, so all get logits."""
        return model.class_logits(x_BTD, noise)

    def sums(self, model: Any, batch: Any, noise: Noise | None, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        [text] = batch
        objective_BT, loss_BT = cross_entropy(self.outputs(model, text, noise), text.tokens[..., LABEL], smoothing)
        is_first_BT = (text.positions == 0) & (text.segments > 0)
        return example_sums(text, objective_BT.sum(where=is_first_BT), loss_BT.sum(where=is_first_BT)), carry

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Labelled]:
        data = self.config.data
        trained = tuple(self.facts["column_names"]) if columns is None else ()
        chosen = data.columns if columns is None else columns
        files = LabelledFiles(chosen, encoding, data.cleanings, trained, self.classes)
        return files.reader.read(spec, "test")

    def examples(self, given: Iterable[Any]) -> list[Labelled]:
        examples = []
        for number, each in enumerate(given, 1):
            if not isinstance(each, Labelled):
                if not isinstance(each, tuple | list | np.ndarray) or not are_texts(list(each[:-1]), 1, 2):
                    raise WrongType("a list of (text, label) or (text, text, label)", each)
                [texts] = self.split_inputs([each[:-1]], len(each) - 1, number)
                each = Labelled(texts or [""] * (len(each) - 1), str(each[-1]))
            examples.append(each)
        return examples

    def is_input(self, given: Any) -> bool:
        return isinstance(given, str) or are_texts(given, 1, 2)

    def inputs(self, given: Sequence[Any], first_line: int) -> list[list[str]]:
        # An imported model does not say whether it takes pairs.
        parts = self.facts["parts"] or (2 if any(not isinstance(each, str) or "\t" in each for each in given) else 1)
        return self.split_inputs(given, parts, first_line)

    def score(self, params: Any, examples: Sequence[Labelled]) -> list[Score]:
        labels = _labels(examples, self.classes, self.facts["parts"])
        return label_scores(self._logits(params, [each.texts for each in examples])[0], labels)

    def predict(self, params: Any, inputs: Sequence[list[str]], first_line: int = 1) -> list[Prediction]:
        logits, cut = self._logits(params, list(filter(None, inputs)))
        if cut:
            say(f"{cut:,} inputs were cut to data.max_length={self.config.data.max_length} tokens.")
        ids = iter(logits.argmax(axis=1))
        return [Prediction(self.classes[next(ids)] if each else "") for each in inputs]

    def evaluate(
        self, params: Any, examples: Sequence[Labelled], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        labels = _labels(examples, self.classes, self.facts["parts"])
        logits, cut = self._logits(params, [each.texts for each in examples])
        scores, outputs = class_evaluation(logits, labels, self.classes, resample)
        return Evaluation(scores | {"cut": cut}, outputs)

    def forward_pass(self, given: list[str], written: Sequence[int]) -> Pass | None:
        return pass_over(encode([given], self.vocabulary, self.config.data.max_length)[0][0]) if given else None

    def as_input(self, example: Labelled) -> tuple[list[str], Sequence[int]]:
        return example.texts, ()

    def samples(self, params: Any, examples: Sequence[Labelled], outputs: Sequence[str]) -> str:
        return spread_samples(
            ["  |  ".join(each.texts) for each in examples], [each.label for each in examples], outputs
        )

    def _logits(self, params: Any, inputs: Sequence[list[str]]) -> tuple[np.ndarray, int]:
        examples, cut = encode(inputs, self.vocabulary, self.config.data.max_length)
        return np.array(self.run(params, examples, slice(1))).reshape(len(inputs), len(self.classes)), cut


def encode(inputs: Sequence[list[str]], vocabulary: Vocabulary, length: int) -> tuple[list[np.ndarray], int]:
    """The examples, and how many of them were cut. Of a pair, the longer text is cut first."""
    texts = [text.strip()[: corpus.CHARACTERS_PER_TOKEN * length] for each in inputs for text in each]
    encoded, examples, cut = iter(vocabulary.encode(texts, end=False)), [], 0
    for each in inputs:
        parts, room = list(itertools.islice(encoded, len(each))), length - 1 - len(each)
        total = sum(map(len, parts))
        first = parts[0][: max(room // 2, room - (total - len(parts[0])))]
        examples.append(framed(vocabulary, first, *(second[: room - len(first)] for second in parts[1:])))
        cut += total > room
    return examples, cut


def _labels(examples: Sequence[Labelled], classes: Sequence[str], parts: int, what: str = "Example") -> np.ndarray:
    for number, each in enumerate(examples, 1):
        if parts and len(each.texts) != parts:
            raise UserError(f"{what} {number:,} has {len(each.texts)} texts, and those of training have {parts}.")
    return class_ids((each.label for each in examples), classes, what)
