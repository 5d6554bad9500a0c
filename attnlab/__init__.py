"""The Python API. Names are imported on first use, so that `--help` loads no JAX.

config = attnlab.make_config("small", {"data.train": "train.en,train.de"})
attnlab.train(config, "runs/small")
attnlab.load("runs/small").predict(["a dog runs ."])
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attnlab.cluster import join_cluster as join_cluster
    from attnlab.config_files import make_config as make_config
    from attnlab.conversion.exporting import export as export
    from attnlab.conversion.importing import import_model as import_model
    from attnlab.experiments.existing import report as report
    from attnlab.experiments.single import train as train
    from attnlab.experiments.sweeping import sweep as sweep
    from attnlab.plots.attention import draw_attention as draw_attention
    from attnlab.plots.positions import draw_positions as draw_positions
    from attnlab.runs.ensemble import ensemble as ensemble
    from attnlab.runs.run import Run as Run
    from attnlab.runs.run import load as load
    from configs.errors import UserError as UserError
    from model.positions.base import Position as Position
    from model.sequences import Sequences as Sequences

_HOMES = {
    "Position": "model.positions.base",
    "Run": "attnlab.runs.run",
    "Sequences": "model.sequences",
    "UserError": "configs.errors",
    "draw_attention": "attnlab.plots.attention",
    "draw_positions": "attnlab.plots.positions",
    "ensemble": "attnlab.runs.ensemble",
    "export": "attnlab.conversion.exporting",
    "import_model": "attnlab.conversion.importing",
    "join_cluster": "attnlab.cluster",
    "load": "attnlab.runs.run",
    "make_config": "attnlab.config_files",
    "report": "attnlab.experiments.existing",
    "sweep": "attnlab.experiments.sweeping",
    "train": "attnlab.experiments.single",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("attnlab.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'attnlab' has no attribute {name!r}")
    # These two install as top-level packages, under names that users give their own files.
    for package in ("model", "configs"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and Path(spec.origin).resolve().parents[1] != Path(__file__).resolve().parents[1]:
            raise ImportError(f"{spec.origin} hides attnlab's own `{package}` package. Rename it, or run `python -P`.")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
