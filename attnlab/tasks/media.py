"""What the tasks whose input is a file of audio or an image share."""

import abc
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.data.media import Decoder, Item, Medium
from attnlab.data.splits import Reader
from attnlab.tasks.base import Task


class MediaTask(Task):
    Example = Medium
    input_form = "a path, an image's array, or a clip's (samples, rate)"
    inputs_at_once = 1024

    @staticmethod
    @abc.abstractmethod
    def reader(data: Any, columns: str, encoding: str) -> Reader[Item]: ...

    @staticmethod
    @abc.abstractmethod
    def decoder(data: Any) -> Decoder: ...

    def read(self, spec: str, columns: str | None, encoding: str) -> list[Medium]:
        data = self.config.data
        reader = self.reader(data, data.columns if columns is None else columns, encoding)
        return self._trained_decoder().media(reader.read(spec, "test"))

    def examples(self, given: Iterable[Any]) -> list[Medium]:
        return self._trained_decoder().examples(list(given), self.config.data.cleanings)

    def is_input(self, given: Any) -> bool:
        return isinstance(given, str | Path | bytes | np.ndarray | tuple)

    def inputs(self, given: Sequence[Any], first_line: int) -> list[np.ndarray]:
        return self._trained_decoder().given(given, first_line)

    def _trained_decoder(self) -> Decoder:
        return self.decoder(self.config.data).with_bits(self.facts.get("image_bits", 0))
