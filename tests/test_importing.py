"""What a checkpoint says beside its weights: tokeniser files, generation settings, shards and tied tables.

The expected tokens and outputs are those of `transformers` 5.
"""

import fnmatch
import json
import shutil

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import attnlab
from attnlab.conversion.architectures import ARCHITECTURES
from attnlab.conversion.checkpoint import Checkpoint
from configs.errors import UserError
from tests import toys
from tests.test_conversion import STORED, changed, logits_in

BERT_WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "paris", "Paris", "cafe", "café", "北", "京", "北京", "[x]"]


def with_files(name, folder, **files):
    """A stored checkpoint, with these entries in the JSON files of these names."""
    shutil.copytree(STORED / name, folder)
    for stem, entries in files.items():
        path = folder / f"{stem}.json"
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | entries))
    return folder


def described(folder):
    checkpoint = Checkpoint(str(folder), folder / "run")
    return ARCHITECTURES[checkpoint.settings["model_type"]].describe(checkpoint)


def tokens(vocabulary, text):
    return list(map(vocabulary.tokenizer.id_to_token, vocabulary.encode([text], end=False)[0]))


def lower_casing_bert(folder, **files):
    tokenizer = Tokenizer(models.WordPiece({word: id for id, word in enumerate(BERT_WORDS)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(with_files("bert", folder, **files) / "tokenizer.json"))
    return folder


@pytest.mark.parametrize(
    ("files", "text", "expected"),
    [
        ({}, "Paris café 北京", "paris cafe 北 京"),
        ({"tokenizer_config": {"do_lower_case": False}}, "Paris café", "Paris café"),
        ({"tokenizer_config": {"strip_accents": False, "tokenize_chinese_chars": False}}, "Café 北京", "café 北京"),
        ({}, "paris [SEP] paris", "paris [SEP] paris"),
        ({"tokenizer_config": {"split_special_tokens": True}}, "[SEP]", "[UNK] [UNK] [UNK]"),
        ({"added_tokens": {"<e>": 13}}, "paris<e>", "paris <e>"),
        ({"tokenizer_config": {"added_tokens_decoder": {"13": {"content": "<e>", "special": True}}}}, "<e>", "<e>"),
        ({"special_tokens_map": {"additional_special_tokens": ["[x]", "<new>"]}}, "[x]<new>", "[x] <new>"),
    ],
)
def test_berts_tokeniser_follows_all_of_its_files(tmp_path, files, text, expected):
    vocabulary = described(lower_casing_bert(tmp_path / "model", **files)).vocabulary
    assert tokens(vocabulary, text) == expected.split()
    assert (vocabulary.start, vocabulary.end) == (2, 3)


def test_a_run_keeps_the_tokeniser_that_a_bare_vocabulary_file_makes(tmp_path):
    folder = with_files("bert", tmp_path / "model", tokenizer_config={"do_lower_case": False})
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(BERT_WORDS), encoding="utf-8")
    attnlab.import_model(folder, tmp_path / "run")
    assert attnlab.load(tmp_path / "run").tokenize(["Paris paris"]) == [["Paris", "paris"]]


def test_files_that_disagree_on_an_id_are_refused(tmp_path):
    with pytest.raises(UserError, match="disagree on the id of the token '<e>'"):
        described(lower_casing_bert(tmp_path / "model", added_tokens={"<e>": 20}))


def test_gpt2s_tokeniser_follows_its_config_and_reads_its_end_token(tmp_path):
    given = {"add_prefix_space": True, "add_bos_token": True}
    folder = with_files("gpt2", tmp_path / "model", tokenizer_config=given)
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps({"a": 0, "<|endoftext|>": 1, "Ġ": 2, "Ġa": 3}))
    (folder / "merges.txt").write_text("Ġ a\n", encoding="utf-8")
    attnlab.import_model(folder, tmp_path / "run")
    run = attnlab.load(tmp_path / "run")
    assert run.task.forward_pass("a<|endoftext|>a", [0]).target == [1, 3, 1, 3, 0]


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        (
            "t5",
            {"generation_config": {"num_beams": 3, "max_length": 9, "min_length": 4}},
            {"beam": 3, "normalization": "length", "length_penalty": 1, "extra_length": 8, "min_length": 3},
        ),
        ("t5", {"config": {"num_beams": 2, "max_length": 20}}, {"beam": 2, "extra_length": None}),
        ("t5", {"config": {"num_beams": 2}, "generation_config": {"top_k": 3}}, {"beam": 1, "top_k": None}),
        (
            "gpt2",
            {"generation_config": {"do_sample": True, "top_p": 0.9, "max_new_tokens": 6}},
            {"temperature": 1, "top_k": 50, "top_p": 0.9, "max_tokens": 6},
        ),
    ],
)
def test_a_model_generates_as_its_files_say(tmp_path, name, files, expected):
    decode = described(with_files(name, tmp_path / "model", **files)).settings["decode"]
    assert {setting: decode.get(setting) for setting in expected} == expected


@pytest.mark.parametrize(
    ("refused", "mended"), [({"no_repeat_ngram_size": 3}, {}), ({"eos_token_id": [1, 2]}, {"eos_token_id": [2]})]
)
def test_generation_that_we_cannot_do_is_refused_and_the_advice_works(tmp_path, refused, mended):
    folder = with_files("gpt2", tmp_path / "model", generation_config=refused)
    with pytest.raises(UserError, match=f"{next(iter(refused))}=.* in its generation_config.json"):
        described(folder)
    (folder / "generation_config.json").write_text(json.dumps(mended))
    assert described(folder).vocabulary.end == mended.get("eos_token_id", [1])[0]


def test_a_stale_shard_index_is_passed_over_and_a_missing_shard_is_named(tmp_path):
    index = {"weight_map": {"transformer.wte.weight": "model-00001-of-00002.safetensors"}}
    folder = with_files("gpt2", tmp_path / "model", **{"model.safetensors.index": index})
    attnlab.import_model(folder, tmp_path / "run")
    table = load_file(folder / "model.safetensors")["transformer.wte.weight"]
    np.testing.assert_array_equal(attnlab.load(tmp_path / "run").params["embedding"]["embedding"], table)
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"no model-00001-of-00002\.safetensors, which its .* names"):
        attnlab.import_model(folder, tmp_path / "other")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folder `served` under any name. Gives the folder that it downloads to."""
    snapshot = tmp_path / "snapshots" / "commit"
    snapshot.mkdir(parents=True)

    def download(name, revision, allow_patterns):
        for file in (tmp_path / "served").iterdir():
            if any(fnmatch.fnmatch(file.name, pattern) for pattern in allow_patterns):
                assert file.suffix != ".safetensors" or revision == "commit"
                shutil.copy(file, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return snapshot


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("gpt2", {"config": {"model_type": "llama"}}, "llama"),
        ("gpt2", {"config": {"activation_function": "mish"}}, "mish"),
        ("gpt2", {"config": {"architectures": ["GPT2ForSequenceClassification"]}}, "SequenceClassification"),
        ("gpt2", {"config": {"vocab_size": 9}}, "go past its 9 embeddings"),
        ("gpt2", {"adapter_config": {}}, "Adapters"),
        ("bert_classes", {"config": {"id2label": {"0": "score"}}}, "regression"),
        ("bert_classes", {"config": {"problem_type": "multi_label_classification"}}, "problem_type"),
        ("t5", {"config": {"architectures": ["T5EncoderModel"]}}, "T5EncoderModel"),
        ("t5", {"generation_config": {"repetition_penalty": 2.5}}, "repetition_penalty"),
        ("t5", {"generation_config": {"eos_token_id": 2}}, r"adds the ids \[1\]"),
        ("swin", {"config": {"layer_norm_eps": 1e-6}}, "layer_norm_eps"),
        ("swin", {"config": {"window_size": 3}}, "whole patches and windows"),
    ],
)
def test_what_is_unsupported_is_refused_before_any_weight_is_downloaded(hub, tmp_path, name, files, message):
    with_files(name, tmp_path / "served", **files)
    with pytest.raises(UserError, match=message):
        attnlab.import_model("someone/model", tmp_path / "run")
    assert (hub / "config.json").exists() and not list(hub.glob("*.safetensors"))


def test_only_the_weights_that_are_read_are_downloaded(hub, tmp_path):
    served = with_files("gpt2", tmp_path / "served")
    (served / "model-00001-of-00002.safetensors").write_text("stale")
    attnlab.import_model("someone/model", tmp_path / "run")
    assert [file.name for file in hub.glob("*.safetensors")] == ["model.safetensors"]


def test_swins_resampling_is_bilinear_unless_it_says_otherwise(tmp_path):
    folder = with_files("swin", tmp_path / "model")
    (folder / "preprocessor_config.json").write_text('{"size": 16}')
    with pytest.raises(UserError, match="resample=2"):
        described(folder)


def test_a_tied_table_is_found_under_any_of_its_names(tmp_path):
    def renamed(weights):
        return {name.replace("shared.", "decoder.embed_tokens."): x for name, x in weights.items()}

    attnlab.import_model(changed("t5", tmp_path / "model", tensors=renamed), tmp_path / "run")
    table = load_file(STORED / "t5" / "model.safetensors")["shared.weight"]
    np.testing.assert_array_equal(attnlab.load(tmp_path / "run").params["embedding"]["embedding"], table)


def test_flan_t5_has_one_input_table_also_when_it_is_fine_tuned(tmp_path):
    """Its output table is twice its input table, so its logits are twice those that `transformers` gave."""
    folder = changed("t5_gated", tmp_path / "model", tensors=lambda x: x | {"lm_head.weight": 2 * x["shared.weight"]})
    attnlab.import_model(folder, tmp_path / "run")
    run = attnlab.load(tmp_path / "run")
    assert {name for name in run.params if name.endswith("embedding")} == {"input_embedding", "output_embedding"}
    ids = json.loads((folder / "outputs.json").read_text())["ids"][0]
    source, target = (toys.rows([side], slots=len(side)) for side in ids)
    logits = jax.jit(run.module.apply)({"params": jax.device_get(run.params)}, source, target)
    np.testing.assert_allclose(logits[0], 2 * logits_in(folder)[0], atol=2e-4)

    config = attnlab.make_config("scitldr_t5", init_from=tmp_path / "run")
    child = type(run.task)(config, run.vocabulary, run.task.facts, run.module.compute)
    assert jax.tree.structure(jax.eval_shape(child.init, 0)) == jax.tree.structure(run.params)


def test_an_imported_model_abstains_where_the_questions_allow_it(tmp_path, monkeypatch):
    def sure_of_no_answer(task, params, examples):
        return [np.where(np.arange(len(example))[:, None] == 0, 9.0, np.zeros(2)) for example in examples]

    attnlab.import_model(STORED / "bert_spans", tmp_path / "run")
    run = attnlab.load(tmp_path / "run")
    monkeypatch.setattr(type(run.task), "run", sure_of_no_answer)
    assert run.evaluate([("q", "b", ""), ("q", "c", "")]).scores["exact_match"] == 100
    assert run.evaluate([("q", "b", "b"), ("q", "c", "c")]).scores["exact_match"] == 100
    assert run.predict([("q", "b")]) == ["b"]
    assert attnlab.load(tmp_path / "run", abstain="yes").predict([("q", "b")]) == [""]
    assert attnlab.load(tmp_path / "run", abstain="no").evaluate([("q", "b", "")]).outputs == ["b"]


def test_a_run_may_be_named_after_the_model_that_it_imports(hub, tmp_path, monkeypatch):
    shutil.copytree(STORED / "gpt2", tmp_path / "served")
    monkeypatch.chdir(tmp_path)
    attnlab.import_model("gpt2", "gpt2")
    assert attnlab.load("gpt2").directory.manifest()["imported"]["revision"] == "commit"
