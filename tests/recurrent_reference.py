"""The recurrent models in float64 NumPy, one sequence and one token at a time."""

import jax
import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def affine(weights, x):
    return x @ weights["kernel"] + weights["bias"]


def cell(kind, a, recurrent, bias, h, c):
    """`a` is the input's part of every gate."""
    b, n = h @ recurrent, len(h)
    if kind == "rnn":
        return np.tanh(a + b), c
    if kind == "gru":
        r, z = sigmoid(a[:n] + b[:n]), sigmoid(a[n : 2 * n] + b[n : 2 * n])
        return z * h + (1 - z) * np.tanh(a[2 * n :] + r * (b[2 * n :] + bias)), c
    i, f, g, o = (a + b).reshape(4, n)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def layer(kind, weights, xs):
    h = c = np.zeros(len(weights["recurrent"]["kernel"]))
    outputs = []
    for x in xs:
        h, c = cell(kind, affine(weights["input"], x), weights["recurrent"]["kernel"], weights.get("bias"), h, c)
        outputs.append(h)
    return np.array(outputs)


def table(params, role):
    return params.get("embedding", params.get(f"{role}_embedding"))["embedding"]


def logits(params, x):
    x = affine(params["to_embedding"], x) if "to_embedding" in params else x
    return x @ table(params, "output").T + params["output_bias"]


def language_model(config, params, tokens):
    params = jax.tree.map(np.float64, params)
    x = table(params, "target")[tokens]
    if config.family == "recurrent":
        for n in range(config.decoder_layers):
            x = layer(config.cell, params[f"layers_{n}"], x)
        return logits(params, x)
    size = config.order - 1
    seen = [x[max(0, at - size) : at] for at in range(1, len(x) + 1)]
    if config.combine == "average":
        x = np.array([each.mean(axis=0) for each in seen])
    else:
        x = np.array([np.pad(each, ((size - len(each), 0), (0, 0))).ravel() for each in seen])
    return logits(params, np.tanh(affine(params["hidden"], x)))


def context(config, weights, h, annotations, t):
    keys = affine(weights["key"], annotations) if "key" in weights else annotations
    scores = (
        np.tanh(h @ weights["query"]["kernel"] + keys) @ weights["score_vector"] if "query" in weights else keys @ h
    )
    s, radius, gaussian = np.arange(len(annotations)), config.window_radius, 1
    if config.window == "monotonic":
        scores[abs(s - min(t, s[-1])) > radius] = -np.inf
    if config.window == "predictive":
        p = len(s) * sigmoid(np.tanh(h @ weights["centre"]["kernel"]) @ weights["centre_vector"])
        scores[abs(s - p) > radius] = -np.inf
        gaussian = np.exp(-((s - p) ** 2) / (2 * (radius / 2) ** 2))
    return (np.exp(scores) / np.exp(scores).sum() * gaussian) @ annotations


def translator(config, params, source, target):
    params = jax.tree.map(np.float64, params)
    x, weights, layers = table(params, "source")[source], params["decoder"], range(config.decoder_layers)
    for n in range(config.encoder_layers):
        ways = [layer(config.cell, params["encoder"][f"forward_{n}"], x)]
        summary = ways[0][-1]
        if config.bidirectional:
            ways.append(layer(config.cell, params["encoder"][f"backward_{n}"], x[::-1])[::-1])
            summary = np.concatenate([summary, ways[1][0]])
        x = np.concatenate(ways, axis=1)

    states = [[np.tanh(affine(weights[f"bridges_{n}"], summary))] * 2 for n in layers]
    fed, outputs = summary * (config.context == "every_step"), []
    for t, y in enumerate(table(params, "target")[target]):
        if config.context == "bahdanau":
            fed = context(config, weights, states[-1][0], x, t)
        a = affine(weights["token"], y) + (fed @ weights["context"]["kernel"] if "context" in weights else 0)
        for n in layers:
            if n:
                a = states[n - 1][0] @ weights[f"input_{n}"]["kernel"] + weights[f"input_bias_{n}_vector"]
            recurrent, bias = weights[f"recurrent_{n}"]["kernel"], weights.get(f"bias_{n}_vector")
            states[n] = cell(config.cell, a, recurrent, bias, *states[n])
        h = states[-1][0]
        if config.context == "luong":
            fed = np.tanh(np.concatenate([context(config, weights, h, x, t), h]) @ weights["attentional"]["kernel"])
            outputs.append(fed)
        else:
            seen = [h, y] if config.context == "first_state" else [h, y, fed]
            outputs.append(np.tanh(affine(weights["readout"], np.concatenate(seen))))
    return logits(params, np.array(outputs))
