"""Writes tiny random Hugging Face models, each with what `transformers` makes of a few inputs.

`python -m tests.make_checkpoints tests/checkpoints` renews the stored ones, which let the tests run without PyTorch.
"""

import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from benchmarks.imports import transformers_outputs

NEW_TOKENS = 12
WORDS = ["[PAD]", "</s>", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
_BERT = {"vocab_size": 32, "hidden_size": 12, "num_attention_heads": 3, "num_hidden_layers": 2, "intermediate_size": 10}
_BERT |= {"max_position_embeddings": 20}
_T5 = {"vocab_size": 32, "d_model": 12, "d_kv": 5, "num_heads": 2, "d_ff": 10, "num_layers": 2, "num_decoder_layers": 1}
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10, "decoder_start_token_id": 0}
_GPT2 = {
    "vocab_size": 32,
    "n_embd": 12,
    "n_head": 3,
    "n_layer": 2,
    "n_positions": 40,
    "bos_token_id": 1,
    "eos_token_id": 1,
}
_SWIN = {
    "image_size": 16,
    "patch_size": 2,
    "window_size": 4,
    "embed_dim": 6,
    "depths": [2, 2],
    "num_heads": [2, 4],
    "mlp_ratio": 1.5,
}
MODELS = {
    "gpt2": ("GPT2LMHeadModel", _GPT2),
    "bert": ("BertForMaskedLM", _BERT),
    "bert_classes": ("BertForSequenceClassification", _BERT | {"id2label": {0: "no", 1: "yes", 2: "maybe"}}),
    "bert_spans": ("BertForQuestionAnswering", _BERT | {"hidden_act": "relu"}),
    "t5": ("T5ForConditionalGeneration", _T5),
    "t5_gated": ("T5ForConditionalGeneration", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "swin": ("SwinForImageClassification", _SWIN | {"num_labels": 5}),
}


def inputs_of(folder):
    if folder.name == "swin":
        return sorted(map(str, folder.glob("*.png")))
    return ["a [MASK] c d [MASK]", "[MASK] z"] if folder.name == "bert" else ["a b c d e f g h i j k l m", "z y"]


def write(folder):
    import torch
    import transformers
    from PIL import Image

    torch.manual_seed(0)
    architecture, settings = MODELS[folder.name]
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**settings))
    for name, weight in model.named_parameters():  # No bias stays 0, and no scale 1.
        torch.nn.init.normal_(weight, float("norm" in name.lower() or "ln_" in name) * name.endswith("weight"), 0.4)
        if name == "cls.predictions.bias":
            weight.data[:6] = -9  # attnlab never fills a mask with a special token.
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    if folder.name == "swin":
        pixels = {"size": 16, "resample": 3, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}
        (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
        for n in range(2):
            Image.fromarray(np.random.default_rng(n).integers(0, 256, (13, 21, 3), np.uint8)).save(folder / f"{n}.png")
    else:
        tokenizer = Tokenizer(models.WordPiece({word: id for id, word in enumerate(WORDS)}, unk_token="[UNK]"))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
        frame = {"ber": "[CLS] $A [SEP]", "t5": "$A </s>"}.get(folder.name[:3].rstrip("_"), "$A")
        tokenizer.post_processor = processors.TemplateProcessing(
            frame, special_tokens=list(zip(WORDS[:5], range(5), strict=True))
        )
        special = (
            {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
            if "bert" in folder.name
            else {"eos_token": "</s>"}
        )
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    logits, outputs, ids = transformers_outputs(folder, inputs_of(folder), NEW_TOKENS)
    np.savez(folder / "logits.npz", *logits)
    (folder / "outputs.json").write_text(json.dumps({"outputs": outputs, "ids": ids}))
    (folder / "tokenizer_config.json").unlink(missing_ok=True)


if __name__ == "__main__":
    for each in MODELS:
        write(Path(sys.argv[1], each))
