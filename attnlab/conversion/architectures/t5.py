"""T5 (Raffel et al., 2020) and Flan-T5, as translation.

T5 has no biases, so ours are 0. Its two missing or extra scales are worked into the weights before them.
"""

from typing import Any

import numpy as np

from attnlab.conversion.architectures.parts import Description, Weights, layers, sublayer, tables
from attnlab.conversion.checkpoint import Checkpoint
from attnlab.conversion.generation import Generation
from attnlab.conversion.tokenizer import TokenizerFiles
from configs.errors import UserError

PREFIX = ""

_LENGTH = 512
# For each feed_forward_proj: our activation, and the dense_act_fn that `transformers` derives from it.
_ACTIVATIONS = {
    "relu": ("relu", "relu"),
    "gelu": ("gelu", "gelu"),
    "gated-gelu": ("geglu", "gelu_new"),
    "gated-silu": ("swiglu", "silu"),
}


def describe(source: Checkpoint) -> Description:
    given = source.settings
    source.require(given, feed_forward_proj=tuple(_ACTIVATIONS))
    activation, function = _ACTIVATIONS[given.get("feed_forward_proj", "relu")]
    source.require(given, dense_act_fn=function)
    source.refuse_heads("Classification", "QuestionAnswering", "EncoderModel")
    buckets = given.get("relative_attention_num_buckets", 32)
    distance = given.get("relative_attention_max_distance", 128)
    model = {
        "encoder_layers": _depth(source, "encoder"),
        "decoder_layers": _depth(source, "decoder"),
        "width": given.get("d_model", 512),
        "heads": given.get("num_heads", 8),
        "key_size": given.get("d_kv", 64),
        "value_size": given.get("d_kv", 64),
        "mlp_width": given.get("d_ff", 2048),
        "activation": activation,
        "norm": "pre",
        "norm_type": "rms",
        "norm_epsilon": given.get("layer_norm_epsilon", 1e-6),
        "position": f"t5:buckets={buckets}:max_distance={distance}",
        "scale_embeddings": False,
    }
    generation = Generation(source)
    start = generation.token("decoder_start_token_id", default=generation.token("pad_token_id", default=0))
    end = generation.token("eos_token_id", default=1)
    files = TokenizerFiles(source, "T5Tokenizer", given.get("vocab_size", 32128))
    files.require_frame([end])
    decode = generation.of_encoder_decoder()
    settings = {"task": "translation", "model": model, "data.max_length": _LENGTH, "decode": decode}
    return Description(settings, files.vocabulary(start, end))


def weights(source: Checkpoint) -> Weights:
    given = source.settings
    source.ignore("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight")
    copies = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    table = source.take_tied("shared.weight", *copies, "lm_head.weight")
    for name in copies:
        if source.differing(name, table) is not None:
            raise UserError(f"{source.name} has a token table of its own in {name}, which is not supported.")
    output = source.differing("lm_head.weight", table)
    params = {"encoder": _stack(source, "encoder"), "decoder": _stack(source, "decoder")}
    if given.get("scale_decoder_outputs", given.get("tie_word_embeddings", True)):
        norm = params["decoder"]["norm"]
        norm["scale"] = norm["scale"] * np.float32(table.shape[1] ** -0.5)
    return Weights(
        params=params | tables(table, output, "input"),
        settings={"model.tie_embeddings": output is None, "model.tie_inputs": output is not None},
        facts={"longest": [_LENGTH, _LENGTH], "column_names": []},
    )


def _depth(source: Checkpoint, stack: str) -> int:
    own = source.settings.get("num_decoder_layers") if stack == "decoder" else None
    return own or source.settings.get("num_layers", 6)


def _stack(source: Checkpoint, name: str) -> dict[str, Any]:
    stack = layers(_depth(source, name), lambda index: _block(source, f"{name}.block.{index}.layer", name == "decoder"))
    stack["norm"] = source.norm(f"{name}.final_layer_norm", bias=False)
    stack["position_0"] = {"table": source.take(f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")}
    return stack


def _block(source: Checkpoint, name: str, has_source: bool) -> dict[str, Any]:
    block = _attention(source, "self_attention", f"{name}.0", "SelfAttention")
    if has_source:
        block |= _attention(source, "cross_attention", f"{name}.1", "EncDecAttention")
    last = f"{name}.2" if has_source else f"{name}.1"
    is_gated = source.settings.get("feed_forward_proj", "relu").startswith("gated")
    names = {"gate": "wi_0", "hidden": "wi_1", "output": "wo"} if is_gated else {"hidden": "wi", "output": "wo"}
    mlp = {ours: source.linear(f"{last}.DenseReluDense.{theirs}", bias=False) for ours, theirs in names.items()}
    return block | sublayer("mlp", mlp, source.norm(f"{last}.layer_norm", bias=False))


def _attention(source: Checkpoint, ours: str, name: str, kind: str) -> dict[str, Any]:
    # We divide scores by the root of the key size, and T5 does not.
    scales = {"query": source.settings.get("d_kv", 64) ** 0.5, "key": 1, "value": 1, "output": 1}
    maps = {part: source.linear(f"{name}.{kind}.{part[0]}", False, scale) for part, scale in scales.items()}
    return sublayer(ours, maps, source.norm(f"{name}.layer_norm", bias=False))
