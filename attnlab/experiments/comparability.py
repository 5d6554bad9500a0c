"""Whether runs were scored on the same items, in the same units. Each function gives the reasons why they were not."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from attnlab.runs.directory import Metrics, RunDirectory
from attnlab.storage import digest, file_digest
from configs.data import MEDIA_FORM
from configs.paths import values
from configs.schema import Config
from configs.scoring import is_per_token, window_settings

_SHOWN = 4
_SIGNATURES = {
    "bleu": ("BLEU", "signature"),
    "length_ratio": ("BLEU", "signature"),  # It counts BLEU's tokens.
    "chrf": ("chrF", "chrf_signature"),
    **dict.fromkeys(("rouge1", "rouge2", "rougeL"), ("ROUGE", "rouge_signature")),
}


class Scored:
    """One run's scores on one split, and what they were measured on.

    Args:
        name: What a message calls the run.
        config: The run's settings.
        directory: Holds its examples and its tokeniser.
        split: "valid" or "test".
        scores: As `Task.evaluate` gave them.
    """

    def __init__(self, name: str, config: Config, directory: RunDirectory, split: str, scores: Metrics) -> None:
        self.name = name
        self.config = config
        self.directory = directory
        self.split = split
        self.scores = scores

    def settings(self, paths: Sequence[str]) -> str:
        """Those of `paths` that apply to the run, with their values."""
        every = values(self.config)
        return ", ".join(f"{path}={every[path]}" for path in paths if path in every)

    @functools.cached_property
    def items(self) -> "_Items":
        """The examples that the run stored are read. Settings do not tell which ones were held out."""
        examples = self.directory.examples(self.split)
        if not examples or "name" not in examples[0]:
            return _Items(digest(examples), "")
        # Images and clips are stored decoded. Their fingerprint changes with the size that they were decoded to.
        fingerprints = self.directory.manifest()["data"]["fingerprints"]
        path = f"data.{self.split}" if f"data.{self.split}" in fingerprints else "data.train"
        source = values(self.config)[path] or self.config.data.train
        targets = [example["target"] for example in examples]
        names = [example["name"] for example in examples]
        return _Items(digest([fingerprints[path], targets]), digest([source, names, targets]))

    @functools.cached_property
    def tokenizer(self) -> str:
        return file_digest(self.directory.path / "tokenizer.json")

    @functools.cached_property
    def spelt_text(self) -> str:
        """A digest of the words that a language model had to spell, once its tokeniser had lost what it loses."""
        vocabulary = self.directory.vocabulary()
        ids = vocabulary.encode([example["text"] for example in self.directory.examples(self.split)], end=False)
        return digest([text.split() for text in vocabulary.tokenizer.decode_batch(ids, skip_special_tokens=False)])


class _Items(NamedTuple):
    by_content: str
    by_name: str  # Only of images and clips.


def of_scores(runs: Sequence[Scored], metric: str) -> list[str]:
    """Why no difference in `metric` between these runs would mean anything."""
    if len(runs) < 2:
        return []
    if reasons := _of_items(runs):
        return reasons
    config = runs[0].config
    windows = [(run.name, run.settings(window_settings(config, metric))) for run in runs]
    what = "cut the text into different windows, so they were scored on different predictions"
    if reasons := differing(what, windows, show=True):
        return reasons
    if is_per_token(config, metric):
        what = "have different tokenisers, so their scores per token are in different units"
        tokenizers = [(run.name, run.tokenizer) for run in runs]
        # One text can still give other tokens: with and without end tokens, or masked at another rate.
        counts = _recorded(runs, "tokens")
        return differing(what, tokenizers) or differing("were scored on different tokens", counts)
    if metric == "bits_per_byte" and len({run.tokenizer for run in runs}) > 1:
        what = "have tokenisers that lose different parts of the text, as <unk> and lower-casing do"
        return differing(what, [(run.name, run.spelt_text) for run in runs])
    if metric in _SIGNATURES:
        title, key = _SIGNATURES[metric]
        # A library that was upgraded between two runs still computes the same.
        signatures = [(name, signature.partition("|version:")[0]) for name, signature in _recorded(runs, key)]
        return differing(f"compute {title} differently", signatures, show=True)
    return []


def of_lengths(runs: Sequence[Scored], metric: str) -> list[str]:
    """Why their scores in `metric` at one length would not be of the same items."""
    if reasons := of_scores(runs, metric):
        return reasons
    if not runs or "lengths_of" not in runs[0].scores:
        return []  # A language model scores every token at every length.
    sides = [(run.name, f"decode.lengths_of={run.scores['lengths_of']}") for run in runs]
    measures = [(run.name, _length_measure(run)) for run in runs]
    return differing("group pairs by different sides", sides, show=True) or differing(
        "count a pair's tokens differently, so their groups hold different pairs", measures
    )


def differing(what: str, named_values: Sequence[tuple[str, Any]], show: bool = False) -> list[str]:
    """A sentence that groups the names by their value, if there is more than one. `show` adds the values to it."""
    groups: dict[str, dict[str, None]] = {}
    for name, value in named_values:
        groups.setdefault(str(value), {})[name] = None
    if len(groups) < 2:
        return []
    parts = []
    for value, names in groups.items():
        more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
        parts.append(" | ".join(list(names)[:_SHOWN]) + more + (f" ({value})" if show else ""))
    return [f"The runs {what}: {' against '.join(parts)}."]


def _of_items(runs: Sequence[Scored]) -> list[str]:
    is_decoded_alike = len({run.settings(MEDIA_FORM) for run in runs}) == 1
    items = [(run.name, run.items.by_content if is_decoded_alike else run.items.by_name) for run in runs]
    # The count too, because images that come out equal when resized are captioned once.
    what = "were scored on different data"
    return differing(what, items) or differing(what, _recorded(runs, "examples"))


def _recorded(runs: Sequence[Scored], key: str) -> list[tuple[str, Any]]:
    """Each run's name and this entry of its scores, if it has one."""
    return [(run.name, run.scores[key]) for run in runs if key in run.scores]


def _length_measure(run: Scored) -> Any:
    """All that decides the length of a pair."""
    if run.scores["lengths_of"] == "target":
        return run.tokenizer
    if run.config.task == "speech_recognition":
        return "frames"
    is_cut = run.config.task == "summarization"
    return run.tokenizer, run.settings(["data.source_prefix", "data.max_length"] if is_cut else ["data.source_prefix"])
