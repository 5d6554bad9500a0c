"""How a checkpoint says that it generates, as our `decode` settings."""

from typing import Any

from attnlab.conversion.checkpoint import Checkpoint
from configs.errors import UserError

_FILE = "generation_config.json"
# What our search cannot do, each with the value that leaves it off.
_UNSUPPORTED: dict[str, Any] = {
    "repetition_penalty": 1,
    "encoder_repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "num_beam_groups": 1,
    "penalty_alpha": 0,
    "guidance_scale": 1,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
    "dola_layers": None,
    "bad_words_ids": [],
    "force_words_ids": [],
    "forced_decoder_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
}
_UNSUPPORTED_IN_SAMPLING = {"typical_p": 1, "min_p": 0, "top_h": None, "epsilon_cutoff": 0, "eta_cutoff": 0}
_UNSET_LENGTH = 20  # Older versions of `transformers` wrote their own default into every file.


class Generation:
    """The settings of generation_config.json or, without that file, those among config.json."""

    def __init__(self, source: Checkpoint) -> None:
        self._source = source
        self._file = _FILE if source.has(_FILE) else "config.json"
        self._given = {name: value for name, value in source.json(self._file).items() if value is not None}

    def token(self, name: str, default: int) -> int:
        """The id of a token such as `eos_token_id`."""
        value = self._given.get(name, self._source.settings.get(name))
        if isinstance(value, list) and len(set(value)) > 1:
            raise self._refusal(name, value, "Leave one id there")
        if isinstance(value, list):
            return value[0] if value else default
        return default if value is None else value

    def of_decoder(self) -> dict[str, Any]:
        """For a language model. Its `min_length` and `max_length` count the prompt, which no limit of ours does."""
        if self._given.get("min_length", 0) > 1 and "min_new_tokens" not in self._given:
            raise self._refusal("min_length", self._given["min_length"])
        decode = self._search() | {"min_length": self._given.get("min_new_tokens", 0)}
        if "max_new_tokens" in self._given:
            decode["max_tokens"] = self._given["max_new_tokens"]
        return decode

    def of_encoder_decoder(self) -> dict[str, Any]:
        """For translation. There `min_length` and `max_length` count the decoder's start token."""
        given = self._given
        decode = self._search() | {"min_length": given.get("min_new_tokens", max(0, given.get("min_length", 0) - 1))}
        if "max_new_tokens" in given:
            decode |= {"length_ratio": 0, "extra_length": given["max_new_tokens"]}
        elif given.get("max_length", _UNSET_LENGTH) != _UNSET_LENGTH:
            decode |= {"length_ratio": 0, "extra_length": given["max_length"] - 1}
        return decode

    def _search(self) -> dict[str, Any]:
        given = self._given
        samples = given.get("do_sample", False)
        for name, off in (_UNSUPPORTED | (_UNSUPPORTED_IN_SAMPLING if samples else {})).items():
            if given.get(name, off) != off:
                raise self._refusal(name, given[name])
        beam = given.get("num_beams", 1)
        if samples and beam > 1:
            raise self._refusal("num_beams", f"{beam} beside do_sample")
        if samples:
            defaults = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}
            return {"beam": 1} | {name: given.get(name, default) for name, default in defaults.items()}
        if beam > 1:
            return {"beam": beam, "normalization": "length", "length_penalty": given.get("length_penalty", 1.0)}
        return {"beam": 1}

    def _refusal(self, name: str, value: Any, advice: str = "Remove it there") -> UserError:
        return UserError(
            f"{self._source.name} has {name}={value} in its {self._file}, which is not supported. "
            f"{advice}, in a local copy of the model, to import the rest."
        )
