import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnlab
from attnlab.data.cleaning import clean, clean_pieces
from attnlab.data.text_corpus import prepare_text
from configs.errors import UserError
from tests import toys
from tests.processes import command

PAGE = """<p class="a > b">Fish &amp; <b>chi</b>ps</p><p>caf&eacute;<br>&#8364;3 <!-- no\n<i> --></p>
<script>x < y;\n</script>&lt;b&gt;"""


@pytest.mark.parametrize(
    ("steps", "text", "cleaned"),
    [
        ("", "A\0 &amp; <b>", "A\0 &amp; <b>"),
        ("html", PAGE, "Fish & chips café €3 \n<b>"),
        ("html", "1 < 2 > 0, AT&T and x<y", "1 < 2 > 0, AT&T and x<y"),
        ("control", "a\0\x1b\u200b\ufeffb\xadc\td\nمی\u200cروم", "abc\td\nمی\u200cروم"),
        ("special", "«Don't» stop—now: 'हिन्दी' #1 ❤️", "Don't stop now हिन्दी 1 "),
        ("lower", "ÉCOLE Straße", "école straße"),
        ("nfc", "e\u0301 ²", "é ²"),
        ("lower nfkc html", "&#xFF21;ﬁ²", "afi2"),
    ],
)
def test_each_step_does_what_it_says_and_no_more(steps, text, cleaned):
    assert clean(text, steps.split()) == cleaned


@given(st.sets(st.integers(0, len(PAGE))))
def test_markup_may_span_the_pieces_of_running_text(cuts):
    cuts = [0, *sorted(cuts), len(PAGE)]
    pieces = (PAGE[first:last] for first, last in itertools.pairwise(cuts))
    assert "".join(clean_pieces(pieces, ["html"])) == clean(PAGE, ["html"])


@pytest.mark.parametrize(("steps", "message"), [("lowr", "Did you mean lower"), ("nfc,NFKD", "one Unicode form")])
def test_a_wrong_step_is_refused(steps, message):
    with pytest.raises(UserError, match=message):
        attnlab.make_config("small", {"data.clean": steps})


def test_documents_that_cleaning_empties_are_dropped(tmp_path):
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in ("<br>", "A <b>B</b>")))
    data = dict.fromkeys(["train", "valid"], str(tmp_path / "texts.jsonl")) | {"clean": "html,lower"}
    corpus = prepare_text(attnlab.make_config("lm_small", {"data": data}).data)
    assert (corpus.examples["valid"], corpus.facts["dropped"]) == ([("a b", True)], {"blank": 1})


def test_a_run_cleans_what_it_is_given_as_it_did_its_training_text_and_only_once(toy_config, tmp_path):
    def dirty(pair):
        return [f"<p>{side.upper()} &amp;lt;</p>" for side in pair]

    data = toys.write_pairs(tmp_path / "dirty", list(map(dirty, toys.pairs(40))))
    changes = {"train": data, "valid": data, "clean": "html,lower", "tokenizer": "whitespace"}
    scores = attnlab.train(attnlab.make_config(toy_config, {"data": changes, "train.steps": 1}), tmp_path / "run")
    run, pair = attnlab.load(tmp_path / "run"), toys.pairs(1)[0]
    assert run.examples("valid")[0] == tuple(f"{side} &lt;" for side in pair)
    assert run.evaluate(data).scores == scores["valid"]
    assert run.score([dirty(pair)]) == run.score(run.examples("valid")[:1])
    assert run.predict(["<br>"]) == [""]
    out, _ = command("predict.py", f"--workdir={tmp_path / 'run'}", "--tokens", stdin=b"<i>ONE</i> &amp;lt; ten\n\n")
    assert out == '["one", "&lt;", "<unk>"]\n[]\n'
