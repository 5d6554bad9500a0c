"""A Hugging Face checkpoint: its files, its settings and its tensors, each of which must be accounted for."""

import fnmatch
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
import numpy as np
import safetensors

from attnlab.storage import user_path
from configs.errors import UserError

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
# All small. Weights are downloaded only once nothing in these has been refused.
_DESCRIPTIONS = [
    "config.json",
    "adapter_config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    _SHARD_INDEX,
]


class Checkpoint:
    """A model in a directory, or of that name on the Hub. Nothing large is fetched or read before `open_tensors`.

    Args:
        source: The directory or the name.
        workdir: Where it is imported to. That is never the source, even if both are called gpt2.
    """

    def __init__(self, source: str, workdir: Path) -> None:
        self.name = source
        local = user_path(source)
        self._is_local = local.is_dir() and local.resolve() != workdir
        if not self._is_local and (local.is_file() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source)):
            raise UserError(
                f"--source: {source} is neither a directory nor the name of a model on the Hugging Face Hub."
            )
        self.folder = local if self._is_local else _download(source, _DESCRIPTIONS)
        self.settings = self.json("config.json")
        self._tensors: dict[str, Any] = {}  # Those not yet taken, each with its file and its name there.
        self.ignored: list[str] = []

    @property
    def revision(self) -> str | None:
        """The commit that the Hub served."""
        return self.folder.name if self.folder.parent.name == "snapshots" else None

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def optional_json(self, name: str) -> dict[str, Any]:
        return self.json(name) if self.has(name) else {}

    def json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            raise UserError(f"{self.name} has no {name}.") from None
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.folder / name} is not a JSON object: {error}") from None

    def require(self, settings: Mapping[str, Any], **supported: Any) -> None:
        """Each may be absent, or have the one value that is supported, or any in a tuple."""
        for name, values in supported.items():
            values = values if isinstance(values, tuple) else (values,)
            if settings.get(name, values[0]) not in values:
                raise UserError(
                    f"{self.name} has {name}={settings[name]!r}. Only {' or '.join(map(repr, values))} is supported."
                )

    def refuse_heads(self, *endings: str) -> None:
        """Refuses a model whose class in `transformers` has one of these `endings`."""
        for name in self.settings.get("architectures") or ():
            if name.endswith(endings):
                raise UserError(f"{self.name} is a {name}, which is not supported.")

    def open_tensors(self, prefix: str) -> None:
        """Fetches the weights. Names lose `prefix`, which a model with a head puts before those of its body."""
        for path in self._weight_files():
            try:
                file = safetensors.safe_open(path, "numpy")
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged: {error}") from None
            for name in file.keys():  # noqa: SIM118
                modern = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
                self._tensors[modern.removeprefix(prefix)] = file, name

    def _weight_files(self) -> list[Path]:
        """As in `transformers`, a single file goes before an index, which an earlier save may have left behind."""
        self._fetch([_WEIGHTS])
        if self.has(_WEIGHTS):
            return [self.folder / _WEIGHTS]
        if not self.has(_SHARD_INDEX):
            raise UserError(f"{self.name} has no {_WEIGHTS}. Pickled weights, such as pytorch_model.bin, are not read.")
        if not isinstance(weight_map := self.json(_SHARD_INDEX).get("weight_map"), dict):
            raise UserError(f"{self.folder / _SHARD_INDEX} has no weight_map.")
        shards = sorted({Path(name).name for name in weight_map.values()})
        self._fetch(shards)
        if missing := [name for name in shards if not self.has(name)]:
            raise UserError(f"{self.name} has no {missing[0]}, which its {_SHARD_INDEX} names.")
        return [self.folder / name for name in shards]

    def _fetch(self, names: list[str]) -> None:
        if not self._is_local:
            _download(self.name, names, self.revision)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str) -> np.ndarray:
        if name not in self._tensors:
            raise UserError(f"{self.name} has no weight {name}.")
        file, stored = self._tensors.pop(name)
        if (kind := file.get_slice(stored).get_dtype()) not in ("F16", "BF16", "F32", "F64"):
            raise UserError(f"{self.name} has {stored} as {kind}. Quantised weights are not supported.")
        return file.get_tensor(stored).astype(np.float32, copy=False)

    def take_tied(self, *names: str) -> np.ndarray:
        """The first of `names` that is there. A file may hold tied tensors under any one of their names."""
        return self.take(next((name for name in names if name in self), names[0]))

    def linear(self, name: str, bias: bool = True, scale: float = 1) -> dict[str, np.ndarray]:
        kernel = np.ascontiguousarray(self.take(f"{name}.weight").T * np.float32(scale))
        return {"kernel": kernel, "bias": self.take(f"{name}.bias") if bias else np.zeros_like(kernel[0])}

    def norm(self, name: str, bias: bool = True) -> dict[str, np.ndarray]:
        return {"scale": self.take(f"{name}.weight")} | ({"bias": self.take(f"{name}.bias")} if bias else {})

    def differing(self, name: str, tied: np.ndarray) -> np.ndarray | None:
        """A tensor that is usually a copy of another, if it is there and is not."""
        return own if name in self and not np.array_equal(own := self.take(name), tied) else None

    def ignore(self, *patterns: str) -> None:
        """Tensors that the model computes for itself, or that `transformers` does not use either."""
        self.ignored += [name for name in self._tensors if any(fnmatch.fnmatchcase(name, each) for each in patterns)]

    def require_all_taken(self) -> None:
        if left := sorted(self._tensors.keys() - self.ignored):
            more = f" and {len(left) - 5} more" if len(left) > 5 else ""
            raise UserError(f"{self.name} has weights with no place in this model: {', '.join(left[:5])}{more}.")

    def activation(self, setting: str, default: str) -> str:
        names = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
        self.require(self.settings, **{setting: tuple(names)})
        return names[self.settings.get(setting, default)]

    def check_classes(self, count: int) -> None:
        """Refuses a head of `count` outputs that does not pick one class."""
        self.require(self.settings, problem_type=(None, "single_label_classification"))
        if count < 2:
            raise UserError(f"{self.name} has one output, and so is a regression, which is not supported.")

    def check_declared_classes(self) -> None:
        """The same, by what config.json says of a classifier."""
        if any(name.endswith("Classification") for name in self.settings.get("architectures") or ()):
            self.check_classes(len(self.settings.get("id2label") or ()) or self.settings.get("num_labels", 2))

    def classes(self, count: int) -> list[str]:
        self.check_classes(count)
        names = [self.settings.get("id2label", {}).get(str(id), f"LABEL_{id}") for id in range(count)]
        # ImageNet has a bird and a machine that are both called crane.
        return [f"{name} ({id})" if name in names[:id] else name for id, name in enumerate(names)]


def _download(source: str, names: list[str], revision: str | None = None) -> Path:
    """The folder in the Hub's cache, with those of the named files that the model has."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(source, revision=revision, allow_patterns=names))
    except Exception as error:  # Its HTTP library's errors have no narrower base in common with its own.
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"--source: there is no directory {source}, and it cannot be downloaded: {cause}") from None
