"""From a Hugging Face checkpoint to a run directory."""

import contextlib
import os

import jax
from flax.traverse_util import flatten_dict

from attnlab.conversion.architectures import ARCHITECTURES
from attnlab.conversion.checkpoint import Checkpoint
from attnlab.data.corpus import Corpus
from attnlab.data.masking import MASK
from attnlab.data.vocabulary import Vocabulary, read_tokenizer
from attnlab.messages import say
from attnlab.runs.checkpoints import CheckpointWriter, saved_steps
from attnlab.runs.directory import RunDirectory
from attnlab.runs.provenance import provenance
from attnlab.tasks import task_class
from configs.errors import UserError
from configs.paths import from_dict
from model.compute import Compute


def import_model(source: str | os.PathLike[str], workdir: str | os.PathLike[str]) -> None:
    """Makes a run of the GPT-2, BERT, T5 or Swin model in a directory, or of that name on the Hugging Face Hub."""
    directory = RunDirectory(workdir)
    directory.check_ownership()
    with directory.locked():
        # An import that was cut short has no checkpoint, and may be done again.
        if saved_steps(directory) or (directory.exists and "imported" not in directory.manifest()):
            raise UserError(f"{directory.path} holds a run. Choose another --workdir.")
        checkpoint = Checkpoint(os.fspath(source))
        checkpoint.require({"model_type": None} | checkpoint.settings, model_type=tuple(ARCHITECTURES))
        checkpoint.require(checkpoint.settings, quantization_config=None, pruned_heads=({}, None), auto_map=None)
        settings, params, facts, special = ARCHITECTURES[checkpoint.settings["model_type"]](checkpoint)
        checkpoint.require_all_taken()

        config = from_dict(settings)
        if special is None:
            vocabulary = Vocabulary.of_classes(facts["classes"])
        else:
            vocabulary = Vocabulary(read_tokenizer(checkpoint.tokenizer_file), *special)
            if vocabulary.size > special[2] or not all(isinstance(id, int) and id < special[2] for id in special[:2]):
                raise UserError(f"The tokeniser or the special ids of {source} go past its {special[2]:,} embeddings.")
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
