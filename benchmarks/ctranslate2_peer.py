"""CTranslate2 with a run's own weights. It takes the paper's model: sinusoids, ReLU, LayerNorm and tied embeddings."""

import tempfile
from collections.abc import Callable
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2.specs import TransformerSpec

from attnlab import host


def searcher(
    config: Any, vocabulary: Any, params: Any, positions: np.ndarray, batch: int
) -> Callable[[list[list[int]]], list[list[int]]]:
    model, decode = config.model, config.decode
    spec = TransformerSpec.from_config(
        (model.encoder_layers, model.decoder_layers), model.heads, pre_norm=model.norm == "pre"
    )
    table = params["embedding"]["embedding"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = spec.decoder.projection.weight = table
    for stack, weights in ((spec.encoder, params["encoder"]), (spec.decoder, params["decoder"])):
        stack.position_encodings.encodings = positions
        if model.norm == "pre":
            _norm(stack.layer_norm, weights["norm"])
        for index, layer in enumerate(stack.layer):
            _block(layer, weights[f"layers_{index}"])
    names = [str(id) for id in range(vocabulary.size)]
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    start, end = names[vocabulary.start], names[vocabulary.end]
    spec.config.bos_token = spec.config.decoder_start_token = spec.config.unk_token = start
    spec.config.eos_token = end
    spec.validate()
    spec.optimize()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        # A batch on each core is faster than all cores on one batch.
        engine = ctranslate2.Translator(
            folder, compute_type="float32", inter_threads=len(host.usable_cores()), intra_threads=1
        )

    def search(sources: list[list[int]]) -> list[list[int]]:
        results = engine.translate_batch(
            [list(map(str, ids)) for ids in sources],
            max_batch_size=batch,
            beam_size=decode.beam,
            length_penalty=decode.length_penalty,
        )
        return [list(map(int, each.hypotheses[0])) for each in results]

    return search


def _block(layer: Any, weights: Any) -> None:
    _norm(layer.self_attention.layer_norm, weights["self_attention_residual"]["norm"])
    for linear, names in zip(layer.self_attention.linear, (("query", "key", "value"), ("output",)), strict=True):
        _linear(linear, *(weights["self_attention"][name] for name in names))
    if "cross_attention" in weights:
        _norm(layer.attention.layer_norm, weights["cross_attention_residual"]["norm"])
        for linear, names in zip(layer.attention.linear, (("query",), ("key", "value"), ("output",)), strict=True):
            _linear(linear, *(weights["cross_attention"][name] for name in names))
    _norm(layer.ffn.layer_norm, weights["mlp_residual"]["norm"])
    _linear(layer.ffn.linear_0, weights["mlp"]["hidden"])
    _linear(layer.ffn.linear_1, weights["mlp"]["output"])


def _linear(spec: Any, *parts: Any) -> None:
    spec.weight = np.ascontiguousarray(np.concatenate([part["kernel"].T for part in parts]))
    spec.bias = np.concatenate([part["bias"] for part in parts])


def _norm(spec: Any, weights: Any) -> None:
    spec.gamma, spec.beta = weights["scale"], weights["bias"]
