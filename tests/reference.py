"""The Transformer for one pair of sentences in float64, from the paper's equations. It shares no code with model/."""

import jax
import numpy as np
from scipy.special import erf, expit


def logits(config, params, source, decoder_input, on_head=lambda weights: None):
    params = jax.tree.map(lambda x: np.asarray(x, np.float64), params)
    d_model, h = config.width, config.heads
    d_k = config.key_size or d_model // h

    def affine(p, x):
        return x @ p["kernel"] + p["bias"]

    def layer_norm(p, x):
        if config.norm_type == "rms":
            return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * p["scale"]
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * p["scale"] + p["bias"]

    def attention(q, k, v, masked):
        weights = np.zeros((len(q), len(k)))
        for i in range(len(q)):
            visible = i + 1 if masked else len(k)
            weights[i, :visible] = np.exp(k[:visible] @ q[i] / np.sqrt(d_k))
        on_head(weights := weights / weights.sum(axis=1, keepdims=True))
        return weights @ v

    def multi_head(p, x, memory, masked=False):
        groups = config.kv_heads or h
        q = np.split(affine(p["query"], x), h, -1)
        k, v = (np.split(affine(p[name], memory), groups, -1) for name in ("key", "value"))
        heads = [attention(q[i], k[i * groups // h], v[i * groups // h], masked) for i in range(h)]
        return affine(p["output"], np.concatenate(heads, -1))

    def mlp(p, x):
        hidden = affine(p["hidden"], x)
        if config.activation == "swiglu":
            return affine(p["output"], hidden * affine(p["gate"], x) * expit(affine(p["gate"], x)))
        return affine(
            p["output"], hidden * (hidden > 0 if config.activation == "relu" else (1 + erf(hidden / 2**0.5)) / 2)
        )

    def residual(p, x, sublayer):
        if config.norm == "post":
            return layer_norm(p["norm"], x + sublayer(x))
        return x + sublayer(layer_norm(p["norm"], x))

    def layer(p, x, masked, memory):
        x = residual(p["self_attention_residual"], x, lambda y: multi_head(p["self_attention"], y, y, masked))
        if memory is not None:
            x = residual(p["cross_attention_residual"], x, lambda y: multi_head(p["cross_attention"], y, memory))
        return residual(p["mlp_residual"], x, lambda y: mlp(p["mlp"], y))

    def table(role):
        return params["embedding" if config.tie_embeddings else f"{role}_embedding"]["embedding"]

    def stack(p, layers, x, position, masked, memory=None):
        x = x * (np.sqrt(d_model) if config.scale_embeddings else 1)
        for pos in range(len(x)):
            if position == "learned":
                x[pos] += p["position_0"]["embedding"][pos]
            for i in range(d_model // 2 if position == "sinusoidal" else 0):
                x[pos, 2 * i] += np.sin(pos / 10000 ** (2 * i / d_model))
                x[pos, 2 * i + 1] += np.cos(pos / 10000 ** (2 * i / d_model))
        for n in range(layers):
            x = layer(p[f"layers_{n}"], x, masked, memory)
        return x if config.norm == "post" else layer_norm(p["norm"], x)

    if config.family == "decoder":
        x, memory = table("target")[[*(source or ()), *decoder_input]], None
    else:
        x, position = table("target")[decoder_input], config.encoder_position or config.position
        memory = stack(params["encoder"], config.encoder_layers, table("source")[source], position, False)
    hidden = stack(params["decoder"], config.decoder_layers, x, config.position, True, memory)
    return hidden[-len(decoder_input) :] @ table("output").T
