import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnlab
from configs.data import DataConfig
from configs.errors import UserError
from configs.paths import to_dict, values
from configs.presets import PRESETS
from configs.schema import TranslationConfig


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_its_config_json(name, tmp_path):
    config = attnlab.make_config(name)
    (tmp_path / "config.json").write_text("\ufeff" + json.dumps(to_dict(config)), encoding="utf-8")
    assert attnlab.make_config(tmp_path / "config.json") == config


def test_numbers_are_numbers_by_every_route(tmp_path):
    (tmp_path / "a.json").write_text('{"optim": {"lr": 1e-4}, "train": {"steps": 1e4}}')
    (tmp_path / "a.py").write_text(
        "import attnlab\ndef get_config(): return attnlab.make_config('base', {'optim.lr': 1e-4, 'train.steps': 1e4})"
    )
    as_text = attnlab.make_config("base", {"optim.lr": "1e-4", "train.steps": "1e4"})
    for config in (as_text, attnlab.make_config(tmp_path / "a.json"), attnlab.make_config(tmp_path / "a.py")):
        assert (config.optim.lr, config.train.steps, type(config.train.steps)) == (0.0001, 10_000, int)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optim.learnig_rate": 0.1}, "optim.learnig_rate"),
        ({"model": {"widht": 8}}, "model.width"),
        ({"optim.lr": "nan"}, "optim.lr must be a finite number"),
        ({"train.steps": 1.5}, "train.steps must be a whole number"),
        ({"train.steps": True}, "train.steps must be a whole number"),
        ({"model.dropout": 1}, "model.dropout must be below 1"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"model.heads": 7}, "model.heads=7 does not divide"),
        ({"model.norm": "middle"}, "model.norm must be one of post, pre"),
        ({"model.tie_embeddings": "maybe"}, "true or false"),
        ({"model.family": "lstm"}, "model.family"),
        ({"task": "translaton"}, "Did you mean translation"),
        ({"model.kv_heads": 3}, "model.kv_heads=3 does not divide"),
        ({"task": "lm", "model.encoder_layers": 2}, "model.encoder_layers does not apply to task=lm"),
        ({"task": "lm", "model.family": "transformer"}, "task=lm needs model.family=decoder"),
        ({"task": "lm", "train.select_by": "bleu"}, "does not apply to task=lm"),
        ({"decode.max_tokens": 9}, "does not apply to task=translation"),
        ({"decode.top_k": 9}, "Set decode.temperature"),
        ({"decode.temperature": 1}, "decode.beam is 4"),
        ({"optim.weight_decay": 0.1}, "does not apply to adam"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        attnlab.make_config("base", changes)


def test_another_task_or_family_keeps_the_settings_that_apply():
    for changes in ({"task": "lm"}, {"model.family": "decoder"}):
        config = attnlab.make_config("small", changes)
        assert (config.model.family, config.model.width, hasattr(config.model, "encoder_layers")) == (
            "decoder",
            128,
            False,
        )


def test_a_dataclass_built_by_hand_is_checked_too():
    with pytest.raises(UserError, match=r"data\.vocab_size"):
        DataConfig(vocab_size=10)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"optim": {"learnig_rate": 0.1}}', r"c\.json.*optim\.learnig_rate"),
        ("c.json", "{", "not JSON"),
        ("c.py", "x = 1", "get_config"),
        ("c.py", "def get_config():\n    return missing", "line 2: NameError"),
        ("c.yaml", "", r"ends in \.py or \.json"),
    ],
)
def test_a_bad_config_file_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        attnlab.make_config(tmp_path / name)


@given(
    st.sampled_from(list(values(TranslationConfig()))),
    st.text() | st.floats() | st.integers() | st.none() | st.lists(st.none()),
)
def test_any_value_gives_a_config_or_a_message_that_names_the_setting(path, value):
    try:
        config = attnlab.make_config("base", {path: value})
    except UserError as error:
        assert path in str(error)
    else:
        assert type(values(config)[path]) is type(values(TranslationConfig())[path])
