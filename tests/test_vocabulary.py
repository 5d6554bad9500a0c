import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from attnlab.data.vocabulary import TRAINERS, Vocabulary
from configs.errors import UserError
from tests import toys


@pytest.fixture(scope="module", params=[("byte_bpe", True), ("byte_bpe", False), ("char", True)], ids=str)
def reloaded(request, tmp_path_factory):
    name, sentences = request.param
    path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    texts = [side for pair in toys.pairs(50) for side in pair] + ["</s> <s>"] * 50
    path.write_text(TRAINERS[name](texts, 400, sentences).to_str(), encoding="utf-8")
    return Vocabulary.adopt(path)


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
    first, second = TRAINERS["byte_bpe"](["fünf fünf"], 400, True).encode("fünf fünf").ids
    assert first == second


def test_common_characters_are_one_token_and_the_rest_are_bytes():
    tokenizer = TRAINERS["char"](["üü ñ"], 259, False)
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
