"""The data sets that can be given by name. docs/data.md credits their makers."""

import dataclasses
from collections.abc import Mapping

from attnlab.data.addresses import WMT14_PARTS


@dataclasses.dataclass(frozen=True)
class KnownSet:
    header: tuple[str, str]  # The names of the two sides, in the order in which they are stored.
    # For each split, one table, or two aligned files with {} for the side. A set with no splits has only "train".
    files: Mapping[str, str | tuple[str, ...]]  # A tuple has several parts.
    columns: tuple[int, int] = (0, 1)  # The direction, unless data.columns gives another.
    fields: tuple[str | int, ...] = (0, 1)  # Where a table has the two sides.


def _multi30k(folder: str, language: str) -> KnownSet:
    stems = {"train": "train", "valid": "val", "test": "test2016"}
    return KnownSet(("en", language), {split: f"{folder}/{stem}.{{}}.gz" for split, stem in stems.items()})


STEMS = {"train": "train", "valid": "dev", "test": "test"}
KNOWN_SETS = {
    "multi30k": _multi30k("multi30k", "de"),
    "multi30k_tok": _multi30k("multi30k/tok", "de"),
    "multi30k_en_fr": _multi30k("multi30k", "fr"),
    "tatoeba_zh_en": KnownSet(("en", "zh"), {"train": "tatoeba-zh-en/cmn.txt.gz"}, columns=(1, 0)),
    "tatoeba_de_en": KnownSet(("de", "en"), {"train": "tatoeba-de-en/tatoeba.{}.gz"}),
    "wmt_10k": KnownSet(("en", "de"), {"train": "wmt/train10k.tok.{}.gz"}),
    "news_commentary_20k": KnownSet(("en", "de"), {"train": "wmt/newscommentary20k.lc.{}.gz"}),
    "wmt14_en_de": KnownSet(("en", "de"), {"train": WMT14_PARTS}),
    "newstest2013": KnownSet(("en", "de"), {"train": "wmt/newstest2013.{}.gz"}),
    "newstest2014": KnownSet(("en", "de"), {"train": "wmt/newstest2014.{}.gz"}),
    "scitldr": KnownSet(
        ("source", "target"),
        {split: f"scitldr/{stem}.jsonl.gz" for split, stem in STEMS.items()},
        fields=("source", "target"),
    ),
}

# Running text. Each split is a file, and the shares of it at which the split starts and ends.
_SHAKESPEARE = "tinyshakespeare/input.txt.gz"
KNOWN_TEXTS = {
    "tinyshakespeare": {"train": (_SHAKESPEARE, 0.0, 1.0)},
    "tinyshakespeare_90_10": {"train": (_SHAKESPEARE, 0.0, 0.9), "valid": (_SHAKESPEARE, 0.9, 1.0)},
    "ptb": {split: (f"ptb/ptb.{split}.txt.gz", 0.0, 1.0) for split in ("train", "valid", "test")},
}
