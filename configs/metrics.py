"""The scores by which runs are compared."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    sign: int  # 1 if higher is better, -1 if lower is, and 0 if neither.
    decimals: int


METRICS = {
    "bleu": Metric("BLEU", 1, 2),
    "chrf": Metric("chrF", 1, 2),
    "exact_match": Metric("exact match", 1, 1),
    "loss": Metric("loss", -1, 3),
    "perplexity": Metric("perplexity", -1, 2),
    "bits_per_byte": Metric("bits per byte", -1, 3),
    "sliding_loss": Metric("sliding loss", -1, 3),
    "length_ratio": Metric("length ratio", 0, 2),
}

# What a paper should quote with the scores, by its key among them.
FOOTNOTES = {"signature": "BLEU", "chrf_signature": "chrF", "context": "Context"}
