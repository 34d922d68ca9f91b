"""NVIDIA's Triton Inference Server, over gRPC.

Each request holds one prompt, and the server batches those in flight: vLLM and TensorRT-LLM's LLM API take
no more than one. All go on streams, since a decoupled model answers nothing else.
"""

import contextlib
import os
import re
from typing import Any
from urllib.parse import urlsplit

# gRPC would report each lost connection on standard error. This is read when it loads.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from tritonclient.grpc import InferenceServerClient, InferRequestedOutput, InferResult
from tritonclient.utils import InferenceServerException

from ulmus.core.errors import UlmusError, UsageError, Warn, printable
from ulmus.core.model import Request
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.faults import Fault, complaint
from ulmus.models.hosted.keys import Key, find_key
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.triton_tensors import Signature
from ulmus.models.spec import ModelSpec

_ADDRESS = "grpc://localhost:8001"
_CONNECT_TIMEOUT = 10.0  # seconds
# Left alone, gRPC waits up to two minutes before it tries a lost server again.
_CHANNEL = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 1000)]
_STATUSES = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "RESOURCE_EXHAUSTED": 429}

# An error on a stream has words and no code.
_UNKNOWN_MODEL = re.compile(r"unknown model.*not found", re.I)
_NOT_GRPC = re.compile(r"http1\.x|parsing HTTP/2|last error: .*socket closed", re.I)
_FULL = re.compile(r"maximum queue size|timeout expired", re.I)
_LOST = re.compile(
    r"unknown model|not ready|unavailable|unhealthy|not healthy|engine ?(dead|core)|exiting|shut(ting )?down"
    r"|cancelled|out of memory",
    re.I,
)


def load(spec: ModelSpec, warn: Warn) -> HostedModel:
    if spec.reasoning_effort:
        warn(f"{spec.name} has no reasoning_effort, so that setting does nothing for it.")
    key = find_key(spec, ["TRITON_API_KEY"], spec.api_base or _ADDRESS, needed=False)
    return HostedModel(spec, TritonApi(spec, key, warn), key, None, warn, chats=False)


class TritonApi(Api):
    completes = True

    def __init__(self, spec: ModelSpec, key: Key, warn: Warn) -> None:
        parts = urlsplit(spec.api_base or _ADDRESS)
        if parts.path:
            raise UsageError(
                f"{spec.name} is reached over gRPC, at an address such as {_ADDRESS}, and not at "
                f"{spec.api_base}. For Triton's OpenAI-compatible front end, use openai:NAME."
            )
        self._secure = parts.scheme in ("grpcs", "https")
        self._host = parts.netloc if parts.port else f"{parts.netloc}:{443 if self._secure else 8001}"
        self.address = f"{parts.scheme}://{self._host}"
        self._name, self._model = spec.name, spec.name.partition(":")[2]
        self._headers = {"authorization": f"Bearer {key.value}"} if key.value else {}
        self._warn = warn
        self._signature: Signature | None = None
        self._was_served = False

    def body(self, request: Request) -> dict[str, Any]:
        return {
            "prompt": request.text.encode(errors="replace").decode() or "\n",  # vLLM rejects an empty one
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,  # even if it is 1: without it, TensorRT-LLM's executor is greedy
            "seed": request.seed % 2**31,
            "stop": [end.encode(errors="replace").decode() for end in request.ends if end] or None,
        }

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        # A client has one stream. gRPC shares a connection among the clients.
        with InferenceServerClient(self._host, ssl=self._secure, channel_args=_CHANNEL) as client:
            signature = self._signature = self._signature or self._configuration(client)
            try:
                return signature.answer(body, self._infer(client, signature, body, timeout))
            except InferenceServerException as error:
                self._signature = None  # the server may come back with another back end
                raise _fault(error) from None

    def _configuration(self, client: InferenceServerClient) -> Signature:
        try:
            found = client.get_model_config(
                self._model, headers=self._headers, as_json=True, client_timeout=_CONNECT_TIMEOUT
            )
        except InferenceServerException as error:
            if _code(error) == "DEADLINE_EXCEEDED":
                raise Fault(None, f"no connection within {_CONNECT_TIMEOUT:.0f} s") from None
            if self._was_served:  # a server that starts again may listen before it has loaded its models
                raise _fault(error) from None
            raise self._unmet(client, error) from None
        signature = Signature.of(found.get("config", {}))
        if signature.flaw:
            raise UlmusError(
                f"{self._name} at {self.address} {signature.flaw}. Name a model of the vLLM or TensorRT-LLM "
                "back end; of a built TensorRT-LLM engine, `ensemble` or `tensorrt_llm_bls`."
            )
        is_news, self._was_served = not self._was_served, True
        if is_news and not signature.is_seeded:
            self._warn(
                f"{self._name} takes no seed, so its replies may repeat each other, or not be repeatable."
            )
        return signature

    def _unmet(self, client: InferenceServerClient, error: InferenceServerException) -> Fault | UlmusError:
        """Why a model that has never been seen is not there: a fault only if waiting may help."""
        said = error.message() or ""
        if _code(error) == "UNIMPLEMENTED" or _NOT_GRPC.search(said):
            return Fault(None, "what listens there is not Triton's gRPC service, whose usual port is 8001")
        if not _UNKNOWN_MODEL.search(said):
            return _fault(error)
        names = set()
        with contextlib.suppress(InferenceServerException):  # a server may keep its index to itself
            index = client.get_model_repository_index(headers=self._headers, client_timeout=_CONNECT_TIMEOUT)
            names = {one.name for one in index.models}
        if not names or self._model in names:
            return Fault(None, f"no model named {self._model!r} is loaded there")
        return UlmusError(
            f"Triton at {self.address} has no model {self._model!r}. "
            f"Choose from: {printable(', '.join(sorted(names))):.300}."
        )

    def _infer(
        self, client: InferenceServerClient, signature: Signature, body: dict[str, Any], timeout: float
    ) -> InferResult:
        inputs, outputs = signature.inputs(body), list(map(InferRequestedOutput, signature.outputs))
        outcomes: list[InferResult | InferenceServerException] = []
        client.start_stream(
            lambda result, error: outcomes.append(error or result), timeout, headers=self._headers
        )
        try:
            with contextlib.suppress(InferenceServerException):  # the stream has failed, and will say why
                client.async_stream_infer(self._model, inputs, outputs=outputs)
            client.stop_stream()  # waits for the reply
        finally:
            client.stop_stream(cancel_requests=True)
        if not outcomes:
            raise Fault(None, "the stream ended without a reply")
        if isinstance(outcomes[0], InferenceServerException):
            raise outcomes[0]
        return outcomes[0]


def _code(error: InferenceServerException) -> str:
    return str(error.status() or "").removeprefix("StatusCode.")


def _fault(error: InferenceServerException) -> Fault:
    """Only 500 can end as one child's failure, so a server's own troubles must not get that status."""
    code, said = _code(error), error.message() or ""
    if "Traceback (most recent call last)" in said:  # from a Python back end
        said = [said, *re.findall(r"^[\w.]+(?:Error|Exception): .+", said, re.MULTILINE)][-1]
    said = complaint(said)
    if code == "DEADLINE_EXCEEDED":
        return Fault(None, "no reply came within request_timeout", timed_out=True, may_be_billed=True)
    if code in _STATUSES:
        return Fault(_STATUSES[code], said)
    if _FULL.search(said):
        return Fault(503, said)
    if connecting := re.search(r"last error: (?:[A-Z]+: )?(.+)", said):
        return Fault(None, f"no connection ({connecting[1]})")
    return Fault(None if code or _LOST.search(said) else 500, said)
