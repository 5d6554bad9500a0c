"""`transformers`' Marian with a run's own weights. It takes the paper's post-norm model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, MarianConfig, MarianMTModel

_LINEARS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_ATTENTIONS = {"self_attention": "self_attn", "cross_attention": "encoder_attn"}


def searcher(
    config: Any, vocabulary: Any, params: Any, positions: np.ndarray, batch: int
) -> Callable[[list[list[int]]], list[list[int]]]:
    model, decode = config.model, config.decode
    ids = {"eos_token_id": vocabulary.end, "decoder_start_token_id": vocabulary.start, "pad_token_id": vocabulary.start}
    sizes: dict[str, Any] = {
        "d_model": model.width,
        "vocab_size": vocabulary.size,
        "max_position_embeddings": len(positions),
    }
    for stack, layers in (("encoder", model.encoder_layers), ("decoder", model.decoder_layers)):
        sizes |= {
            f"{stack}_layers": layers,
            f"{stack}_attention_heads": model.heads,
            f"{stack}_ffn_dim": model.mlp_width,
        }
    marian = MarianMTModel(
        MarianConfig(activation_function="relu", scale_embedding=True, forced_eos_token_id=None, **sizes, **ids)
    )
    marian.load_state_dict({name: torch.tensor(x) for name, x in _renamed(params, positions).items()})
    marian = (marian.to("cuda", torch.bfloat16) if torch.cuda.is_available() else marian).eval()

    def search(sources: list[list[int]]) -> list[list[int]]:
        order, outputs = np.argsort(list(map(len, sources))), dict[int, list[int]]()
        for indices in np.split(order, range(batch, len(order), batch)):
            rows = [torch.tensor(sources[index]) for index in indices]
            tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(marian.device)
            settings = GenerationConfig(
                num_beams=decode.beam,
                length_penalty=decode.length_penalty,
                min_new_tokens=decode.min_length,
                max_new_tokens=int(decode.length_ratio * tokens.shape[1] + decode.extra_length),
                **ids,
            )
            found = marian.generate(
                input_ids=tokens.clamp(min=0), attention_mask=tokens >= 0, generation_config=settings
            )
            outputs |= dict(zip(indices.tolist(), found.tolist(), strict=True))
        return [outputs[index] for index in range(len(sources))]

    return search


def _renamed(params: Any, positions: np.ndarray) -> dict[str, np.ndarray]:
    table = params["embedding"]["embedding"]
    found = {"model.shared.weight": table, "lm_head.weight": table, "final_logits_bias": np.zeros((1, len(table)))}
    for stack in ("encoder", "decoder"):
        found |= {f"model.{stack}.embed_tokens.weight": table, f"model.{stack}.embed_positions.weight": positions}
        for name, layer in params[stack].items():
            parts = {"fc1": layer["mlp"]["hidden"], "fc2": layer["mlp"]["output"]}
            parts["final_layer_norm"] = layer["mlp_residual"]["norm"]
            for ours, theirs in _ATTENTIONS.items():
                if ours in layer:
                    parts |= {f"{theirs}.{projection}": layer[ours][role] for role, projection in _LINEARS.items()}
                    parts[f"{theirs}_layer_norm"] = layer[f"{ours}_residual"]["norm"]
            for part, weights in parts.items():
                prefix = f"model.{stack}.{name.replace('_', '.')}.{part}"
                found[f"{prefix}.weight"] = weights["kernel"].T if "kernel" in weights else weights["scale"]
                found[f"{prefix}.bias"] = weights["bias"]
    return found
