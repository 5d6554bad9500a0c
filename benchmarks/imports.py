"""The four published checkpoints, imported, beside `transformers` in float32. This downloads 1.4 GB."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import attnlab
from benchmarks.harness import Machine, Row, alone, command

MODELS = {
    "gpt2": ["The history of machine translation begins", "In 2017, a paper called", "Ñandú 🙂 is"],
    "bert-base-uncased": ["The capital of France is [MASK].", "She [MASK] the door and [MASK] the room."],
    "t5-small": ["translate English to German: The house is wonderful.", "cola sentence: He go to school."],
    "microsoft/swin-tiny-patch4-window7-224": [],
}
_NEW_TOKENS, _TOLERANCE = 40, 1e-3


def imports(machine: Machine) -> Iterator[Row]:
    from PIL import Image

    ramp = np.indices((300, 400, 3))
    for n in range(2):
        Image.fromarray(np.uint8(127 + 127 * np.sin(ramp[0] / (9 + 30 * n) + ramp[1] ** 2 / 4e3 + ramp[2]))).save(
            machine.scratch / f"{n}.png"
        )
    for name, texts in MODELS.items() if not machine.toy else ():
        workdir, inputs = (
            machine.scratch / name.replace("/", "_"),
            texts or [str(machine.scratch / f"{n}.png") for n in range(2)],
        )
        seconds = command("convert.py", f"--source={name}", f"--workdir={workdir}")
        their_logits, theirs, ids = alone(transformers_outputs, name, inputs, _NEW_TOKENS, is_peer=True)
        our_logits, ours = alone(attnlab_outputs, workdir, inputs, ids, _NEW_TOKENS)
        apart = max(float(abs(a - b).max()) for a, b in zip(our_logits, their_logits, strict=True))
        if apart > _TOLERANCE or ours != theirs:
            raise SystemExit(f"{name}: logits are {apart} apart, and the outputs are {ours} and {theirs}.")
        yield Row(f"import {name}", "s", [seconds], note=f"logits within {apart:.1g}; greedy outputs identical")


def transformers_outputs(
    source: str | Path, inputs: list[str], new_tokens: int
) -> tuple[list[Any], list[str], list[Any]]:
    """For each input: logits, the greedy output, and the token ids that the logits are of."""
    import torch
    import transformers

    described = transformers.AutoConfig.from_pretrained(source)
    kind, model = described.model_type, getattr(transformers, described.architectures[0])
    model = model.from_pretrained(source, dtype=torch.float32).eval().requires_grad_(False)
    logits, outputs, ids = [], [], []
    for each in inputs:
        if kind == "swin":
            from PIL import Image

            batch = transformers.ViTImageProcessorPil.from_pretrained(source)(Image.open(each), return_tensors="pt")
        else:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            batch = {"input_ids": tokenizer(each, return_tensors="pt").input_ids}
        if kind in ("gpt2", "t5"):
            written = model.generate(**batch, max_new_tokens=new_tokens, do_sample=False, num_beams=1)
            batch["input_ids" if kind == "gpt2" else "decoder_input_ids"] = written
            new = written[0, 1 if kind == "t5" else len(tokenizer(each).input_ids) :].tolist()
            text = tokenizer.backend_tokenizer.decode([id for id in new if id != described.eos_token_id], False)
            outputs.append(text.strip())
        found = model(**batch)
        logits.append(found[0][0].numpy() if "start_logits" not in found else torch.stack(found[:2], -1)[0].numpy())
        if kind == "bert" and logits[-1].shape[-1] == described.vocab_size:
            for id in logits[-1][batch["input_ids"][0] == tokenizer.mask_token_id].argmax(-1):
                each = each.replace("[MASK]", tokenizer.decode(id), 1)
            outputs.append(each)
        elif logits[-1].ndim == 1:
            outputs.append(described.id2label[int(logits[-1].argmax())])
        ids.append([x[0].tolist() for name, x in batch.items() if name.endswith("ids")])
    return logits, outputs, ids


def attnlab_outputs(workdir: Path, inputs: list[str], ids: list[Any], new_tokens: int) -> tuple[list[Any], list[str]]:
    import jax

    task = attnlab.make_config(workdir / "config.json").task
    limits: Any = {"lm": {"max_tokens": new_tokens}, "translation": {"length_ratio": 0, "extra_length": new_tokens}}
    run, longest = attnlab.load(workdir, **limits.get(task, {})), max((len(x) for each in ids for x in each), default=0)
    heads = {
        "masked_lm": lambda model, text: model.logits(model(text)),
        "classification": lambda model, text: model.class_logits(model(text)[:, 0]),
        "question_answering": lambda model, text: model.span_logits(model(text)),
        "lm": lambda model, text: model(None, text),
    }
    apply = jax.jit(lambda params, *given: run.module.apply({"params": params}, *given, method=heads.get(task)))

    def rows(side: int) -> attnlab.Sequences:
        real = np.arange(longest) < np.array([len(each[side]) for each in ids])[:, None]
        tokens = np.array([each[side] + [0] * (longest - len(each[side])) for each in ids])
        return attnlab.Sequences(tokens, np.arange(longest) * real, 1 * real)

    found = apply(
        jax.device_get(run.params),
        *(map(rows, range(len(ids[0]))) if longest else [np.stack(run.task.inputs(inputs, 1))]),
    )
    logits = [np.asarray(x if x.ndim == 1 else x[: len(each[-1])]) for x, each in zip(found, ids, strict=True)]
    return logits, [] if task == "question_answering" else [each.strip() for each in run.predict(inputs)]
