"""Small models, data and helpers that the tests share."""

import jax
import numpy as np
import pytest

from attnlab.testing import pack_by_hand
from configs.schema import MODEL_CONFIGS
from model.families import FAMILIES
from model.family import Lengths

VOCAB = 13
START = 1
NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
SETTINGS = {
    "model": {"width": 32, "mlp_width": 48, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "dropout": 0.2},
    "optim": {"name": "adamw", "lr": 0.01, "warmup": 8, "average_decay": 0.9},
    "train": {"steps": 12, "batch_tokens": 96, "log_every": 1, "eval_every": 6, "checkpoint_every": 5},
    "decode": {"beam": 2, "extra_length": 4},
}


def pairs(count, seed=0):
    """Number words, and the same in German."""
    random = np.random.default_rng(seed)
    sentences = (random.choice(list(NUMBERS), random.integers(2, 7)) for _ in range(count))
    return [(" ".join(words), " ".join(NUMBERS[word] for word in words)) for words in sentences]


def write_pairs(stem, examples):
    paths = [stem.with_suffix(".en"), stem.with_suffix(".de")]
    for side, path in enumerate(paths):
        path.write_bytes("".join(f"{example[side]}\n" for example in examples).encode())
    return ",".join(map(str, paths))


def rows(*sequences_by_row, slots):
    """Packs each list of sequences into one row."""
    return pack_by_hand(sequences_by_row, len(sequences_by_row), slots)


def random_model(trained_length=16, **settings):
    """Every axis has its own size, so that a transposition fails. No parameter is left at 0 or 1."""
    compute, family = {"compute": settings.pop("compute")} if "compute" in settings else {}, settings.get("family")
    sizes = {"width": 12, "heads": 3, "encoder_layers": 2, "decoder_layers": 2, "mlp_width": 20}
    kind = MODEL_CONFIGS[family or "transformer"]
    config = kind(**{name: size for name, size in sizes.items() if hasattr(kind, name)} | settings)
    model = FAMILIES[config.family](config, VOCAB, Lengths(*[trained_length] * 3), **compute)
    row = rows([[1]], slots=2)
    shapes = jax.eval_shape(model.init, jax.random.key(0), row, row)
    random = np.random.default_rng(0)
    return model, jax.tree.map(lambda x: random.normal(0, 0.4, x.shape).astype(np.float32), shapes)


def assert_trees_close(actual, expected, atol=1e-5, rtol=1e-4):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=rtol, equal_nan=False), actual, expected)


def assert_trees_equal(actual, expected):
    assert_trees_close(actual, expected, atol=0, rtol=0)


def assert_same_scores(actual, expected):
    assert actual == {name: pytest.approx(x, rel=1e-5) if isinstance(x, float) else x for name, x in expected.items()}
