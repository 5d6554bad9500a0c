"""An n-gram model as an ARPA file, which KenLM, SRILM and speech decoders read."""

import gzip
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from attnlab.data.vocabulary import Vocabulary
from attnlab.runs.run import Run
from configs.baselines import NgramConfig
from configs.errors import UserError
from model.baselines.ngram import Trie

_NEVER = -99
# Whitespace and controls would split a token, and some texts would be taken for ARPA's own tokens or for an escape.
_UNWRITABLE = re.compile(r"[\s\x00-\x1f]|^<(?=(?:/?s|unk)>$)|<(?=U\+)")


def write_arpa(run: Run, path: Path) -> None:
    if not isinstance(model := run.config.model, NgramConfig):
        raise UserError(f"ARPA holds only n-gram models, and this run has model.family={model.family}.")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines(arpa_lines(Trie(**jax.device_get(run.params)), run.vocabulary, model.order))


def arpa_lines(trie: Trie, vocabulary: Vocabulary, order: int) -> Iterator[str]:
    bounds = [1]  # Where each order's nodes begin.
    for _ in range(order):
        bounds.append(int(trie.first_child[bounds[-1]]))
    words, start = spellings(vocabulary), vocabulary.start
    # One id may be both tokens. It is </s> where it is predicted, and <s> where it is a context.
    extra = {"<s>": trie.log_weight[1 + start] / math.log(10), "<unk>": 0.0}
    extra = {word: weight for word, weight in extra.items() if word not in words}
    yield "\\data\\\n"
    yield from (f"ngram {n}={count + len(extra) * (n == 1)}\n" for n, count in enumerate(np.diff(bounds), 1))

    contexts, before = [""], 0
    for n, (first, last) in enumerate(itertools.pairwise(bounds), 1):
        parents = np.repeat(np.arange(first - before), np.diff(trie.first_child[before : first + 1])).tolist()
        grams = [contexts[parent] + words[token] for parent, token in zip(parents, trie.token[first:last], strict=True)]
        logs, weights = ((x[first:last] / math.log(10)).tolist() for x in (trie.log_probability, trie.log_weight))
        entries = [*zip(logs, grams, weights, strict=True)]
        contexts, before = [f"{gram} " for gram in grams], first
        if n == 1:
            contexts[start] = "<s> "
            entries = [(log, gram, 0.0 if gram == "</s>" else weight) for log, gram, weight in entries]
            entries += [(_NEVER, word, weight) for word, weight in extra.items()]
        yield f"\n\\{n}-grams:\n"
        for log, gram, weight in entries:
            yield f"{min(log, 0):.7g}\t{gram}\t{weight:.7g}\n" if weight else f"{min(log, 0):.7g}\t{gram}\n"
    yield "\n\\end\\\n"


def spellings(vocabulary: Vocabulary) -> list[str]:
    """Each token as tokenizer.json has it, with <U+0020> and the like for what ARPA cannot hold."""
    special = {vocabulary.unknown: "<unk>", vocabulary.start: "<s>", vocabulary.end: "</s>"}
    tokens = (vocabulary.tokenizer.id_to_token(id) for id in range(vocabulary.size))
    return [
        special.get(id) or _UNWRITABLE.sub(lambda match: f"<U+{ord(match[0]):04X}>", token or "") or f"<U+id{id}>"
        for id, token in enumerate(tokens)
    ]
