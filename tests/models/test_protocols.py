"""What is sent in each protocol and how its answers are read, with the makers' SDKs as oracles."""

import threading
import types
from collections import abc
from dataclasses import replace
from typing import Annotated, Literal, Required, Union, get_args, get_origin

import pytest
from typing_extensions import get_type_hints, is_typeddict

from tests.services import Stream, chat, completion, error, events, in_kind, message, response, said
from ulmus import UlmusError
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.hosted import anthropic_api, chat_completions, responses, sender
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.usage import dollars_in
from ulmus.models.spec import ModelSpec

REQUEST = Request("Parent.", "Task.", ("Top.", "Diverse."), chat=True, max_tokens=8000, seed=7)
EFFORTS = None, "none", "minimal", "low", "medium", "high", "xhigh", "max"
THINKING = {"type": "thinking", "thinking": "Let me think about this.", "signature": "x"}
REASONING = {"id": "rs_1", "type": "reasoning", "summary": []}
TEXT = "def f():\n    return 'é😀'\n"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.005)


def load(service, name, warn=print, objection=lambda call: None, **settings):
    service.usual = lambda call: objection(call) or in_kind(call, "Yes.")
    return load_model(ModelSpec(name=f"{name}@{service.url}", **{"price": (1, 1), **settings}), warn)


def ask(model, request=REQUEST):
    return model.generate([request], threading.Event())[0]


def sent(service, name, request=REQUEST, **settings):
    assert ask(load(service, name, **settings), request).text == "Yes."
    return service.calls[-1].body


def fits(value, hint):
    """Whether an SDK's type allows the value. Unlike a validator, it allows no key that the type lacks."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return any(fits(value, one) for one in arguments)
    if origin in (Required, Annotated):
        return fits(value, arguments[0])
    if origin is Literal:
        return value in arguments
    if is_typeddict(hint):
        fields = get_type_hints(hint, include_extras=True)
        required = {name for name, one in fields.items() if get_origin(one) is Required}
        is_shaped = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return is_shaped and all(fits(one, fields[name]) for name, one in value.items())
    if origin in (list, abc.Iterable, abc.Sequence):
        return isinstance(value, list) and all(fits(one, arguments[0]) for one in value)
    return type(value) is hint or (hint is float and type(value) is int)


@pytest.mark.slow
def test_every_body_is_of_the_type_that_the_makers_sdk_gives(service):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Messages
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
    from openai.types.completion_create_params import CompletionCreateParamsStreaming as Completion
    from openai.types.embedding_create_params import EmbeddingCreateParams as Embedding
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Responses

    cool = replace(REQUEST, temperature=0.5, top_p=0.9)
    for effort in EFFORTS:
        for name, hint in ("openai:gpt-6-luna", Chat), ("openai:m", Chat), ("azure:gpt-6-luna", Responses):
            assert fits(body := sent(service, name, cool, reasoning_effort=effort), hint), body
            assert not fits({**body, "unheard_of": 1}, hint) and not fits({**body, "stream": "yes"}, hint)
        # Anthropic's types no longer have the sampling settings, which only its older models take.
        assert fits(body := sent(service, "anthropic:m", reasoning_effort=effort), Messages), body
        assert fits(body := sent(service, "anthropic:m", reasoning_effort=effort, objection=haiku), Messages)
    service.script = [completion(" 1"), (200, {"data": [{"embedding": [1.0]}]})]
    ask(load(service, "openai:m"), Request("x =", ends=("\n",)))
    ask(load_model(ModelSpec(name=f"openai:m@{service.url}"), role="embedder"))
    assert fits(service.calls[-2].body, Completion) and fits(service.calls[-1].body, Embedding)


@pytest.mark.slow
def test_the_makers_sdks_read_the_stand_ins_streams_as_we_do(service):
    import anthropic
    import openai

    def ours(name):
        reply = ask(load_model(ModelSpec(name=f"{name}@{service.url}")))
        return reply.text, reply.prompt_tokens, reply.tokens, reply.cached_tokens

    asked = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
    client = openai.OpenAI(api_key="none", base_url=service.url)
    service.usual = chat(TEXT, cached=40)
    with client.chat.completions.stream(**asked) as stream:
        whole = stream.get_final_completion()
    counts = whole.usage.prompt_tokens, whole.usage.completion_tokens
    cached = whole.usage.prompt_tokens_details.cached_tokens
    assert ours("openai:m") == (whole.choices[0].message.content, *counts, cached) == (TEXT, 100, 20, 40)

    service.usual = response(REASONING, TEXT, cached=40)
    with client.responses.stream(model="m", input="Hello.") as stream:
        deltas = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        whole = stream.get_final_response()
    counts = whole.usage.input_tokens, whole.usage.output_tokens
    assert ours("azure:m") == (whole.output_text, *counts, whole.usage.input_tokens_details.cached_tokens)
    assert deltas == whole.output_text == TEXT

    service.usual = message(THINKING, TEXT, cache_read_input_tokens=40)
    client = anthropic.Anthropic(api_key="none", base_url=service.url.removesuffix("/v1"))
    with client.messages.stream(**asked, max_tokens=9) as stream:
        text, usage = stream.get_final_text(), stream.get_final_message().usage
    cached = usage.cache_read_input_tokens
    assert ours("anthropic:m") == (text, usage.input_tokens + cached, usage.output_tokens, cached)
    assert text == TEXT and all(call.body["stream"] for call in service.calls)


def both_ways(protocol, answer):
    """What is read of an answer, which is the same whether or not it is streamed."""
    steps = [chat_completions.DONE if step == "[DONE]" else step for step in events(answer[1])]
    plain, streamed = protocol.read(answer[1]), protocol.read(protocol.join(iter(steps)))
    assert replace(plain, model="") == replace(streamed, model="")
    return streamed


def choice(usage=None, **fields):
    return 200, {"choices": [{"index": 0, **fields}], "usage": usage or {}}


REFUSAL = {**said(""), "content": [{"type": "refusal", "refusal": "I cannot."}]}


@pytest.mark.parametrize(
    ("protocol", "answer", "finish", "text"),
    [
        (chat_completions, choice(finish_reason="content_filter: OTHER"), "refused", "OTHER"),
        (chat_completions, choice(finish_reason="content_filter", message=None), "refused", "filter"),
        (chat_completions, chat("def f(", "content_filter: RECITATION"), "refused", "RECITATION"),
        (chat_completions, chat(None, refusal="I cannot."), "refused", "I cannot."),
        (chat_completions, choice(finish_reason="length"), "length", ""),
        (chat_completions, chat("def f(", "MAX_TOKENS"), "length", "def f("),
        (chat_completions, chat("Yes.", reasoning_content="Hmm."), "stop", "Yes."),
        (chat_completions, chat([THINKING, {"type": "text", "text": "Yes."}]), "stop", "Yes."),
        (responses, response(REASONING, status="incomplete"), "length", ""),
        (responses, response(REFUSAL), "refused", "I cannot."),
        (responses, response(said("First I look.", phase="commentary"), "Yes."), "stop", "Yes."),
        (responses, response(said("Yes.", phase="commentary")), "stop", "Yes."),
        (
            responses,
            response("def", status="incomplete", incomplete_details={"reason": "content_filter"}),
            "refused",
            "filter",
        ),
        (
            responses,
            response(status="failed", error={"code": "bio_policy", "message": "No"}),
            "refused",
            "No",
        ),
        (anthropic_api, message(THINKING, stop="max_tokens"), "length", ""),
        (anthropic_api, message("def", stop="refusal"), "refused", "refused"),
        (anthropic_api, message("Y", THINKING, "es."), "stop", "Yes."),
    ],
)
def test_an_answer_is_read_as_it_ended(protocol, answer, finish, text):
    read = both_ways(protocol, answer)
    assert read.finish == finish and (text in read.text if finish == "refused" else text == read.text)


@pytest.mark.parametrize("reason", ["error", "abort"])
def test_a_reply_that_the_server_gave_up_on_is_a_fault(reason):
    with pytest.raises(Fault) as caught:
        chat_completions.read(chat("def f(", reason)[1])
    assert caught.value.may_be_billed


def test_a_gateway_may_leave_the_output_out_of_the_last_event():
    *steps, last = events(response("Yes.")[1])
    last["response"] = {**last["response"], "output": []}
    assert responses.read(responses.join(iter([*steps, last]))).text == "Yes."


def test_each_protocol_reports_the_cache_and_the_model():
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 120}  # 15 of reasoning
    for protocol, (_, whole) in [
        (chat_completions, choice({**usage, "prompt_tokens_details": details}, finish_reason="stop")),
        (responses, response(cached=60, written=30)),
        (anthropic_api, message(input_tokens=10, cache_read_input_tokens=60, cache_creation_input_tokens=30)),
    ]:
        read = both_ways(protocol, (200, {**whole, "model": "dated"}))
        assert (read.prompt_tokens, read.tokens, read.read, read.written) == (100, 20, 60, 30)
        assert read.model == "dated"


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost": 0}, None),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"estimated_cost": 0.5}, 0.5),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ({"cost": 40, "cost_rub": 40}, None),
        ({"cost": 4, "currency": "CNY"}, None),
        *(({"cost": odd}, None) for odd in (-1, float("nan"), "free", True, None)),
    ],
    ids=str,
)
def test_the_services_own_figure_counts_if_it_is_in_dollars(usage, dollars):
    assert dollars_in(usage) == dollars
    assert both_ways(chat_completions, choice(usage, finish_reason="stop")).dollars == dollars


def marked(body):
    """The prefixes that a cache is asked to keep."""
    contents = [body.get("system", []), *(one["content"] for one in body.get("messages") or body["input"])]
    blocks = [one for each in contents for one in ([{"text": each}] if isinstance(each, str) else each)]
    assert all(block["text"].strip() for block in blocks)
    return [
        "".join(block["text"] for block in blocks[: place + 1])
        for place, block in enumerate(blocks)
        if block.keys() & {"cache_control", "prompt_cache_breakpoint"}
    ]


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("anthropic:claude-sonnet-5-5", 2),
        ("bedrock:global.anthropic.claude-sonnet-5-5", 2),
        ("bedrock:global.openai.gpt-6-luna", 2),
        ("openrouter:anthropic/claude-sonnet-5.5", 2),
        ("openrouter:openai/gpt-6-luna", 2),
        ("openrouter:google/gemini-3.8-flash", 1),
        ("openai:gpt-5.6-luna", 2),
        ("azure:gpt-6.1-sol", 2),
        ("azure:gpt-5.5", 0),
        ("azure:gpt-35-turbo", 0),
        ("vllm:openai/gpt-oss-120b", 0),
        ("vllm:google/gemma-4-31b-it", 0),
    ],
)
def test_only_what_later_prompts_start_with_is_marked_for_the_cache(service, name, marks):
    body = sent(service, name)
    assert marked(body) == ["Task.", "Task.Top."][:marks]
    assert body.get("prompt_cache_options") == ({"mode": "explicit"} if marks and "gpt" in name else None)
    assert marked(sent(service, name, replace(REQUEST, background=("", "Diverse.")))) == ["Task."][:marks]
    assert marked(sent(service, name, Request("Parent.", chat=True))) == []


def test_requests_for_one_task_share_a_cache_key(service):
    requests = REQUEST, replace(REQUEST, prompt="Another.", background=()), replace(REQUEST, preamble="Else.")
    first, same, other = (sent(service, "azure:gpt-6-luna", one)["prompt_cache_key"] for one in requests)
    assert first == same != other and len(first) <= 64


def test_a_deployment_that_bills_cache_writes_gets_marks_whatever_its_name(service):
    model = load(service, "azure:mine")
    service.script = [response("Yes.", written=100)]
    ask(model), ask(model)
    assert [len(marked(call.body)) for call in service.calls] == [0, 2]


def test_responses_are_not_stored_and_a_summary_keeps_their_stream_alive(service):
    body = sent(service, "azure:m")
    assert (body["store"], body["max_output_tokens"], body["reasoning"]) == (False, 8000, {"summary": "auto"})
    assert sent(service, "azure:m", replace(REQUEST, max_tokens=1))["max_output_tokens"] == 16


OFF = {"enable_thinking": False, "thinking": False}


@pytest.mark.parametrize(
    ("name", "effort", "expected"),
    [
        ("openai:m", "xhigh", {"reasoning_effort": "xhigh"}),
        ("azure:m", "none", {"reasoning": {"effort": "none"}}),
        ("azure:m", "max", {"reasoning": {"effort": "max", "summary": "auto"}}),
        ("gemini:m", "none", {"reasoning_effort": "none"}),
        ("gemini:m", "max", {"reasoning_effort": "high"}),
        ("openrouter:m", "none", {"reasoning": {"effort": "none"}}),
        ("cohere:m", "low", {"reasoning_effort": "high"}),
        ("vllm:m", "none", {"chat_template_kwargs": OFF}),
        ("llamacpp:m", "none", {"chat_template_kwargs": OFF}),
        ("anthropic:m", "none", {"thinking": {"type": "disabled"}}),
        (
            "anthropic:m",
            "minimal",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}},
        ),
    ],
)
def test_the_effort_is_asked_for_in_each_services_words(service, name, effort, expected):
    plain, body = sent(service, name), sent(service, name, reasoning_effort=effort)
    assert {key: value for key, value in body.items() if plain.get(key) != value} == expected


def rejecting(*kinds):
    def objection(call):
        if (kind := call.body.get("thinking", {}).get("type")) in kinds:
            return error(400, f'"thinking.type.{kind}" is not supported for this model.')
        return None

    return objection


def haiku(call):
    if "output_config" in call.body:
        return error(400, "This model does not support the effort parameter.")
    return rejecting("adaptive", "between_tools")(call)


@pytest.mark.parametrize(
    ("objection", "effort", "thinking", "level"),
    [
        (rejecting("disabled"), "none", {"type": "between_tools"}, None),
        (rejecting("disabled", "between_tools"), "none", None, {"effort": "low"}),
        (haiku, "high", {"type": "enabled", "budget_tokens": 4000}, None),
        (rejecting("adaptive"), "minimal", {"type": "enabled", "budget_tokens": 1024}, None),
    ],
)
def test_claude_is_asked_for_the_thinking_that_its_model_takes(service, objection, effort, thinking, level):
    warnings = []
    model = load(service, "anthropic:m", warnings.append, objection, reasoning_effort=effort)
    assert ask(model).text == "Yes."
    body = service.calls[-1].body
    assert (body.get("thinking"), body.get("output_config")) == (thinking, level)
    assert ["always thinks" in warning for warning in warnings] == [True] * bool(level)


def test_claude_keeps_thinking_when_it_is_the_temperature_or_the_level_that_it_rejects(service):
    def objection(call):
        if "temperature" in call.body:
            return error(
                400, "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode."
            )
        if call.body["output_config"]["effort"] == "xhigh":
            return error(
                400, "This model does not support effort level 'xhigh'. Supported levels: high, low."
            )
        return None

    request = replace(REQUEST, temperature=0.5)
    body = sent(service, "anthropic:m", request, objection=objection, reasoning_effort="xhigh")
    assert (body["thinking"]["type"], body["output_config"]) == ("adaptive", {"effort": "high"})


UNVERIFIED = "Your organization must be verified to"


@pytest.mark.parametrize(
    ("name", "word", "rejection", "still_streams"),
    [
        ("openai:m", "'stream_options'", error(422, "stream_options: Extra inputs are not permitted"), True),
        ("openai:m", "'stream'", error(400, f"{UNVERIFIED} stream this model.", param="stream"), False),
        ("azure:m", "'stream'", error(400, "Streaming is not supported with this model."), False),
        ("anthropic:m", "'stream'", error(400, "streaming is not supported"), False),
        ("azure:m", "'summary'", error(400, f"{UNVERIFIED} generate reasoning summaries."), True),
        ("azure:m", "'reasoning'", error(400, "Unsupported parameter: 'reasoning.effort'"), True),
        ("azure:m", "prompt_cache_key", error(400, "Unknown parameter: 'prompt_cache_key'."), True),
        ("openai:gpt-6-luna", "'explicit'", error(400, "prompt_cache_breakpoint is not supported"), True),
        ("azure:m", "/responses", error(400, "The requested operation is unsupported."), True),
        ("azure:m", "/responses", error(404, "Resource not found"), True),
        ("azure:m", "/responses", error(401, "Missing scopes: api.responses.write."), True),
        ("openai:m", "/chat/", error(404, "This model is only supported in v1/responses."), True),
        ("bedrock:m", "/chat/", error(400, "It does not support the '/v1/chat/completions' API"), True),
    ],
)
def test_an_option_or_route_that_is_declined_is_done_without(service, name, word, rejection, still_streams):
    warnings = []
    model = load(
        service,
        name,
        warnings.append,
        lambda call: word in f"{call.path} {call.body}" and rejection,
        patience=0,
    )
    assert ask(model).text == ask(model).text == "Yes."
    assert len(service.calls) == 3 and ("stream" in service.calls[-1].body) == still_streams
    assert ["request_timeout" in warning for warning in warnings] == [True] * (not still_streams)


def test_an_unverified_organisation_keeps_its_effort(service):
    def objection(call):
        return "summary" in call.body["reasoning"] and error(
            400, f"{UNVERIFIED} generate reasoning summaries."
        )

    body = sent(service, "azure:m", objection=objection, reasoning_effort="high")
    assert body["reasoning"] == {"effort": "high"}


def test_requests_that_are_declined_together_all_pass(service):
    together = threading.Barrier(8, timeout=30)
    declined = error(404, "This model is only supported in v1/responses.")
    model = load(
        service, "openai:m", objection=lambda call: "chat" in call.path and (together.wait(), declined)[1]
    )
    texts = []
    threads = [threading.Thread(target=lambda: texts.append(ask(model).text)) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert texts == ["Yes."] * 8 and len(service.calls) == 16


@pytest.mark.parametrize(
    ("rejection", "tries"),
    [
        (error(404, "The API deployment for this resource does not exist."), 1),
        (error(400, "The operation is not supported. Use the Responses API or chat completions."), 2),
    ],
)
def test_a_model_that_no_route_serves_is_an_error(service, rejection, tries):
    with pytest.raises(UlmusError, match=rejection[1]["error"]["message"]):
        ask(load(service, "azure:m", objection=lambda call: rejection))
    assert len(service.calls) == tries


def test_a_failure_that_speaks_of_a_stream_does_not_end_streaming(service):
    model = load(service, "openai:m")
    service.script = [error(503, "stream reset"), error(400, "Upstream says: seed is not supported")]
    assert ask(model).text == "Yes." and service.calls[-1].body["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("kept", [slice(-2), slice(-3)], ids=["no usage", "no end"])
def test_a_server_whose_streams_lack_what_a_cap_needs_is_asked_for_plain_answers(service, kept):
    poor = 200, Stream([*events(chat("Yes.")[1])[kept], "[DONE]"])
    model = load(service, "openai:m", objection=lambda call: "stream" in call.body and poor)
    assert ask(model).text == "Yes." and ask(model).tokens == 20


def test_a_server_that_has_streamed_well_goes_on_streaming_after_poor_streams(service):
    model, steps = load(service, "openai:m"), events(chat("Yes.")[1])
    service.script = [chat("Yes."), *[(200, Stream(steps[:2]))] * 3, (200, Stream(steps[:-2]))]
    assert [ask(model).text for _ in range(3)] == ["Yes."] * 3 and service.calls[-1].body["stream"]


def test_a_server_that_overruns_the_limit_is_given_it_under_both_names(service):
    model, short = load(service, "openai:m"), replace(REQUEST, max_tokens=10)
    ask(model), ask(model, short), ask(model, short)
    limits = [(call.body["max_tokens"], call.body.get("max_completion_tokens")) for call in service.calls]
    assert limits == [(8000, None), (10, None), (10, 10)]
    service.script = [error(400, "max_tokens and max_completion_tokens cannot both be set")]
    assert ask(model, short).text == "Yes." and "max_completion_tokens" not in service.calls[-1].body
