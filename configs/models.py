"""Settings that model families share, and the Transformer's. Its defaults are the base of Vaswani et al. (2017)."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import COMPILE, FILE, MEMBER, Section, setting

FAMILY = "The architecture: transformer, decoder (alone), seq2seq, recurrent, feedforward or ngram."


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
    def own_code(self) -> str:
        """The file with the user's own encodings, if there is one."""
        return ""


@dataclasses.dataclass(frozen=True)
class NeuralConfig(ModelConfig):
    width: int = setting(512, COMPILE, "d_model, the size of the residual stream or of a hidden state.", least=1)
    embedding_size: int = setting(0, COMPILE, "The size of a token's vector; 0 is that of word_vectors, or the width.")
    dropout: float = setting(0.1, MEMBER, "Dropout on embeddings and on the output of each layer or sublayer.", below=1)
    tie_embeddings: bool = setting(True, COMPILE, "Use one table for source, target and output tokens.")
    scale_embeddings: bool = setting(True, COMPILE, "Multiply embeddings by the square root of their size.")
    word_vectors: str = setting("", FILE, "A GloVe or word2vec file that the embeddings start from.")
    freeze_word_vectors: bool = setting(False, COMPILE, "Train only the embeddings that word_vectors lacks.")

    @property
    def d_embedding(self) -> int:
        return self.embedding_size or self.width

    def check(self) -> None:
        if self.freeze_word_vectors and not self.word_vectors:
            raise UserError("model.freeze_word_vectors needs model.word_vectors.")


@dataclasses.dataclass(frozen=True)
class DecoderConfig(NeuralConfig):
    """A decoder alone, as in GPT."""

    family: str = setting("decoder", COMPILE, FAMILY)
    heads: int = setting(8, COMPILE, "h, the number of attention heads.", least=1)
    kv_heads: int = setting(0, COMPILE, "Heads of keys and values, each shared by a group of queries; 0 is heads.")
    key_size: int = setting(0, COMPILE, "d_k, the size of a head's queries and keys; 0 is width / heads.")
    value_size: int = setting(0, COMPILE, "d_v, the size of a head's values; 0 is width / heads.")
    decoder_layers: int = setting(6, COMPILE, "N, for the decoder.", least=1)
    mlp_width: int = setting(2048, COMPILE, "d_ff, the hidden size of the position-wise MLP.", least=1)
    activation: Literal["relu", "gelu", "swiglu"] = setting("relu", COMPILE, "The MLP's; swiglu adds a third matrix.")
    norm_type: Literal["layer", "rms"] = setting("layer", COMPILE, "LayerNorm or RMSNorm.")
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
class TransformerConfig(DecoderConfig):
    """The paper's encoder and decoder."""

    family: str = setting("transformer", COMPILE, FAMILY)
    encoder_layers: int = setting(6, COMPILE, "N, for the encoder.", least=1)
    encoder_position: str = setting("", COMPILE, "The encoder's own positional encoding; if empty, model.position.")

    @property
    def position_paths(self) -> dict[str, str]:
        encoders = {"model.encoder_position": self.encoder_position} if self.encoder_position else {}
        return super().position_paths | encoders
