"""`transformers` on each task's workload. Batches hold examples of like lengths, and are ready beforehand."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from attnlab.data.masking import MASK, MaskedBatches
from attnlab.data.pair_corpus import encode_sources
from attnlab.tasks import classification, question_answering, task_class
from attnlab.tasks.reading import ID, LABEL, PART, framed
from benchmarks.torch_models import Captioner

_IGNORED = -100
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_PREDICTED_SLOTS = 16_384 if torch.cuda.is_available() else 2048


def padded(arrays: Sequence[Any], filler: int = 0) -> Any:
    tensors = [torch.tensor(x if x.dtype.kind == "f" else x.astype(np.int64)) for x in map(np.asarray, arrays)]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, filler).to(_DEVICE)


def mask_of(arrays: Sequence[Any]) -> Any:
    return padded([np.ones(len(each), int) for each in arrays])


def bucketed(lengths: Sequence[int], costs: Sequence[int], budget: float) -> list[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(np.cumsum(np.take(costs, order)) // budget)) + 1)


class Peer:
    def __init__(self, config: Any) -> None:
        torch.manual_seed(0)
        self.config, self.corpus = config, task_class(config.task).prepare(config.data)
        self.vocabulary = self.corpus.vocabulary
        self.model = self.make(config.model).to(_DEVICE)

    def make(self, model: Any) -> Any:
        raise NotImplementedError

    def arguments(self, sources: Sequence[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def labels(self, targets: Sequence[np.ndarray]) -> dict[str, Any]:
        return {"labels": padded(targets, _IGNORED)}

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return inputs

    def outputs(self, arguments: dict[str, Any], tokens: int) -> Any:
        return self.model(**arguments)[0].argmax(-1).tolist()

    def batches(self) -> Iterator[tuple[dict[str, Any], int]]:
        """Each with its real tokens, of which there are as many as in attnlab's."""
        sources, targets = self.corpus.sides[0], self.corpus.sides[-1]
        task = task_class(self.config.task)(self.config, self.vocabulary, self.corpus.facts, None)  # type: ignore[arg-type]
        budget = (task.batches(self.corpus)[0][-1].segments > 0).sum()
        buckets = bucketed(sources.lengths.tolist(), targets.lengths.tolist(), budget)
        for chosen in itertools.cycle(buckets[n] for n in np.random.default_rng(0).permutation(len(buckets))):
            batch = self.arguments([sources[n] for n in chosen]) | self.labels([targets[n] for n in chosen])
            yield batch, int(targets.lengths[chosen].sum())

    def train(self, steps: int, window: int) -> list[dict[str, float]]:
        optim, ready, windows = self.config.optim, list(itertools.islice(self.batches(), steps)), []
        optimizer = torch.optim.AdamW(self.model.train().parameters(), optim.lr, fused=True)
        for first in range(0, steps, window):
            started, total = time.perf_counter(), torch.zeros((), device=_DEVICE)
            for batch, _ in ready[first : first + window]:
                optimizer.zero_grad()
                with torch.autocast(_DEVICE, torch.bfloat16, enabled=_DEVICE == "cuda"):
                    loss = self.model(**batch)[0]
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), optim.clip_norm, foreach=True)
                optimizer.step()
                total += loss.detach()
            loss, tokens = total.item() / window, sum(tokens for _, tokens in ready[first : first + window])
            windows.append({"smoothed_loss": loss, "tokens_per_second": tokens / (time.perf_counter() - started)})
        return windows

    def predict(self, inputs: Sequence[Any], tokens: int) -> list[Any]:
        sources = self.encode(inputs)
        lengths = list(map(len, sources))
        self.model.eval()
        with torch.inference_mode(), torch.autocast(_DEVICE, torch.bfloat16, enabled=_DEVICE == "cuda"):
            buckets = bucketed(lengths, lengths, _PREDICTED_SLOTS)
            return [self.outputs(self.arguments([sources[n] for n in chosen]), tokens) for chosen in buckets]


class Bert(Peer):
    architecture = ""

    def make(self, model: Any) -> Any:
        sizes = {
            "hidden_size": model.width,
            "num_hidden_layers": model.encoder_layers,
            "num_attention_heads": model.heads,
        }
        sizes |= {"vocab_size": self.vocabulary.size, "intermediate_size": model.mlp_width}
        return getattr(transformers, self.architecture)(
            transformers.BertConfig(**sizes, attention_probs_dropout_prob=0.0)
        )

    def arguments(self, sources: Sequence[Any]) -> dict[str, Any]:
        rows = padded(sources)
        return {"input_ids": rows[..., ID], "token_type_ids": rows[..., PART], "attention_mask": mask_of(sources)}


class MaskedWords(Bert):
    architecture = "BertForMaskedLM"

    def batches(self) -> Iterator[tuple[dict[str, Any], int]]:
        ours = MaskedBatches(self.corpus.sides[0], self.config.data, self.vocabulary, self.config.train.batch_tokens, 0)
        for batch in map(ours.__getitem__, itertools.count()):
            labels = np.full_like(batch.text.tokens, _IGNORED)
            np.put_along_axis(labels, batch.at_BM, np.where(batch.real_BM, batch.labels_BM, _IGNORED), 1)
            yield {"input_ids": padded(batch.text.tokens), "labels": padded(list(labels))}, labels.size

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        pieces = (self.vocabulary.encode(each[::2], end=False) for each in inputs)
        return [framed(self.vocabulary, [*left, self.vocabulary.special[MASK], *right]) for left, right in pieces]


class Classes(Bert):
    architecture = "BertForSequenceClassification"

    def labels(self, targets: Sequence[np.ndarray]) -> dict[str, Any]:
        return {"labels": padded(targets)[:, 0, LABEL]}

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return classification.encode(inputs, self.vocabulary, self.config.data.max_length)[0]


class Spans(Bert):
    architecture = "BertForQuestionAnswering"

    def labels(self, targets: Sequence[np.ndarray]) -> dict[str, Any]:
        marks = padded(targets)[..., LABEL]
        return {"start_positions": (marks & 1).argmax(1), "end_positions": (marks & 2).argmax(1)}

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return [
            x.example for each in question_answering.windows(inputs, self.vocabulary, self.config.data) for x in each
        ]


class Generating(Peer):
    def outputs(self, arguments: dict[str, Any], tokens: int) -> Any:
        written = self.model.generate(**arguments, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)
        return self.vocabulary.decode(written.tolist())

    @property
    def special(self) -> dict[str, int]:
        start, end = self.vocabulary.start, self.vocabulary.end
        return {
            "vocab_size": self.vocabulary.size,
            "decoder_start_token_id": start,
            "pad_token_id": start,
            "eos_token_id": end,
        }


class Summaries(Generating):
    def make(self, model: Any) -> Any:
        sizes = {"d_model": model.width, "d_kv": model.d_k, "d_ff": model.mlp_width, "num_heads": model.heads}
        peer = transformers.T5ForConditionalGeneration(
            transformers.T5Config(**sizes, **self.special, num_layers=model.encoder_layers)
        )
        # T5 also drops attention weights and the MLP's hidden units.
        for name, module in peer.named_modules():
            if name.endswith(("Attention", "DenseReluDense")):
                module.dropout = 0.0 if name.endswith("Attention") else torch.nn.Identity()
        return peer

    def arguments(self, sources: Sequence[Any]) -> dict[str, Any]:
        return {"input_ids": padded(sources), "attention_mask": mask_of(sources)}

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return encode_sources(inputs, self.vocabulary, self.config.data)


class Speech(Generating):
    def make(self, model: Any) -> Any:
        sizes = {"d_model": model.width, "conv_kernel_sizes": (3, 3), "conv_channels": model.width}
        for side in ("encoder", "decoder"):
            sizes[f"{side}_layers"] = getattr(model, f"{side}_layers")
            sizes |= {f"{side}_attention_heads": model.heads, f"{side}_ffn_dim": model.mlp_width}
        described = transformers.Speech2TextConfig(
            **sizes, **self.special, input_feat_per_channel=self.config.data.mels
        )
        return transformers.Speech2TextForConditionalGeneration(described)

    def arguments(self, sources: Sequence[Any]) -> dict[str, Any]:
        frames = [np.float32(each).reshape(-1, each.shape[-1]) for each in sources]
        return {"input_features": padded(frames), "attention_mask": mask_of(frames)}


class Images(Peer):
    def make(self, model: Any) -> Any:
        data, heads = self.config.data, [model.heads * 2**n for n in range(len(model.stages))]
        sizes = {
            "embed_dim": model.width,
            "depths": model.stages,
            "num_heads": heads,
            "mlp_ratio": model.mlp_width / model.width,
        }
        sizes |= {"image_size": data.image_size, "num_channels": data.channels, "patch_size": model.patch_size}
        sizes |= {"window_size": model.window_size, "num_labels": len(self.corpus.facts["classes"])}
        return transformers.SwinForImageClassification(transformers.SwinConfig(**sizes, drop_path_rate=0.0))

    def arguments(self, sources: Sequence[Any]) -> dict[str, Any]:
        return {"pixel_values": torch.tensor(np.stack(sources), device=_DEVICE).permute(0, 3, 1, 2) / 127.5 - 1}

    def labels(self, targets: Sequence[np.ndarray]) -> dict[str, Any]:
        return {"labels": padded(targets)[:, 0]}


class Captions(Generating):
    """`transformers` has no recurrent decoder, so this is the same model in plain PyTorch."""

    arguments = Images.arguments  # type: ignore[assignment]

    def make(self, model: Any) -> Any:
        return Captioner(self.config, self.vocabulary.size)


PEERS: dict[str, type[Peer]] = {
    "masked_lm": MaskedWords,
    "classification": Classes,
    "question_answering": Spans,
    "summarization": Summaries,
    "speech_recognition": Speech,
    "image_classification": Images,
    "captioning": Captions,
}
