"""Triton's gRPC service on loopback, with models that have the tensors and the habits of its back ends."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import grpc
import numpy as np
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import deserialize_bytes_tensor, serialize_byte_tensor, triton_to_np_dtype

_COUNTS = "num_input_tokens num_output_tokens"
_COUNTED = "return_num_input_tokens:BOOL? return_num_output_tokens:BOOL?"
_EXECUTOR = "max_tokens:INT32 stop_words:STRING? top_k:INT32? top_p:FP32? temperature:FP32? stream:BOOL?"
_LLM_API = "max_tokens:INT32 stop:STRING top_k:INT32 top_p:FP32 temperature:FP32 seed:UINT64"

# The largest batch, the inputs besides text_input, and the outputs besides text_output.
MODELS = {
    "vllm": (
        0,
        "stream:BOOL? sampling_parameters:STRING? exclude_input_in_output:BOOL? return_finish_reason:BOOL? "
        + _COUNTED,
        f"finish_reason {_COUNTS}",
    ),
    "ensemble": (64, f"{_EXECUTOR} seed:UINT64? exclude_input_in_output:BOOL? {_COUNTED}", _COUNTS),
    "old_ensemble": (64, f"{_EXECUTOR} random_seed:UINT64?", ""),
    "llm_api": (
        0,
        " ".join(f"sampling_param_{one}?" for one in [*_LLM_API.split(), "exclude_input_from_output:BOOL"])
        + " streaming:BOOL? return_finish_reason:BOOL? stop:BOOL?",
        "finish_reason",
    ),
    "unseeded": (0, "max_tokens:INT32", ""),
    "multimodal": (0, "max_tokens:INT32 image:FP16", ""),
    "unlimited": (0, "", ""),
}


def nudge(prompt, seed):
    return f" {Random(seed).uniform(0, 10):.2f}\n# and more"


class Triton(service_pb2_grpc.GRPCInferenceServiceServicer):
    """`write` gives a prompt's continuation, in which each character is a token, or raises the error."""

    def __init__(self, write=nudge):
        self.write, self.loaded, self.key, self.reason = write, set(MODELS), None, None
        self.asked, self.port = [], 0
        self.start()

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(32))
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def RepositoryIndex(self, request, context):
        return service_pb2.RepositoryIndexResponse(models=[{"name": name} for name in self.loaded])

    def ModelConfig(self, request, context):
        if self.key and ("authorization", f"Bearer {self.key}") not in context.invocation_metadata():
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "who is this?")
        if request.name not in self.loaded:
            context.abort(
                grpc.StatusCode.NOT_FOUND, f"Request for unknown model: '{request.name}' is not found"
            )
        return service_pb2.ModelConfigResponse(config=_config(request.name))

    def ModelStreamInfer(self, requests, context):
        for request in requests:
            try:
                yield service_pb2.ModelStreamInferResponse(infer_response=self._infer(request))
            except Exception as error:
                yield service_pb2.ModelStreamInferResponse(error_message=str(error) or repr(error))

    def _infer(self, request):
        name, given = request.model_name, _tensors(request)
        if name not in self.loaded:
            raise LookupError(f"Request for unknown model: '{name}' is not found")
        assert "sampling_param_stop" not in given, "TextInputSequence must be str"
        sampling = json.loads(given.pop("sampling_parameters", ["{}"])[0])
        sampling |= {
            key.removeprefix("sampling_param_").removeprefix("random_"): values[0]
            for key, values in given.items()
        }
        sampling |= {"stop": given["stop_words"]} if "stop_words" in given else {}
        self.asked.append(sampling)
        is_greedy = sampling.get("top_k") == 1 or sampling.get("temperature") == 0
        is_greedy |= "ensemble" in name and "top_p" not in sampling
        prompt = sampling["text_input"]
        whole = self.write(prompt, 0 if is_greedy else sampling.get("seed", 0))
        text = whole[: sampling["max_tokens"]]
        reason = "stop" if text == whole else "length"
        for word in sampling.get("stop", ()):
            if word in text:
                text, reason = text[: text.index(word) + len(word) * (name != "vllm")], "stop"
        echoes = not (sampling.get("exclude_input_in_output") or sampling.get("exclude_input_from_output"))
        outputs = {
            "text_output": prompt * echoes + text,
            "finish_reason": self.reason or reason,
            "num_input_tokens": len(prompt),
            "num_output_tokens": len(text),
        }
        response = service_pb2.ModelInferResponse()
        for key in (output.name for output in request.outputs):
            assert key in ["text_output", *MODELS[name][2].split()], f"unexpected inference output '{key}'"
            if key == "text_output" or sampling.get(f"return_{key}"):
                _add(response, key, outputs[key])
        return response


def _config(name):
    batch, inputs, outputs = MODELS[name]
    config = model_config_pb2.ModelConfig(name=name, max_batch_size=batch)
    for tensor in f"text_input:STRING {inputs}".split():
        key, kind = tensor.removesuffix("?").split(":")
        config.input.add(name=key, data_type=f"TYPE_{kind}", optional=tensor.endswith("?"))
    config.output.extend(model_config_pb2.ModelOutput(name=key) for key in ["text_output", *outputs.split()])
    return config


def _tensors(request):
    """Checked as Triton checks them."""
    config, given = _config(request.model_name), {}
    types = {one.name: model_config_pb2.DataType.Name(one.data_type) for one in config.input}
    for tensor, raw in zip(request.inputs, request.raw_input_contents, strict=True):
        assert types[tensor.name] == f"TYPE_{tensor.datatype}".replace("BYTES", "STRING")
        assert tensor.shape[:-1] == [1] * bool(config.max_batch_size), f"unexpected shape for {tensor.name}"
        given[tensor.name] = (
            [text.decode() for text in deserialize_bytes_tensor(raw)]
            if tensor.datatype == "BYTES"
            else np.frombuffer(raw, triton_to_np_dtype(tensor.datatype)).tolist()
        )
    return given


def _add(response, name, value):
    if isinstance(value, str):
        response.outputs.add(name=name, datatype="BYTES", shape=[1])
        response.raw_output_contents.append(serialize_byte_tensor(np.array([value.encode()], object)).item())
    else:
        response.outputs.add(name=name, datatype="UINT32", shape=[1])
        response.raw_output_contents.append(np.uint32(value).tobytes())
