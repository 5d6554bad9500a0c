"""The files of a run, checkpoints aside. docs/runs.md describes the format."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from attnlab.data.corpus import Corpus
from attnlab.data.vocabulary import Vocabulary, read_tokenizer
from attnlab.storage import is_unused, locked, read_json, user_path, write_bytes, write_json, write_text
from attnlab.user_code import STORED_NAME, require_trust
from configs.errors import UserError
from configs.metrics import METRICS
from configs.paths import from_dict, to_dict, with_own_code
from configs.schema import Config
from configs.training import TrainConfig

FORMAT_VERSION = 1
# All that training writes there. A user may keep other files beside them.
HELD_BY_A_RUN = (
    *("run.json", "config.json", "computation.json", "tokenizer.json", STORED_NAME, ".lock"),
    *("valid.jsonl", "valid.npy", "test.jsonl", "test.npy"),
    *("metrics.jsonl", "scores.json", "loss.png", "tensorboard", "checkpoints"),
)

Metrics = dict[str, Any]


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Orbax accepts a relative path, then fails in its background save.
        self.path = user_path(path).resolve()

    @property
    def exists(self) -> bool:
        """run.json is written first and config.json last, so a run whose creation was cut short does not exist."""
        return (self.path / "run.json").is_file() and (self.path / "config.json").is_file()

    def check_ownership(self) -> None:
        """Refuses a directory that holds anything but a run, because training would overwrite it."""
        if (self.path / "run.json").is_file():
            self.manifest()
        elif not is_unused(self.path, "run.json"):
            raise UserError(f"{self.path} is neither an empty directory nor a run. Choose another --workdir.")

    def locked(self, wait: float = 0) -> contextlib.AbstractContextManager[None]:
        return locked(self.path, wait)

    def create(self, config: Config, corpus: Corpus, facts: Mapping[str, Any]) -> None:
        """Starts a run, in place of any that never trained. `facts` go into run.json."""
        vocabulary = corpus.vocabulary
        for name in ("config.json", "computation.json", "metrics.jsonl"):
            (self.path / name).unlink(missing_ok=True)
        write_json(
            self.path / "run.json",
            {
                "format_version": FORMAT_VERSION,
                **facts,
                "vocabulary": {"size": vocabulary.size, "start": vocabulary.start, "end": vocabulary.end},
                "data": corpus.facts | {"splits": list(corpus.examples)},
            },
        )
        write_text(self.path / "tokenizer.json", vocabulary.to_json())
        for split, examples in corpus.examples.items():
            self._write_examples(split, [example._asdict() for example in examples])
        self.write_config(config)

    def write_config(self, config: Config) -> None:
        """A user's own encoding is copied in, and config.json then names the copy."""
        if config.model.own_code:
            write_bytes(self.path / STORED_NAME, user_path(config.model.own_code).read_bytes())
        stored = with_own_code(config, config.model.own_code and STORED_NAME)
        write_json(self.path / "config.json", to_dict(stored))

    def update_manifest(self, **entries: Any) -> None:
        write_json(self.path / "run.json", self.manifest() | entries)

    def manifest(self) -> dict[str, Any]:
        manifest = self._read("run.json")
        if not isinstance(manifest.get("format_version"), int):
            raise UserError(f"{self.path / 'run.json'} was not written by attnlab.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format {manifest['format_version']}, and this attnlab reads up to {FORMAT_VERSION}. "
                "Upgrade attnlab."
            )
        return manifest

    def fingerprints(self) -> dict[str, str]:
        """A digest of what each file held, by the setting that names it."""
        recorded = self.manifest()["data"]["fingerprints"]
        # attnlab 0.3 also listed the text of the user's code. What that code computes is what counts.
        return {path: value for path, value in recorded.items() if path != "model.position_file"}

    def computation(self) -> dict[str, Any]:
        """See `attnlab.runs.computation`. It is empty for an imported run, and for one from attnlab 0.3 or before."""
        return self._read("computation.json") if (self.path / "computation.json").is_file() else {}

    def write_computation(self, record: Mapping[str, Any]) -> None:
        write_text(self.path / "computation.json", json.dumps(record) + "\n")

    def config(self) -> Config:
        self.manifest()
        return from_dict(self._read("config.json"))

    def usable_config(self, trust_code: bool) -> Config:
        """The config, naming the run's copy of any encoding of its own, which is code that must be trusted."""
        config = self.config()
        if not config.model.own_code:
            return config
        require_trust(self.path / STORED_NAME, trust_code)
        return with_own_code(config, str(self.path / STORED_NAME))

    def vocabulary(self) -> Vocabulary:
        special = self.manifest()["vocabulary"]
        return Vocabulary(
            read_tokenizer(self.path / "tokenizer.json"), special["start"], special["end"], special["size"]
        )

    def examples(self, split: str) -> list[dict[str, Any]]:
        data = self.manifest()["data"]
        if split not in data["splits"]:
            return []
        records = self._read_lines(f"{split}.jsonl")
        if not self._is_whole(split, records, data):
            raise UserError(f"{self.path / f'{split}.jsonl'} is damaged: it is not as long as run.json says.")
        if "rows" not in records[0]:
            return records
        try:
            arrays = np.asarray(np.load(self.path / f"{split}.npy", mmap_mode="r"))
        except (OSError, ValueError) as error:
            raise UserError(f"{self.path / f'{split}.npy'} is damaged: {error}") from None
        return [{"source": arrays[slice(*record.pop("rows"))]} | record for record in records]

    def metrics(self, split: str | None = None) -> list[Metrics]:
        lines = self._read_lines("metrics.jsonl") if (self.path / "metrics.jsonl").exists() else []
        return [line for line in lines if split in (None, line["split"])]

    def append_metrics(self, line: Metrics) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8", newline="\n") as file:
            file.write(_json_lines([line]))

    def forget_metrics_after(self, step: int) -> None:
        """Those steps are about to be trained again."""
        write_text(self.path / "metrics.jsonl", _json_lines(line for line in self.metrics() if line["step"] <= step))

    def best_step(self, select_by: str, among: Iterable[int] | None = None) -> int | None:
        """The earliest step with the best validation score. A fine-tune's step 0 is its parent, and does not count."""
        allowed = None if among is None else set(among)
        lines = [
            line for line in self.metrics("valid") if line["step"] and (allowed is None or line["step"] in allowed)
        ]
        return max(lines, key=lambda line: METRICS[select_by].sign * line[select_by])["step"] if lines else None

    def is_out_of_patience(self, train: TrainConfig) -> bool:
        best = self.best_step(train.select_by) or 0
        return 0 < train.patience <= sum(line["step"] > best for line in self.metrics("valid"))

    def scores(self) -> dict[str, Metrics] | None:
        """The final scores, if the run has finished."""
        if not (self.exists and (self.path / "scores.json").is_file()):
            return None
        train = self.config().train
        at_end = any(line["step"] == train.steps for line in self.metrics("valid"))
        return self._read("scores.json") if at_end or self.is_out_of_patience(train) else None

    def write_scores(self, scores: Mapping[str, Metrics]) -> None:
        write_json(self.path / "scores.json", scores)

    def forget_scores(self) -> None:
        (self.path / "scores.json").unlink(missing_ok=True)

    def _write_examples(self, split: str, records: list[dict[str, Any]]) -> None:
        """Sources that are arrays go end to end into one beside the lines, each of which says which rows are its."""
        if isinstance(like := records[0].get("source"), np.ndarray):
            ends = np.cumsum([len(record["source"]) for record in records]).tolist()
            with (self.path / f"{split}.npy").open("wb") as file:
                header = {"descr": like.dtype.str, "fortran_order": False, "shape": (ends[-1], *like.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
                for record, rows in zip(records, itertools.pairwise([0, *ends]), strict=True):
                    file.write(record.pop("source").tobytes())
                    record["rows"] = rows
        write_text(self.path / f"{split}.jsonl", _json_lines(records))

    @staticmethod
    def _is_whole(split: str, records: list[dict[str, Any]], data: Mapping[str, Any]) -> bool:
        """A language model's sets are measured in characters, and the others in examples."""
        if "characters" in data:
            return sum(len(record["text"]) for record in records) == data["characters"][split]
        return len(records) == (data.get("pairs") or data["examples"])[split]

    def _read(self, name: str) -> dict[str, Any]:
        try:
            value = read_json(self.path / name)
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(f"{self.path} is not a run directory: it has no {name}.") from None
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged: {error}") from None
        if not isinstance(value, dict):
            raise UserError(f"{self.path / name} was not written by attnlab.")
        return value

    def _read_lines(self, name: str) -> list[Any]:
        # What follows the last line end is being written, or was when its run was killed.
        try:
            return [json.loads(line) for line in (self.path / name).read_bytes().split(b"\n")[:-1]]
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged: {error}") from None


def _json_lines(records: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
