"""Folders of images and manifests of clips, as people have them."""

import io
import json
import struct
import types
import zlib

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from PIL import Image

from attnlab.data.audio import read_audio
from attnlab.data.image_sets import open_labelled_images
from attnlab.data.images import read_image
from attnlab.tasks.image_classification import ImageClassification
from attnlab.tasks.speech_recognition import SpeechRecognition
from configs.data import AudioConfig, ImageClassConfig
from configs.errors import UserError

RATE = 8000
NOISE = np.float32(np.random.default_rng(0).uniform(-0.5, 0.5, (int(2.4 * RATE), 2)))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def classes_by_split(root):
    return {split: [item.target for item in read()] for split, read in open_labelled_images(str(root), {}).items()}


@pytest.mark.parametrize("suffix", [".jfif", ".avif", ".jp2"])
def test_less_usual_image_formats_are_read(tmp_path, suffix):
    (tmp_path / "cat").mkdir()
    Image.new("L", (8, 8), 100).save(tmp_path / "cat" / f"a{suffix}")
    [item] = open_labelled_images(str(tmp_path), {})["train"]()
    np.testing.assert_allclose(read_image(item.content, "", 8, 8, 1), 100, atol=2)


def test_nothing_in_a_folder_is_skipped_in_silence(tmp_path, capsys):
    touch(tmp_path, "train/cat/1.png", "train/dog/2.HEIC", "train/dog/notes.txt", "train/owl/README", "extra/3.png")
    with pytest.raises(UserError, match=r"2\.HEIC.*Convert them to PNG"):
        classes_by_split(tmp_path)
    (tmp_path / "train/dog/2.HEIC").rename(tmp_path / "train/dog/2.png")
    assert classes_by_split(tmp_path) == {"train": ["cat", "dog"]}
    said = capsys.readouterr().err
    for part in ("as no split: extra", "2 files that are no images, as dog/notes.txt, owl/README", "no images: owl"):
        assert part in said


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("Train Data", "Test Data"),
        ("trainset", "testset"),
        ("seg_train/seg_train", "seg_test"),
    ],
)
def test_folders_named_for_splits_are_no_classes(tmp_path, train, test):
    touch(tmp_path, f"{train}/cat/1.png", f"{train}/dog/2.png", f"{test}/dog/3.png")
    assert classes_by_split(tmp_path) == {"train": ["cat", "dog"], "test": ["dog"]}


def test_classes_that_sound_like_splits_are_classes_and_splits_need_classes(tmp_path):
    touch(tmp_path, "a/train_station/old/1.png", "a/test_tube/old/2.png", "b/train/1.png", "b/test/2.png")
    assert classes_by_split(tmp_path / "a") == {"train": ["test_tube", "train_station"]}
    with pytest.raises(UserError, match=r"\.png has no class"):
        classes_by_split(tmp_path / "b")


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_16_bit_image_is_as_bright_as_the_bits_in_use_make_it(tmp_path, bits):
    Image.fromarray(np.uint16([[0, 1, 5]]) * ((2**bits - 1) // 5)).save(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif", "", 1, 3, 1).ravel().tolist() == [0, 51, 255]


def test_one_scale_serves_a_whole_set_so_a_dark_image_stays_dark(tmp_path):
    for name, value in {"train/bright": 4095, "train/dark": 241, "val/dark": 241}.items():
        (tmp_path / name).mkdir(parents=True)
        Image.fromarray(np.uint16([[value]])).save(tmp_path / name / "a.tif")
    data = ImageClassConfig(train=str(tmp_path), image_size=1, channels=1)
    corpus = ImageClassification.prepare(data)
    assert [corpus.sides[0][index].item() for index in (0, 1)] == [255, 15]

    task = ImageClassification.__new__(ImageClassification)  # Reading needs no model.
    task.config = types.SimpleNamespace(data=data)
    task.facts = corpus.facts
    assert task.inputs([str(tmp_path / "val/dark/a.tif")], 1)[0].item() == 15
    Image.fromarray(np.uint16([[5000]])).save(tmp_path / "deeper.tif")
    with pytest.raises(UserError, match="not within 0 to 4,095"):
        task.inputs([str(tmp_path / "deeper.tif")], 1)


def test_16_bit_colour_that_would_read_as_black_is_refused():
    def png(value):
        header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
        pixels = b"IDAT" + zlib.compress(struct.pack(">B3H", 0, value, value, value))
        chunks = (
            struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in (header, pixels, b"IEND")
        )
        return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)

    assert read_image(png(65535), "a", 1, 1, 1).item() == 255
    with pytest.raises(UserError, match="a has 16 bits a colour"):
        read_image(png(4095), "a", 1, 1, 1)


def test_channels_may_be_on_either_axis():
    expected = read_audio((NOISE.mean(axis=1), RATE), "", 20)
    for samples in (NOISE, NOISE.T, NOISE.T[None], NOISE.mean(axis=1)[None]):
        np.testing.assert_array_equal(read_audio((samples, RATE), "", 20), expected)
    with pytest.raises(UserError, match=r"x has the shape \(80, 300\)"):
        read_audio((np.zeros((80, 300)), RATE), "x", 20)
    with pytest.raises(TypeError, match=r"\(samples, rate\)"):
        read_audio((RATE, NOISE), "x", 20)


def clips_of(manifest):
    data = AudioConfig(mels=20)
    return SpeechRecognition.decoder(data).media(
        SpeechRecognition.reader(data, "", "utf-8").read(str(manifest), "test")
    )


def manifest(folder, name, times):
    soundfile.write(folder / "a.wav", NOISE, RATE, "FLOAT")
    record = {"audio_filepath": "a.wav", **times, "text": "one"}
    as_csv = f"{','.join(record)}\n{','.join(map(str, record.values()))}\n"
    (folder / name).write_text(as_csv if name.endswith(".csv") else json.dumps(record) + "\n")
    return folder / name


@pytest.mark.parametrize("name", ["a.csv", "manifest.json"])
@pytest.mark.parametrize(
    ("times", "start", "end"),
    [
        ({"offset": 0.5, "duration": 1.0}, 0.5, 1.5),
        ({"offset": 0, "duration": 2}, 0, 2),
        ({"offset": 2}, 2, 2.4),
        ({"start": 1, "end": 2.45}, 1, 2.4),
        ({"begin_time": 60.1, "end_time": 62.5}, 0, 2.4),
        ({"duration": 0.5}, 0, 0.5),
        ({"duration": 2.39}, 0, 2.4),
        ({"duration": 2}, 0, 2.4),
        ({"duration": 2400}, 0, 2.4),
    ],
    ids=str,
)
def test_a_manifests_times_pick_a_part_of_the_file(tmp_path, name, times, start, end):
    [clip] = clips_of(manifest(tmp_path, name, times))
    part = NOISE[round(start * RATE) : round(end * RATE)]
    np.testing.assert_array_equal(clip.source, read_audio((part, RATE), "", 20))


@pytest.mark.parametrize("times", [{"offset": 500, "duration": 1000}, {"start": 1, "end": 9}, {"offset": "0:01"}])
def test_times_that_are_not_seconds_within_the_file_are_refused(tmp_path, times):
    with pytest.raises(UserError, match=r"a\.wav.* seconds"):
        clips_of(manifest(tmp_path, "a.csv", times))


def test_parts_of_one_file_are_cached_apart(tmp_path):
    soundfile.write(tmp_path / "a.wav", NOISE, RATE)
    (path := tmp_path / "a.csv").write_text("path,offset,duration,text\na.wav,0,0.4,one\na.wav,1,0.8,two\n")
    corpus = SpeechRecognition.prepare(AudioConfig(train=str(path), valid=str(path), mels=20, tokenizer="char"))
    assert corpus.sides[0].lengths.tolist() == [10, 20]


def test_a_parquet_file_may_hold_the_clips_themselves(tmp_path):
    soundfile.write(file := io.BytesIO(), NOISE, RATE, "FLOAT", format="WAV")
    rows = [{"audio": {"bytes": file.getvalue(), "path": "gone.wav"}, "sentence": "one"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    [clip] = clips_of(tmp_path / "a.parquet")
    np.testing.assert_array_equal(clip.source, read_audio((NOISE, RATE), "", 20))


def test_a_manifest_with_a_column_between_file_and_text_is_asked_about(tmp_path):
    touch(tmp_path, "a.wav")
    (path := tmp_path / "a.tsv").write_text("a.wav\t1.5\tone two\na.wav\t2.5\tthree\n")
    with pytest.raises(UserError, match=r"data\.columns"):
        clips_of(path)
    items = SpeechRecognition.reader(AudioConfig(), "0,2", "utf-8").read(str(path), "test")
    assert [item.target for item in items] == ["one two", "three"]
