"""Imported models against what `transformers` gave, and exported ones in the programs that they are for."""

import functools
import json
import shutil
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

import attnlab
from attnlab.conversion.ctranslate2_model import write_ctranslate2
from benchmarks.imports import attnlab_outputs
from configs.errors import UserError
from tests import make_checkpoints, toys
from tests.processes import command

STORED = Path(__file__).parent / "checkpoints"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    @functools.cache
    def run_of(name):
        attnlab.import_model(STORED / name, workdir := tmp_path_factory.mktemp(name))
        return workdir

    return run_of


def logits_in(folder):
    with np.load(folder / "logits.npz") as arrays:
        return list(arrays.values())


@pytest.mark.parametrize("name", make_checkpoints.MODELS)
def test_an_imported_model_has_the_logits_and_greedy_outputs_of_transformers(imported, name):
    expected, inputs = (
        json.loads((STORED / name / "outputs.json").read_text()),
        make_checkpoints.inputs_of(STORED / name),
    )
    logits, outputs = attnlab_outputs(imported(name), inputs, expected["ids"], make_checkpoints.NEW_TOKENS)
    toys.assert_trees_close(logits, logits_in(STORED / name), atol=1e-4)
    assert outputs == expected["outputs"]


@pytest.mark.parametrize("name", make_checkpoints.MODELS)
def test_the_stored_answers_are_those_of_the_installed_transformers(name, tmp_path):
    pytest.importorskip("torch"), pytest.importorskip("transformers")
    make_checkpoints.write(tmp_path / name)
    toys.assert_trees_close(logits_in(tmp_path / name), logits_in(STORED / name), atol=1e-4)


def changed(name, folder, settings=None, tensors=lambda weights: weights):
    shutil.copytree(STORED / name, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | (settings or {})))
    weights = tensors(load_file(folder / "model.safetensors"))
    (folder / "model.safetensors").unlink()
    if weights:
        save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gpt2", {"settings": {"model_type": "llama"}}, "model_type='llama'"),
        ("gpt2", {"settings": {"scale_attn_by_inverse_layer_idx": True}}, "scale_attn_by_inverse_layer_idx=True"),
        ("gpt2", {"settings": {"activation_function": "mish"}}, "activation_function='mish'"),
        ("gpt2", {"settings": {"n_layer": 1}}, r"no place in this model: h\.1\.attn"),
        ("gpt2", {"settings": {"n_inner": 7}}, r"hidden/bias is \(7,\), but it is \(48,\)"),
        ("gpt2", {"tensors": lambda weights: None}, "Pickled weights"),
        ("bert", {"settings": {"position_embedding_type": "relative_key"}}, "position_embedding_type"),
        ("bert", {"tensors": lambda weights: weights | {"adapter": np.ones(1)}}, "no place in this model: adapter"),
        ("bert_classes", {"settings": {"architectures": ["BertForTokenClassification"]}}, "TokenClassification"),
        ("t5", {"settings": {"num_layers": 3}}, r"no weight encoder\.block\.2"),
        ("t5", {"tensors": lambda weights: jax.tree.map(np.int8, weights)}, "Quantised"),
        ("swin", {"settings": {"use_absolute_embeddings": True}}, "use_absolute_embeddings"),
        ("swin", {"settings": {"window_size": 3}}, "whole patches and windows"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name_and_leaves_nothing(tmp_path, name, change, message):
    with pytest.raises(UserError, match=message):
        attnlab.import_model(changed(name, tmp_path / "model", **change), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_bare_encoder_in_shards_of_bfloat16_can_only_be_fine_tuned(tmp_path):
    weights = load_file(changed("bert", folder := tmp_path / "model") / "model.safetensors")
    body = {
        name.removeprefix("bert."): x.astype(ml_dtypes.bfloat16) for name, x in weights.items() if "cls." not in name
    }
    shards = {name: f"model-{n % 2}-of-2.safetensors" for n, name in enumerate(body)}
    for shard in set(shards.values()):
        save_file({name: x for name, x in body.items() if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "model.safetensors").unlink()
    command("convert.py", f"--source={folder}", f"--workdir={tmp_path / 'run'}")
    run = attnlab.load(tmp_path / "run")
    table = body["embeddings.word_embeddings.weight"].astype(np.float32)
    np.testing.assert_array_equal(run.params["embedding"]["embedding"], table)
    with pytest.raises(UserError, match="no head"):
        run.predict(["a [MASK]"])
    with pytest.raises(UserError, match="holds a run"):
        attnlab.import_model(folder, tmp_path / "run")
    with pytest.raises(UserError, match="was imported"):
        attnlab.train(run.config, tmp_path / "run")


@pytest.mark.parametrize("name", ["trained", "t5_gated"])
def test_ctranslate2_gives_our_greedy_output(name, imported, trained, tmp_path):
    ctranslate2, workdir = pytest.importorskip("ctranslate2"), trained if name == "trained" else imported(name)
    texts = (
        [source for source, _ in toys.pairs(2, 5)] if name == "trained" else make_checkpoints.inputs_of(STORED / name)
    )
    attnlab.export(workdir, tmp_path / "ct2", to="ctranslate2")
    tokenizer, limit = Tokenizer.from_file(str(tmp_path / "ct2" / "tokenizer.json")), make_checkpoints.NEW_TOKENS
    sources = [tokenizer.encode(text, add_special_tokens=False).tokens for text in texts]
    translator, run = (
        ctranslate2.Translator(str(tmp_path / "ct2")),
        attnlab.load(workdir, beam=1, length_ratio=0, extra_length=limit),
    )
    results, ours = translator.translate_batch(sources, beam_size=1, max_decoding_length=limit), run.predict(texts)
    assert all(ours)
    assert [tokenizer.decoder.decode([t for t in each.hypotheses[0] if t != "[PAD]"]) for each in results] == ours
    theirs = [sum(each.log_probs) for each in translator.score_batch(sources, sources[::-1])]
    assert theirs == pytest.approx([each[0] for each in run.score(zip(texts, texts[::-1], strict=True))], abs=1e-3)


@pytest.mark.parametrize(
    "change", [{"position": "rope"}, {"kv_heads": 1}, {"embedding_size": 8}, {"family": "seq2seq"}]
)
def test_what_ctranslate2_cannot_express_is_refused(trained, tmp_path, change):
    run = attnlab.load(trained)
    run.task = type(run.task)(attnlab.make_config(run.config, {"model": change}), run.vocabulary, run.task.facts, None)
    with pytest.raises(UserError, match="cannot express model.{}={}".format(*next(iter(change.items())))):
        write_ctranslate2(run, tmp_path / "ct2")


def test_safetensors_holds_every_weight_and_a_refusal_writes_nothing(trained, tmp_path):
    attnlab.export(trained, tmp_path / "model.safetensors", to="safetensors", checkpoint=100)
    weights = flatten_dict(jax.device_get(attnlab.load(trained, 100).params), sep=".")
    toys.assert_trees_equal(load_file(tmp_path / "model.safetensors"), weights)
    with safe_open(tmp_path / "model.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["attnlab"])["config"]["model"]["width"] == 32
    with pytest.raises(UserError, match="only n-gram"):
        attnlab.export(trained, tmp_path / "model.arpa", to="arpa")
    assert [each.name for each in tmp_path.iterdir()] == ["model.safetensors"]
