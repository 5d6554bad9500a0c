"""Every setting of a run. The defaults are the base model of Vaswani et al. (2017)."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import Role, Section, setting

MEMBER, COMPILE, DATA, FILE, FREE = Role.MEMBER, Role.COMPILE, Role.DATA, Role.FILE, Role.FREE

# The longest sentence that is ever read, in tokens. Attention's memory grows with its square.
LONGEST_SENTENCE = 4096


@dataclasses.dataclass(frozen=True)
class ParallelTextConfig(Section):
    prefix: ClassVar[str] = "data."

    train: str = setting(
        "", FILE, "Two aligned text files joined by a comma; a .txt, .tsv, .csv or .jsonl table; or a known set."
    )
    valid: str = setting("", FILE, "Validation data. If empty: the known set's own, or a slice held out of train.")
    test: str = setting("", FILE, "Test data. If this and valid are empty: the known set's own, or a held-out slice.")
    columns: str = setting("", DATA, "The source and target fields of a table, by name or from 0: 'de,en' or '1,0'.")
    encoding: str = setting("utf-8", DATA, "The character encoding of the files.")
    holdout: int = setting(1000, DATA, "Pairs in each held-out slice; at most a twentieth of the data.", least=1)
    tokenizer: str = setting("byte_bpe", FILE, "byte_bpe, trained on both sides, or the path of a tokenizer.json.")
    vocab_size: int = setting(37000, DATA, "The most tokens that a trained tokeniser may have.", least=258)
    max_length: int = setting(
        256, DATA, "Training pairs with more tokens on a side are dropped.", least=2, below=LONGEST_SENTENCE + 1
    )


@dataclasses.dataclass(frozen=True)
class TransformerConfig(Section):
    prefix: ClassVar[str] = "model."

    family: Literal["transformer"] = setting("transformer", COMPILE, "The architecture.")
    width: int = setting(512, COMPILE, "d_model, the size of embeddings and of the residual stream.", least=1)
    heads: int = setting(8, COMPILE, "h, the number of attention heads.", least=1)
    key_size: int = setting(0, COMPILE, "d_k, the size of a head's queries and keys; 0 is width / heads.")
    value_size: int = setting(0, COMPILE, "d_v, the size of a head's values; 0 is width / heads.")
    encoder_layers: int = setting(6, COMPILE, "N, for the encoder.", least=1)
    decoder_layers: int = setting(6, COMPILE, "N, for the decoder.", least=1)
    mlp_width: int = setting(2048, COMPILE, "d_ff, the hidden size of the position-wise MLP.", least=1)
    norm: Literal["post", "pre"] = setting("post", COMPILE, "LayerNorm after each residual sum, or before a sublayer.")
    dropout: float = setting(0.1, MEMBER, "Dropout on embeddings and on each sublayer's output.", below=1)
    attention_dropout: float = setting(0.0, COMPILE, "Dropout on attention weights; rules out cuDNN.", below=1)
    position: str = setting("sinusoidal", COMPILE, "The positional encoding and its settings: learned:length=512.")
    encoder_position: str = setting("", COMPILE, "The encoder's own positional encoding; if empty, model.position.")
    tie_embeddings: bool = setting(True, COMPILE, "Use one table for source, target and output tokens.")
    scale_embeddings: bool = setting(True, COMPILE, "Multiply embeddings by the square root of the width.")

    @property
    def d_k(self) -> int:
        return self.key_size or self.width // self.heads

    @property
    def d_v(self) -> int:
        return self.value_size or self.width // self.heads

    def check(self) -> None:
        if self.width % self.heads and not (self.key_size and self.value_size):
            raise UserError(
                f"model.heads={self.heads} does not divide model.width={self.width}. "
                "Change either, or set model.key_size and model.value_size."
            )


@dataclasses.dataclass(frozen=True)
class OptimConfig(Section):
    prefix: ClassVar[str] = "optim."

    name: Literal["adam", "adamw", "muon"] = setting("adam", COMPILE, "The optimiser.")
    lr: float = setting(0.0, MEMBER, "The peak learning rate; 0 is the paper's, (width * warmup) ** -0.5.")
    warmup: int = setting(4000, MEMBER, "Steps over which the rate rises linearly to its peak.")
    schedule: Literal["inverse_sqrt", "linear", "cosine", "constant"] = setting(
        "inverse_sqrt", COMPILE, "How the rate falls after warm-up."
    )
    decay_steps: int = setting(0, MEMBER, "Where a linear or cosine decay ends; 0 is train.steps at first launch.")
    weight_decay: float = setting(0.0, MEMBER, "Decoupled weight decay on matrices, for adamw and muon.")
    beta1: float = setting(0.9, COMPILE, "The decay of Adam's first moment.", below=1)
    beta2: float = setting(0.98, COMPILE, "The decay of Adam's second moment.", below=1)
    epsilon: float = setting(1e-9, COMPILE, "Added to Adam's denominator.", least=1e-30)
    clip_norm: float = setting(0.0, MEMBER, "The largest global norm of the gradient; 0 clips nothing.")
    average_decay: float = setting(
        0.0,
        COMPILE,
        "The decay of a moving average of the weights, which is then what is scored; 0 keeps none.",
        below=1,
    )

    @property
    def decays_to_zero(self) -> bool:
        return self.schedule in ("linear", "cosine")

    def check(self) -> None:
        if self.name == "adam" and self.weight_decay:
            raise UserError("optim.weight_decay does not apply to adam. Set it to 0, or set optim.name=adamw.")
        if not self.lr and not self.warmup:
            raise UserError("optim.lr=0 derives the rate from optim.warmup, which is 0. Set either.")


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    prefix: ClassVar[str] = "train."

    steps: int = setting(100_000, FREE, "The number of updates.", least=1)
    batch_tokens: int = setting(24576, COMPILE, "Target slots in each update, over all devices.", least=1)
    accumulation: int = setting(0, FREE, "Compute each batch in this many parts, to save memory; 0 suits the device.")
    label_smoothing: float = setting(0.1, MEMBER, "The share of probability spread over the vocabulary.", below=1)
    log_every: int = setting(100, FREE, "Steps between lines of training metrics.", least=1)
    eval_every: int = setting(1500, FREE, "Steps between validations. Each also saves a checkpoint.", least=1)
    checkpoint_every: int = setting(1500, FREE, "Steps between checkpoints.", least=1)
    keep_checkpoints: int = setting(5, FREE, "How many of the latest checkpoints stay, beside the best.", least=1)
    select_by: Literal["loss", "bleu", "chrf", "exact_match"] = setting(
        "loss", MEMBER, "The validation score that picks the best checkpoint."
    )
    patience: int = setting(0, FREE, "Stop after this many validations without a new best; 0 never stops early.")
    init_from: str = setting("", MEMBER, "A run directory whose best weights and tokeniser start this run.")
    precision: Literal["auto", "bfloat16", "float32"] = setting(
        "auto", COMPILE, "The type of activations; auto is bfloat16 on a TPU and on a GPU from Ampere on."
    )
    attention: Literal["auto", "xla", "cudnn"] = setting(
        "auto", COMPILE, "The attention kernel; auto is cuDNN where it is faster."
    )


@dataclasses.dataclass(frozen=True)
class DecodeConfig(Section):
    prefix: ClassVar[str] = "decode."

    beam: int = setting(4, FREE, "Hypotheses kept for each sentence; 1 is greedy search.", least=1, below=257)
    length_penalty: float = setting(0.6, FREE, "The exponent alpha of the length normalisation.", below=10)
    normalization: Literal["gnmt", "length"] = setting(
        "gnmt", FREE, "Divide a hypothesis's log-probability by ((5 + n) / 6) ** alpha, or by n ** alpha."
    )
    min_length: int = setting(1, FREE, "The fewest tokens in an output, before its end token.")
    length_ratio: float = setting(2.0, FREE, "An output has at most length_ratio * source + extra_length tokens.")
    extra_length: int = setting(50, FREE, "See length_ratio.", least=1)
    batch_tokens: int = setting(0, FREE, "Slots in each batch that is scored or decoded; 0 suits the device.")
    bleu_tokenizer: Literal["auto", "13a", "intl", "zh", "char", "none"] = setting(
        "auto", FREE, "sacreBLEU's tokeniser; auto suits the script of the references."
    )


@dataclasses.dataclass(frozen=True)
class Config(Section):
    """A translation run."""

    task: Literal["translation"] = setting("translation", COMPILE, "What the model learns to do.")
    seed: int = setting(0, MEMBER, "Seeds the initial weights, the order of batches and dropout.")
    data: ParallelTextConfig = dataclasses.field(default_factory=ParallelTextConfig)
    model: TransformerConfig = dataclasses.field(default_factory=TransformerConfig)
    optim: OptimConfig = dataclasses.field(default_factory=OptimConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    decode: DecodeConfig = dataclasses.field(default_factory=DecodeConfig)


# `task` selects the dataclass of the whole config, and `model.family` that of its `model` section.
TASK_CONFIGS = {"translation": Config}
MODEL_CONFIGS = {"transformer": TransformerConfig}
