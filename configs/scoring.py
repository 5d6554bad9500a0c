"""Which settings change what a metric is measured on. Runs that differ in one have scores of different kinds."""

from collections.abc import Sequence

from configs.data import MEDIA_FORM
from configs.errors import UserError
from configs.paths import values
from configs.schema import Config

# These always change the text of the validation set.
_VALIDATION_TEXT = ("data.valid", "data.columns", "data.clean")
# These change which examples are held out of the training data. Images and clips are picked by their decoded content.
_HELD_OUT = ("data.train", "data.test", "data.holdout", *MEDIA_FORM)
_TOKENIZER = ("data.tokenizer", "data.vocab_size", "data.added_tokens")
# These give a run its tokeniser, or the text that it is trained on.
_TOKENIZER_SOURCE = ("train.init_from", "data.train", "data.columns", "data.clean", "data.holdout")
_WITH_UNKNOWN_TOKEN = ("wordpiece", "word", "whitespace")


def is_per_token(config: Config, metric: str) -> bool:
    """Whether the metric is over tokens, and so in other units under another tokeniser."""
    if config.task == "masked_lm":
        return True
    has_classes = config.task in ("classification", "image_classification")
    return metric in ("loss", "perplexity", "sliding_loss") and not has_classes


def window_settings(config: Config, metric: str) -> tuple[str, ...]:
    """The settings that decide which predictions the metric is over, by cutting the text into windows."""
    if config.task == "masked_lm":
        return "data.max_length", "data.next_sentence"
    if config.task == "question_answering" and metric == "loss":
        return "data.max_length", "data.overlap"
    return ()


def default_metric(configs: Sequence[Config]) -> str:
    """The task's first. Losses per token cannot be compared between tokenisers, and so give way to its second."""
    metrics = configs[0].metrics
    if metrics[0] == "loss" and _differing(configs, (*_TOKENIZER, *_TOKENIZER_SOURCE)):
        return metrics[1]
    return metrics[0]


def check_tunable(path: str, configs: Sequence[Config], metric: str) -> None:
    """Refuses to choose a setting on validation if its values would be scored on different things.

    Args:
        path: The tuned setting.
        configs: The runs among which one is to be chosen.
        metric: What they are to be chosen by.
    """
    if not _differing(configs, [path]):
        return
    config = configs[0]
    advice = "List its values in --over and leave it out of --tune, and each gets its own score."
    may_be_unknown = any(config.data.tokenizer in _WITH_UNKNOWN_TOKEN for config in configs)
    if path in _VALIDATION_TEXT:
        changed = "the validation set"
    elif path in _HELD_OUT and not config.data.valid:
        changed = "the validation set"
        advice = "Name one with data.valid, or leave the setting out of --tune."
    elif path in window_settings(config, metric):
        changed = f"the predictions that {metric} is over"
    elif path in _TOKENIZER and is_per_token(config, metric):
        changed = f"the tokens that {metric} is over"
    elif path in _TOKENIZER and metric == "bits_per_byte" and may_be_unknown:
        changed = "the words that <unk> spares the model from spelling"
    elif path == "decode.bleu_tokenizer" and metric == "bleu":
        changed = "how BLEU is computed"
    else:
        return
    raise UserError(f"{path} cannot be chosen on validation, because it changes {changed}. {advice}")


def _differing(configs: Sequence[Config], paths: Sequence[str]) -> bool:
    """A setting that does not apply to a config counts as empty."""
    rows = map(values, configs)
    return len({tuple(row.get(path, "") for path in paths) for row in rows}) > 1
