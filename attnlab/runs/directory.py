"""The files of a run, checkpoints aside. docs/runs.md describes the format."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from attnlab.data.corpus import Corpus
from attnlab.data.vocabulary import Vocabulary, read_tokenizer
from attnlab.storage import read_json, write_json, write_text
from attnlab.user_code import STORED_NAME
from configs.errors import UserError
from configs.paths import from_dict, override
from configs.schema import Config

FORMAT_VERSION = 1
RUN_FILES = ("run.json", "config.json", "tokenizer.json", "metrics.jsonl", "valid.jsonl", "test.jsonl", STORED_NAME)
_LOCK = ".lock"

Metrics = dict[str, Any]


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Orbax accepts a relative path, then fails in its background save.
        self.path = Path(path).expanduser().resolve()

    @property
    def exists(self) -> bool:
        """run.json is written first and config.json last, so a run whose creation was cut short does not exist."""
        return (self.path / "run.json").is_file() and (self.path / "config.json").is_file()

    def check_ownership(self) -> None:
        """Refuses a directory that holds anything but a run, because training would overwrite it."""
        if (self.path / "run.json").is_file():
            self.manifest()
        elif self.path.exists() and (
            not self.path.is_dir() or {entry.name for entry in self.path.iterdir()} - {_LOCK, "run.json.partial"}
        ):
            raise UserError(f"{self.path} is neither an empty directory nor a run. Choose another --workdir.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another process is training in {self.path}.") from None
        with held:
            try:
                yield
            finally:
                if is_new and {entry.name for entry in self.path.iterdir()} == {_LOCK}:  # The launch was refused.
                    shutil.rmtree(self.path, ignore_errors=True)

    def create(self, config: Config, corpus: Corpus, facts: Mapping[str, Any]) -> None:
        """A user's own encoding is copied in, and config.json then names the copy."""
        vocabulary = corpus.vocabulary
        (self.path / "config.json").unlink(missing_ok=True)
        self.write_manifest(
            {
                "format_version": FORMAT_VERSION,
                **facts,
                "vocabulary": {"size": vocabulary.size, "start": vocabulary.start, "end": vocabulary.end},
                "data": corpus.facts | {"splits": list(corpus.examples)},
            }
        )
        write_text(self.path / "tokenizer.json", vocabulary.to_json())
        for split, examples in corpus.examples.items():
            write_text(self.path / f"{split}.jsonl", _json_lines(example._asdict() for example in examples))
        if config.model.position_file:
            (self.path / STORED_NAME).write_bytes(Path(config.model.position_file).expanduser().read_bytes())
        self.write_config(config)

    def write_config(self, config: Config) -> None:
        stored = override(config, {"model.position_file": config.model.position_file and STORED_NAME})
        write_json(self.path / "config.json", dataclasses.asdict(stored))

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        write_json(self.path / "run.json", manifest)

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

    def config(self) -> Config:
        self.manifest()
        return from_dict(self._read("config.json"))

    def vocabulary(self) -> Vocabulary:
        special = self.manifest()["vocabulary"]
        return Vocabulary(read_tokenizer(self.path / "tokenizer.json"), special["start"], special["end"])

    def examples(self, split: str) -> list[dict[str, Any]]:
        return self._read_lines(f"{split}.jsonl") if split in self.manifest()["data"]["splits"] else []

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
        """The earliest step with the best validation score."""
        allowed = None if among is None else set(among)
        lines = [line for line in self.metrics("valid") if allowed is None or line["step"] in allowed]
        sign = 1 if select_by == "loss" else -1
        return min(lines, key=lambda line: sign * line[select_by])["step"] if lines else None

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
