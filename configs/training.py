"""Settings of the optimiser and the training loop. The defaults are those of Vaswani et al. (2017)."""

import dataclasses
from typing import ClassVar, Literal

from configs.errors import UserError
from configs.fields import COMPILE, FREE, MEMBER, Section, setting

# The train.init_from of a preset that only makes sense on trained weights.
A_RUN = "(a run)"
_LARGEST_BATCH = 100_000_000


@dataclasses.dataclass(frozen=True)
class OptimConfig(Section):
    prefix: ClassVar[str] = "optim."

    name: str = setting("adam", COMPILE, "The optimiser, such as adam, adamw, muon or sgd.")
    lr: float = setting(0.0, MEMBER, "The peak learning rate; 0 is the paper's, (width * warmup) ** -0.5.")
    warmup: int = setting(4000, MEMBER, "Steps over which the rate rises linearly to its peak.")
    schedule: Literal["inverse_sqrt", "linear", "cosine", "step", "constant"] = setting(
        "inverse_sqrt", COMPILE, "How the rate falls after warm-up."
    )
    decay_steps: int = setting(0, MEMBER, "Where a linear or cosine decay ends; 0 is train.steps at first launch.")
    decay_after: int = setting(0, MEMBER, "The step after which a step decay first lowers the rate; 0 is decay_every.")
    decay_every: int = setting(1000, MEMBER, "Steps between the falls of a step decay.", least=1)
    decay_factor: float = setting(0.5, MEMBER, "What each fall of a step decay multiplies the rate by.", below=1)
    weight_decay: float = setting(0.0, MEMBER, "Decoupled weight decay on linear maps and embeddings; not for adam.")
    beta1: float = setting(0.9, COMPILE, "The decay of Adam's first moment.", below=1)
    beta2: float = setting(0.98, COMPILE, "The decay of Adam's second moment.", below=1)
    epsilon: float = setting(1e-9, COMPILE, "Added to Adam's denominator.", least=1e-30)
    clip_norm: float = setting(0.0, MEMBER, "The largest global norm of the gradient; 0 clips nothing.")
    freeze: str = setting("", COMPILE, "Parts that are not trained, between commas: embedding,encoder/layers_[0-5].")
    average_decay: float = setting(
        0.0,
        COMPILE,
        "The decay of a moving average of the weights, which is then what is scored; 0 keeps none.",
        below=1,
    )

    @property
    def decays_to_zero(self) -> bool:
        return self.schedule in ("linear", "cosine")

    def peak_rate(self, width: int) -> float:
        """`lr`, or if that is 0 the paper's rate for a model of this width."""
        return self.lr or (width * self.warmup) ** -0.5

    def check(self) -> None:
        if self.name == "adam" and self.weight_decay:
            raise UserError("optim.weight_decay does not apply to adam. Set it to 0, or set optim.name=adamw.")
        if not self.lr and not self.warmup:
            raise UserError("optim.lr=0 derives the rate from optim.warmup, which is 0. Set either.")


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    prefix: ClassVar[str] = "train."

    steps: int = setting(100_000, FREE, "The number of updates.", least=1)
    batch_tokens: int = setting(
        24576, COMPILE, "Target slots, or images to classify, in each update.", least=1, most=_LARGEST_BATCH
    )
    accumulation: int = setting(0, FREE, "Compute each batch in this many parts, to save memory; 0 suits the device.")
    rematerialize: bool = setting(
        False, FREE, "Compute each layer again in the backward pass. Less memory, for about a third more work."
    )
    label_smoothing: float = setting(0.1, MEMBER, "The share of probability spread over the vocabulary.", below=1)
    r_drop: float = setting(
        0.0, COMPILE, "The weight of R-Drop: two passes with different dropout are made to agree. Twice the work."
    )
    log_every: int = setting(100, FREE, "Steps between lines of training metrics.", least=1)
    eval_every: int = setting(1500, FREE, "Steps between validations. Each also saves a checkpoint.", least=1)
    checkpoint_every: int = setting(1500, FREE, "Steps between checkpoints.", least=1)
    keep_checkpoints: int = setting(5, FREE, "How many of the latest checkpoints stay, beside the best.", least=1)
    average_last: int = setting(0, FREE, "Score and use the mean of so many last checkpoints; 0 is the best one.")
    select_by: str = setting("loss", MEMBER, "The validation score that picks the best checkpoint: one of the task's.")
    patience: int = setting(0, FREE, "Stop after this many validations without a new best; 0 never stops early.")
    init_from: str = setting("", MEMBER, "A run directory whose final weights and tokeniser start this run.")
    precision: Literal["auto", "bfloat16", "float32"] = setting(
        "auto", COMPILE, "The type of activations; auto is bfloat16 on a TPU and on a GPU from Ampere on."
    )
    attention: Literal["auto", "xla", "cudnn", "pallas", "plain"] = setting(
        "auto", COMPILE, "The attention kernel. auto is cuDNN where it is faster; plain turns off every fast path."
    )

    def check(self) -> None:
        if self.average_last > self.keep_checkpoints:
            raise UserError(f"train.average_last={self.average_last} needs as many train.keep_checkpoints.")

    def validates_at(self, step: int) -> bool:
        return step == self.steps or step % self.eval_every == 0

    def saves_at(self, step: int) -> bool:
        return self.validates_at(step) or step % self.checkpoint_every == 0

    def logs_at(self, step: int) -> bool:
        # Also at each checkpoint, so that a resumed run logs the same lines as an uninterrupted one.
        return self.saves_at(step) or step % self.log_every == 0
