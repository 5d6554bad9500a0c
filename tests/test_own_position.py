"""A user's own encoding, exactly as the manual writes it."""

import json
import re
import shutil

import pytest

import attnlab
from configs.errors import UserError
from configs.paths import values
from tests.processes import ROOT, command

[EXAMPLE] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-encoding.md").read_text(encoding="utf-8"), re.DOTALL)
# Leaves a trace whenever the file runs.
TRACE = "import os, pathlib\npathlib.Path(os.environ['TRACE']).touch()\n"


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACE", str(tmp_path / "ran"))
    return tmp_path / "ran"


@pytest.fixture(scope="module")
def settings(text_config):
    names = (
        "data.train",
        "data.max_length",
        "model.width",
        "model.mlp_width",
        "model.decoder_layers",
        "train.batch_tokens",
    )
    return {name: values(text_config)[name] for name in names} | {"train.steps": 4, "optim.decay_steps": 8}


@pytest.fixture(scope="module")
def moved_run(settings, tmp_path_factory):
    """Trained from a file that no longer exists, then moved."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "slopes.py").write_text(TRACE + EXAMPLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRACE", str(folder / "ran"))
        flags = [f"--config.{name}={value}" for name, value in settings.items()]
        command("train.py", "--config=slopes.py", "--workdir=run", *flags, cwd=folder)
    (folder / "slopes.py").unlink()
    return (folder / "run").rename(folder / "moved")


def test_the_manuals_example_is_short():
    assert len(EXAMPLE.splitlines()) < 30


def test_nothing_in_a_run_is_executed_without_trust(moved_run, trace, tmp_path):
    for attempt in (lambda: attnlab.load(moved_run), lambda: attnlab.make_config(moved_run / "config.json")):
        with pytest.raises(UserError, match=r"position\.py.*--trust_code"):
            attempt()
    assert "--trust_code" in command("predict.py", f"--workdir={moved_run}", status=2)[1]
    assert not trace.exists()


def test_with_trust_it_runs_from_the_run_directory(moved_run, trace):
    scores = json.loads(command("eval.py", f"--workdir={moved_run}", "--trust_code", "--json")[0])
    assert scores == json.loads((moved_run / "scores.json").read_text())["test"]
    run = attnlab.load(moved_run, trust_code=True, max_tokens=5)
    assert [len(text) for text in run.predict(["one"])] == [5]
    assert len(set(run.params["decoder"]["position_0"]["log_slopes"].tolist())) == 4
    assert trace.exists()


def test_resuming_allows_new_settings_and_comments_but_not_new_code(moved_run, settings, tmp_path):
    workdir, file = shutil.copytree(moved_run, tmp_path / "run"), tmp_path / "slopes.py"
    file.write_text(TRACE + EXAMPLE.replace("-jnp.exp", "-2 * jnp.exp"))
    with pytest.raises(UserError, match="stale: the model or its loss computes something else"):
        attnlab.train(attnlab.make_config(file, settings), workdir)
    file.write_text(
        "# A comment.\n"
        + TRACE
        + EXAMPLE.replace('{"model.position"', '{"train.log_every": 1, "model.position"')
        + "\n\nclass Unrelated(attnlab.Position):\n    pass\n"
    )
    attnlab.train(attnlab.make_config(file, settings), workdir)
    longer = attnlab.make_config(workdir / "config.json", {"train.steps": 6}, trust_code=True)
    assert attnlab.train(longer, workdir)["valid"]["step"] == 6


def test_a_run_that_does_not_use_the_class_needs_no_trust(settings, tmp_path):
    (tmp_path / "slopes.py").write_text(EXAMPLE)
    attnlab.train(attnlab.make_config(tmp_path / "slopes.py", settings | {"model.position": "none"}), tmp_path / "run")
    assert attnlab.load(tmp_path / "run").steps == [4]
    assert not (tmp_path / "run/position.py").exists()


def test_a_class_may_not_take_a_built_in_name(settings, tmp_path):
    (tmp_path / "mine.py").write_text(EXAMPLE.replace("LearnedSlopes", "Rope"))
    with pytest.raises(UserError, match="would hide the built-in encoding rope"):
        attnlab.train(attnlab.make_config(tmp_path / "mine.py", settings), tmp_path / "run")
