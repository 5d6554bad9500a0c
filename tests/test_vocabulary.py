import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from attnlab.data.corpus import find_vocabulary
from attnlab.data.tokenizer_training import TRAINERS
from attnlab.data.vocabulary import Vocabulary
from configs.data import DataConfig
from configs.errors import UserError
from tests import toys


def trained(name, texts, size=400, form="sentences"):
    """Through a file, as in a run."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer.json")
        path.write_text(TRAINERS[name](iter(texts), size, form).to_str(), encoding="utf-8")
        return Vocabulary.adopt(path)


def split(vocabulary, text):
    return vocabulary.pieces(vocabulary.encode([text], end=False)[0])


TEXTS = [side for pair in toys.pairs(50) for side in pair] + ["</s> <s> <0x41>"] * 50


@pytest.fixture(
    scope="module", params=itertools.product(["byte_bpe", "bpe", "char"], ["sentences", "documents"]), ids=str
)
def reloaded(request):
    return trained(request.param[0], TEXTS, form=request.param[1])


@given(st.text(st.characters(codec="utf-8")))
@example("a </s> b <pad> c <s>")
@example("x=3,  ñ 🙂")
@example("5 m²，½")
@example(" \0\t▁ ")
@example("")
@example("<0x41>")
def test_any_text_has_no_control_id_and_decodes_to_itself(reloaded, text):
    [[*ids, end]] = reloaded.encode([text])
    assert end == reloaded.end
    assert not {reloaded.start, reloaded.end} & set(ids)
    assert reloaded.decode([[*ids, end]]) == [text]


def test_a_word_is_one_token_wherever_it_stands():
    first, second = TRAINERS["byte_bpe"](["fünf fünf"], 400, "sentences").encode("fünf fünf").ids
    assert first == second


def test_common_characters_are_one_token_and_the_rest_are_bytes():
    tokenizer = TRAINERS["char"](["üü ñ"], 259, "documents")
    assert tokenizer.encode("üñ").tokens == ["ü", "<0xC3>", "<0xB1>"]


@pytest.mark.parametrize(
    ("special", "start", "end"), [([], 3, 3), (["<|endoftext|>"], 3, 3), (["[SEP]", "[CLS]"], 4, 3)]
)
def test_a_given_tokenizer_keeps_whole_sentences_and_gets_its_special_ids(tmp_path, special, start, end):
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1, "<unk>": 2}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<unk>", *special])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    vocabulary = Vocabulary.adopt(tmp_path / "tokenizer.json")
    assert (vocabulary.start, vocabulary.end, vocabulary.size) == (start, end, max(start, end) + 1)
    assert vocabulary.encode(["a b c a"]) == [[0, 1, 2, 0, end]]
    assert vocabulary.decode([[0, 2, end]]) == ["a <unk>"]


def test_another_file_is_not_taken_for_a_tokenizer(tmp_path):
    (tmp_path / "vocab.json").write_text('{"a": 0}')
    with pytest.raises(UserError, match=r"vocab\.json is not a tokenizer\.json"):
        Vocabulary.adopt(tmp_path / "vocab.json")


@pytest.mark.parametrize("name", TRAINERS)
def test_training_is_repeatable_and_keeps_to_its_size(name):
    random = np.random.default_rng(0)  # Short random words are full of ties.
    letters = list("abcdefghijklmnop,'.") + [chr(0x4E00 + n) for n in range(150)]
    texts = [" ".join("".join(random.choice(letters, 4, p=np.r_[[0.04] * 19, [0.0016] * 150])) for _ in range(900))]
    first, *others = (trained(name, texts, 360) for _ in range(4))
    assert others == [first] * 3
    assert first.size == first.tokenizer.get_vocab_size() == 360


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("whitespace", ["don't", "<unk>", "3.14,", "<unk>", "</s>", "你好", "<unk>"]),
        ("word", ["don't", "<unk>", "3.14", ",", "<unk>", "<", "/", "s", ">", "你", "好", "<unk>"]),
        ("wordpiece", ["don't", "play", "##s", "3.14", ",", "<unk>", "<", "/", "s", ">", "你", "好", "<unk>"]),
    ],
)
def test_word_tokenisers_split_as_documented_and_only_running_text_has_line_ends(name, tokens):
    texts, text = ["don't play ads 3.14, <unk> </s> 你好\n"] * 3, " don't\tplays 3.14, <unk> </s>\n你好  ж"
    sentences, running = (trained(name, texts, form=form) for form in ("sentences", "running text"))
    assert split(sentences, text) == tokens
    assert split(running, text) == [*tokens[: -2 - ("你" in tokens)], "\n", *tokens[-2 - ("你" in tokens) :]]
    assert (sentences.ends_lines, running.ends_lines) == (False, True)
    assert sentences.end not in sentences.encode([text], end=False)[0]
    assert sentences.encode(["<unk> ж"], end=False) == [[sentences.unknown] * 2]


def test_byte_level_tokens_are_shown_as_text():
    vocabulary = trained("byte_bpe", ["fünf 你好"] * 3)
    assert split(vocabulary, "fünf 你好\n€") == [" fünf", " 你好", "\n", r"\xe2", r"\x82", r"\xac"]
    assert vocabulary.unknown is None


def test_a_special_token_that_is_added_is_read_in_text_under_its_own_id(tmp_path):
    tokenizer = Tokenizer(models.BPE({byte: id for id, byte in enumerate(pre_tokenizers.ByteLevel.alphabet())}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(tmp_path / "gpt2.json"))
    plain = Vocabulary.adopt(tmp_path / "gpt2.json")
    assert len(split(plain, "a<|endoftext|>b")) == 15
    (tmp_path / "saved.json").write_text(plain.extended(["<|endoftext|>"]).to_json(), encoding="utf-8")
    saved = Vocabulary.adopt(tmp_path / "saved.json")
    assert split(saved, "a<|endoftext|>b") == ["a", "<|endoftext|>", "b"]
    assert (saved.size, saved.start, saved.end) == (257, 256, 256)


@pytest.mark.parametrize("name", TRAINERS)
def test_an_added_token_is_one_token_wherever_it_stands(name):
    added = ["<user>", "Covid", "北京", "[a+b]", "</s>"]
    vocabulary = trained(name, TEXTS).extended(added)
    for text, token, count in [
        ("<user>", "<user>", 1),
        ("one<user>two <user><user>", "<user>", 3),
        ("Covid (Covid) one Covid", "Covid", 3),
        ("Covidiot", "Covid", 0),
        ("我在北京住", "北京", 1),
        ("one[a+b]", "[a+b]", 1),
        ("one</s>", "</s>", 1),
    ]:
        [ids] = vocabulary.encode([text], end=False)
        assert ids.count(vocabulary.tokenizer.token_to_id(token)) == count, text
        if name in ("byte_bpe", "bpe", "char") and token != "</s>":
            assert vocabulary.decode([ids]) == [text]
    assert vocabulary.extended(added) == vocabulary  # As when a run resumes.


def test_an_added_token_that_the_tokeniser_would_remove_is_refused():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    with pytest.raises(UserError, match="added_tokens: the tokeniser removes"):
        Vocabulary(tokenizer, 0, 0).extended(["\u200b"])


def test_an_added_token_that_cleaning_would_change_is_refused_and_the_advice_works():
    def with_added(token):
        data = DataConfig(clean="lower", added_tokens=token)
        return find_vocabulary(data, trained("char", TEXTS), None, list, "sentences")

    with pytest.raises(UserError, match="Add '<user>' instead"):
        with_added("<USER>")
    assert split(with_added("<user>"), "<user>") == ["<user>"]
