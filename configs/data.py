"""Settings of each task's data."""

import dataclasses
import re
from typing import ClassVar

from configs.errors import UserError, unknown
from configs.fields import COMPILE, DATA, FILE, Section, setting

# In tokens. Attention's memory grows with the square of these.
LONGEST_SENTENCE = 4096
LONGEST_CONTEXT = 8192

UNICODE_FORMS = ("nfc", "nfd", "nfkc", "nfkd")
CLEANINGS = ("html", "control", "special", "lower", *UNICODE_FORMS)
# These decide how an image or a clip is decoded.
MEDIA_FORM = ("data.image_size", "data.image_width", "data.channels", "data.mels")
# Besides the tokeniser, these turn an input into what a trained model expects.
INPUT_FORM = ("data.clean", *MEDIA_FORM)


def _longest(default: int, meaning: str) -> int:
    return setting(default, DATA, meaning, least=8, most=LONGEST_SENTENCE)


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    prefix: ClassVar[str] = "data."

    train: str = setting(
        "",
        FILE,
        "Two aligned text files joined by a comma; a table, as .tsv, .csv, .jsonl or .parquet; or a known set.",
    )
    valid: str = setting("", FILE, "Validation data. If empty: the known set's own, or a slice held out of train.")
    test: str = setting("", FILE, "Test data. If this and valid are empty: the known set's own, or a held-out slice.")
    columns: str = setting("", DATA, "The source and target fields of a table, by name or from 0: 'de,en' or '1,0'.")
    encoding: str = setting("utf-8", DATA, "The character encoding of files that have no byte-order mark.")
    holdout: int = setting(1000, DATA, "Examples in each held-out slice; at most a twentieth of the data.", least=1)
    clean: str = setting("", DATA, f"What to do to all text first, between commas: {', '.join(CLEANINGS)}.")
    tokenizer: str = setting(
        "byte_bpe", FILE, "byte_bpe, bpe, wordpiece, word, whitespace or char, to be trained; or a tokenizer.json."
    )
    vocab_size: int = setting(
        37000, DATA, "The most tokens that a trained tokeniser may have.", least=258, most=10_000_000
    )
    added_tokens: str = setting("", DATA, "Texts, between commas, that the tokeniser gains as tokens of their own.")
    max_length: int = setting(
        256, DATA, "Training pairs with more tokens on a side are dropped.", least=2, most=LONGEST_SENTENCE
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
class PairConfig(DataConfig):
    # Whether this is a corpus of documents, which are cut where too long and may have several targets.
    has_documents: ClassVar[bool] = False

    source_prefix: str = setting("", DATA, "Text that goes before every source, as in T5's 'summarize:'.")
    bpe_dropout: float = setting(0.0, DATA, "The chance that a BPE merge is skipped, in training only.", below=1)
    segmentations: int = setting(
        8, DATA, "With bpe_dropout, how many ways each pair is split. An epoch takes one.", least=1, most=256
    )

    @property
    def copies(self) -> int:
        """Of each training pair, side by side in the token arrays."""
        return self.segmentations if self.bpe_dropout else 1


@dataclasses.dataclass(frozen=True)
class SummaryConfig(PairConfig):
    has_documents: ClassVar[bool] = True

    max_length: int = _longest(512, "Longer sources are cut, and training pairs with a longer target are dropped.")

    @property
    def unused(self) -> tuple[str, ...]:
        return "bpe_dropout", "segmentations"


@dataclasses.dataclass(frozen=True)
class LabelConfig(DataConfig):
    train: str = setting("", FILE, "A table of texts, or pairs of texts, and their labels; or a known set.")
    columns: str = setting("", DATA, "One or two fields of text and then the label's, by name or from 0.")
    max_length: int = _longest(256, "An example with more tokens is cut.")


@dataclasses.dataclass(frozen=True)
class QuestionConfig(DataConfig):
    train: str = setting("", FILE, "A .json, .jsonl or .parquet file in SQuAD's format, or a known set.")
    max_length: int = _longest(384, "Tokens in a question and a window of its passage.")
    overlap: int = setting(128, DATA, "Tokens that one window shares with the next; at most half a window.")

    @property
    def unused(self) -> tuple[str, ...]:
        return "columns", "clean"  # An answer is given by its place in the passage.


@dataclasses.dataclass(frozen=True)
class AudioConfig(DataConfig):
    train: str = setting("", FILE, "A table of audio files and their transcripts, or a known set.")
    max_length: int = _longest(1024, "Training clips with more tokens, or more positions of 40 ms, are dropped.")
    mels: int = setting(80, DATA, "Bands in each frame of log-mel features.", least=1, most=128)


@dataclasses.dataclass(frozen=True)
class ImageConfig(DataConfig):
    train: str = setting("", FILE, "A table of image files and their captions, or a known set.")
    image_size: int = setting(224, DATA, "Images are resized to this height, in pixels.", least=1, most=2048)
    image_width: int = setting(0, DATA, "And to this width; 0 is image_size.", most=2048)
    channels: int = setting(3, DATA, "3 for colour, or 1 for grey.", least=1, most=3)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.image_size, self.image_width or self.image_size, self.channels

    def check(self) -> None:
        super().check()
        if self.channels == 2:
            raise UserError("data.channels must be 1 or 3; got 2.")


@dataclasses.dataclass(frozen=True)
class ImageClassConfig(ImageConfig):
    train: str = setting("", FILE, "A folder with a folder for each class, an .npz file, or a known set.")
    flip: bool = setting(False, COMPILE, "Mirror half of the training images.")
    shift: int = setting(0, COMPILE, "Move each training image by up to so many pixels, each way.", most=2048)

    @property
    def unused(self) -> tuple[str, ...]:
        return "columns", "encoding", "clean", "tokenizer", "vocab_size", "added_tokens", "max_length", "image_width"


@dataclasses.dataclass(frozen=True)
class TextConfig(DataConfig):
    train: str = setting("", FILE, "A file of running text, a table of documents, or a known set.")
    columns: str = setting("", DATA, "The column of a table that holds the text; by default 'text'.")
    holdout: int = setting(200_000, DATA, "Characters in each held-out slice; at most a twentieth.", least=1)
    max_length: int = setting(256, DATA, "Tokens in each training window.", least=2, most=LONGEST_CONTEXT)


@dataclasses.dataclass(frozen=True)
class MaskedTextConfig(TextConfig):
    max_length: int = _longest(128, "Tokens in each window, its start and end tokens included.")
    mask_rate: float = setting(0.15, COMPILE, "The share of tokens that are predicted.", least=0.001, below=1)
    next_sentence: bool = setting(False, COMPILE, "Also predict whether a window's second part follows its first.")
