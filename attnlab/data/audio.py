"""From an audio file of any rate and any number of channels to log-mel features."""

import functools
import io
import re
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.data.downloads import locate
from attnlab.data.media import Item, file_item
from attnlab.data.splits import Opened
from attnlab.extras import extra
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError
from model.speech import FRAMES

RATE, _WINDOW, _HOP, _FFT = 16_000, 400, 160, 512  # Frames of 25 ms, every 10 ms.
_RANGE = 6  # Powers of ten below a clip's loudest band. Whatever is quieter depends on the format and the resampling.
_HIGHEST_RATE = 768_000
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def read_audio(content: Any, name: str, mels: int) -> np.ndarray:
    """[positions, FRAMES, mels], from a path, a file's bytes, or (samples, rate)."""
    from scipy.signal import resample_poly  # Slow to import.

    samples, rate = content if isinstance(content, tuple) else _decode(content, name)
    samples = np.asarray(samples, np.float32)
    _check(len(samples), rate, name)
    if not np.isfinite(samples).all():
        raise UserError(f"{name} has samples that are not finite.")
    features = log_mel(resample_poly(samples.reshape(len(samples), -1).mean(axis=1), RATE, rate), mels)
    return features.astype(np.float16).reshape(-1, FRAMES, mels)


def log_mel(samples: np.ndarray, mels: int) -> np.ndarray:
    """[frames, mels], for whole positions. The clip's mean is taken off, so its loudness does not matter."""
    frames = -(-len(samples) // (_HOP * FRAMES)) * FRAMES
    padded = np.pad(samples - samples.mean(), (_WINDOW // 2, frames * _HOP + _WINDOW - len(samples)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP][:frames]
    power = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW), _FFT)) ** 2 @ _filters(mels)
    logs = np.log10(np.maximum(power, power.max() / 10**_RANGE + 1e-30))
    return logs - logs.mean()


@functools.cache
def _filters(mels: int) -> np.ndarray:
    """Triangles that are evenly spaced on HTK's mel scale, 2595 log10(1 + f / 700)."""
    edges = np.geomspace(700, 700 + RATE / 2, mels + 2) - 700
    frequencies = np.fft.rfftfreq(_FFT, 1 / RATE)
    return np.stack([np.interp(frequencies, edges[n : n + 3], [0, 1, 0]) for n in range(mels)], axis=1)


def _decode(content: Path | bytes, name: str) -> tuple[np.ndarray, int]:
    soundfile = extra("soundfile", "audio")
    if not isinstance(content, Path | bytes):
        raise TypeError(f"{name} must be an audio file's path, or (samples, rate).")
    try:
        with (
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as binary,
            soundfile.SoundFile(binary) as file,
        ):
            _check(file.frames, file.samplerate, name)
            return file.read(dtype="float32"), file.samplerate
    except (OSError, soundfile.LibsndfileError) as error:
        cause = getattr(error, "error_string", None) or getattr(error, "strerror", error)
        raise UserError(f"Cannot read {name} as audio: {cause}") from None


def _check(samples: int, rate: int, name: str) -> None:
    if not samples or not 0 < rate <= _HIGHEST_RATE:
        raise UserError(f"{name} has {samples:,} samples at {rate:,} Hz.")
    if samples / rate > (limit := LONGEST_SENTENCE * FRAMES * _HOP // RATE):
        raise UserError(f"{name} lasts {samples / rate:,.0f} s, and the limit is {limit} s. Split it.")


def spoken_digits() -> Opened[Item]:
    """The Free Spoken Digit Dataset. Takes 0 to 4 are its test set; 5 is for validation here, and 6 to 14 train."""
    path = locate("fsdd/fsdd.tar.gz")

    def read(takes: range) -> list[Item]:
        items, stamp = [], file_item(path, "", "").stamp
        with tarfile.open(path) as archive:
            for member in archive:
                match = re.search(r"recordings/((\d)_[a-z]+_(\d+)\.wav)$", member.name)
                if match and int(match[3]) in takes and (file := archive.extractfile(member)):
                    items.append(Item(match[1], f"{stamp} {match[1]}", file.read(), _DIGITS[int(match[2])]))
        return sorted(items)

    takes = {"train": range(6, 15), "valid": range(5, 6), "test": range(5)}
    return {split: functools.partial(read, each) for split, each in takes.items()}
