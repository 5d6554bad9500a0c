"""From an audio file of any rate and any number of channels to log-mel features."""

import functools
import io
import math
import numbers
import re
import tarfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnlab.data.downloads import locate
from attnlab.data.media import Item, file_item
from attnlab.data.splits import Opened
from attnlab.extras import extra
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError, WrongType
from model.speech import FRAMES

RATE, _WINDOW, _HOP, _FFT = 16_000, 400, 160, 512  # Frames of 25 ms, every 10 ms.
_RANGE = 6  # Powers of ten below a clip's loudest band. Whatever is quieter depends on the format and the resampling.
_HIGHEST_RATE = 768_000
_MOST_CHANNELS = 64
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Excerpt(NamedTuple):
    """A part of an audio file. Times are in seconds."""

    file: Path | bytes
    start: float = 0.0
    end: float = math.inf
    rounding: float = 0.0  # An end that is so near to the file's own means that.


def read_audio(content: Any, name: str, mels: int) -> np.ndarray:
    """A clip's features, as [positions, FRAMES, mels].

    Args:
        content: A path, a file's bytes, an `Excerpt`, or (samples, rate) with any channels on either axis.
        name: What messages call the clip.
        mels: Bands in each frame.
    """
    from scipy.signal import resample_poly  # Slow to import.

    if isinstance(content, Path | bytes):
        content = Excerpt(content)
    samples_TC, rate = _decode(content, name) if isinstance(content, Excerpt) else _given(content, name)
    _check(len(samples_TC), rate, name)
    if not np.isfinite(samples_TC).all():
        raise UserError(f"{name} has samples that are not finite.")
    features = log_mel(resample_poly(samples_TC.mean(axis=1), RATE, rate), mels)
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


def _given(content: Any, name: str) -> tuple[np.ndarray, int]:
    """soundfile gives [samples, channels], but torchaudio and librosa [channels, samples]. Time is the longer axis."""
    if not isinstance(content, tuple) or len(content) != 2 or not isinstance(content[1], numbers.Real):
        raise WrongType(f"an audio file's path, or (samples, rate), as {name}", content)
    given = np.asarray(content[0], np.float32)
    samples = np.atleast_2d(given.squeeze())
    if samples.ndim > 2 or min(samples.shape) > _MOST_CHANNELS:
        raise UserError(f"{name} has the shape {given.shape}, not that of one clip's samples and channels.")
    is_channels_first = samples.shape[0] < samples.shape[1] or not samples.size
    return samples.T if is_channels_first else samples, round(float(content[1]))


def _decode(excerpt: Excerpt, name: str) -> tuple[np.ndarray, int]:
    soundfile = extra("soundfile", "audio")
    try:
        with (
            io.BytesIO(excerpt.file) if isinstance(excerpt.file, bytes) else excerpt.file.open("rb") as binary,
            soundfile.SoundFile(binary) as file,
        ):
            first, last = _frames_of(excerpt, file.frames, file.samplerate, name)
            _check(last - first, file.samplerate, name)
            if first:
                file.seek(first)
            return file.read(last - first, dtype="float32", always_2d=True), file.samplerate
    except (OSError, soundfile.LibsndfileError) as error:
        cause = getattr(error, "error_string", None) or getattr(error, "strerror", error)
        raise UserError(f"Cannot read {name} as audio: {cause}") from None


def _frames_of(excerpt: Excerpt, frames: int, rate: int, name: str) -> tuple[int, int]:
    """The index of the excerpt's first sample, and that after its last, in a file of `frames`."""
    length = frames / rate
    if not excerpt.start and excerpt.end > length - excerpt.rounding:
        return 0, frames
    if excerpt.end > length and abs(excerpt.end - excerpt.start - length) < excerpt.rounding:
        return 0, frames  # The file is already that part, of a longer recording.
    ends_outside = length + excerpt.rounding < excerpt.end < math.inf
    if ends_outside or excerpt.start >= min(excerpt.end, length):
        raise UserError(
            f"{name} is to last from {excerpt.start:g} to {excerpt.end:g} s, in a file of {length:g} s. "
            "Give its times in seconds."
        )
    return round(excerpt.start * rate), round(min(excerpt.end, length) * rate)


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
