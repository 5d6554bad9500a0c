import gc
import importlib.metadata
import os
from pathlib import Path

# Before JAX starts. Two devices make every test in this process exercise the sharded path.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
# The models here are so small that compiling them takes far longer than running them.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Its older code generator is twice as quick.
    os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"

import hypothesis
import pytest

import attnlab
from attnlab.host import collect_rarely
from tests import toys

collect_rarely()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")

SLOWEST = (
    "docs",
    "stale_sweeps",
    "directories",
    "positions",
    "sweep",
    "faults",
    "cluster",
    "tasks",
    "training",
    "resume",
    "kernels",
    "evaluation",
)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that the workers finish together."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_sessionfinish():
    gc.freeze()  # Or pytest collects gigabytes of compiled programs, several times, before it leaves.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ATTNLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("ATTNLAB_DATA"):
        pytest.skip("needs the corpora in ATTNLAB_DATA")
    return Path(os.environ["ATTNLAB_DATA"])


@pytest.fixture(scope="session")
def toy_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    train, valid = (
        toys.write_pairs(folder / "train", toys.pairs(90)),
        toys.write_pairs(folder / "valid", toys.pairs(11, 1)),
    )
    return attnlab.make_config("small", toys.SETTINGS | {"data.train": train, "data.valid": valid})


@pytest.fixture(scope="session")
def trained(toy_config, tmp_path_factory):
    """The directory of a run that has learnt the toy language. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained")
    changes = {
        "data": {"train": toys.write_pairs(folder / "all", toys.pairs(1500)), "valid": "", "holdout": 30},
        "train": {"steps": 300, "batch_tokens": 256, "log_every": 50, "eval_every": 100, "checkpoint_every": 100},
        "model.dropout": 0,
    }
    attnlab.train(attnlab.make_config(toy_config, changes), folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def text_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "counting.txt"
    path.write_text("one two three four five six\n" * 150)
    changes = {
        "data": {"train": str(path), "max_length": 16},
        "model": {"width": 32, "mlp_width": 48, "decoder_layers": 1, "position": "rope"},
        "train": {"steps": 150, "batch_tokens": 128},
    }
    return attnlab.make_config("lm_small", changes)
