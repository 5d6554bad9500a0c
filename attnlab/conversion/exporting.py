"""From a run to a model that another program reads."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from attnlab.conversion.arpa import write_arpa
from attnlab.messages import say
from attnlab.runs.run import Run, load
from configs.errors import UserError, unknown

# Each refuses a run that its format cannot express.
FORMATS: dict[str, Callable[[Run, Path], None]] = {"arpa": write_arpa}


def export(workdir: str | os.PathLike[str], output: str | os.PathLike[str], *, to: str) -> None:
    """Writes the model in the format `to`. `output` appears only once it is whole, and never replaces anything."""
    path = Path(output).expanduser()
    if to not in FORMATS:
        raise unknown("format", to, FORMATS)
    if path.exists() or path.is_symlink():
        raise UserError(f"--output: {path} exists. Remove it, or choose another name.")
    if not path.parent.is_dir():
        raise UserError(f"--output: there is no directory {path.parent}.")
    run = load(workdir)
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.partial", dir=path.parent) as scratch:
        FORMATS[to](run, Path(scratch, path.name))
        Path(scratch, path.name).rename(path)
    say(f"Wrote {path}")
