"""Which tensors a model on Triton takes and gives. Each back end has its own names for the same things."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from tritonclient.grpc import InferInput, InferResult
from tritonclient.utils import triton_to_np_dtype

from ulmus.core.model import likely_tokens
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.faults import Fault

_ECHO_SWITCHES = ("exclude_input_in_output", "sampling_param_exclude_input_from_output")
_ASKED_FOR = ("return_finish_reason", "return_num_input_tokens", "return_num_output_tokens")
_OUTPUTS = ("text_output", "finish_reason", "num_input_tokens", "num_output_tokens")
_LIMITS = {"sampling_parameters", "max_tokens", "sampling_param_max_tokens"}
_SEEDS = {"sampling_parameters", "seed", "random_seed", "sampling_param_seed"}
_BROKEN_OFF = ("abort", "cancelled", "error", "timeout")  # finish reasons for which no reply is to blame
_TYPICAL = {"prompt": "", "max_tokens": 1, "temperature": 1.0, "top_p": 1.0, "seed": 0}


def _values(body: Mapping[str, Any]) -> dict[str, Any]:
    """Under every name that some back end has for them."""
    sampling = {name: value for name, value in body.items() if name != "prompt"}
    # TensorRT-LLM. Its LLM API is sent no stop words: it hands them undecoded to a tokenizer, which raises.
    plain = {name: value for name, value in sampling.items() if name != "stop"}
    if plain.get("temperature") == 0:
        plain |= {"temperature": 1.0, "top_k": 1}
    values = {
        "text_input": body["prompt"],
        "sampling_parameters": json.dumps(sampling),  # vLLM
        **plain,
        "stop_words": body.get("stop"),
        "random_seed": body.get("seed"),  # what older releases call it
        **{f"sampling_param_{name}": value for name, value in plain.items()},
        **dict.fromkeys(_ECHO_SWITCHES + _ASKED_FOR, True),
        **dict.fromkeys(("stream", "streaming"), False),
    }
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Signature:
    types: Mapping[str, str]  # of the inputs, by name
    required: frozenset[str]
    outputs: tuple[str, ...]  # those that are of use
    batched: bool  # whether every tensor has a first axis for the batch

    @classmethod
    def of(cls, config: Any) -> "Signature":
        """From a model's configuration, as Triton gives it in JSON."""
        inputs = config.get("input", [])
        given = {tensor["name"] for tensor in config.get("output", [])}
        return cls(
            {
                one["name"]: one["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
                for one in inputs
            },
            frozenset(one["name"] for one in inputs if not one.get("optional")),
            tuple(name for name in _OUTPUTS if name in given),
            config.get("max_batch_size", 0) > 0,
        )

    @property
    def flaw(self) -> str | None:
        """Why the model cannot be asked for a text, if it cannot."""
        if self.types.get("text_input") != "BYTES" or "text_output" not in self.outputs:
            return "does not turn text_input into text_output"
        if not _LIMITS & self.types.keys():
            return "takes neither max_tokens nor sampling_parameters"
        unknown = sorted(self.required - _values(_TYPICAL).keys())
        return f"cannot do without {', '.join(unknown)}" if unknown else None

    @property
    def is_seeded(self) -> bool:
        return bool(_SEEDS & self.types.keys())

    def inputs(self, body: Mapping[str, Any]) -> list[InferInput]:
        return [self._tensor(name, value) for name, value in _values(body).items() if name in self.types]

    def answer(self, body: Mapping[str, Any], result: InferResult) -> Answer:
        text, reason, prompt_tokens, tokens = (_first(result, name) for name in _OUTPUTS)
        if not isinstance(text, str):
            raise Fault(200, "its answer had no text")
        if reason in _BROKEN_OFF:
            raise Fault(None, f"the server broke the reply off: {reason}")
        if reason == "too_long":  # the example server's, where an error would fail the whole batch
            raise Fault(413, text)
        if not self.types.keys() & _ECHO_SWITCHES:
            text = text.removeprefix(body["prompt"])
        tokens = likely_tokens(text) if tokens is None else tokens
        # TensorRT-LLM leaves a stop word in the text, and runs past one that is split into other tokens.
        if ends := [at for word in body.get("stop", ()) if (at := text.find(word)) >= 0]:
            return Answer(text[: min(ends)], "stop", prompt_tokens, tokens)
        cut_off = tokens >= body["max_tokens"] if reason is None else reason == "length"
        return Answer(text, "length" if cut_off else "stop", prompt_tokens, tokens)

    def _tensor(self, name: str, value: Any) -> InferInput:
        items = value if isinstance(value, list) else [value]
        items = [item.encode() if isinstance(item, str) else item for item in items]
        array = np.array([items] if self.batched else items, triton_to_np_dtype(self.types[name]))
        return InferInput(name, array.shape, self.types[name]).set_data_from_numpy(array)


def _first(result: InferResult, name: str) -> Any:
    array = result.as_numpy(name)
    value = None if array is None or not array.size else array.item(0)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
