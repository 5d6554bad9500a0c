"""Image classification."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import sharding
from attnlab.data.batches import PackedBatches
from attnlab.data.corpus import Corpus
from attnlab.data.fashion import fashion_mnist
from attnlab.data.image_sets import open_labelled_images
from attnlab.data.images import bits_in_use, read_image
from attnlab.data.labels import class_ids, describe_classes, find_classes
from attnlab.data.media import Decoder, Item, Medium, prepare_media
from attnlab.data.splits import Reader
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.tasks.base import Evaluation, Pass, Prediction, Score, Sums, spread_samples
from attnlab.tasks.class_metrics import class_evaluation, label_scores
from attnlab.tasks.inference import Batched
from attnlab.tasks.media import MediaTask
from configs.data import ImageClassConfig
from configs.schema import ImageClassificationConfig
from model.dropout import Noise, salted
from model.losses import cross_entropy
from model.sequences import Sequences

_KNOWN = {"fashion_mnist_6k": fashion_mnist}


class ImageClassification(MediaTask):
    config: ImageClassificationConfig

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._classify = Batched(lambda params, x: self.module.apply({"params": params}, x), self.config.decode)

    @staticmethod
    def reader(data: ImageClassConfig, columns: str = "", encoding: str = "") -> Reader[Item]:
        return Reader(_KNOWN, functools.partial(open_labelled_images, known=_KNOWN))

    @staticmethod
    def decoder(data: ImageClassConfig) -> Decoder:
        return Decoder(read_image, data.image_shape, bits_in_use)

    @classmethod
    def prepare(cls, data: ImageClassConfig, vocabulary: Vocabulary | None = None) -> Corpus:
        media = prepare_media(data, cls.reader(data), cls.decoder(data))
        ids = class_ids(media.targets, classes := find_classes(media.given_targets))
        for split, examples in media.examples.items():
            class_ids((each.target for each in examples), classes, f"The {split} set's image")
        sides = media.sources, TokenArray(ids, np.ones_like(ids))
        facts = media.facts | {"classes": classes, "longest": [data.image_size, 1]}
        report = [*media.report, describe_classes(ids, classes)]
        return Corpus(Vocabulary.of_classes(classes), sides, media.examples, facts, report)

    def batches(self, corpus: Corpus) -> PackedBatches:
        return PackedBatches(corpus.sides, self.config.train.batch_tokens, self.config.seed, "single")

    def init(self, seed: int) -> Any:
        image = jax.ShapeDtypeStruct((1, *self.config.data.image_shape), jnp.uint8)
        return self.module.lazy_init(jax.random.key(seed), image)["params"]

    def sums(self, model: Any, batch: Sequence[Sequences], noise: Any, smoothing: Any, carry: Any) -> tuple[Sums, Any]:
        (images, labels), data = batch, self.config.data
        pixels = augmented(images.tokens, noise, data.flip, data.shift) if data.flip or data.shift else images.tokens
        objective, loss = cross_entropy(model(pixels, noise), labels.tokens[:, 0], smoothing)
        sums = {"objective": objective, "loss": loss, "tokens": jnp.ones_like(loss)}
        return {name: each.sum(where=labels.segments[:, 0] > 0) for name, each in sums.items()}, carry

    def score(self, params: Any, examples: Sequence[Medium]) -> list[Score]:
        return label_scores(*self._labelled(params, examples))

    def predict(self, params: Any, inputs: Sequence[np.ndarray], first_line: int = 1) -> list[Prediction]:
        ids = iter(self._logits(params, [each for each in inputs if len(each)]).argmax(axis=1))
        return [Prediction(self.classes[next(ids)] if len(each) else "") for each in inputs]

    def evaluate(
        self, params: Any, examples: Sequence[Medium], lengths: Sequence[int] = (), resample: bool = False
    ) -> Evaluation:
        return class_evaluation(*self._labelled(params, examples), self.classes, resample)

    def forward_pass(self, given: np.ndarray, written: Sequence[int]) -> Pass | None:
        return Pass((given[None],)) if len(given) else None

    def as_input(self, example: Medium) -> tuple[np.ndarray, Sequence[int]]:
        return example.source, ()

    def samples(self, params: Any, examples: Sequence[Medium], outputs: Sequence[str]) -> str:
        return spread_samples([each.name for each in examples], [each.target for each in examples], outputs)

    def _labelled(self, params: Any, examples: Sequence[Medium]) -> tuple[np.ndarray, np.ndarray]:
        ids = class_ids((each.target for each in examples), self.classes, "Image")
        return self._logits(params, [each.source for each in examples]), ids

    def _logits(self, params: Any, images: Sequence[np.ndarray]) -> np.ndarray:
        rows, logits = self._classify.rows(len(images), self.config.data.image_size), np.zeros((0, len(self.classes)))
        batches = (sharding.pad_rows(np.stack(images[at : at + rows]), rows) for at in range(0, len(images), rows))
        return np.concatenate([logits, *(self._classify(params, batch) for batch in batches)])[: len(images)]


def augmented(pixels_BYXC: jax.Array, noise: Noise, flip: bool, shift: int) -> jax.Array:
    """Each image by its row's own key. The edge repeats into what a shift uncovers."""

    def one(image_YXC: jax.Array, key_data: jax.Array) -> jax.Array:
        down, right, coin = jax.random.randint(
            jax.random.wrap_key_data(key_data), (3,), 0, np.array([2 * shift + 1] * 2 + [2])
        )
        padded = jnp.pad(image_YXC, ((shift, shift), (shift, shift), (0, 0)), "edge")
        moved = jax.lax.dynamic_slice(padded, (down, right, 0), image_YXC.shape)
        return jnp.where(flip & (coin == 1), moved[:, ::-1], moved)

    return jax.vmap(one)(pixels_BYXC, salted(noise, ("augmentation",)))
