"""A fine-tune starts as its parent ended, and by default does not wreck it."""

import json
import shutil

import pytest

import attnlab
from attnlab.sweep_files import make_sweep
from configs.errors import UserError
from tests.test_conversion import STORED


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    attnlab.import_model(STORED / "gpt2", workdir := tmp_path_factory.mktemp("gpt2"))
    return workdir


@pytest.fixture(scope="module")
def rope(text_config, tmp_path_factory):
    config = attnlab.make_config(text_config, {"data.max_length": 32, "train.steps": 60, "optim.name": "adamw"})
    attnlab.train(config, workdir := tmp_path_factory.mktemp("rope"))
    return workdir


def recipe(config):
    return config.optim.name, config.optim.lr


def first_validation(workdir):
    line = attnlab.load(workdir).directory.metrics("valid")[0]
    assert line["step"] == 0
    return line


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("adamw", 5e-5)),
        ({"optim.lr": 1e-4}, ("adamw", 1e-4)),
        ({"optim.name": "adam"}, ("adam", 5e-5)),
        ({"optim.name": "muon", "optim.lr": 0.01}, ("muon", 0.01)),
    ],
)
def test_imported_weights_get_a_gentle_recipe_unless_the_user_chose_one(gpt2, changes, expected):
    assert recipe(attnlab.make_config("lm_small", changes, init_from=gpt2)) == expected
    assert recipe(make_sweep("lm_small", changes, init_from=gpt2).config) == expected
    assert recipe(attnlab.make_config("lm_small", changes | {"train.init_from": str(gpt2)})) == expected


def test_a_studys_rates_lie_around_the_gentle_one(gpt2):
    assert make_sweep("positions_lm", init_from=gpt2).over["optim.lr"] == (2.5e-5, 5e-5, 1e-4)


def test_a_recipe_of_the_users_own_config_or_for_fine_tuning_stays(gpt2, tmp_path):
    own = attnlab.make_config("lm_small", {"optim.lr": 0.0003})
    assert recipe(attnlab.make_config(own, init_from=gpt2)) == ("muon", 0.0003)
    attnlab.import_model(STORED / "t5", tmp_path)
    assert recipe(attnlab.make_config("scitldr_t5", init_from=tmp_path)) == ("adamw", 5e-4)
    assert recipe(attnlab.make_config("base", init_from=tmp_path)) == ("adamw", 5e-5)


def test_a_trained_parent_passes_on_its_optimiser_and_its_longer_context(rope, tmp_path):
    parent = shutil.copytree(rope, tmp_path / "parent")
    stored = json.loads((parent / "config.json").read_text())
    stored["data"]["max_length"], stored["optim"]["lr"] = 1024, 0.001
    (parent / "config.json").write_text(json.dumps(stored))
    config = attnlab.make_config("lm_small", init_from=parent)
    assert (*recipe(config), config.data.max_length) == ("adamw", 0.001, 1024)
    assert attnlab.make_config("lm_small", {"data.max_length": 64}, init_from=parent).data.max_length == 64


def test_yarn_stretches_the_parents_length_and_step_0_is_validated(text_config, rope, tmp_path):
    yarn = "rope:extension=yarn:factor=8"
    changes = {"model.position": yarn, "data.max_length": 256, "train": {"steps": 1, "batch_tokens": 256}}
    attnlab.train(attnlab.make_config(text_config, changes, init_from=rope), tmp_path / "child")

    def parents_loss(position):
        return attnlab.load(rope, position=position).evaluate("valid", lengths=[256]).scores["lengths"]["256"]["loss"]

    assert first_validation(tmp_path / "child")["loss"] == pytest.approx(parents_loss(yarn), rel=1e-5)
    assert parents_loss(f"{yarn}:original_length=256") != pytest.approx(parents_loss(yarn), rel=1e-3)
    child = attnlab.load(tmp_path / "child")
    assert (child.steps, child.module.encodings()["decoder"].position.site.original_length) == ([1], 32)


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["entailment", "neutral", "contradiction"], ["Entailment", "neutral", "contradiction"]),
        pytest.param(["LABEL_0", "LABEL_1", "LABEL_2"], ["0", "1", "2"], marks=pytest.mark.thorough),
    ],
)
def test_an_imported_classifier_keeps_its_head_in_any_order_of_classes(tmp_path, classes, labels):
    source = shutil.copytree(STORED / "bert_classes", tmp_path / "source")
    settings = json.loads((source / "config.json").read_text()) | {"id2label": dict(enumerate(classes))}
    (source / "config.json").write_text(json.dumps(settings))
    attnlab.import_model(source, tmp_path / "parent")
    rows = "".join(f"{'the cat sat ' * (n % 5)}a{n},{labels[n % 3]}\n" for n in range(60))
    (tmp_path / "texts.csv").write_text(f"text,label\n{rows}")
    data = {"train": str(tmp_path / "texts.csv"), "valid": str(tmp_path / "texts.csv"), "max_length": 20}
    changes = {"data": data, "train": {"steps": 1, "batch_tokens": 64}}
    attnlab.train(attnlab.make_config("sst2_bert", changes, init_from=tmp_path / "parent"), tmp_path / "child")
    expected = attnlab.load(tmp_path / "parent").evaluate(tmp_path / "texts.csv").scores
    start = first_validation(tmp_path / "child")
    assert (start["loss"], start["accuracy"]) == pytest.approx((expected["loss"], expected["accuracy"]), rel=1e-5)


def test_a_counted_model_is_no_parent(text_config, tmp_path):
    attnlab.train(attnlab.make_config(text_config, {"model.family": "ngram"}), tmp_path)
    with pytest.raises(UserError, match="was counted"):
        attnlab.make_config("lm_small", init_from=tmp_path)
