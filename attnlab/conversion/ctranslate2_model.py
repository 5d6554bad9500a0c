"""A Transformer as a CTranslate2 model, with its tokenizer.json beside it."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from attnlab.extras import extra
from attnlab.messages import say
from attnlab.runs.run import Run
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError
from model.positions import POSITIONS

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "swiglu": "SWISH", "geglu": "GELUTanh"}
_POSITIONS = ("sinusoidal", "learned", "none", "t5")


def write_ctranslate2(run: Run, folder: Path) -> None:
    model, positions = _expressible(run)
    specs, params, vocabulary = extra("ctranslate2.specs", "export"), jax.device_get(run.params), run.vocabulary
    shared = {
        "num_heads": model.heads,
        "pre_norm": model.norm == "pre",
        "activation": specs.Activation[_ACTIVATIONS[model.activation]],
        "ffn_glu": model.activation.endswith("glu"),
        "rms_norm": model.norm_type == "rms",
    }
    is_t5 = {name: type(position) is POSITIONS["t5"] for name, position in positions.items()}
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(model.encoder_layers, relative_attention_bias=is_t5["encoder"], **shared),
        specs.TransformerDecoderSpec(model.decoder_layers, relative_attention_bias=is_t5["decoder"], **shared),
    )
    tables = {role: params[name]["embedding"] for role, name in run.task.module.table_names().items()}
    spec.encoder.embeddings[0].weight, spec.decoder.embeddings.weight = tables["source"], tables["target"]
    spec.decoder.projection.weight = tables["output"]
    for name, position in positions.items():
        stack, weights = getattr(spec, name), params[name]
        stack.scale_embeddings, own = model.scale_embeddings, weights.get("position_0", {})
        if not is_t5[name]:
            ids = np.arange(position.max_length or LONGEST_SENTENCE)[None]
            zeros = np.zeros((*ids.shape, model.width), np.float32)
            stack.position_encodings.encodings = np.array(
                position.apply({"params": own}, zeros, ids, method="embed")[0]
            )
        if model.norm == "pre":
            _norm(stack.layer_norm, weights["norm"])
        for index, layer in enumerate(stack.layer):
            _block(layer, weights[f"layers_{index}"], model.d_k)
            if is_t5[name]:
                layer.self_attention.relative_attention_bias = own["table"] * np.float32(position.scale)
                layer.self_attention.relative_attention_max_distance = np.int32(position.max_distance)

    tokens = [vocabulary.tokenizer.id_to_token(id) or f"<unused {id}>" for id in range(vocabulary.size)]
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    config, unknown = spec.config, vocabulary.start if vocabulary.unknown is None else vocabulary.unknown
    config.bos_token = config.decoder_start_token = tokens[vocabulary.start]
    config.eos_token, config.unk_token = tokens[vocabulary.end], tokens[unknown]
    config.add_source_eos, config.layer_norm_epsilon = True, model.norm_epsilon
    spec.validate()
    spec.optimize()
    folder.mkdir()
    spec.save(str(folder))
    (folder / "tokenizer.json").write_text(vocabulary.to_json(), encoding="utf-8")


def _expressible(run: Run) -> tuple[Any, dict[str, Any]]:
    """The model's config, and each stack's positional encoding."""
    model, data = run.task.module.config, run.config.data

    def refuse(setting: str, value: Any, supported: str) -> UserError:
        return UserError(f"CTranslate2 cannot express {setting}={value}. It takes {supported}.")

    if model.family != "transformer":
        raise refuse("model.family", model.family, "an encoder and a decoder of text, which is transformer")
    for setting, spec in model.position_paths.items():
        if spec.partition(":")[0] not in _POSITIONS:
            raise refuse(setting, spec, ", ".join(_POSITIONS))
    if model.key_heads != model.heads:
        raise refuse("model.kv_heads", model.kv_heads, "as many as model.heads")
    if model.d_k != model.d_v:
        raise refuse("model.value_size", model.d_v, "values of the size of keys")
    if model.word_vectors or model.d_embedding != model.width:
        raise refuse("model.embedding_size", model.d_embedding, "plain embeddings of the model's width")
    for name in ("clean", "source_prefix"):
        if value := getattr(data, name):
            say(f"The export does not apply data.{name}={value!r}. Do so to its inputs yourself.")
    if run.config.task == "summarization":
        say(f"The export does not cut sources to data.max_length={data.max_length} tokens. Do so yourself.")
    return model, {name: each.position for name, each in run.task.module.encodings().items()}


def _block(layer: Any, weights: Any, key_size: int) -> None:
    """CTranslate2 joins the maps that read one input."""
    joined: dict[str, list[tuple[str, ...]]] = {
        "self_attention": [("query", "key", "value")],
        "cross_attention": [("query",), ("key", "value")],
    }
    for ours, theirs in (("self_attention", "self_attention"), ("cross_attention", "attention")):
        if ours in weights:
            attention = getattr(layer, theirs)
            attention.queries_scale = np.float32(key_size**-0.5)
            _norm(attention.layer_norm, weights[f"{ours}_residual"]["norm"])
            for linear, names in zip(attention.linear, [*joined[ours], ("output",)], strict=True):
                _linear(linear, *(weights[ours][name] for name in names))
    mlp = weights["mlp"]
    _norm(layer.ffn.layer_norm, weights["mlp_residual"]["norm"])
    _linear(layer.ffn.linear_0, mlp.get("gate", mlp["hidden"]))
    _linear(layer.ffn.linear_1, mlp["output"])
    if "gate" in mlp:
        _linear(layer.ffn.linear_0_noact, mlp["hidden"])


def _linear(spec: Any, *parts: Any) -> None:
    spec.weight = np.ascontiguousarray(np.concatenate([part["kernel"].T for part in parts]))
    spec.bias = np.concatenate([part["bias"] for part in parts])


def _norm(spec: Any, weights: Any) -> None:
    spec.gamma = weights["scale"]
    if "bias" in weights:
        spec.beta = weights["bias"]
