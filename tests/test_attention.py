"""Looking into a model: the arrays, the page in a real browser, and the figures."""

import shutil
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import softmax

import attnlab
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from attnlab.data.words import words
from attnlab.runs.position_views import position_views
from attnlab.runs.views import Attention, AttentionMap
from attnlab.runs.watching import Watched, Watcher, attention_map
from attnlab.tasks.translation import Translation
from configs.errors import UserError
from model.compute import Compute
from tests import reference, toys
from tests.processes import command

SENTENCE = "unbelievable, it swims: 鲸鱼 naïve"
HOSTILE = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "$x^{$", "it"]


@pytest.fixture(scope="module", params=["byte_bpe", "bpe", "char"])
def vocabulary(request):
    return Vocabulary(TRAINERS[request.param](["believe it", "it swims"] * 2, 275, "sentences"), 0, 1)


def test_tokens_join_into_words_and_no_character_is_shown_as_bytes(vocabulary):
    [ids] = vocabulary.encode([SENTENCE])
    shown = ["unbelievable", ",", "it", "swims", ":", "鲸", "鱼", "naïve", "</s>"]
    assert [word.text for word in words(vocabulary, ids, "word")] == shown
    tokens = [word.text for word in words(vocabulary, ids, "token")]
    assert len(tokens) == len(ids) and {"鱼·1", "鱼·2", "鱼·3"} < set(tokens)


@given(st.lists(st.integers(0, 265), min_size=1, max_size=12))
def test_words_cover_any_ids_and_their_weights_still_sum_to_one(vocabulary, ids):
    weights = softmax(np.random.default_rng(0).normal(size=(1, 2, len(ids), len(ids))), axis=-1)
    found = attention_map(Watched(weights, None, [*ids, 5], ids), vocabulary, "word")
    assert found.weights.shape == (1, 2, len(found.queries), len(found.keys))
    np.testing.assert_allclose(found.weights.sum(axis=-1), 1, rtol=1e-5)


def random_task(**settings):
    """Of a model whose tokens are the letters from c to m."""
    model, variables = toys.random_model(**settings)
    vocabulary = Vocabulary(TRAINERS["whitespace"]([" ".join("cdefghijklm")], toys.VOCAB, "sentences"), 0, 0)
    config = attnlab.make_config("base", {"model": vars(model.config), "data.max_length": 16})
    return Translation(config, vocabulary, {"longest": [16, 16]}, Compute()), variables["params"]


@pytest.mark.parametrize("family", ["transformer", "decoder"])
def test_every_layer_and_head_has_the_weights_of_the_papers_equations(family):
    task, params = random_task(family=family)
    forward, expected = task.forward_pass("c d e f", [5, 6, 0]), []
    reference.logits(task.config.model, params, forward.source, forward.target[:-1], expected.append)
    found = {kind: list(each.weights_LHTS) for kind, each in Watcher(task, params)(forward).items()}
    decoder = zip(*(found[kind] for kind in ("decoder", "cross") if kind in found), strict=True)
    in_order = found.get("encoder", []) + [each for layer in decoder for each in layer]
    toys.assert_trees_close([head for each in in_order for head in each], expected)


def test_recurrent_attention_is_bahdanaus_at_the_first_step_and_a_fixed_vector_has_none():
    task, params = random_task(family="seq2seq", context="bahdanau", decoder_layers=1)
    forward = task.forward_pass("c d e f", [5, 6, 0])
    [(kind, found)] = Watcher(task, params)(forward).items()
    assert (kind, found.weights_LHTS.shape, found.queries) == ("cross", (1, 1, 3, 5), [5, 6, 0])
    source, hidden = task.module.apply({"params": params}, forward.arguments[0], np.ones((1, 1)), None, method="encode")
    own = params["decoder"]
    scores = np.tanh(hidden.layers[0][0][0] @ own["query"]["kernel"] + source.keys_BSD[0, :5]) @ own["score_vector"]
    np.testing.assert_allclose(found.weights_LHTS[0, 0, 0], softmax(scores), atol=1e-5)
    with pytest.raises(UserError, match="no attention to show"):
        Watcher(*random_task(family="seq2seq", context="every_step"))


def views_of(position, change=lambda params: None):
    task, params = random_task(position=position, encoder_layers=1, decoder_layers=1)
    change(params)
    examples = [types.SimpleNamespace(source="c d e", target="f g")]
    return position_views(task, params, examples), params


def test_a_view_has_the_encodings_own_table_bias_or_rotation():
    views, params = views_of("learned")
    np.testing.assert_allclose(views["encoder"].table, params["encoder"]["position_0"]["embedding"])
    alibi, rope = views_of("alibi")[0]["decoder"], views_of("rope")[0]["encoder"]
    assert (alibi.offsets.tolist(), alibi.table, alibi.similarity) == (list(range(-31, 1)), None, None)
    np.testing.assert_allclose(alibi.bias[0], np.outer([2**-4, 2**-8, 2**-2], alibi.offsets), rtol=1e-5)
    np.testing.assert_allclose(rope.similarity[0, 0], np.cos(rope.offsets) + np.cos(rope.offsets / 100), atol=1e-5)


def test_a_bias_that_reads_content_is_measured_and_so_is_distance():
    def constant_queries_and_no_keys(params):
        attention = params["encoder"]["layers_0"]["self_attention"]
        for array in (attention["query"]["kernel"], attention["key"]["kernel"]):
            array[:] = 0

    views, params = views_of("shaw:clip=2:values=false", constant_queries_and_no_keys)
    view, [table] = views["encoder"], params["encoder"]["position_0"].values()
    queries = params["encoder"]["layers_0"]["self_attention"]["query"]["bias"].reshape(3, 4)
    offsets = np.arange(4) - np.arange(4)[:, None]
    bias = (queries @ table.reshape(5, 4).T / 2)[:, offsets.clip(-2, 2) + 2]
    assert view.bias_is_measured and np.isfinite(view.bias[0, 0]).sum() == 7
    np.testing.assert_allclose(view.bias[0][:, offsets + 31], bias, atol=1e-5)
    np.testing.assert_allclose(
        view.mean_distance[0], (softmax(bias, axis=-1) * abs(offsets)).sum(axis=(1, 2)) / 4, 1e-4
    )


@pytest.fixture(scope="module")
def made_up():
    weights = softmax(np.random.default_rng(0).normal(0, 2, (2, 3, 4, 4)), axis=-1)
    maps = {
        "encoder": AttentionMap(weights, HOSTILE, HOSTILE),
        "cross": AttentionMap(weights[:1, :1, :2], ["鲸", "鱼"], HOSTILE),
    }
    return Attention(" ".join(HOSTILE), HOSTILE[0], maps)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_pointing_at_it_shows_what_it_attends_to_and_words_stay_text(made_up, tmp_path):
    from playwright.sync_api import sync_playwright

    other = made_up._replace(
        output="second", maps={kind: x._replace(weights=x.weights[..., ::-1]) for kind, x in made_up.maps.items()}
    )
    attnlab.draw_attention([made_up, other], path := tmp_path / "page.html")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, events, weights = browser.new_context(offline=True).new_page(), [], made_up.maps["encoder"].weights
        for kind in ("request", "dialog", "console", "pageerror"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(path.as_uri())

        def check(word, expected):
            page.hover(f"#queries div:text-is('{word}')")
            shown = [float(text[:-1] or 0) for text in page.locator("#percentages div").all_text_contents()]
            assert shown == pytest.approx(100 * expected, abs=0.51)
            lines = page.evaluate("[...document.querySelectorAll('path')].map(path => path.getAttribute('d')).join('')")
            assert lines.count("M") == (expected >= 0.02).sum()

        assert page.locator("#keys div").all_text_contents() == HOSTILE and page.inner_text("#output") == HOSTILE[0]
        check("it", weights[0, :, 3].mean(axis=0))
        page.get_by_label("Layer 1, head 2").click()
        check("it", weights[1, 2, 3])
        page.hover("#map", position={"x": 30, "y": 5})
        assert page.inner_text("#reading").endswith(f"{HOSTILE[1]}: {weights[1, 2, 0, 1]:.3f}")
        assert page.locator("#every canvas").count() == 6
        page.get_by_text("Cross").first.click()
        page.select_option("#input", index=1)
        check("鱼", weights[0, 0, 1, ::-1])
        assert [event for event in events if not str(event).startswith("data:")] == [path.as_uri()]


def test_a_figure_shows_the_chosen_head_and_never_a_box_for_a_letter(made_up, tmp_path):
    def dark_pixels(heads):
        weights = np.zeros((2, 3, 4, 4))
        weights[1, 2] = 1
        attention = made_up._replace(maps={"encoder": AttentionMap(weights, HOSTILE, HOSTILE)})
        attnlab.draw_attention([attention], tmp_path / "a.png", heads)
        return (np.array(Image.open(tmp_path / "a.png").convert("RGB")) == (8, 48, 107)).all(axis=-1).sum()

    assert dark_pixels("encoder:1:2") > 7000 > 100 > dark_pixels("encoder:1:1")
    unassigned = AttentionMap(np.ones((1, 1, 1, 1)), ["\U00012000"], ["a"])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="No installed font has"):
        patch.setattr("matplotlib.font_manager.findSystemFonts", list)
        attnlab.draw_attention([made_up._replace(maps={"cross": unassigned})], tmp_path / "a.pdf")


@pytest.mark.parametrize(
    ("name", "heads", "count", "message"),
    [
        ("a.txt", "", 1, "ends in .html"),
        ("a.png", "", 2, "shows one input"),
        ("a.pdf", "encoder:2", 1, "layer in --heads must be from 0 to 1"),
        ("a.pdf", "decoder", 1, "Unknown kind of attention"),
        ("a.html", "", 0, "no input"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(made_up, tmp_path, name, heads, count, message):
    with pytest.raises(UserError, match=message):
        attnlab.draw_attention([made_up] * count, tmp_path / name, heads)
    assert not list(tmp_path.iterdir())


def test_predict_shows_the_attention_of_the_output_that_it_prints(trained, tmp_path):
    stdin, flags = b"\xef\xbb\xbfsix one four\r\n\r\n", (f"--workdir={trained}", f"--attention={tmp_path}/a.html")
    assert command("predict.py", *flags, stdin=stdin)[0] == "sechs eins vier\n\n"
    [found, blank] = attnlab.load(trained).attention(["six one four", ""])
    attnlab.draw_attention([found], tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes() and not blank.maps
    assert found.maps["decoder"].queries == ["<s>", "sechs", "eins", "vier"]
    weights, queries, keys = found.maps["cross"]
    assert [keys[n] for n in weights[0, :, :3].mean(axis=0).argmax(axis=-1)] == ["six", "one", "four"]
    assert queries == ["sechs", "eins", "vier", "</s>"]
