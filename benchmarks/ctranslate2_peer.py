"""CTranslate2 on a run's own export."""

from collections.abc import Callable
from typing import Any

import ctranslate2

from attnlab import host


def searcher(job: dict[str, Any], vocabulary: Any) -> Callable[[list[list[int]]], list[list[int]]]:
    # A batch on each core is faster than all cores on one batch.
    cores, decode, tokenizer = len(host.usable_cores()), job["config"].decode, vocabulary.tokenizer
    engine = ctranslate2.Translator(str(job["export"]), compute_type="float32", inter_threads=cores, intra_threads=1)

    def search(sources: list[list[int]]) -> list[list[int]]:
        results = engine.translate_batch(
            [list(map(tokenizer.id_to_token, ids[:-1])) for ids in sources],
            max_batch_size=job["batch"],
            beam_size=decode.beam,
            length_penalty=decode.length_penalty,
        )
        return [list(map(tokenizer.token_to_id, each.hypotheses[0])) for each in results]

    return search
