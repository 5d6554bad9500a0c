"""Settings that model families share, and the Transformer's. Its defaults are the base of Vaswani et al. (2017)."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import COMPILE, FILE, MEMBER, Section, convert, setting

# Far beyond any model in use. A slip such as 1e9 is refused before it can fill the memory.
WIDEST = 131_072
DEEPEST = 1000

FAMILY = "The architecture. Each task has its own choices, which docs/models.md lists."


@dataclasses.dataclass(frozen=True)
class ModelConfig(Section):
    prefix: ClassVar[str] = "model."
    has_gradients: ClassVar[bool] = True  # If not, the model is counted, and `optim` and `train` do not apply.

    family: str = setting("", COMPILE, FAMILY)

    @property
    def position_paths(self) -> dict[str, str]:
        """Each positional encoding that is set, by the path of its setting."""
        return {}

    @property
    def has_attention(self) -> bool:
        return bool(self.position_paths)

    @property
    def own_code(self) -> str:
        """The file with the user's own encodings, if there is one."""
        return ""


@dataclasses.dataclass(frozen=True)
class NeuralConfig(ModelConfig):
    width: int = setting(
        512, COMPILE, "d_model, the size of the residual stream or of a hidden state.", least=1, most=WIDEST
    )
    dropout: float = setting(0.1, MEMBER, "Dropout on embeddings and on the output of each layer or sublayer.", below=1)


@dataclasses.dataclass(frozen=True)
class TokenConfig(NeuralConfig):
    """Of a model that embeds tokens."""

    embedding_size: int = setting(
        0, COMPILE, "The size of a token's vector; 0 is that of word_vectors, or the width.", most=WIDEST
    )
    tie_embeddings: bool = setting(True, COMPILE, "Use one table for source, target and output tokens.")
    word_vectors: str = setting("", FILE, "A GloVe or word2vec file that the embeddings start from.")
    freeze_word_vectors: bool = setting(False, COMPILE, "Train only the embeddings that word_vectors lacks.")

    @property
    def d_embedding(self) -> int:
        return self.embedding_size or self.width

    @property
    def has_one_input_table(self) -> bool:
        """Whether source and target tokens share a table even if the output has its own."""
        return False

    def check(self) -> None:
        super().check()
        if self.freeze_word_vectors and not self.word_vectors:
            raise UserError("model.freeze_word_vectors needs model.word_vectors.")


@dataclasses.dataclass(frozen=True)
class BlockConfig(NeuralConfig):
    """Of a model that is made of the Transformer's blocks."""

    heads: int = setting(8, COMPILE, "h, the number of attention heads.", least=1, most=WIDEST)
    kv_heads: int = setting(
        0, COMPILE, "Heads of keys and values, each shared by a group of queries; 0 is heads.", most=WIDEST
    )
    key_size: int = setting(0, COMPILE, "d_k, the size of a head's queries and keys; 0 is width / heads.", most=WIDEST)
    value_size: int = setting(0, COMPILE, "d_v, the size of a head's values; 0 is width / heads.", most=WIDEST)
    mlp_width: int = setting(2048, COMPILE, "d_ff, the hidden size of the position-wise MLP.", least=1, most=8 * WIDEST)
    activation: Literal["relu", "gelu", "gelu_tanh", "swiglu", "geglu"] = setting(
        "relu", COMPILE, "The MLP's; swiglu and geglu add a third matrix."
    )
    norm_type: Literal["layer", "rms"] = setting("layer", COMPILE, "LayerNorm or RMSNorm.")
    norm_epsilon: float = setting(1e-5, COMPILE, "Added to the variance in every norm.", least=1e-30)
    norm: Literal["post", "pre"] = setting("post", COMPILE, "The norm after each residual sum, or before a sublayer.")
    attention_dropout: float = setting(0.0, COMPILE, "Dropout on attention weights; rules out cuDNN.", below=1)
    position: str = setting("sinusoidal", COMPILE, "The positional encoding and its settings: rope:base=5e5.")
    position_file: str = setting("", FILE, "A Python file with your own encodings; a config file sets this itself.")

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
        return {"model.position": self.position}

    @property
    def own_code(self) -> str:
        return self.position_file

    def check(self) -> None:
        super().check()
        if self.heads % self.key_heads:
            raise UserError(f"model.kv_heads={self.kv_heads} does not divide model.heads={self.heads}.")
        if self.width % self.heads and not (self.key_size and self.value_size):
            raise UserError(
                f"model.heads={self.heads} does not divide model.width={self.width}. "
                "Change either, or set model.key_size and model.value_size."
            )


@dataclasses.dataclass(frozen=True)
class AttentionConfig(BlockConfig, TokenConfig):
    scale_embeddings: bool = setting(True, COMPILE, "Multiply embeddings by the square root of their size.")


@dataclasses.dataclass(frozen=True)
class DecoderConfig(AttentionConfig):
    """A decoder alone, as in GPT."""

    family: str = setting("decoder", COMPILE, FAMILY)
    decoder_layers: int = setting(6, COMPILE, "N, for the decoder.", least=1, most=DEEPEST)


@dataclasses.dataclass(frozen=True)
class EncoderConfig(AttentionConfig):
    """An encoder alone, as in BERT."""

    family: str = setting("encoder", COMPILE, FAMILY)
    encoder_layers: int = setting(6, COMPILE, "N, for the encoder.", least=1, most=DEEPEST)


@dataclasses.dataclass(frozen=True)
class TransformerConfig(DecoderConfig):
    """The paper's encoder and decoder."""

    family: str = setting("transformer", COMPILE, FAMILY)
    encoder_layers: int = setting(6, COMPILE, "N, for the encoder.", least=1, most=DEEPEST)
    encoder_position: str = setting("", COMPILE, "The encoder's own positional encoding; if empty, model.position.")
    tie_inputs: bool = setting(False, COMPILE, "Without tie_embeddings, still use one table for source and target.")

    @property
    def has_one_input_table(self) -> bool:
        return self.tie_inputs

    @property
    def position_paths(self) -> dict[str, str]:
        encoders = {"model.encoder_position": self.encoder_position} if self.encoder_position else {}
        return super().position_paths | encoders


@dataclasses.dataclass(frozen=True)
class SpeechTransformerConfig(TransformerConfig):
    family: str = setting("speech", COMPILE, FAMILY)

    @property
    def unused(self) -> tuple[str, ...]:
        return ("tie_inputs",)  # Its source has no tokens.


@dataclasses.dataclass(frozen=True)
class SwinConfig(BlockConfig):
    """Width, heads and mlp_width are those of the first stage, and double in each later one."""

    family: str = setting("swin", COMPILE, FAMILY)
    depths: str = setting("2,2,6,2", COMPILE, "The blocks in each stage, between commas.")
    patch_size: int = setting(4, COMPILE, "The side of a patch, in pixels.", least=1)
    window_size: int = setting(7, COMPILE, "M, the side of a window, in patches.", least=1)

    @property
    def stages(self) -> list[int]:
        return [convert("Each of model.depths", int, each) for each in self.depths.split(",")]

    def check(self) -> None:
        super().check()
        if min(self.stages) < 1:
            raise UserError(f"Each of model.depths must be at least 1; got {self.depths}.")
        if sum(self.stages) > DEEPEST:
            raise UserError(f"model.depths must add up to at most {DEEPEST:,}; got {sum(self.stages):,}.")
