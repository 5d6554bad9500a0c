"""GPT-2 (Radford et al., 2019), as a language model."""

from typing import Any

import numpy as np

from attnlab.conversion.architectures.parts import QKV, Description, Weights, layers, sublayer, tables
from attnlab.conversion.checkpoint import Checkpoint
from attnlab.conversion.generation import Generation
from attnlab.conversion.tokenizer import TokenizerFiles
from configs.data import LONGEST_CONTEXT

PREFIX = "transformer."


def describe(source: Checkpoint) -> Description:
    given = source.settings
    source.require(given, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False)
    source.refuse_heads("Classification", "QuestionAnswering", "DoubleHeadsModel")
    width = given.get("n_embd", 768)
    model = {
        "width": width,
        "heads": given.get("n_head", 12),
        "decoder_layers": given.get("n_layer", 12),
        "mlp_width": given.get("n_inner") or 4 * width,
        "activation": source.activation("activation_function", "gelu_new"),
        "norm": "pre",
        "norm_epsilon": given.get("layer_norm_epsilon", 1e-5),
        "position": f"learned:length={given.get('n_positions', 1024)}",
        "scale_embeddings": False,
    }
    generation = Generation(source)
    end = generation.token("eos_token_id", default=50256)
    start = generation.token("bos_token_id", default=end)
    files = TokenizerFiles(source, "GPT2Tokenizer", given.get("vocab_size", 50257))
    files.require_frame([], [start])
    settings = {"task": "lm", "model": model, "data.max_length": _length(source), "decode": generation.of_decoder()}
    return Description(settings, files.vocabulary(start, end))


def weights(source: Checkpoint) -> Weights:
    source.ignore("h.*.attn.bias", "h.*.attn.masked_bias")
    table = source.take_tied("wte.weight", "lm_head.weight")
    output = source.differing("lm_head.weight", table)
    decoder = layers(source.settings.get("n_layer", 12), lambda index: _block(source, f"h.{index}"))
    decoder["norm"] = source.norm("ln_f")
    decoder["position_0"] = {"embedding": source.take("wpe.weight")}
    # Only documents begin with a start token. GPT-2's own tokeniser adds none, as for running text.
    adds_start = bool(TokenizerFiles(source, "GPT2Tokenizer", len(table)).frame())
    return Weights(
        params={"decoder": decoder} | tables(table, output, "target"),
        settings={"model.tie_embeddings": output is None},
        facts={"longest": [0, _length(source)], "has_documents": adds_start},
    )


def _length(source: Checkpoint) -> int:
    return min(source.settings.get("n_positions", 1024), LONGEST_CONTEXT)


def _block(source: Checkpoint, name: str) -> dict[str, Any]:
    def linear(part: str) -> dict[str, np.ndarray]:  # GPT-2 alone stores its matrices as we do.
        return {"kernel": source.take(f"{name}.{part}.weight"), "bias": source.take(f"{name}.{part}.bias")}

    joined = linear("attn.c_attn")
    kernels = np.split(joined["kernel"], 3, axis=-1)
    biases = np.split(joined["bias"], 3)
    attention = {part: {"kernel": w, "bias": b} for part, w, b in zip(QKV, kernels, biases, strict=True)}
    attention["output"] = linear("attn.c_proj")
    mlp = {"hidden": linear("mlp.c_fc"), "output": linear("mlp.c_proj")}
    first = sublayer("self_attention", attention, source.norm(f"{name}.ln_1"))
    return first | sublayer("mlp", mlp, source.norm(f"{name}.ln_2"))
