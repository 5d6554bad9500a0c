"""A metric splits text in the way that suits its language, whatever names, accents or addresses the text has."""

import pytest
from rouge_score.rouge_scorer import RougeScorer

from attnlab.tasks.text_metrics import Rouge, answer_scores, bleu_tokenizer_for


def rouge(outputs, references):
    references = [[reference] for reference in references]
    return Rouge(references).scores(outputs, references)


@pytest.mark.parametrize("with_accents", [0, 1, 10, 50])
@pytest.mark.parametrize("sentence", ["the dogs were running to the parks", "dogs running across green parks"])
def test_english_is_scored_as_rouge_score_does_however_many_accents_it_has(sentence, with_accents):
    references = [f"{sentence} near José's café"] * with_accents + [sentence] * (100 - with_accents)
    output = "the dog runs to a park"
    scorer = RougeScorer(["rouge1"], use_stemmer=True)
    expected = sum(scorer.score(reference, output)["rouge1"].fmeasure for reference in references)
    assert rouge([output] * 100, references)["rouge1"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reference", "output", "score"),
    [
        ("het meisje ziet een van de auto kinderen", "het meisjes ziet een van de autos kinderen", 75),
        ("das Haus ist rote", "das Haus ist rotes", 75),
        ("das Haus ist größer", "das Haus ist grüßer", 75),
        ("cô ấy thích mèo", "cô ấy thích mẹo", 75),
        ("用Python写码", "用Python写字", 75),
    ],
)
def test_other_languages_keep_their_letters_and_are_not_stemmed_with_or_without_accents(reference, output, score):
    assert rouge([output], [reference])["rouge1"] == pytest.approx(score)


def test_long_latin_names_do_not_turn_chinese_into_a_language_with_spaces():
    assert bleu_tokenizer_for(["请从https://www.example.org/downloads/transformers下载"]) == "zh"


def test_a_chinese_answer_that_is_partly_right_gets_part_of_f1():
    assert answer_scores("北京大学。", ["北京"], by_character=True) == (0, pytest.approx(2 / 3))
    assert answer_scores("《北京》", ["北京"], by_character=True) == (1, 1)
