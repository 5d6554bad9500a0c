"""What a run was made with, so that it can be made again."""

import importlib.metadata
import json
import shutil
import subprocess
from typing import Any

import jax

from attnlab import source

_PACKAGES = {"attnlab", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tokenizers", "numpy", "sacrebleu"}
_SOURCE = ("attnlab/*.py", "model/*.py", "configs/*.py")


def provenance() -> dict[str, Any]:
    versions = source.versions(sorted(_PACKAGES))
    return {"versions": versions, "git": _git(), "devices": [device.device_kind for device in jax.devices()]}


def _git() -> dict[str, str | None]:
    """attnlab's own commit and uncommitted source changes, never those of a repository that it is installed inside."""
    root = source.ROOT
    if not (root / ".git").exists() or not shutil.which("git"):
        records = (found.read_text("direct_url.json") for found in importlib.metadata.distributions(name="attnlab"))
        origin = json.loads(next(records, None) or "{}")
        return {"commit": origin.get("vcs_info", {}).get("commit_id"), "changes": None}

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False).stdout

    new_files = git("ls-files", "-z", "--others", "--exclude-standard", "--", *_SOURCE).split("\0")[:-1]
    changes = [git("diff", "HEAD", "--", *_SOURCE), *(git("diff", "--no-index", "/dev/null", new) for new in new_files)]
    return {"commit": git("rev-parse", "--verify", "--quiet", "HEAD").strip() or None, "changes": "".join(changes)}
