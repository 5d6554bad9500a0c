"""What a launch writes to computation.json: which code it ran, and a sample of what that computes."""

from typing import Any

from attnlab.runs.inputs import data_sizes
from attnlab.storage import cached_json
from attnlab.training.launch import Launch
from attnlab.training.probe import probe, probe_compute
from configs.fields import Role
from configs.paths import values


def computation_of(launch: Launch) -> dict[str, Any]:
    """The whole record."""
    return {"code": launch.code, "imports": launch.imports, "files": data_sizes(launch.config)} | probed(launch)


def probed(launch: Launch) -> dict[str, Any]:
    """The launch's `probe`. It is cached, so the seeds of a setting share one."""
    config, corpus = launch.config, launch.corpus
    settings = values(config, Role.MEMBER, Role.COMPILE, Role.DATA) | {"seed": None}
    key = [launch.code, settings, corpus.facts, corpus.vocabulary.digest]
    return cached_json("probes", key, lambda: probe(launch.task(probe_compute(config)), corpus))
