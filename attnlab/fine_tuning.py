"""The settings that a fine-tune takes from its parent, and those that keep a preset from wrecking the parent."""

from pathlib import Path
from typing import Any

from attnlab.storage import read_json
from configs.data import INPUT_FORM, TextConfig
from configs.errors import UserError
from configs.paths import values
from configs.presets import PRESETS
from configs.schema import Config
from configs.training import A_RUN

# Within the range that Devlin et al. (2019) give for BERT.
_FOR_IMPORTED_WEIGHTS = {
    "optim.name": "adamw",
    "optim.lr": 5e-5,
    "optim.weight_decay": 0.01,
    "optim.beta2": 0.999,
    "optim.epsilon": 1e-8,
    "optim.clip_norm": 1.0,
}


def architecture_of(parent: Config, config: Config, name: str) -> dict[str, Any]:
    """All the settings that the weights of `parent`, the run called `name`, depend on. `config` is the child's."""
    if parent.model.family not in config.families:
        needed = " or ".join(config.families)
        raise UserError(
            f"--init_from: {name} has model.family={parent.model.family}; task={config.task} needs {needed}."
        )
    if not parent.model.has_gradients:
        raise UserError(f"--init_from: {name} was counted, and has no weights to train further.")
    theirs, ours = values(parent), values(config)
    model = {path: value for path, value in values(parent.model).items() if not path.endswith("dropout")}
    return model | {path: theirs[path] for path in INPUT_FORM if path in ours and theirs.get(path, "") != ""}


def safe_recipe(parent: Config, config: Config, folder: Path) -> dict[str, Any]:
    """What replaces the settings that `config` has only because a preset for training from scratch has them.

    Args:
        parent: The config of the run that is fine-tuned.
        config: The child's, before the user's own changes.
        folder: The parent's directory.
    """
    presets = [preset for make in PRESETS.values() if (preset := make()).train.init_from != A_RUN]
    recipe: dict[str, Any] = {}
    if not parent.model.has_gradients:
        return recipe
    if any(_optimizer(preset) == _optimizer(config) for preset in presets):
        if "imported" in read_json(folder / "run.json"):
            recipe |= _FOR_IMPORTED_WEIGHTS
        elif parent.optim.name != config.optim.name or parent.optim.lr < _peak_rate(config, parent):
            # The weights are known to bear the optimiser that trained them, and no other.
            recipe |= {path: values(parent)[path] for path in _FOR_IMPORTED_WEIGHTS}
    # Short windows would make a model forget how to use its longer context.
    if isinstance(config.data, TextConfig) and parent.task == config.task:
        usual = {preset.data.max_length for preset in presets if preset.task == config.task}
        if config.data.max_length in usual and parent.data.max_length > config.data.max_length:
            recipe["data.max_length"] = parent.data.max_length
    return recipe


def _optimizer(config: Config) -> tuple[str, float]:
    return config.optim.name, config.optim.lr


def _peak_rate(config: Config, parent: Config) -> float:
    return config.optim.peak_rate(values(parent)["model.width"])
