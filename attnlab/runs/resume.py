"""Whether a config continues the run that a directory holds."""

from configs.errors import UserError
from configs.fields import Role
from configs.models import NeuralConfig
from configs.paths import override, values
from configs.schema import Config

# These only say how to read files. The data's fingerprints show whether that gives the same examples.
_READING = ("data.columns", "data.encoding")


def resolve(config: Config, stored: Config | None = None) -> Config:
    """Fills in the settings that default to others. A decay's length is fixed when its run is first launched."""
    if not isinstance(config.model, NeuralConfig):
        return config
    optim = config.optim
    changes: dict[str, float] = {"optim.lr": optim.peak_rate(config.model.width)}
    if optim.decays_to_zero:
        decay_steps = optim.decay_steps or (stored and stored.optim.decay_steps) or config.train.steps
        if config.train.steps > decay_steps:
            raise UserError(
                f"train.steps={config.train.steps} goes past optim.decay_steps={decay_steps}, where the learning rate "
                "reaches zero. To train on, start a new run from these weights: give another --workdir, "
                "--config.train.init_from=THIS_WORKDIR and --config.optim.decay_steps=0."
            )
        changes["optim.decay_steps"] = decay_steps
    return override(config, changes)


def check_settings(config: Config, stored: Config) -> None:
    if changes := changed_settings(config, stored):
        raise UserError(f"Cannot resume: {'; '.join(changes)}. Undo that, or give another --workdir for a new run.")


def changed_settings(config: Config, stored: Config) -> list[str]:
    before, now = (values(each, Role.MEMBER, Role.COMPILE, Role.DATA) for each in (stored, config))
    changed = (path for path in now if before.get(path) != now[path] and path not in _READING)
    return [f"{path} was {before.get(path)!r} and is now {now[path]!r}" for path in changed]


def has_same_scores(config: Config, stored: Config) -> bool:
    """Whether the settings that may change on resuming leave a finished run's scores as they are."""
    now, before = (
        (each.train.steps, each.train.patience, each.train.average_last, each.decode) for each in (config, stored)
    )
    return now == before
