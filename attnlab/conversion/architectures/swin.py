"""Swin (Liu et al., 2021), as image classification. Its normalisation of pixels is worked into the patch embedding."""

from typing import Any

import numpy as np

from attnlab.conversion.architectures.parts import Description, Weights, bert_block
from attnlab.conversion.checkpoint import Checkpoint

PREFIX = "swin."

_PIXELS = "preprocessor_config.json"
_BILINEAR, _BICUBIC = 2, 3
_DEPTHS = [2, 2, 6, 2]


def describe(source: Checkpoint) -> Description:
    given = source.settings
    size = given.get("image_size", 224)
    depths = given.get("depths", _DEPTHS)
    heads = given.get("num_heads", [3])[0]
    width = given.get("embed_dim", 96)
    source.require(given, use_absolute_embeddings=False, num_heads=[heads * 2**n for n in range(len(depths))])
    # `transformers` leaves the norms of patches at PyTorch's default, so only that one value is the same everywhere.
    source.require(given, layer_norm_eps=1e-5)
    source.refuse_heads("MaskedImageModeling", "Backbone")
    source.check_declared_classes()
    source.require(
        {"resample": _BILINEAR, "size": 224} | source.json(_PIXELS),
        do_resize=True,
        resample=_BICUBIC,
        do_center_crop=(False, None),
        crop_pct=None,
        size=(size, {"height": size, "width": size}),
    )
    model = {
        "width": width,
        "heads": heads,
        "mlp_width": int(width * given.get("mlp_ratio", 4)),
        "activation": source.activation("hidden_act", "gelu"),
        "norm_epsilon": 1e-5,
        "depths": ",".join(map(str, depths)),
        "patch_size": given.get("patch_size", 4),
        "window_size": given.get("window_size", 7),
    }
    data = {"image_size": size, "channels": given.get("num_channels", 3)}
    return Description({"task": "image_classification", "model": model, "data": data})


def weights(source: Checkpoint) -> Weights:
    source.ignore("*.relative_position_index")
    params: dict[str, Any] = {
        "patches": _patches(source),
        "patch_norm": source.norm("embeddings.norm"),
        "norm": source.norm("layernorm"),
    }
    for index, depth in enumerate(source.settings.get("depths", _DEPTHS)):
        params[f"stage_{index}"] = _stage(source, f"encoder.layers.{index}", depth)
        if index:
            merge = source.linear(f"encoder.layers.{index - 1}.downsample.reduction", bias=False)
            norm = source.norm(f"encoder.layers.{index - 1}.downsample.norm")
            params[f"merge_{index}"] = merge | {"kernel": _by_rows(merge["kernel"])}
            params[f"merge_norm_{index}"] = {part: _by_rows(x) for part, x in norm.items()}
    facts: dict[str, Any] = {
        "longest": [source.settings.get("image_size", 224), 1],
        "lacks_head": "classifier.weight" not in source,
        "classes": ["0", "1"],
    }
    if not facts["lacks_head"]:
        params["classifier"] = source.linear("classifier")
        facts["classes"] = source.classes(len(params["classifier"]["bias"]))
    return Weights(params, {}, facts)


def _patches(source: Checkpoint) -> dict[str, Any]:
    pixels = source.json(_PIXELS)
    weight_DCYX = source.take("embeddings.patch_embeddings.projection.weight")
    bias_D = source.take("embeddings.patch_embeddings.projection.bias")
    kernel_YXCD = weight_DCYX.transpose(2, 3, 1, 0).astype(np.float64)
    is_normalized = pixels.get("do_normalize", True)
    mean_C1 = np.reshape(pixels.get("image_mean", 0.5) if is_normalized else 0, (-1, 1))
    deviation_C1 = np.reshape(pixels.get("image_std", 0.5) if is_normalized else 1, (-1, 1))
    # Theirs is (p · factor - mean) / deviation, and ours is x = p / 127.5 - 1.
    slope = 127.5 * (pixels.get("rescale_factor", 1 / 255) if pixels.get("do_rescale", True) else 1)
    return {
        "kernel": np.float32(kernel_YXCD * slope / deviation_C1).reshape(-1, len(bias_D)),
        "bias": np.float32(bias_D + (kernel_YXCD * (slope - mean_C1) / deviation_C1).sum(axis=(0, 1, 2))),
    }


def _stage(source: Checkpoint, name: str, depth: int) -> dict[str, Any]:
    has_bias = source.settings.get("qkv_bias", True)
    stage = {}
    for index in range(depth):
        block = f"{name}.blocks.{index}"
        stage[f"position_{index}"] = {"table": source.take(f"{block}.attention.self.relative_position_bias_table")}
        stage[f"layers_{index}"] = bert_block(source, block, "layernorm_before", "layernorm_after", has_bias)
    return stage


def _by_rows(x: np.ndarray) -> np.ndarray:
    """They join four patches column by column."""
    return x.reshape(2, 2, -1, *x.shape[1:]).swapaxes(0, 1).reshape(x.shape)
