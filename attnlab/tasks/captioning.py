"""Captioning: from an image to a sentence, scored against all of the image's captions."""

import hashlib
from collections.abc import Sequence

import numpy as np

from attnlab.data.corpus import Corpus
from attnlab.data.fashion import fashion_pairs
from attnlab.data.images import bits_in_use, place_names, read_image
from attnlab.data.manifests import listed_in_tables
from attnlab.data.media import Decoder, Item, Medium, prepare_media, with_texts
from attnlab.data.splits import Reader
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.media import MediaTask
from attnlab.tasks.text_metrics import Bleu, TextMetrics
from attnlab.tasks.transduction import Transduction
from configs.data import ImageConfig
from configs.schema import CaptioningConfig


class Captioning(MediaTask, Transduction):
    config: CaptioningConfig

    layout = "single"

    @staticmethod
    def reader(data: ImageConfig, columns: str, encoding: str) -> Reader[Item]:
        return listed_in_tables({"fashion_pairs": fashion_pairs}, columns, encoding, data.cleanings)

    @staticmethod
    def decoder(data: ImageConfig) -> Decoder:
        return Decoder(read_image, data.image_shape, bits_in_use)

    @classmethod
    def prepare(cls, data: ImageConfig, vocabulary: Vocabulary | None = None) -> Corpus:
        media = prepare_media(data, cls.reader(data, data.columns, data.encoding), cls.decoder(data))
        return with_texts(media, data, vocabulary, longest_source=data.image_size)

    def any_source(self) -> np.ndarray:
        return np.zeros(self.config.data.image_shape, np.uint8)

    def source_positions(self, source: np.ndarray) -> list[str]:
        return place_names(*(-(-size // 2**self.module.config.encoder_layers) for size in source.shape[:2]))

    def text_metrics(self, references: Sequence[Sequence[str]]) -> TextMetrics:
        return Bleu(self.config.decode.bleu_tokenizer, references)

    def identity(self, example: Medium) -> bytes:
        return hashlib.sha256(example.source.tobytes()).digest()
