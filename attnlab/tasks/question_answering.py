"""Extractive question answering: which span of a passage answers a question (Devlin et al., 2019, section 4.2)."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from attnlab.data import corpus, splits, squad
from attnlab.data.scripts import is_unspaced
from attnlab.data.squad import Question
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, Sums, are_texts, require_examples, spread_samples
from attnlab.tasks.bootstrap import resampled_sums
from attnlab.tasks.reading import LABEL, Reading, example_sums, framed, pass_over
from attnlab.tasks.text_metrics import answer_scores
from configs.data import QuestionConfig
from configs.errors import UserError, WrongType
from configs.schema import QuestionAnsweringConfig
from model.dropout import Noise
from model.sequences import segment_mask

_STARTS, _ENDS = 1, 2  # The bits of a token's label. A window without the answer has both on its first token.
_FEWEST_ARTICLES = 40  # With fewer, a held-out slice is made of passages.


class Window(NamedTuple):
    example: np.ndarray
    first: int  # Where the passage begins in it.
    offsets: list[tuple[int, int]]  # In characters, of each token of the passage that it has.


class QuestionAnswering(Reading):
    config: QuestionAnsweringConfig

    Example = Question
    input_form = "a (question, passage) pair"
    outputs_have_line_breaks = True

    @staticmethod
    def prepare(data: QuestionConfig, vocabulary: Vocabulary | None = None) -> corpus.Corpus:
        given = squad.reader(data.encoding).read_splits(data)
        fingerprints = splits.fingerprints(given) | {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
        by_article = len({each.article for each in given["train"]}) >= _FEWEST_ARTICLES
        found = splits.with_held_out(
            given,
            data.holdout,
            group=lambda question: question.article if by_article else question.passage,
            link=lambda question: question.passage,
        )
        facts: dict[str, Any] = {"examples": splits.counts(found), "fingerprints": fingerprints}
        report, train = splits.describe(found, lambda each: each.passage), found.pop("train")

        def texts() -> Iterator[str]:
            every = list(dict.fromkeys(text for each in train for text in (each.question, each.passage)))
            return corpus.spread(every, sum(map(len, every)))

        def encoded() -> Iterator[list[TokenArray]]:
            for chunk in corpus.chunks(train, lambda each: len(each.passage) + 1):
                yield [TokenArray.joined([window.example for each in windows(chunk, chosen, data) for window in each])]

        key = [corpus.cache_key(data, {}), fingerprints]
        chosen = corpus.find_vocabulary(data, vocabulary, key, texts, "sentences")
        [side] = corpus.stored("questions", [key, chosen.digest], encoded)
        report.append(
            f"{len(side.lengths):,} training windows; tokens in one: {corpus.describe_lengths(side.lengths)}."
        )
        facts |= {"longest": [data.max_length, 1], "may_lack_answer": not all(each.answers for each in train)}
        return corpus.Corpus(chosen, (side,), found, facts, report)

    def head(self, model: Any, x_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        return model.span_logits(x_BTD)

    def sums(self, model: Any, batch: Any, noise: Noise | None, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        """The mean of the start's and the end's cross-entropy, each over the tokens of its own window."""
        [text] = batch
        logits_BT2, same_BTS1 = self.outputs(model, text, noise), segment_mask(text.segments, text.segments)[..., None]
        nll_BT2 = jax.nn.logsumexp(jnp.where(same_BTS1, logits_BT2[:, None], -1e30), axis=2) - logits_BT2
        loss = nll_BT2.sum(where=text.tokens[..., LABEL, None] & np.array([_STARTS, _ENDS]) > 0) / 2
        uniform = (nll_BT2 / jnp.maximum(same_BTS1.sum(axis=2), 1)).sum(where=text.segments[..., None] > 0) / 2
        return example_sums(text, (1 - smoothing) * loss + smoothing * uniform, loss), carry

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Question]:
        if columns:
            raise UserError("--columns does not apply to a SQuAD file.")
        return squad.reader(encoding).read(spec, "test")

    def examples(self, given: Iterable[Any]) -> list[Question]:
        examples = []
        for each in given:
            if not isinstance(each, Question):
                if not are_texts(each, 3):
                    raise WrongType("a list of (question, passage, answer)", each)
                if each[2] not in each[1]:
                    raise UserError(f"The answer {each[2]!r} is not in its passage.")
                each = Question(each[0], each[1], [each[2]] * bool(each[2]), each[1].index(each[2]))
            examples.append(each)
        return examples

    def is_input(self, given: Any) -> bool:
        return isinstance(given, str) or are_texts(given, 2)

    def inputs(self, given: Sequence[Any], first_line: int) -> list[Question]:
        return [Question(a, b, []) for a, b in (each or ("", "") for each in self.split_inputs(given, 2, first_line))]

    def score(self, params: Any, examples: Sequence[Question]) -> list[Score]:
        return [score for _, score in self._answer(params, examples, may_abstain=False)]

    def predict(self, params: Any, inputs: Sequence[Question], first_line: int = 1) -> list[Prediction]:
        return [Prediction(answer) for answer, _ in self._answer(params, inputs, self._may_abstain(()))]

    def evaluate(
        self, params: Any, examples: Sequence[Question], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        require_examples(len(examples))
        found = self._answer(params, examples, self._may_abstain(examples))
        # Passages tell the language. Answers are too often names and numbers.
        by_character = is_unspaced(" ".join(dict.fromkeys(question.passage for question in examples)))
        rows = [
            (*answer_scores(text, question.answers, by_character), *score)
            for (text, score), question in zip(found, examples, strict=True)
        ]

        def summary(sums: np.ndarray) -> dict[str, Any]:
            exact, f1, log_probability, predictions = sums.T
            scores = {"loss": -log_probability / predictions, "f1": 100 * f1 / len(rows)}
            return {name: each.tolist() for name, each in (scores | {"exact_match": 100 * exact / len(rows)}).items()}

        scores = {"examples": len(rows), **summary(np.sum(rows, axis=0))}
        if resample:
            scores["resampled"] = summary(resampled_sums(rows))
        return Evaluation(scores, [text for text, _ in found])

    def forward_pass(self, given: Question, written: Sequence[int]) -> Pass | None:
        """Over the passage's first window."""
        return pass_over(windows([given], self.vocabulary, self.config.data)[0][0].example) if given.passage else None

    def as_input(self, example: Question) -> tuple[Question, Sequence[int]]:
        return example, ()

    def samples(self, params: Any, examples: Sequence[Question], outputs: Sequence[str]) -> str:
        return spread_samples(
            [each.question for each in examples], [" | ".join(each.answers) for each in examples], outputs
        )

    def _may_abstain(self, scored: Sequence[Question]) -> bool:
        """Whether no answer is an answer. An imported model has no training data to say so, but the `scored` may."""
        if self.config.decode.abstain != "auto":
            return self.config.decode.abstain == "yes"
        return self.facts["may_lack_answer"] or not all(question.answers for question in scored)

    def _answer(self, params: Any, questions: Sequence[Question], may_abstain: bool) -> list[tuple[str, Score]]:
        """The best span of any window; and the log-probability of the labels, which are two for each window."""
        every = windows(questions, self.vocabulary, self.config.data)
        outputs, results = iter(self.run(params, [window.example for each in every for window in each])), []
        for question, its_windows in zip(questions, every, strict=True):
            spans, nothing, log_probability = [(-np.inf, 0, 0)], np.inf, 0.0
            for window in its_windows:
                logits_T2 = next(outputs).astype(np.float64)
                is_label_T2 = window.example[:, LABEL, None] & [_STARTS, _ENDS] > 0
                log_probability += log_softmax(logits_T2, axis=0)[is_label_T2].sum()
                nothing = min(nothing, logits_T2[0].sum())
                if window.offsets:
                    score, first, last = best_span(logits_T2[window.first : -1], self.config.decode.max_answer)
                    spans.append((score, window.offsets[first][0], window.offsets[last][1]))
            score, begin, end = max(spans)
            text = "" if may_abstain and nothing > score else question.passage[begin:end].strip()
            results.append((text, Score(float(log_probability), 2 * len(its_windows))))
        return results


def best_span(logits_T2: np.ndarray, longest: int) -> tuple[float, int, int]:
    """Its score, and its first and last token."""
    longest = min(longest, len(logits_T2))
    ends = np.lib.stride_tricks.sliding_window_view(np.append(logits_T2[:, 1], [-np.inf] * (longest - 1)), longest)
    scores = logits_T2[:, :1] + ends
    first, more = divmod(int(scores.argmax()), longest)
    return float(scores[first, more]), first, first + more


def windows(questions: Sequence[Question], vocabulary: Vocabulary, data: QuestionConfig) -> list[list[Window]]:
    """For each question, overlapping windows that cover its passage. A question may take up half of one."""
    passages = list(dict.fromkeys(each.passage for each in questions))
    tokens = {
        text: (each.ids, each.offsets) for text, each in zip(passages, vocabulary.encodings(passages), strict=True)
    }
    found: list[list[Window]] = []
    for question, asked in zip(questions, vocabulary.encode([q.question for q in questions], end=False), strict=True):
        (ids, offsets), asked = tokens[question.passage], asked[: data.max_length // 2 - 1]
        room, first = data.max_length - len(asked) - 3, len(asked) + 2
        shared = min(data.overlap, room // 2)
        end = question.start + len(question.answers[0].rstrip()) if question.answers else 0
        begin = end - len(question.answers[0].strip()) if question.answers else 0
        answer = [n for n, (left, right) in enumerate(offsets) if left < end and right > begin]
        found.append([])
        for at in range(0, max(1, len(ids) - shared), room - shared):
            example = framed(vocabulary, asked, ids[at : at + room])
            is_inside = bool(answer) and at <= answer[0] and answer[-1] < at + room
            example[first + answer[0] - at if is_inside else 0, LABEL] |= _STARTS
            example[first + answer[-1] - at if is_inside else 0, LABEL] |= _ENDS
            found[-1].append(Window(example, first, offsets[at : at + room]))
    return found
