"""The scores by which runs are compared."""

import itertools
from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    sign: int  # 1 if higher is better, -1 if lower is, and 0 if neither.
    decimals: int


METRICS = {
    "bleu": Metric("BLEU", 1, 2),
    "chrf": Metric("chrF", 1, 2),
    "rouge1": Metric("ROUGE-1", 1, 2),
    "rouge2": Metric("ROUGE-2", 1, 2),
    "rougeL": Metric("ROUGE-L", 1, 2),
    "wer": Metric("word error rate", -1, 2),
    "cer": Metric("character error rate", -1, 2),
    "accuracy": Metric("accuracy", 1, 2),
    "next_sentence_accuracy": Metric("next-sentence accuracy", 1, 2),
    "f1": Metric("F1", 1, 2),
    "exact_match": Metric("exact match", 1, 1),
    "loss": Metric("loss", -1, 3),
    "perplexity": Metric("perplexity", -1, 2),
    "bits_per_byte": Metric("bits per byte", -1, 3),
    "sliding_loss": Metric("sliding loss", -1, 3),
    "length_ratio": Metric("length ratio", 0, 2),
}

# What a paper should quote with the scores, by its key among them.
FOOTNOTES = {"signature": "BLEU", "chrf_signature": "chrF", "rouge_signature": "ROUGE", "context": "Context"}
# The scores from 0 to 100.
PERCENTAGES = tuple(itertools.takewhile(lambda name: name != "loss", METRICS))
