import json
import subprocess
import sys

import pytest

import attnlab
from attnlab.messages import say
from configs.paths import flatten, values
from tests import toys
from tests.processes import ROOT, command
from tests.test_evaluation import ELEVEN


def test_flags_train_in_a_relative_directory_and_only_scores_go_to_standard_output(toy_config, tmp_path):
    settings = flatten(toys.SETTINGS) | {"data.train": toy_config.data.train, "data.valid": toy_config.data.valid}
    flags = [f"--config.{path}={value}" for path, value in settings.items()]
    out, err = command("train.py", "--config=small", "--workdir=runs/a", *flags, cwd=tmp_path)
    scores = json.loads((tmp_path / "runs/a/scores.json").read_text())["valid"]
    assert out.splitlines()[1].split()[:5] == ["valid", "12", "11", "54", f"{scores['loss']:.4f}"]
    assert scores["signature"] in out
    assert all(part in err for part in ("90 train, 11 valid", "tokens/s", "left", "reference  "))
    assert attnlab.make_config(tmp_path / "runs/a/config.json", {"optim.decay_steps": 0}) == toy_config
    assert "no test set" in command("eval.py", "--workdir=runs/a", cwd=tmp_path, status=2)[1]


def test_eval_on_one_device_and_windows_files_equals_the_api_on_two(trained, tmp_path):
    data = toys.write_pairs(tmp_path / "test", ELEVEN)
    for path in list(tmp_path.iterdir()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    flags = [f"--data={data}", "--json", f"--output={tmp_path}/hyp", "--checkpoint=average:2", "--config.decode.beam=3"]
    scores = json.loads(command("eval.py", f"--workdir={trained}", *flags, devices=1)[0])
    expected, outputs = attnlab.load(trained, "average:2", beam=3).evaluate(ELEVEN)
    assert scores["averaged_steps"] == [200, 300]
    toys.assert_same_scores(scores, expected)
    assert (tmp_path / "hyp").read_text(encoding="utf-8").splitlines() == outputs


def test_eval_never_writes_over_its_references(trained, tmp_path):
    data = toys.write_pairs(tmp_path / "test", ELEVEN)
    _, err = command("eval.py", f"--workdir={trained}", f"--data={data}", f"--output={tmp_path}/test.de", status=2)
    assert "would overwrite" in err


def test_predict_writes_one_line_for_each_line_read(trained):
    text = "\ufeffone five\r\n\n  \ntwo\u2028six\rsix\x85\nthree four"
    lines = command("predict.py", f"--workdir={trained}", "--beam=1", stdin=text.encode())[0].split("\n")
    assert lines[:3] + lines[4:] == ["eins fünf", "", "", "drei vier", ""]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["train.py", "--config=small", "--config.model.widht=8"], "config.model.width"),
        (["train.py", "--config=smal"], "Did you mean small"),
        (["train.py", "--config=small", "--config.optim.lr=fast"], "optim.lr"),
        (["train.py", "--config=small", "--config.model.tie_embeddings", "false"], "Unexpected argument 'false'"),
        (["train.py", "--config=quickstart", "--config.model.position=rotary"], "rotary"),
        (["train.py", "--config=small"], "data.train"),
        (["train.py"], "--config is required"),
        (["predict.py", "--beam=0"], "decode.beam"),
        (["eval.py"], "not a run directory"),
    ],
)
def test_a_mistake_gets_status_2_and_one_line_and_leaves_nothing(arguments, named, tmp_path):
    out, err = command(*arguments, f"--workdir={tmp_path}/run", status=2)
    assert (out, err.count("\n"), named in err) == ("", 1, True), err
    assert not list(tmp_path.iterdir())


def test_help_explains_every_setting_without_loading_jax():
    arguments = [sys.executable, "-X", "importtime", ROOT / "train.py", "--config=small", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert all(f"--config.{path}" in done.stdout for path in values(attnlab.make_config("small")))
    assert "--config.model.width=128\n      d_model" in done.stdout
    assert "absl" in done.stderr and "jax" not in done.stderr


def test_a_users_own_model_py_is_named_when_it_hides_ours(tmp_path):
    (tmp_path / "model.py").touch()
    code = f"import sys; sys.path.append({str(ROOT)!r}); import attnlab; attnlab.load"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert "model.py hides attnlab's own" in done.stderr


def test_users_text_stays_text_in_the_terminal(capsys):
    say("[bold]:smile:[/x] \x1b[2J")
    assert capsys.readouterr().err == "[bold]:smile:[/x] \\x1b[2J\n"
