"""A Hugging Face checkpoint: its files, its settings and its tensors, each of which must be accounted for."""

import fnmatch
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
import numpy as np
import safetensors

from configs.errors import UserError

_FILES = ["config.json", "preprocessor_config.json", "tokenizer.json", "model.safetensors*", "model-*-of-*.safetensors"]


class Imported(NamedTuple):
    settings: dict[str, Any]  # Of a config.
    params: dict[str, Any]
    facts: dict[str, Any]  # What the task would have found in its data.
    special: tuple[int, int, int] | None = None  # The start and end ids, and the rows of the token table.


class Checkpoint:
    def __init__(self, source: str) -> None:
        self.name, self.folder = source, _find(source)
        self.settings = self.json("config.json")
        self._tensors: dict[str, Any] = {}  # Those not yet taken, each with its file and its name there.
        self.ignored: list[str] = []

    @property
    def revision(self) -> str | None:
        """The commit that the Hub served."""
        return self.folder.name if self.folder.parent.name == "snapshots" else None

    @property
    def tokenizer_file(self) -> Path:
        if not (path := self.folder / "tokenizer.json").is_file():
            raise UserError(f"{self.name} has no tokenizer.json. A tokeniser's save_pretrained writes one.")
        return path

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

    def open_tensors(self, prefix: str) -> None:
        """Names lose `prefix`, which a model with a head puts before those of its body."""
        files = ["model.safetensors"]
        if (self.folder / "model.safetensors.index.json").is_file():
            files = sorted(
                {Path(each).name for each in self.json("model.safetensors.index.json")["weight_map"].values()}
            )
        for path in (self.folder / name for name in files):
            if not path.is_file():
                raise UserError(
                    f"{self.name} has no {path.name}. Pickled weights, such as pytorch_model.bin, are not read."
                )
            try:
                file = safetensors.safe_open(path, "numpy")
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged: {error}") from None
            for name in file.keys():  # noqa: SIM118
                modern = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
                self._tensors[modern.removeprefix(prefix)] = file, name

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str) -> np.ndarray:
        if name not in self._tensors:
            raise UserError(f"{self.name} has no weight {name}.")
        file, stored = self._tensors.pop(name)
        if (kind := file.get_slice(stored).get_dtype()) not in ("F16", "BF16", "F32", "F64"):
            raise UserError(f"{self.name} has {stored} as {kind}. Quantised weights are not supported.")
        return file.get_tensor(stored).astype(np.float32, copy=False)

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

    def classes(self, count: int) -> list[str]:
        self.require(self.settings, problem_type=(None, "single_label_classification"))
        if count < 2:
            raise UserError(f"{self.name} has one output, and so is a regression, which is not supported.")
        names = [self.settings.get("id2label", {}).get(str(id), f"LABEL_{id}") for id in range(count)]
        # ImageNet has a bird and a machine that are both called crane.
        return [f"{name} ({id})" if name in names[:id] else name for id, name in enumerate(names)]


def _find(source: str) -> Path:
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    if folder.exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        raise UserError(f"--source: {source} is neither a directory nor the name of a model on the Hugging Face Hub.")
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(source, allow_patterns=_FILES))
    except Exception as error:  # Its HTTP library's errors have no narrower base in common with its own.
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"--source: there is no directory {source}, and it cannot be downloaded: {cause}") from None
