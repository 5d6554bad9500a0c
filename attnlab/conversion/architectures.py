"""Where each weight of GPT-2, BERT, T5 and Swin goes in our blocks. Absent settings have `transformers`' defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np

from attnlab.conversion.checkpoint import Checkpoint, Imported
from attnlab.data.vocabulary import Vocabulary
from configs.data import LONGEST_CONTEXT, LONGEST_SENTENCE
from configs.errors import UserError

_QKV = ("query", "key", "value")


def gpt2(source: Checkpoint) -> Imported:
    given = source.settings
    source.require(given, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False)
    source.open_tensors("transformer.")
    source.ignore("h.*.attn.bias", "h.*.attn.masked_bias")

    def linear(name: str) -> dict[str, np.ndarray]:  # GPT-2 alone stores its matrices as we do.
        return {"kernel": source.take(f"{name}.weight"), "bias": source.take(f"{name}.bias")}

    def block(name: str) -> dict[str, Any]:
        kernels, biases = (np.split(each, 3, axis=-1) for each in linear(f"{name}.attn.c_attn").values())
        attention = {part: {"kernel": w, "bias": b} for part, w, b in zip(_QKV, kernels, biases, strict=True)}
        mlp = {"hidden": linear(f"{name}.mlp.c_fc"), "output": linear(f"{name}.mlp.c_proj")}
        attention["output"] = linear(f"{name}.attn.c_proj")
        return _sublayer("self_attention", attention, source.norm(f"{name}.ln_1")) | _sublayer(
            "mlp", mlp, source.norm(f"{name}.ln_2")
        )

    table, positions, layers = source.take("wte.weight"), source.take("wpe.weight"), given.get("n_layer", 12)
    decoder = _layers(layers, lambda n: block(f"h.{n}")) | {
        "norm": source.norm("ln_f"),
        "position_0": {"embedding": positions},
    }
    output, width = source.differing("lm_head.weight", table), table.shape[1]
    model = {
        "width": width,
        "heads": given.get("n_head", 12),
        "decoder_layers": layers,
        "mlp_width": given.get("n_inner") or 4 * width,
        "activation": source.activation("activation_function", "gelu_new"),
        "norm": "pre",
        "norm_epsilon": given.get("layer_norm_epsilon", 1e-5),
        "position": f"learned:length={len(positions)}",
        "tie_embeddings": output is None,
        "scale_embeddings": False,
    }
    length, end = min(len(positions), LONGEST_CONTEXT), given.get("eos_token_id", 50256)
    settings = {"task": "lm", "model": model, "data.max_length": length, "decode.min_length": 0}
    # As running text, because GPT-2's prompts have no start token.
    facts = {"longest": [0, length], "has_documents": False}
    start = end if given.get("bos_token_id") is None else given["bos_token_id"]
    return Imported(settings, {"decoder": decoder} | _tables(table, output, "target"), facts, (start, end, len(table)))


def bert(source: Checkpoint) -> Imported:
    given = source.settings
    source.require(
        given,
        position_embedding_type=("absolute", None),
        is_decoder=False,
        add_cross_attention=False,
        type_vocab_size=2,
    )
    if wrong := [name for name in given.get("architectures") or () if "Token" in name or "Choice" in name]:
        raise UserError(f"{source.name} is a {wrong[0]}, whose head is not supported.")
    source.open_tensors("bert.")
    source.ignore("embeddings.position_ids", "embeddings.token_type_ids")
    table, parts, positions = (
        source.take(f"embeddings.{n}_embeddings.weight") for n in ("word", "token_type", "position")
    )
    layers = given.get("num_hidden_layers", 12)
    encoder: dict[str, Any] = _layers(
        layers, lambda n: _bert_block(source, f"encoder.layer.{n}", "attention.output.LayerNorm", "output.LayerNorm")
    )
    encoder |= {"input_norm": source.norm("embeddings.LayerNorm"), "position_0": {"embedding": positions}}
    heads = {
        "pooler": "pooler.dense",
        "next_sentence": "cls.seq_relationship",
        "classifier": "classifier",
        "span": "qa_outputs",
    }
    params: dict[str, Any] = {
        ours: source.linear(theirs) for ours, theirs in heads.items() if f"{theirs}.weight" in source
    }
    length, output = min(len(positions), LONGEST_SENTENCE), None
    settings: dict[str, Any] = {"data.max_length": length}
    facts: dict[str, Any] = {"longest": [length, 1]}
    if "classifier" in params:
        settings["task"] = "classification"
        facts |= {"classes": source.classes(len(params["classifier"]["bias"])), "parts": 0, "column_names": []}
    elif "span" in params:
        settings |= {"task": "question_answering", "data.max_length": min(length, 384)}
        facts["may_lack_answer"] = False
    else:
        settings |= {"task": "masked_lm", "data.next_sentence": "next_sentence" in params}
        facts["lacks_head"] = "cls.predictions.transform.dense.weight" not in source
    if settings["task"] == "masked_lm" and not facts["lacks_head"]:
        bias = source.take(
            "cls.predictions.bias" if "cls.predictions.bias" in source else "cls.predictions.decoder.bias"
        )
        own_bias = source.differing("cls.predictions.decoder.bias", bias)
        params["word_head"] = {
            "transform": source.linear("cls.predictions.transform.dense"),
            "norm": source.norm("cls.predictions.transform.LayerNorm"),
            "output_bias": bias if own_bias is None else own_bias,
        }
        output = source.differing("cls.predictions.decoder.weight", table)
    settings["model"] = {
        "width": table.shape[1],
        "heads": given.get("num_attention_heads", 12),
        "encoder_layers": layers,
        "mlp_width": given.get("intermediate_size", 3072),
        "activation": source.activation("hidden_act", "gelu"),
        "norm_epsilon": given.get("layer_norm_eps", 1e-12),
        "position": f"learned:length={len(positions)}",
        "tie_embeddings": output is None,
        "scale_embeddings": False,
    }
    params |= {"encoder": encoder, "parts": {"embedding": parts}} | _tables(table, output, "source")
    vocabulary = Vocabulary.adopt(source.tokenizer_file)
    return Imported(settings, params, facts, (vocabulary.start, vocabulary.end, len(table)))


def t5(source: Checkpoint) -> Imported:
    """T5 has no biases, so ours are 0. Its two missing or extra scales are worked into the weights before them."""
    given, key_size = source.settings, source.settings.get("d_kv", 64)
    activations = {"relu": "relu", "gelu": "gelu", "gated-gelu": "geglu", "gated-silu": "swiglu"}
    source.require(given, feed_forward_proj=tuple(activations))
    activation = activations[given.get("feed_forward_proj", "relu")]
    source.open_tensors("")
    source.ignore("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight")

    def attention(ours: str, name: str, kind: str) -> dict[str, Any]:
        scales = {"query": key_size**0.5, "key": 1, "value": 1, "output": 1}
        maps = {part: source.linear(f"{name}.{kind}.{part[0]}", False, scale) for part, scale in scales.items()}
        return _sublayer(ours, maps, source.norm(f"{name}.layer_norm", False))

    def block(name: str, has_source: bool) -> dict[str, Any]:
        inputs, last = (
            {"gate": "wi_0", "hidden": "wi_1"} if activation.endswith("glu") else {"hidden": "wi"},
            f"{name}.{1 + has_source}",
        )
        mlp = {
            ours: source.linear(f"{last}.DenseReluDense.{x}", False) for ours, x in (inputs | {"output": "wo"}).items()
        }
        return (
            attention("self_attention", f"{name}.0", "SelfAttention")
            | (attention("cross_attention", f"{name}.1", "EncDecAttention") if has_source else {})
            | _sublayer("mlp", mlp, source.norm(f"{last}.layer_norm", False))
        )

    def stack(name: str, layers: int) -> dict[str, Any]:
        if source.differing(f"{name}.embed_tokens.weight", table) is not None:
            raise UserError(f"{source.name} has a token table of its own for the {name}, which is not supported.")
        biases = source.take(f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
        rest = {"norm": source.norm(f"{name}.final_layer_norm", False), "position_0": {"table": biases}}
        return _layers(layers, lambda n: block(f"{name}.block.{n}.layer", name == "decoder")) | rest

    table, depth = source.take("shared.weight"), given.get("num_layers", 6)
    layers = {"encoder": depth, "decoder": given.get("num_decoder_layers") or depth}
    params, output = {name: stack(name, n) for name, n in layers.items()}, source.differing("lm_head.weight", table)
    if given.get("scale_decoder_outputs", given.get("tie_word_embeddings", True)):
        params["decoder"]["norm"]["scale"] = params["decoder"]["norm"]["scale"] * np.float32(table.shape[1] ** -0.5)
    buckets, distance = (
        given.get("relative_attention_num_buckets", 32),
        given.get("relative_attention_max_distance", 128),
    )
    model = {f"{name}_layers": count for name, count in layers.items()} | {
        "width": table.shape[1],
        "heads": given.get("num_heads", 8),
        "key_size": key_size,
        "value_size": key_size,
        "mlp_width": given.get("d_ff", 2048),
        "activation": activation,
        "norm": "pre",
        "norm_type": "rms",
        "norm_epsilon": given.get("layer_norm_epsilon", 1e-6),
        "position": f"t5:buckets={buckets}:max_distance={distance}",
        "tie_embeddings": output is None,
        "scale_embeddings": False,
    }
    settings = {"task": "translation", "model": model, "data.max_length": 512, "decode": {"beam": 1, "min_length": 0}}
    special = (
        given.get("decoder_start_token_id") or given.get("pad_token_id", 0),
        given.get("eos_token_id", 1),
        len(table),
    )
    facts = {"longest": [512, 512], "column_names": []}
    return Imported(settings, params | _tables(table, output, "source", "target"), facts, special)


def swin(source: Checkpoint) -> Imported:
    """The checkpoint's normalisation of pixels is worked into the patch embedding."""
    given, pixels = source.settings, source.json("preprocessor_config.json")
    size, depths, heads = (
        given.get("image_size", 224),
        given.get("depths", [2, 2, 6, 2]),
        given.get("num_heads", [3])[0],
    )
    source.require(given, use_absolute_embeddings=False, num_heads=[heads * 2**n for n in range(len(depths))])
    source.require(
        pixels, do_resize=True, resample=3, do_center_crop=(False, None), size=(size, {"height": size, "width": size})
    )
    source.open_tensors("swin.")
    source.ignore("*.relative_position_index")

    weight_DCYX, bias = (source.take(f"embeddings.patch_embeddings.projection.{n}") for n in ("weight", "bias"))
    (width, channels, patch, _), kernel_YXCD = weight_DCYX.shape, weight_DCYX.transpose(2, 3, 1, 0).astype(np.float64)
    mean, deviation = (
        np.reshape(pixels.get(name, 0.5) if pixels.get("do_normalize", True) else neutral, (-1, 1))
        for name, neutral in (("image_mean", 0), ("image_std", 1))
    )
    # Theirs is (p · factor - mean) / deviation, and ours is x = p / 127.5 - 1.
    slope = 127.5 * (pixels.get("rescale_factor", 1 / 255) if pixels.get("do_rescale", True) else 1)
    bias = bias + (kernel_YXCD * (slope - mean) / deviation).sum(axis=(0, 1, 2))
    patches = {"kernel": np.float32(kernel_YXCD * slope / deviation).reshape(-1, width), "bias": np.float32(bias)}
    params: dict[str, Any] = {
        "patches": patches,
        "patch_norm": source.norm("embeddings.norm"),
        "norm": source.norm("layernorm"),
    }

    def by_rows(x: np.ndarray) -> np.ndarray:  # They join four patches column by column.
        return x.reshape(2, 2, -1, *x.shape[1:]).swapaxes(0, 1).reshape(x.shape)

    for index, depth in enumerate(depths):
        stage = params[f"stage_{index}"] = {}
        for n in range(depth):
            name, norms = f"encoder.layers.{index}.blocks.{n}", ("layernorm_before", "layernorm_after")
            stage[f"position_{n}"] = {"table": source.take(f"{name}.attention.self.relative_position_bias_table")}
            stage[f"layers_{n}"] = _bert_block(source, name, *norms, given.get("qkv_bias", True))
        if index:
            merge = source.linear(f"encoder.layers.{index - 1}.downsample.reduction", False)
            norm = source.norm(f"encoder.layers.{index - 1}.downsample.norm")
            params[f"merge_{index}"] = merge | {"kernel": by_rows(merge["kernel"])}
            params[f"merge_norm_{index}"] = {part: by_rows(x) for part, x in norm.items()}
    facts: dict[str, Any] = {
        "longest": [size, 1],
        "lacks_head": "classifier.weight" not in source,
        "classes": ["0", "1"],
    }
    if not facts["lacks_head"]:
        params["classifier"] = source.linear("classifier")
        facts["classes"] = source.classes(len(params["classifier"]["bias"]))
    model = {
        "width": width,
        "heads": heads,
        "mlp_width": int(width * given.get("mlp_ratio", 4)),
        "activation": source.activation("hidden_act", "gelu"),
        "norm_epsilon": given.get("layer_norm_eps", 1e-5),
        "depths": ",".join(map(str, depths)),
        "patch_size": patch,
        "window_size": given.get("window_size", 7),
    }
    # `transformers` leaves the norms of patches at PyTorch's default, so only that one value is the same everywhere.
    source.require(given, layer_norm_eps=1e-5)
    data = {"image_size": size, "channels": channels}
    return Imported({"task": "image_classification", "model": model, "data": data}, params, facts)


ARCHITECTURES: dict[str, Callable[[Checkpoint], Imported]] = {each.__name__: each for each in (gpt2, bert, t5, swin)}


def _bert_block(source: Checkpoint, name: str, first_norm: str, second_norm: str, bias: bool = True) -> dict[str, Any]:
    attention = {part: source.linear(f"{name}.attention.self.{part}", bias) for part in _QKV}
    attention["output"] = source.linear(f"{name}.attention.output.dense")
    mlp = {"hidden": source.linear(f"{name}.intermediate.dense"), "output": source.linear(f"{name}.output.dense")}
    first, second = (source.norm(f"{name}.{norm}") for norm in (first_norm, second_norm))
    return _sublayer("self_attention", attention, first) | _sublayer("mlp", mlp, second)


def _sublayer(name: str, maps: dict[str, Any], norm: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: maps, f"{name}_residual": {"norm": norm}}


def _layers(count: int, block: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    return {f"layers_{index}": block(index) for index in range(count)}


def _tables(table: np.ndarray, output: np.ndarray | None, *inputs: str) -> dict[str, Any]:
    if output is None:
        return {"embedding": {"embedding": table}}
    return {
        f"{role}_embedding": {"embedding": x} for role, x in (dict.fromkeys(inputs, table) | {"output": output}).items()
    }
