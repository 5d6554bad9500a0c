"""Each later task learns a toy problem from files, by its own preset at a tiny size, and is used from its run alone."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from PIL import Image

import attnlab
from attnlab.cli.score_table import score_table
from attnlab.training.state import hyperparameters
from configs.errors import UserError
from model.compute import Compute
from tests import toys
from tests.processes import command

RANDOM = np.random.default_rng(0)
WORDS = list(toys.NUMBERS)
TINY = {"width": 32, "heads": 2, "mlp_width": 32, "dropout": 0, "encoder_layers": 1}
FROM_SCRATCH = {"train.init_from": "", "optim.freeze": ""}


def train(preset, data, workdir, steps, batch_tokens, changes, **options):
    every = {"steps": steps, "batch_tokens": batch_tokens, "eval_every": steps, "checkpoint_every": steps}
    quick = {"data.train": str(data), "train": every, "optim.name": "adamw", "optim.lr": 0.01, "optim.warmup": 10}
    scores = attnlab.train(attnlab.make_config(preset, quick | changes, **options), workdir)["test"]
    run = attnlab.load(workdir)
    assert "bf16" in lowered_for_a_gpu(run)
    return scores, run


def attention_of(run, given):
    """The keys of each kind of attention, whose rows must sum to one."""
    [found] = run.attention([given])
    for weights, queries, keys in found.maps.values():
        np.testing.assert_allclose(weights.sum(axis=-1), 1, rtol=1e-4)
        assert weights.shape[2:] == (len(queries), len(keys))
    return {kind: each.keys for kind, each in found.maps.items()}


def lowered_for_a_gpu(run):
    """The gradient, in bfloat16, for a group of two members."""
    task = type(run.task)(run.config, run.vocabulary, run.task.facts, Compute(jnp.bfloat16))
    batch = task.batches(task.prepare(run.config.data, run.vocabulary))[0]
    keys = np.zeros((len(jax.tree.leaves(batch)[0]), 2), np.uint32)
    gradient = jax.grad(
        lambda params: task.loss(params, (), batch, (keys, keys[0]), hyperparameters(run.config))[0]["objective"]
    )
    members = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), run.params)
    return jax.jit(jax.vmap(gradient)).trace(members).lower(lowering_platforms=("cuda",)).as_text()


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    (folder / "text.txt").write_text("one two three four five six " * 1000)
    changes = {"model": TINY, "data.max_length": 16, "data.next_sentence": True}
    return train("bert_small", folder / "text.txt", folder / "run", 200, 256, changes)


def test_a_masked_language_model_fills_masks(pretrained):
    scores, run = pretrained
    assert scores["accuracy"] > 80
    assert 0 < scores["next_sentence_accuracy"] <= 100
    texts = ["one two [MASK] four five [MASK] one", "", "Unmasked,  text"]
    assert run.predict(texts) == ["one two three four five six one", *texts[1:]]
    assert attention_of(run, "one [MASK]") == {"encoder": ["↵", "one", "[MASK]", "↵"]}


def test_fine_tuning_takes_a_new_head_added_tokens_and_frozen_parts(pretrained, tmp_path):
    parent, rows = pretrained[1], RANDOM.choice(WORDS[:4], (600, 5))
    lines = (f"{' '.join(row[:4])},{row[4]} <new>,{'Yes' if row[4] in WORDS[:2] else 'no'}\n" for row in rows)
    (tmp_path / "pairs.csv").write_text("sentence1,sentence2,label\n" + "".join(lines))
    changes = {"data.max_length": 16, "data.added_tokens": "<new>", "optim.freeze": "encoder/layers_*/mlp"}
    scores, run = train(
        "sst2_bert", tmp_path / "pairs.csv", tmp_path / "run", 80, 256, changes, init_from=parent.directory.path
    )
    assert (scores["accuracy"], set(scores["confusion"])) == (100, {"Yes", "no"})
    assert "test \\ predicted  no  Yes      F1" in score_table({"test": scores})
    assert run.tokenize(["two <new>"]) == [["two", "<new>"]]
    parts = {
        kind: {name.split("/")[0] for name in names} for kind, names in run.directory.manifest()["inherited"].items()
    }
    assert parts == {
        "loaded": {"encoder", "parts", "pooler"},
        "resized": {"embedding"},
        "new": {"classifier"},
        "unused": {"word_head", "next_sentence"},
    }
    before, after = (jax.device_get(each.params["encoder"]["layers_0"]) for each in (parent, run))
    toys.assert_trees_equal(after["mlp"], before["mlp"])
    assert abs(after["mlp_residual"]["norm"]["scale"] - before["mlp_residual"]["norm"]["scale"]).max() > 0.01

    out, _ = command(
        "predict.py",
        f"--workdir={tmp_path / 'run'}",
        stdin=b"one one one one\ttwo <new>\n\none one one one\tfour <new>",
    )
    assert out == "Yes\n\nno\n"
    assert attention_of(run, ("one", "two")) == {"encoder": ["↵", "one", "↵", "two", "↵"]}
    examples = run.examples("test")[:5]
    toys.assert_trees_close(run.score(examples), [run.score([(*each.texts, each.label)])[0] for each in examples])
    with pytest.raises(UserError, match="Line 1 has 1 texts, not 2"):
        run.predict(["one"])
    with pytest.raises(UserError, match="--lengths does not apply"):
        run.evaluate(lengths=[4])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Name its run directory with --init_from"),
        (FROM_SCRATCH | {"optim.freeze": "decoder"}, "no part is called 'decoder'"),
        (FROM_SCRATCH | {"optim.freeze": "*"}, "leaves nothing to train"),
        ({"train.init_from": "", "data.added_tokens": "<new>"}, "from being learnt"),
    ],
)
def test_fine_tuning_that_cannot_work_is_refused(tmp_path, changes, message):
    (tmp_path / "texts.csv").write_text(
        "text,label\n" + "".join(f"{n},{n % 2}\n" for n in range(40)).replace(",", "x,")
    )
    with pytest.raises(UserError, match=message):
        train("sst2_bert", tmp_path / "texts.csv", tmp_path / "run", 1, 64, changes | {"model": TINY})


def test_an_answer_is_found_in_whichever_window_holds_it_or_in_none(tmp_path):
    def paragraph(number):
        words, answer = RANDOM.choice(WORDS, RANDOM.integers(8, 30)).tolist(), "Ann Lee" * (number % 4 > 0)
        words.insert(RANDOM.integers(len(words)), answer)
        answers = [{"text": answer, "answer_start": " ".join(words).index(answer)}] * bool(answer)
        return {"context": " ".join(words), "qas": [{"question": "Who?", "answers": answers}]}

    (tmp_path / "q.json").write_text(json.dumps({"data": [{"paragraphs": list(map(paragraph, range(300)))}]}))
    changes = FROM_SCRATCH | {"model": TINY, "data.max_length": 20, "data.overlap": 3}
    scores, run = train("xquad_bert", tmp_path / "q.json", tmp_path / "run", 80, 256, changes)
    assert (scores["exact_match"], scores["f1"]) == (100, 100)
    assert run.predict([("Who?", "one two " * 40 + "Ann Lee six"), "Who?\tone two six four", ""]) == ["Ann Lee", "", ""]
    assert attention_of(run, ("Who?", "Ann")) == {"encoder": ["<s>", "Who", "?", "</s>", "Ann", "</s>"]}


def test_a_summary_is_scored_against_its_best_reference_and_a_long_document_is_cut(tmp_path):
    documents = [[f"The {a} .", f"{' '.join(rest)} ."] for a, *rest in RANDOM.choice(WORDS, (400, 30))]
    records = ({"source": each, "target": [each[0].split()[1]] * 3 + ["other"]} for each in documents)
    (tmp_path / "d.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    changes = FROM_SCRATCH | {"model": TINY | {"decoder_layers": 1, "norm": "pre"}, "data.max_length": 8}
    scores, run = train("scitldr_t5", tmp_path / "d.jsonl", tmp_path / "run", 120, 256, changes)
    assert scores["examples"] == scores["cut"] == len(run.examples("test")) / 4
    assert (scores["rouge1"], scores["first_sentence"]["rouge1"]) == (100, pytest.approx(200 / 3))


def test_speech_is_recognised_at_another_rate_after_its_files_are_gone(tmp_path):
    def record(path, pitch, rate=8000):
        time = np.arange(int(rate * RANDOM.uniform(0.1, 0.3))) / rate
        soundfile.write(path, 0.3 * np.sin(2 * np.pi * pitch * time), rate)
        return str(path)

    (clips := tmp_path / "clips").mkdir()
    for n in range(80):
        record(clips / f"{n}.wav", (400, 2000)[n % 2] + n)
    (clips / "list.csv").write_text(
        "Transcript,Path\n" + "".join(f"{('low', 'so high')[n % 2]},{n}.wav\n" for n in range(80))
    )
    scores, run = train(
        "spoken_digits", clips / "list.csv", tmp_path / "run", 60, 64, {"model": TINY, "decode.beam": 1}
    )
    shutil.rmtree(clips)
    assert scores["wer"] == 0
    assert run.evaluate().scores == scores
    assert run.predict([record(tmp_path / "a.wav", 2040, 44_100), "", record(tmp_path / "b.wav", 440)]) == [
        "so high",
        "",
        "low",
    ]
    assert attention_of(run, tmp_path / "a.wav")["cross"][:2] == ["0.00 s", "0.04 s"]


def picture(path, bright_side):
    pixels = RANDOM.integers(0, 60, (8, 8), np.uint8)
    pixels[:, slice(4) if bright_side == "left" else slice(4, 8)] += 150
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return str(path)


def test_swin_classifies_class_folders(tmp_path):
    for n, side in enumerate(["left", "right"] * 50):
        picture(tmp_path / "images" / side / f"{n}.png", side)
    changes = {
        "data.image_size": 8,
        "data.flip": False,
        "model": {"width": 8, "depths": "1", "patch_size": 2, "position": "learned"},
    }
    scores, run = train("fashion_swin", tmp_path / "images", tmp_path / "run", 60, 16, changes)
    assert scores["accuracy"] == 100
    assert run.predict([picture(tmp_path / "a.png", "right"), "", picture(tmp_path / "b.png", "left")]) == [
        "right",
        "",
        "left",
    ]
    assert attention_of(run, tmp_path / "a.png")["stage_0"][3:5] == ["y0 x3", "y1 x0"]


def test_a_captioner_says_where_things_are(tmp_path):
    sides = ["left", "right"] * 50
    records = [
        {"image": picture(tmp_path / f"{n}.png", side), "captions": [f"it is on the {side}"] * 2}
        for n, side in enumerate(sides)
    ]
    (tmp_path / "captions.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    changes = {"data.image_size": 8, "data.image_width": 0, "model": {"width": 16, "encoder_layers": 2}}
    scores, run = train("fashion_captions", tmp_path / "captions.jsonl", tmp_path / "run", 80, 96, changes)
    assert (scores["exact_match"], scores["examples"]) == (100, len(run.examples("test")) / 2)
    assert attention_of(run, tmp_path / "0.png") == {"cross": ["y0 x0", "y0 x1", "y1 x0", "y1 x1"]}
