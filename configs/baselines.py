"""Settings of the families that came before the Transformer."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import COMPILE, Section, setting
from configs.models import DEEPEST, FAMILY, WIDEST, ModelConfig, TokenConfig

_ORDER = "n: a token is predicted from the n - 1 before it."
_HIGHEST_ORDER = 100


@dataclasses.dataclass(frozen=True)
class NgramConfig(ModelConfig):
    has_gradients: ClassVar[bool] = False

    family: str = setting("ngram", COMPILE, FAMILY)
    order: int = setting(5, COMPILE, _ORDER, least=1, most=_HIGHEST_ORDER)
    smoothing: Literal["kneser_ney", "katz", "laplace", "none"] = setting(
        "kneser_ney", COMPILE, "How unseen n-grams get probability; none is maximum likelihood."
    )
    add_k: float = setting(1.0, COMPILE, "What laplace smoothing adds to every count.", least=1e-12)

    def check(self) -> None:
        _require(self, "smoothing", "laplace", of=("add_k",))


@dataclasses.dataclass(frozen=True)
class FeedForwardConfig(TokenConfig):
    family: str = setting("feedforward", COMPILE, FAMILY)
    order: int = setting(5, COMPILE, _ORDER, least=2, most=_HIGHEST_ORDER)
    combine: Literal["concatenate", "average"] = setting(
        "concatenate", COMPILE, "How the context's embeddings become one vector."
    )


@dataclasses.dataclass(frozen=True)
class RecurrentConfig(TokenConfig):
    family: str = setting("recurrent", COMPILE, FAMILY)
    cell: Literal["lstm", "gru", "rnn"] = setting("lstm", COMPILE, "The recurrent cell.")
    decoder_layers: int = setting(2, COMPILE, "Stacked cells that predict tokens.", least=1, most=DEEPEST)


@dataclasses.dataclass(frozen=True)
class RecurrentDecoderConfig(RecurrentConfig):
    context: Literal["luong", "bahdanau", "first_state", "every_step"] = setting(
        "luong", COMPILE, "How the decoder sees the source: by either attention, or as one fixed vector."
    )
    score: Literal["general", "dot", "concat"] = setting("general", COMPILE, "Luong's score of a source position.")
    input_feeding: bool = setting(True, COMPILE, "Give Luong's attentional vector to the next step.")
    window: Literal["global", "monotonic", "predictive"] = setting(
        "global", COMPILE, "Luong's attention sees the whole source, or a window about t or a predicted position."
    )
    window_radius: int = setting(10, COMPILE, "D: a local window reaches this far to either side.", least=1)

    @property
    def has_attention(self) -> bool:
        return self.context in ("luong", "bahdanau")

    def check(self) -> None:
        super().check()
        _require(self, "context", "luong", of=("score", "input_feeding", "window"))
        _require(self, "window", "monotonic", "predictive", of=("window_radius",))


@dataclasses.dataclass(frozen=True)
class Seq2SeqConfig(RecurrentDecoderConfig):
    family: str = setting("seq2seq", COMPILE, FAMILY)
    encoder_layers: int = setting(2, COMPILE, "Stacked cells that read the source.", least=1, most=DEEPEST)
    bidirectional: bool = setting(True, COMPILE, "Read the source in both directions, each with half the width.")

    def check(self) -> None:
        super().check()
        if self.bidirectional and self.width % 2:
            raise UserError(f"model.bidirectional halves model.width, which is {self.width}. Make it even.")


@dataclasses.dataclass(frozen=True)
class CaptionerConfig(RecurrentDecoderConfig):
    family: str = setting("captioner", COMPILE, FAMILY)
    encoder_layers: int = setting(
        5, COMPILE, "Convolutions, each of which halves the image's sides.", least=1, most=DEEPEST
    )
    filters: int = setting(
        32, COMPILE, "Of the first convolution. They double in each, up to the width.", least=1, most=WIDEST
    )


def _require(config: Section, name: str, *choices: str, of: tuple[str, ...]) -> None:
    """Refuses a change to any setting `of` these choices under another, where it would do nothing."""
    changed = [each for each in of if getattr(config, each) != getattr(type(config), each)]
    if changed and getattr(config, name) not in choices:
        raise UserError(f"model.{changed[0]} applies only to model.{name}={' or '.join(choices)}.")
