"""A sweep: variants to compare, hyperparameters to choose for each, and seeds."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from configs.axes import Axis, Range, is_usually_tuned, parse_axis
from configs.errors import UserError, unknown
from configs.fields import convert, parse_lengths
from configs.paths import by_path, flatten, override, to_dict, values
from configs.schema import Config
from configs.scoring import check_tunable, default_metric

MOST_RUNS = 10_000


class Variant(NamedTuple):
    """What is compared: a named set of changes, if there are any, with a value for each compared setting."""

    name: str
    compared: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        if not self.name and len(self.compared) == 1 and isinstance(value := self.compared[0][1], str) and value:
            return value
        return ", ".join(filter(None, [self.name, describe(dict(self.compared))])) or "the model"


class Point(NamedTuple):
    """One run."""

    variant: Variant
    tuned: dict[str, Any]
    config: Config

    def __str__(self) -> str:
        return _name(self.variant, self.tuned | {"seed": self.config.seed})


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{path.removeprefix('model.')}={value}" for path, value in settings.items())


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Each field but `config` is the flag of that name. All are converted and checked on construction."""

    config: Config
    over: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    variants: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    seeds: int = 1
    trials: int = 0
    tune: Any = None
    baseline: str = ""
    metric: str = ""
    lengths: Any = ()

    def __post_init__(self) -> None:
        if not all(isinstance(each, Mapping) for each in (self.over, self.variants)) or not all(
            isinstance(changes, Mapping) for changes in self.variants.values()
        ):
            raise UserError("over maps each setting to its values, and variants maps each name to its changes.")
        over = {path: parse_axis(path, given) for path, given in flatten(self.over).items()}
        usual = [path for path, axis in over.items() if is_usually_tuned(path, axis)]
        converted = {
            "over": over,
            "variants": {str(name): by_path(changes) for name, changes in self.variants.items()},
            "seeds": convert("--seeds", int, self.seeds),
            "trials": convert("--trials", int, self.trials),
            "tune": tuple(usual if self.tune is None else self.tune),
            "lengths": tuple(parse_lengths(self.lengths)),
        }
        for name, value in converted.items():
            object.__setattr__(self, name, value)
        self._check_axes()
        self._check_points()

    @property
    def tuned_axes(self) -> dict[str, Axis]:
        return {path: axis for path, axis in self.over.items() if path in self.tune}

    @property
    def seed_values(self) -> tuple[int, ...]:
        return self.over.get("seed") or tuple(range(self.config.seed, self.config.seed + self.seeds))

    @property
    def paths(self) -> list[str]:
        """Every setting that an axis or a variant changes, the seed aside."""
        changed = dict.fromkeys(itertools.chain(*self.variants.values(), self.over))
        return [path for path in changed if path != "seed"]

    def all_variants(self) -> list[Variant]:
        compared = {path: axis for path, axis in self.over.items() if path not in (*self.tune, "seed")}
        return [Variant(name, tuple(each.items())) for name in self.variants or [""] for each in _crossed(compared)]

    def point(self, variant: Variant, tuned: Mapping[str, Any], seed: int) -> Point:
        changes = {**self.variants.get(variant.name, {}), **dict(variant.compared), **tuned, "seed": seed}
        try:
            return Point(variant, dict(tuned), override(self.config, changes))
        except UserError as error:
            raise UserError(f"{_name(variant, {**tuned, 'seed': seed})}: {error}") from None

    def grid(self) -> list[Point]:
        """Every run of a grid. For a search: the corners of its space, under the first seed."""
        axes = {path: (x.low, x.high) if isinstance(x, Range) else x for path, x in self.tuned_axes.items()}
        seeds = self.seed_values[:1] if self.trials else self.seed_values
        return [self.point(v, tuned, seed) for v in self.all_variants() for tuned in _crossed(axes) for seed in seeds]

    def to_dict(self) -> dict[str, Any]:
        """For JSON. `Sweep(**that)` is this sweep, once `config` is a config again."""
        over = {path: str(axis) if isinstance(axis, Range) else axis for path, axis in self.over.items()}
        return dataclasses.asdict(self) | {"config": to_dict(self.config), "over": over}

    def _check_axes(self) -> None:
        ranges = [path for path, axis in self.over.items() if isinstance(axis, Range)]
        fixed = {path for changes in self.variants.values() for path in changes}
        if self.seeds < 1 or self.trials < 0:
            raise UserError(f"--seeds must be at least 1, and --trials at least 0; got {self.seeds} and {self.trials}.")
        if "task" in {*fixed, *self.over}:
            raise UserError("task cannot be swept, because different tasks have no score in common.")
        if "seed" in (*fixed, *ranges, *self.tune) or ("seed" in self.over and self.seeds > 1):
            raise UserError("Give seeds in one way: as --seeds=N, or listed as --over=seed=1,2,3.")
        if both := sorted(fixed & self.over.keys()):
            raise UserError(f"{both[0]} is set by a variant and by --over.")
        if strays := [path for path in self.tune if path not in self.over]:
            raise UserError(f"--tune names {strays[0]}, which is not in --over.")
        if ranges and not (self.trials and set(ranges) <= set(self.tune)):
            raise UserError(f"{ranges[0]} has a range, which needs --trials=N and must be among any --tune.")
        if self.trials and not self.tune:
            raise UserError("--trials needs something to search, such as --over=optim.lr=1e-4..1e-2:log.")
        check_metric(self.metric, self.config)
        self.config.check_lengths(self.lengths)

    def _check_points(self) -> None:
        sizes = {path: 2 if isinstance(axis, Range) else len(axis) for path, axis in self.over.items()}
        compared = max(1, len(self.variants)) * math.prod(n for path, n in sizes.items() if path not in self.tune)
        settings = max(self.trials, math.prod(sizes[path] for path in self.tune))
        if (runs := compared * (settings + self.seeds - 1 if self.trials else settings * self.seeds)) > MOST_RUNS:
            raise UserError(f"This sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}.")
        labels = [str(variant) for variant in self.all_variants()]
        if self.baseline and self.baseline not in labels:
            raise unknown("baseline", self.baseline, labels)
        seen: dict[Config, Point] = {}
        points = self.grid()
        for point in points:
            if (first := seen.setdefault(point.config, point)) is not point:
                raise UserError(f"These are one and the same run: {first}; {point}.")
        check_choice(points, self.metric or default_metric([point.config for point in points]))


def check_choice(points: Sequence[Point], metric: str) -> None:
    """Refuses to tune a setting that changes what `metric` is measured on."""
    by_variant: dict[Variant, list[Point]] = {}
    for point in points:
        by_variant.setdefault(point.variant, []).append(point)
    for candidates in by_variant.values():
        for path in candidates[0].tuned:
            check_tunable(path, [point.config for point in candidates], metric)


def check_metric(metric: str, config: Config) -> None:
    if metric and metric not in config.metrics:
        raise UserError(f"--metric must be one of {', '.join(config.metrics)} for task={config.task}; got {metric!r}.")


def swept_values(config: Config, paths: list[str]) -> dict[str, Any]:
    """None stands for a setting that this config's family lacks."""
    every = values(config)
    return {path: every.get(path) for path in paths}


def _name(variant: Variant, settings: Mapping[str, Any]) -> str:
    return f"{variant}, {describe(settings)}" if any(variant) else describe(settings)


def _crossed(axes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, chosen, strict=True)) for chosen in itertools.product(*axes.values()))
