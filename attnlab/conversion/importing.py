"""From a Hugging Face checkpoint to a run directory."""

import contextlib
import os
from typing import Any

import jax
from flax.traverse_util import flatten_dict

from attnlab.conversion.architectures import ARCHITECTURES, Architecture
from attnlab.conversion.checkpoint import Checkpoint
from attnlab.data.corpus import Corpus
from attnlab.data.masking import MASK
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import say
from attnlab.runs.checkpoints import CheckpointWriter, saved_steps
from attnlab.runs.directory import RunDirectory
from attnlab.runs.provenance import provenance
from attnlab.tasks import task_class
from configs.errors import UserError
from configs.paths import from_dict
from configs.schema import Config
from model.compute import Compute


def import_model(source: str | os.PathLike[str], workdir: str | os.PathLike[str]) -> None:
    """Makes a run of the GPT-2, BERT, T5 or Swin model in a directory, or of that name on the Hugging Face Hub."""
    directory = RunDirectory(workdir)
    directory.check_ownership()
    with directory.locked():
        # An import that was cut short has no checkpoint, and may be done again.
        if saved_steps(directory) or (directory.exists and "imported" not in directory.manifest()):
            raise UserError(f"{directory.path} holds a run. Choose another --workdir.")
        checkpoint = Checkpoint(os.fspath(source), directory.path)
        architecture = _architecture_of(checkpoint)
        described = architecture.describe(checkpoint)
        _checked_config(checkpoint, described.settings)

        checkpoint.open_tensors(architecture.PREFIX)
        params, more_settings, facts = architecture.weights(checkpoint)
        checkpoint.require_all_taken()
        config = _checked_config(checkpoint, described.settings | more_settings)
        vocabulary = described.vocabulary or Vocabulary.of_classes(facts["classes"])
        if config.task == "masked_lm" and MASK not in vocabulary.special:
            raise UserError(f"The tokeniser of {source} has no {MASK}.")
        task, found = task_class(config.task)(config, vocabulary, facts, Compute()), flatten_dict(params, sep="/")
        for name, needed in flatten_dict(jax.eval_shape(task.init, 0), sep="/").items():
            if (found[name].shape != needed.shape) if name in found else not facts.get("lacks_head"):
                shape = found[name].shape if name in found else "absent"
                raise UserError(f"By the config.json of {source}, {name} is {needed.shape}, but it is {shape}.")

        parameters = sum(each.size for each in found.values())
        origin = {"source": checkpoint.name, "revision": checkpoint.revision, "ignored": checkpoint.ignored}
        corpus = Corpus(vocabulary, (), {}, facts | {"fingerprints": {}}, [])
        directory.create(config, corpus, {"parameters": parameters, **provenance(), "imported": origin})
        with contextlib.closing(CheckpointWriter(directory, 1, "loss")) as writer:
            writer.save(0, weights=params)
    say(f"Imported {source} into {directory.path}: task={config.task}, {parameters:,} parameters.")
    if checkpoint.ignored:
        say(f"Left out {len(checkpoint.ignored)} buffers or unread tensors, as {checkpoint.ignored[0]}.")
    if facts.get("lacks_head"):
        say("It has no head, so it can only be fine-tuned.")


def _architecture_of(checkpoint: Checkpoint) -> Architecture:
    given = checkpoint.settings
    checkpoint.require({"model_type": None} | given, model_type=tuple(ARCHITECTURES))
    checkpoint.require(given, quantization_config=None, pruned_heads=({}, None), auto_map=None)
    checkpoint.require(given, transformers_weights=(None, "model.safetensors", "model.safetensors.index.json"))
    if checkpoint.has("adapter_config.json"):
        raise UserError(f"{checkpoint.name} has an adapter_config.json. Adapters are not supported.")
    return ARCHITECTURES[given["model_type"]]


def _checked_config(checkpoint: Checkpoint, settings: dict[str, Any]) -> Config:
    """Refuses settings that make no model."""
    try:
        config = from_dict(settings)
        task_class(config.task).check(config, ())
    except UserError as error:
        raise UserError(f"{checkpoint.name} cannot be imported: {error}") from None
    return config
