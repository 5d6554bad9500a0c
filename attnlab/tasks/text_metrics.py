"""Scores of generated text against references."""

import re
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from attnlab.tasks.bootstrap import resampled_sums

_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f]")
_KANA = re.compile("[\u3040-\u30ff]")
# Thai, Lao, Tibetan, Burmese and Khmer.
_OTHER_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")


def bleu_tokenizer_for(references: Sequence[str]) -> str:
    """sacreBLEU's default splits at spaces, so in a script without them it would score whole sentences as words."""
    text = "".join(references)
    han, kana, other = (len(script.findall(text)) for script in (_HAN, _KANA, _OTHER_UNSPACED))
    if han + kana + other <= 0.2 * sum(map(str.isalpha, text)):
        return "13a"
    return "zh" if han > 10 * (kana + other) else "char"


def text_metrics(hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str) -> dict[str, Any]:
    # Strict, because sacreBLEU scores lists of unequal lengths without complaint.
    exact = sum(hypothesis == reference for hypothesis, reference in zip(hypotheses, references, strict=True))
    bleu, chrf = BLEU(tokenize=bleu_tokenizer, force=True), CHRF()
    result = bleu.corpus_score(hypotheses, [references])
    return {
        "bleu": result.score,
        "chrf": chrf.corpus_score(hypotheses, [references]).score,
        "exact_match": 100 * exact / len(references),
        "length_ratio": result.sys_len / max(1, result.ref_len),
        "signature": str(bleu.get_signature()),
        "chrf_signature": str(chrf.get_signature()),
    }


def resampled_text_metrics(
    hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str
) -> dict[str, list[float]]:
    """From each sentence's n-gram counts, through the two methods that sacreBLEU's own significance tests call."""
    exact = [[hypothesis == reference] for hypothesis, reference in zip(hypotheses, references, strict=True)]
    resampled = {"exact_match": (100 * resampled_sums(exact)[:, 0] / len(exact)).tolist()}
    for name, metric in (("bleu", BLEU(tokenize=bleu_tokenizer, force=True)), ("chrf", CHRF())):
        sums = resampled_sums(metric._extract_corpus_statistics(hypotheses, [references]))
        resampled[name] = [metric._compute_score_from_stats(each).score for each in sums.tolist()]
    return resampled
