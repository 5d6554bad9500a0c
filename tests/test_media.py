"""Audio and images: their readers, and the models' front ends."""

import io

import jax
import numpy as np
import pytest
import soundfile
from PIL import Image

from attnlab.data.audio import read_audio
from attnlab.data.image_sets import open_labelled_images
from attnlab.data.images import read_image
from attnlab.tasks.image_classification import augmented
from configs.errors import UserError
from configs.models import SwinConfig
from model.dropout import Noise
from model.family import Lengths
from model.positions import POSITIONS
from model.speech import Subsampling
from model.swin import Swin
from tests.toys import assert_trees_close

RANDOM = np.random.default_rng(0)


def wav(rate, channels=1, subtype="PCM_16", loudness=0.4):
    """Half a second: 500 Hz, and then 2,000 Hz. Only the last channel has it."""
    time = np.arange(rate // 2) / rate
    tones = np.sin(4 * np.pi * time) ** 2 * np.sin(2 * np.pi * np.where(time < 0.25, 500, 2000) * time)
    soundfile.write(file := io.BytesIO(), np.outer(loudness * tones, np.eye(channels)[-1]), rate, subtype, format="WAV")
    return file.getvalue()


def test_a_tone_is_in_the_band_of_its_mel():
    loudest = read_audio(wav(16_000), "", 80).reshape(-1, 80).argmax(axis=1)[[12, 37]]
    expected = 81 * np.log1p(np.array([500, 2000]) / 700) / np.log1p(8000 / 700) - 1
    np.testing.assert_allclose(loudest, expected, atol=0.6)


@pytest.mark.parametrize("form", [(8000,), (44_100, 2), (48_000, 6, "PCM_24"), (22_050, 1, "FLOAT", 0.001)], ids=str)
def test_rate_channels_format_and_loudness_do_not_change_the_features(form):
    assert_trees_close(read_audio(wav(*form), "", 40), read_audio(wav(16_000), "", 40), atol=0.02)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"RIFF....", "Cannot read x as audio"), (wav(1), "has 0 samples"), ((np.zeros(999), 2), "limit is 163 s")],
    ids=["damaged", "empty", "long"],
)
def test_bad_audio_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        read_audio(content, "x", 40)


def test_subsampling_is_two_strided_convolutions_of_each_clip_alone():
    clips, positions = np.float32(RANDOM.normal(size=(1, 7, 4, 3))), np.array([[0, 1, 2, 0, 1, 2, 3]])
    shapes = jax.eval_shape(Subsampling(5).init, jax.random.key(0), clips, positions)
    params = jax.tree.map(lambda x: np.float32(RANDOM.normal(0, 0.5, x.shape)), shapes)

    def alone(x):
        for layer in (params["params"][f"convolution_{n}"] for n in range(2)):
            padded = np.pad(x, ((1, 1), (0, 0)))
            x = np.array([padded[at : at + 3].ravel() @ layer["kernel"] + layer["bias"] for at in range(0, len(x), 2)])
            x = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
        return x @ params["params"]["projection"]["kernel"] + params["params"]["projection"]["bias"]

    expected = np.concatenate([alone(clip.reshape(-1, 3)) for clip in (clips[0, :3], clips[0, 3:])])
    assert_trees_close(jax.jit(Subsampling(5).apply)(params, clips, positions)[0], expected)


GREY = np.uint8([[0, 255, 51], [102, 153, 204]])


def test_an_image_reads_the_same_in_any_form(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    transparent = np.dstack([np.where(GREY == 255, 0, GREY)] * 3 + [np.where(GREY == 255, 0, 255)]).astype(np.uint8)
    images = {
        "grey.png": (Image.fromarray(GREY), {}),
        "palette.gif": (Image.fromarray(GREY).convert("P"), {}),
        "deep.png": (Image.fromarray(np.uint16(GREY) * 257), {}),
        "transparent.png": (Image.fromarray(transparent), {}),
        "turned.png": (Image.fromarray(np.rot90(GREY)), {"exif": turned}),
    }
    for name, (image, options) in images.items():
        image.save(tmp_path / name, **options)
    for content in (*(tmp_path / name for name in images), GREY, GREY / 255, np.dstack([GREY] * 3)):
        np.testing.assert_array_equal(read_image(content, "", 2, 3, 3), np.dstack([GREY] * 3), str(content))
    (tmp_path / "cut.png").write_bytes((tmp_path / "grey.png").read_bytes()[:40])
    with pytest.raises(UserError, match="Cannot read cut as an image"):
        read_image(tmp_path / "cut.png", "cut", 2, 3, 3)


def test_folders_give_classes_and_splits(tmp_path):
    names = ["Train/train/1.PNG", "Train/car/old/2.jpg", "Train/car/._2.jpg", "Train/car/Thumbs.db", "val/car/3.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def listed(folder):
        return {
            split: [each.target for each in read()] for split, read in open_labelled_images(str(folder), {}).items()
        }

    assert listed(tmp_path) == {"train": ["car", "train"], "valid": ["car"]}
    assert listed(tmp_path / "Train") == {"train": ["car", "train"]}
    with pytest.raises(UserError, match="has no class"):
        listed(tmp_path / "val" / "car")


def test_an_npz_file_may_have_floats_and_channels_first_but_no_pickles(tmp_path):
    images = RANDOM.integers(0, 256, (2, 5, 6, 3), np.uint8)
    np.savez(tmp_path / "a.npz", X=np.moveaxis(images, 3, 1) / 255, y=[[3.0], [10.0]])
    items = open_labelled_images(str(tmp_path / "a.npz"), {})["train"]()
    assert [each.target for each in items] == ["3", "10"]
    np.testing.assert_array_equal([each.content for each in items], images)
    for arrays, message in (({"y": np.array([{}, {}])}, "Cannot read"), ({"y": np.eye(2)}, "one label for each")):
        np.savez(tmp_path / "b.npz", x=images, **arrays)
        with pytest.raises(UserError, match=message):
            open_labelled_images(str(tmp_path / "b.npz"), {})["train"]()


def test_augmentation_takes_every_shift_and_both_sides():
    images, keys = np.tile(np.arange(25).reshape(1, 5, 5, 1), (400, 1, 1, 1)), RANDOM.integers(2**32, size=(400, 2))
    moved = jax.jit(augmented, static_argnums=(2, 3))(images, Noise(np.uint32(keys), 0), True, 1)[:, 2, 1:3, 0]
    centres = [6, 7, 8, 11, 12, 13, 16, 17, 18]
    assert set(map(tuple, moved.tolist())) == {(centre + side, centre) for centre in centres for side in (-1, 1)}


@pytest.mark.parametrize("position", [*POSITIONS, "relative_2d"])
def test_swin_takes_each_encoding_or_refuses_it(position):
    config = SwinConfig(width=8, heads=2, mlp_width=8, depths="2", patch_size=1, window_size=2, position=position)
    model, noise = Swin(config, 1, Lengths(4, 1, 1), classes=3), Noise(np.zeros((2, 2), np.uint32), 0.1)
    if position in ("randomized", "shape") or getattr(POSITIONS.get(position), "causal_only", False):
        with pytest.raises(UserError, match=position):
            model.max_lengths()
    else:
        logits, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), np.zeros((2, 4, 4, 1)), noise)
        assert logits.shape == (2, 3)
