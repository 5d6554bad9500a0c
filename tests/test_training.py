import errno
import json
import re
import struct
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib.image import imread
from tensorboardX.proto.event_pb2 import Event
from tokenizers import Tokenizer

import attnlab
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.tasks.base import Evaluation
from attnlab.tasks.translation import Translation
from attnlab.training.loop import Diverged
from configs.errors import UserError


def script_validation(monkeypatch, name, values):
    """Makes successive validations give `values` for one score."""
    evaluate, remaining = Translation.evaluate, list(values)

    def scripted(self, *arguments):
        scores, outputs = evaluate(self, *arguments)
        return Evaluation(scores | ({name: float(remaining.pop(0))} if remaining else {}), outputs)

    monkeypatch.setattr(Translation, "evaluate", scripted)


def test_the_toy_language_is_learnt(trained):
    scores = json.loads((trained / "scores.json").read_text())
    assert scores["test"]["exact_match"] >= 90
    assert attnlab.load(trained).predict(["two five one"]) == ["zwei fünf eins"]


def test_the_directory_describes_the_run(trained):
    run, manifest = attnlab.load(trained), json.loads((trained / "run.json").read_text())
    assert manifest["parameters"] == sum(x.size for x in jax.tree.leaves(run.params))
    assert manifest["versions"]["jax"] == jax.__version__
    assert sum(manifest["data"]["pairs"].values()) == 1500
    assert (
        Tokenizer.from_file(str(trained / "tokenizer.json")).encode("one").ids == run.vocabulary.encode(["one"])[0][:1]
    )
    lines = RunDirectory(trained).metrics("train")
    assert [line["step"] for line in lines] == [50, 100, 150, 200, 250, 300]
    assert all(line["lr"] > 0 and line["grad_norm"] > 0 and line["tokens_per_second"] > 0 for line in lines)
    assert imread(trained / "loss.png").std() > 0


def test_tensorboard_holds_the_same_losses(trained):
    [path] = (trained / "tensorboard").iterdir()
    records, logged = path.read_bytes(), {}
    while records:  # Each record is a length, a checksum, the event and a checksum.
        [length] = struct.unpack_from("<Q", records)
        event, records = Event.FromString(records[12 : 12 + length]), records[16 + length :]
        logged |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    for line in RunDirectory(trained).metrics():
        assert logged[f"{line['split']}/loss", line["step"]] == pytest.approx(line["loss"])


@pytest.mark.parametrize(("select_by", "values"), [("loss", [3, 1, 2, 4, 5]), ("bleu", [3, 9, 9, 2, 1])])
def test_the_best_and_the_latest_survive_a_restart(toy_config, tmp_path, monkeypatch, select_by, values):
    script_validation(monkeypatch, select_by, values)
    changes = {"eval_every": 1, "keep_checkpoints": 1, "select_by": select_by}
    for steps in (3, 5):
        config = attnlab.make_config(toy_config, {"train": changes | {"steps": steps}, "optim.decay_steps": 5})
        scores = attnlab.train(config, tmp_path)
    assert checkpoints.saved_steps(RunDirectory(tmp_path)) == [2, 5]
    assert (scores["valid"]["step"], attnlab.load(tmp_path, "last").steps) == (2, [5])


def test_early_stopping_holds_when_the_command_is_repeated(toy_config, tmp_path, monkeypatch):
    script_validation(monkeypatch, "loss", [3, 4, 1, 2, 2])
    for _ in range(2):
        scores = attnlab.train(attnlab.make_config(toy_config, {"train": {"eval_every": 1, "patience": 2}}), tmp_path)
        assert (scores["valid"]["step"], RunDirectory(tmp_path).metrics()[-1]["step"]) == (3, 5)


@pytest.mark.parametrize("checkpoint_every", [1, 5])
def test_divergence_names_the_step_and_keeps_the_last_good_state(toy_config, tmp_path, checkpoint_every):
    changes = {"optim": {"lr": 1e9, "warmup": 0}, "train.checkpoint_every": checkpoint_every}
    with pytest.raises(Diverged, match="not finite at step") as raised:
        attnlab.train(attnlab.make_config(toy_config, changes), tmp_path)
    run = attnlab.load(tmp_path, "last")
    assert run.steps == [int(re.search(r"step (\d+)", str(raised.value))[1]) - 1]
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(run.params))


def test_a_failed_final_save_fails_the_command_and_spares_the_earlier_checkpoints(
    toy_config, tmp_path, monkeypatch, capsys
):
    import orbax.checkpoint as ocp

    from attnlab.cli import train

    finalize = ocp.PyTreeCheckpointHandler.finalize

    def disk_full(self, directory):
        if "checkpoints/12" in str(Path(directory).resolve()):
            raise OSError(errno.ENOSPC, "No space left on device")
        finalize(self, directory)

    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "finalize", disk_full)
    monkeypatch.setattr(attnlab, "make_config", lambda *_, **__: toy_config, raising=False)
    monkeypatch.setattr("sys.argv", ["train", "--config=small", f"--workdir={tmp_path}"])
    with pytest.raises(SystemExit) as raised:
        train.main()
    assert raised.value.code == 1
    assert "No space left" in capsys.readouterr().err.splitlines()[-1]
    assert attnlab.load(tmp_path, "last").steps == [10]


def test_a_profile_names_the_parts_of_the_model_and_the_log_has_the_share_of_peak(toy_config, tmp_path, capsys):
    attnlab.train(toy_config, tmp_path, profile=True)
    log = capsys.readouterr().err
    assert re.search(r"\d%  (decoder|encoder)/\w+.*, backward", log) and re.search(r"\d+% of peak FLOP/s", log)
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))


def test_a_sentence_past_the_learned_table_is_refused_before_anything_is_written(toy_config, tmp_path):
    with pytest.raises(UserError, match=r"training pair has 7 tokens in its source, but .* only 6"):
        attnlab.train(attnlab.make_config(toy_config, {"model.position": "learned:length=6"}), tmp_path / "run")
    assert not list(tmp_path.glob("run/[!.]*"))


def test_averaging_takes_the_last_checkpoints_in_numerical_order(tmp_path):
    directory = RunDirectory(tmp_path)
    writer = checkpoints.CheckpointWriter(directory, keep=5, select_by="loss")
    for step, weight in {8: 1, 9: 2, 10: 6}.items():
        writer.save(step, weights={"embedding": {"embedding": np.full((2, 3), weight, np.float32)}})
    writer.close()
    for choice, steps, mean in [("average:3", [8, 9, 10], 3), ("average:2", [9, 10], 4), ("9", [9], 2)]:
        assert checkpoints.choose_steps(directory, choice) == steps
        assert (checkpoints.mean_weights(directory, steps)["embedding"]["embedding"] == mean).all()
    for choice in ("average:4", "average:0", "7", "bets"):
        with pytest.raises(UserError, match="N from 1 to 3, or one of the saved steps 8, 9, 10"):
            checkpoints.choose_steps(directory, choice)
