"""Scores of predicted classes."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from attnlab.tasks.base import Evaluation, Score, require_examples
from attnlab.tasks.bootstrap import resamples


def label_scores(logits_NC: np.ndarray, labels_N: np.ndarray) -> list[Score]:
    return [Score(each, 1) for each in _log_probabilities(logits_NC, labels_N).tolist()]


def class_evaluation(logits_NC: np.ndarray, labels_N: np.ndarray, classes: Sequence[str], resample: bool) -> Evaluation:
    """F1 is the mean over the classes that occur or are predicted. `confusion[label][prediction]` leaves out zeros."""
    require_examples(len(labels_N))
    predicted_N, nll_N = logits_NC.argmax(axis=1), -_log_probabilities(logits_NC, labels_N)

    def class_f1(times_N: np.ndarray) -> dict[str, float]:
        right_C = np.bincount(labels_N, times_N * (predicted_N == labels_N), len(classes))
        both_C = np.bincount(labels_N, times_N, len(classes)) + np.bincount(predicted_N, times_N, len(classes))
        return {classes[id]: float(200 * right_C[id] / both_C[id]) for id in np.flatnonzero(both_C).tolist()}

    def summary(times_N: np.ndarray) -> dict[str, Any]:
        return {
            "loss": float(np.average(nll_N, weights=times_N)),
            "accuracy": float(np.average(100 * (predicted_N == labels_N), weights=times_N)),
            "f1": float(np.mean(list(class_f1(times_N).values()))),
        }

    confusion: dict[str, dict[str, int]] = {}
    for (label, predicted), count in sorted(collections.Counter(zip(labels_N, predicted_N, strict=True)).items()):
        confusion.setdefault(classes[label], {})[classes[predicted]] = count
    once = np.ones(len(labels_N))
    scores = {"examples": len(labels_N), **summary(once), "class_f1": class_f1(once), "confusion": confusion}
    if resample:
        summaries = list(map(summary, resamples(len(labels_N))))
        scores["resampled"] = {name: [each[name] for each in summaries] for name in summaries[0]}
    return Evaluation(scores, [classes[id] for id in predicted_N])


def _log_probabilities(logits_NC: np.ndarray, labels_N: np.ndarray) -> np.ndarray:
    return log_softmax(logits_NC.astype(np.float64), axis=1)[np.arange(len(labels_N)), labels_N]
