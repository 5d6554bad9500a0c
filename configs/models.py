"""Settings of each model family. The defaults are the base model of Vaswani et al. (2017)."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import COMPILE, FILE, MEMBER, Section, setting

_FAMILY = "The architecture: transformer (encoder and decoder) or decoder (alone)."


@dataclasses.dataclass(frozen=True)
class DecoderConfig(Section):
    """A decoder alone, as in GPT."""

    prefix: ClassVar[str] = "model."

    family: str = setting("decoder", COMPILE, _FAMILY)
    width: int = setting(512, COMPILE, "d_model, the size of embeddings and of the residual stream.", least=1)
    heads: int = setting(8, COMPILE, "h, the number of attention heads.", least=1)
    kv_heads: int = setting(0, COMPILE, "Heads of keys and values, each shared by a group of queries; 0 is heads.")
    key_size: int = setting(0, COMPILE, "d_k, the size of a head's queries and keys; 0 is width / heads.")
    value_size: int = setting(0, COMPILE, "d_v, the size of a head's values; 0 is width / heads.")
    decoder_layers: int = setting(6, COMPILE, "N, for the decoder.", least=1)
    mlp_width: int = setting(2048, COMPILE, "d_ff, the hidden size of the position-wise MLP.", least=1)
    activation: Literal["relu", "gelu", "swiglu"] = setting("relu", COMPILE, "The MLP's; swiglu adds a third matrix.")
    norm_type: Literal["layer", "rms"] = setting("layer", COMPILE, "LayerNorm or RMSNorm.")
    norm: Literal["post", "pre"] = setting("post", COMPILE, "The norm after each residual sum, or before a sublayer.")
    dropout: float = setting(0.1, MEMBER, "Dropout on embeddings and on each sublayer's output.", below=1)
    attention_dropout: float = setting(0.0, COMPILE, "Dropout on attention weights; rules out cuDNN.", below=1)
    position: str = setting("sinusoidal", COMPILE, "The positional encoding and its settings: rope:base=5e5.")
    position_file: str = setting("", FILE, "A Python file with your own encodings; a config file sets this itself.")
    tie_embeddings: bool = setting(True, COMPILE, "Use one table for source, target and output tokens.")
    scale_embeddings: bool = setting(True, COMPILE, "Multiply embeddings by the square root of the width.")

    @property
    def d_k(self) -> int:
        return self.key_size or self.width // self.heads

    @property
    def d_v(self) -> int:
        return self.value_size or self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def position_paths(self) -> dict[str, str]:
        """Each positional encoding that is set, by the path of its setting."""
        return {"model.position": self.position}

    def check(self) -> None:
        if self.heads % self.key_heads:
            raise UserError(f"model.kv_heads={self.kv_heads} does not divide model.heads={self.heads}.")
        if self.width % self.heads and not (self.key_size and self.value_size):
            raise UserError(
                f"model.heads={self.heads} does not divide model.width={self.width}. "
                "Change either, or set model.key_size and model.value_size."
            )


@dataclasses.dataclass(frozen=True)
class TransformerConfig(DecoderConfig):
    """The paper's encoder and decoder."""

    family: str = setting("transformer", COMPILE, _FAMILY)
    encoder_layers: int = setting(6, COMPILE, "N, for the encoder.", least=1)
    encoder_position: str = setting("", COMPILE, "The encoder's own positional encoding; if empty, model.position.")

    @property
    def position_paths(self) -> dict[str, str]:
        encoders = {"model.encoder_position": self.encoder_position} if self.encoder_position else {}
        return super().position_paths | encoders
