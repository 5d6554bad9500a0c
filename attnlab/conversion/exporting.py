"""From a run to a model that another program reads."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict

from attnlab.conversion.arpa import write_arpa
from attnlab.conversion.ctranslate2_model import write_ctranslate2
from attnlab.messages import say
from attnlab.runs.run import Run, load
from attnlab.storage import user_path
from configs.errors import UserError, unknown
from configs.paths import to_dict


def write_safetensors(run: Run, path: Path) -> None:
    """Each weight under its path in `run.params`, joined by dots. The metadata holds the config and the tokeniser."""
    tensors = jax.tree.map(np.ascontiguousarray, flatten_dict(jax.device_get(run.params), sep="."))
    vocabulary, stored = run.vocabulary, to_dict(run.directory.config())
    described = {"config": stored, "start": vocabulary.start, "end": vocabulary.end, "classes": run.task.classes}
    safetensors.numpy.save_file(tensors, path, {"attnlab": json.dumps(described), "tokenizer": vocabulary.to_json()})


# Each refuses a run that its format cannot express.
FORMATS: dict[str, Callable[[Run, Path], None]] = {
    "safetensors": write_safetensors,
    "ctranslate2": write_ctranslate2,
    "arpa": write_arpa,
}


def export(
    workdir: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    to: str,
    checkpoint: str | int = "final",
    trust_code: bool = False,
) -> None:
    """Writes the model in the format `to`. `output` appears only once it is whole, and never replaces anything."""
    path = user_path(output)
    if to not in FORMATS:
        raise unknown("format", to, FORMATS)
    if path.exists() or path.is_symlink():
        raise UserError(f"--output: {path} exists. Remove it, or choose another name.")
    if not path.parent.is_dir():
        raise UserError(f"--output: there is no directory {path.parent}.")
    run = load(workdir, checkpoint, trust_code=trust_code)
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.partial", dir=path.parent) as scratch:
        FORMATS[to](run, Path(scratch, path.name))
        Path(scratch, path.name).rename(path)
    say(f"Wrote {path}")
