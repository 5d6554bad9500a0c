"""BERT (Devlin et al., 2019), for the task of whichever head it has."""

from typing import Any

from attnlab.conversion.architectures.parts import Description, Weights, bert_block, layers, tables
from attnlab.conversion.checkpoint import Checkpoint
from attnlab.conversion.tokenizer import TokenizerFiles
from attnlab.data.masking import MASK
from configs.data import LONGEST_SENTENCE
from configs.errors import UserError

PREFIX = "bert."

_HEADS = {
    "pooler": "pooler.dense",
    "next_sentence": "cls.seq_relationship",
    "classifier": "classifier",
    "span": "qa_outputs",
}


def describe(source: Checkpoint) -> Description:
    given = source.settings
    source.require(
        given,
        position_embedding_type=("absolute", None),
        is_decoder=False,
        add_cross_attention=False,
        type_vocab_size=2,
    )
    source.refuse_heads("TokenClassification", "MultipleChoice")
    source.check_declared_classes()
    model = {
        "width": given.get("hidden_size", 768),
        "heads": given.get("num_attention_heads", 12),
        "encoder_layers": given.get("num_hidden_layers", 12),
        "mlp_width": given.get("intermediate_size", 3072),
        "activation": source.activation("hidden_act", "gelu"),
        "norm_epsilon": given.get("layer_norm_eps", 1e-12),
        "position": f"learned:length={given.get('max_position_embeddings', 512)}",
        "scale_embeddings": False,
    }
    files = TokenizerFiles(source, "BertTokenizer", given.get("vocab_size", 30522))
    if len(frame := files.frame()) != 2:
        raise UserError(f"The tokeniser of {source.name} does not put a text between two tokens, as [CLS] and [SEP].")
    # These stay special, so that no mask is ever filled with one.
    vocabulary = files.vocabulary(frame[0], frame[1], unread=(MASK, "[PAD]", "[UNK]"))
    return Description({"task": "masked_lm", "model": model, "data.max_length": _length(source)}, vocabulary)


def weights(source: Checkpoint) -> Weights:
    def block(index: int) -> dict[str, Any]:
        return bert_block(source, f"encoder.layer.{index}", "attention.output.LayerNorm", "output.LayerNorm")

    source.ignore("embeddings.position_ids", "embeddings.token_type_ids")
    table = source.take_tied("embeddings.word_embeddings.weight", "cls.predictions.decoder.weight")
    encoder = layers(source.settings.get("num_hidden_layers", 12), block)
    encoder["input_norm"] = source.norm("embeddings.LayerNorm")
    encoder["position_0"] = {"embedding": source.take("embeddings.position_embeddings.weight")}
    params: dict[str, Any] = {
        "encoder": encoder,
        "parts": {"embedding": source.take("embeddings.token_type_embeddings.weight")},
        **{ours: source.linear(theirs) for ours, theirs in _HEADS.items() if f"{theirs}.weight" in source},
    }

    output = None
    settings: dict[str, Any]
    facts: dict[str, Any] = {"longest": [_length(source), 1]}
    if "classifier" in params:
        settings = {"task": "classification"}
        facts |= {"classes": source.classes(len(params["classifier"]["bias"])), "parts": 0, "column_names": []}
    elif "span" in params:
        settings = {"task": "question_answering", "data.max_length": min(_length(source), 384)}
        facts["may_lack_answer"] = False  # Not known. The questions that it is scored on decide.
    else:
        settings = {"data.next_sentence": "next_sentence" in params}
        facts["lacks_head"] = "cls.predictions.transform.dense.weight" not in source
        if not facts["lacks_head"]:
            params["word_head"] = _word_head(source)
            output = source.differing("cls.predictions.decoder.weight", table)
    settings["model.tie_embeddings"] = output is None
    return Weights(params | tables(table, output, "source"), settings, facts)


def _length(source: Checkpoint) -> int:
    return min(source.settings.get("max_position_embeddings", 512), LONGEST_SENTENCE)


def _word_head(source: Checkpoint) -> dict[str, Any]:
    bias = source.take_tied("cls.predictions.bias", "cls.predictions.decoder.bias")
    own_bias = source.differing("cls.predictions.decoder.bias", bias)
    return {
        "transform": source.linear("cls.predictions.transform.dense"),
        "norm": source.norm("cls.predictions.transform.LayerNorm"),
        "output_bias": bias if own_bias is None else own_bias,
    }
