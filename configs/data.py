"""Settings of each task's data."""

import dataclasses
import re
from typing import ClassVar

from configs.errors import UserError, unknown
from configs.fields import DATA, FILE, Section, setting

# In tokens. Attention's memory grows with the square of these.
LONGEST_SENTENCE = 4096
LONGEST_CONTEXT = 8192

UNICODE_FORMS = ("nfc", "nfd", "nfkc", "nfkd")
CLEANINGS = ("html", "control", "special", "lower", *UNICODE_FORMS)


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    prefix: ClassVar[str] = "data."

    train: str = setting(
        "", FILE, "Two aligned text files joined by a comma; a .txt, .tsv, .csv or .jsonl table; or a known set."
    )
    valid: str = setting("", FILE, "Validation data. If empty: the known set's own, or a slice held out of train.")
    test: str = setting("", FILE, "Test data. If this and valid are empty: the known set's own, or a held-out slice.")
    columns: str = setting("", DATA, "The source and target fields of a table, by name or from 0: 'de,en' or '1,0'.")
    encoding: str = setting("utf-8", DATA, "The character encoding of the files.")
    holdout: int = setting(1000, DATA, "Pairs in each held-out slice; at most a twentieth of the data.", least=1)
    clean: str = setting("", DATA, f"What to do to all text first, between commas: {', '.join(CLEANINGS)}.")
    tokenizer: str = setting(
        "byte_bpe", FILE, "byte_bpe, bpe, wordpiece, word, whitespace or char, to be trained; or a tokenizer.json."
    )
    vocab_size: int = setting(37000, DATA, "The most tokens that a trained tokeniser may have.", least=258)
    max_length: int = setting(
        256, DATA, "Training pairs with more tokens on a side are dropped.", least=2, below=LONGEST_SENTENCE + 1
    )

    @property
    def cleanings(self) -> tuple[str, ...]:
        return tuple(name for name in re.split(r"[,\s]+", self.clean.lower()) if name)

    def check(self) -> None:
        for name in self.cleanings:
            if name not in CLEANINGS:
                raise unknown("step of data.clean:", name, CLEANINGS)
        if len(forms := set(self.cleanings) & set(UNICODE_FORMS)) > 1:
            raise UserError(f"data.clean may have one Unicode form; got {' and '.join(sorted(forms))}.")


@dataclasses.dataclass(frozen=True)
class TextConfig(DataConfig):
    train: str = setting("", FILE, "A file of running text, a .jsonl file of documents, or a known set.")
    columns: str = setting("", DATA, "The field of a .jsonl file that holds the text; by default 'text'.")
    holdout: int = setting(200_000, DATA, "Characters in each held-out slice; at most a twentieth.", least=1)
    max_length: int = setting(256, DATA, "Tokens in each training window.", least=2, below=LONGEST_CONTEXT + 1)
