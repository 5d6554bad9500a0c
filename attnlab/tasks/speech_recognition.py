"""Speech recognition: from a clip to its transcript."""

from collections.abc import Sequence

import numpy as np

from attnlab.data.audio import read_audio, spoken_digits
from attnlab.data.corpus import Corpus
from attnlab.data.manifests import listed_in_tables
from attnlab.data.media import Decoder, Item, prepare_media, with_texts
from attnlab.data.splits import Reader
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.media import MediaTask
from attnlab.tasks.text_metrics import ErrorRates, TextMetrics
from attnlab.tasks.transduction import Transduction
from configs.data import AudioConfig
from configs.schema import SpeechRecognitionConfig
from model.speech import FRAMES


class SpeechRecognition(MediaTask, Transduction):
    config: SpeechRecognitionConfig

    layout = "short"

    @staticmethod
    def reader(data: AudioConfig, columns: str, encoding: str) -> Reader[Item]:
        return listed_in_tables({"spoken_digits": spoken_digits}, columns, encoding, data.cleanings, has_times=True)

    @staticmethod
    def decoder(data: AudioConfig) -> Decoder:
        return Decoder(read_audio, (data.mels,))

    @classmethod
    def prepare(cls, data: AudioConfig, vocabulary: Vocabulary | None = None) -> Corpus:
        media = prepare_media(data, cls.reader(data, data.columns, data.encoding), cls.decoder(data))
        return with_texts(media, data, vocabulary, longest_source=data.max_length)

    def any_source(self) -> np.ndarray:
        return np.zeros((1, FRAMES, self.config.data.mels), np.float16)

    def source_positions(self, source: np.ndarray) -> list[str]:
        return [f"{index * FRAMES / 100:.2f} s" for index in range(len(source))]

    def text_metrics(self, references: Sequence[Sequence[str]]) -> TextMetrics:
        return ErrorRates()
