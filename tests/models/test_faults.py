"""What services' errors mean. The bodies follow those in their documents and in their users' reports."""

import json

import pytest

from ulmus.models.hosted.faults import Fault, Kind, complaint, stream_fault


def body(message, **fields):
    return {"error": {"message": message, **fields}}


def gemini(limit, *quotas, delay="37s"):
    message = (
        "You exceeded your current quota, please check your plan and billing details.\n"
        f"* Quota exceeded for metric: generate_content_free_tier_requests, limit: {limit}, model: gemini-x"
    )
    details = [{"violations": [{"quotaId": quota} for quota in quotas]}, {"retryDelay": delay}]
    return [body(message, code=429, status="RESOURCE_EXHAUSTED", details=details)]


def wrapped(status, raw):
    return body("Provider returned error", code=status, metadata={"raw": raw, "provider_name": "Any"})


def fault(status, said):
    return Fault(status, complaint(said))


MINUTE = "GenerateRequestsPerMinutePerProjectPerModel-FreeTier"
DAY = "GenerateRequestsPerDayPerProjectPerModel-FreeTier"
AFFORD = "This request requires more credits, or fewer max_tokens. You requested up to 65536 tokens, but "
ANSWERS = {
    Kind.BUSY: [
        (429, gemini(10, MINUTE)),
        (429, body("Rate limit reached on tokens per min (TPM): Limit 30000. See /account/billing")),
        (429, body("This would exceed the rate limit of 8,000 tokens per minute. Reduce the prompt length")),
        (429, {"message": "Too many tokens, please wait before trying again."}),
        (429, {"message": "You are using a Trial key, which is limited to 40 API calls / minute."}),
        (429, wrapped(429, "m:free is temporarily rate-limited upstream. Please retry shortly")),
        (402, body("Add credits.", code=402, metadata={"reason": "in_flight_budget_exhausted"})),
        (402, body("This request would exceed your available credits given your in-flight requests.")),
        (500, body("Context size has been exceeded.", code=500, type="server_error")),
        (400, {"error": "Context size has been exceeded."}),
        (503, {"error": "server busy, please try again.  maximum pending requests exceeded"}),
        (529, body("Overloaded", type="overloaded_error")),
    ],
    Kind.ACCOUNT: [
        (429, body("You have no credits remaining.", type="insufficient_quota")),
        (429, body("No.", code="credit_balance_exhausted")),
        (429, gemini(0, MINUTE)),
        (429, gemini(250, DAY)),
        (429, gemini(250, MINUTE, DAY)),
        (429, [body("Your prepayment credits are depleted.", code=429)]),
        (429, body("Rate limit exceeded: free-models-per-day. Add 10 credits", code=429)),
        (429, body("Rate limit reached on tokens per day (TPD): Limit 100000. Please try again in 6m54s.")),
        (429, {"message": "Too many tokens per day, please wait before trying again."}),
        (429, {"message": "You are using a Trial key, which is limited to 1000 API calls / month."}),
        (400, body("Your credit balance is too low to access the Anthropic API.")),
        (400, body("You have reached your specified API usage limits.", type="invalid_request_error")),
        (402, body("Insufficient credits", code=402)),
        (402, body(AFFORD + "can only afford 30104", code=402)),
        (403, {"message": "You don't have access to the model with the specified model ID."}),
    ],
    Kind.KEY: [
        (400, [body("API key not valid. Please pass a valid API key.", code=400)]),
        (400, [body("API key expired. Please renew the API key.", code=400)]),
        (403, {"Message": "Bearer Token has expired"}),
    ],
    Kind.MISSING: [
        (404, body("The model `m` has been deprecated, learn more here", code="model_not_found")),
        (404, body("model: claude-2", type="not_found_error")),
        (404, body("The API deployment for this resource does not exist.", code="DeploymentNotFound")),
        (404, {"error": "model 'nope' not found"}),
        (410, {"title": "Gone", "detail": "The model 'm' has reached its end of life"}),
        (400, body("The model `llama-3.1-70b` has been decommissioned", code="model_decommissioned")),
        (400, body("The model gpt-3.5 is deprecated.")),
        (400, body("a/b is not a valid model ID", code=400)),
        (400, {"message": "The provided model identifier is invalid."}),
        (400, {"message": "Invocation of model ID m with on-demand throughput isn't supported."}),
    ],
    Kind.TOO_LONG: [
        (400, body("request (631 tokens) exceeds the available context size (512 tokens), try increasing")),
        (400, {"error": "the input length exceeds the context length"}),
        (400, {"message": "Input is too long for requested model."}),
        (400, [body("The input token count (35868) exceeds the maximum number of tokens allowed (32768).")]),
        (400, body("max_tokens=16384 cannot be greater than max_model_len=max_total_tokens=8192.")),
        (400, wrapped(400, json.dumps(body("prompt is too long: 208310 tokens > 200000 maximum")))),
        (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097."}),
        (429, body("Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.")),
    ],
    Kind.REFUSED: [
        (400, body("The response was filtered.", code="content_filter", param="prompt", status=400)),
        (400, body("Output blocked by content filtering policy", type="invalid_request_error")),
        (400, body("We've limited access to this content.", code="bio_policy")),
        (403, body("m requires moderation. Your input was flagged", metadata={"reasons": ["violence"]})),
        (400, wrapped(400, json.dumps(body("No.", code="invalid_prompt")))),
    ],
    Kind.REJECTED: [
        (400, body("`temperature` is deprecated for this model.", type="invalid_request_error")),
        (400, {"message": "too many tokens: max tokens must be less than or equal to 4096"}),
        (400, body("`max_tokens` must be less than or equal to `8192`, less than the `context_window`")),
        (400, wrapped(400, json.dumps(body("seed is not supported")))),
    ],
    Kind.DOWN: [(500, body("The server had an error", type="server_error")), (502, "<h1>Bad Gateway</h1>")],
}


@pytest.mark.parametrize(("kind", "status", "said"), [(k, *one) for k in ANSWERS for one in ANSWERS[k]])
def test_an_answer_is_classified_by_its_status_and_words(kind, status, said):
    assert fault(status, said).kind == kind
    assert fault(status, said if isinstance(said, str) else json.dumps(said)).kind == kind


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, Kind.BUSY),
        ({"type": "error", "error": {"type": "api_error", "message": "Internal error"}}, Kind.DOWN),
        (body("Output blocked by content filtering policy", type="invalid_request_error"), Kind.REFUSED),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Slow down", "param": None}, Kind.BUSY),
        ({"code": "insufficient_quota", "message": "You exceeded your current quota"}, Kind.ACCOUNT),
        ({"code": "context_length_exceeded", "message": "Please adjust your input"}, Kind.TOO_LONG),
        ({"code": "invalid_prompt", "message": "No."}, Kind.REFUSED),
        ({"code": "server_error", "message": "Provider disconnected"}, Kind.DOWN),
        (body("Context size has been exceeded.", code=500, type="server_error"), Kind.BUSY),
        (body("Please wait", code="429"), Kind.BUSY),
        (gemini(0, DAY), Kind.ACCOUNT),
        ({"error": "an error was encountered while running the model"}, Kind.DOWN),
    ],
)
def test_an_error_inside_a_stream_means_what_it_would_with_a_status(event, kind):
    assert stream_fault(event).kind == kind


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        (gemini(10, MINUTE, delay="12s"), 12),
        (body("Please retry in 37.8s."), 37.8),
        (body("Please try again in 799ms. Visit"), 0.799),
        (body("Please try again in 1m 11.5s."), 71.5),
        (body("Please retry after 8 seconds. Please go here"), 8),
        (body("Please try again in a while."), None),
    ],
)
def test_a_delay_is_read_from_the_body_unless_a_header_gave_one(said, seconds):
    assert fault(429, said).retry_after == pytest.approx(seconds)
    assert Fault(429, complaint(said), retry_after=2).retry_after == 2


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (429, gemini(0, DAY), "no quota for this model"),
        (429, gemini(250, DAY), "used up"),
        (429, body("No.", type="insufficient_quota"), "no credit"),
        (402, body(AFFORD + "can only afford 30104"), "only 30104 tokens"),
        (410, "Gone", "retired"),
    ],
)
def test_the_remedy_names_the_cause(status, said, advice):
    assert advice in fault(status, said).remedy


@pytest.mark.parametrize(
    "said",
    [None, [], {}, 3, "{", "[" * 5000, {"error": None}, body({"a": 1}, metadata=[], details=3), [[["x"]]]],
    ids=lambda said: str(said)[:20],
)
def test_a_body_of_any_shape_gives_one_short_line(said):
    line = complaint(said)
    assert line and "\n" not in line and len(line) <= 4000
    assert stream_fault(said).kind == Kind.DOWN
