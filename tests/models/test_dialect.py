"""Parameters and values that a model rejects, in the words of each service."""

import pytest

from ulmus.models.hosted.dialect import Dialect, limit_in
from ulmus.models.hosted.faults import Fault, Kind

BODY = {"model": "m", "max_tokens": 100_000, "temperature": 1.0, "seed": 7}


def agreed(objection, **changes):
    """The body that a model accepts at last, and how many it rejected. `objection` gives its words."""
    dialect = Dialect(lambda news: None)
    for rejections in range(10):
        sent = dialect.spoken(BODY | changes)
        if not (said := objection(sent)):
            return sent, rejections
        assert Fault(400, said).kind == Kind.REJECTED
        assert dialect.learn(sent, said)
        after = dialect.spoken(BODY | changes)
        assert dialect.learn(sent, said), "a request that was in flight meanwhile is tried again"
        assert dialect.spoken(BODY | changes) == after
    raise AssertionError("it never ends")


@pytest.mark.parametrize("most", [4096, 8192, 64_000, 65_536])
@pytest.mark.parametrize(
    "words",
    [
        "max_tokens is too large: {asked}. This model supports at most {most} completion tokens, whereas you "
        "provided {asked}.",
        "max_completion_tokens is too large: {asked}. This model supports at most {most} completion tokens",
        "Invalid 'max_output_tokens': integer above maximum value. Expected a value <= {most}, got {asked}",
        "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens for claude-9999",
        "it has a maxOutputTokens value of {asked} but the supported range is from 1 (inclusive) to {above} "
        "(exclusive).",
        "The maximum tokens you requested exceeds the model limit of {most}. Try again with a maximum tokens "
        "value that is lower than {most}.",
        "too many tokens: max tokens must be less than or equal to {most}, the maximum output for this model "
        "- received {asked}.",
        "`max_tokens` must be less than or equal to `{most}`, the maximum value for `max_tokens` is less "
        "than the `context_window` for this model",
        "<400> InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, {most}]",
        "max_completion_tokens must be <= {most:,}",
        "max_tokens ({asked}) exceeds model's maximum output tokens ({most}) for model gpt-oss:120b",
    ],
)
def test_the_most_that_a_model_writes_is_learnt_from_one_rejection(words, most):
    def objection(sent):
        return limit_in(sent) > most and words.format(asked=limit_in(sent), most=most, above=most + 1)

    assert agreed(objection) == (BODY | {"max_tokens": most}, 1)


@pytest.mark.parametrize(
    ("words", "most", "found"),
    [
        ("Error code: 400 - max_completion_tokens is limited for this model", 16_384, 16_384),
        ("max_tokens is too large for gpt-4-1106 since 2024-08-06", 10_000, 8192),
        ("Try again with a maximum tokens value that is lower than 4096.", 4095, 4095),
    ],
)
def test_a_limit_that_is_not_given_exactly_is_found_in_steps(words, most, found):
    assert agreed(lambda sent: limit_in(sent) > most and words)[0]["max_tokens"] == found


@pytest.mark.parametrize(
    "said",
    [
        "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16",
        "The organization 123456 is over its limit of files",
        "Something else",
    ],
)
def test_other_words_teach_nothing(said):
    dialect = Dialect(pytest.fail)
    assert not dialect.learn(BODY, said) and dialect.spoken(BODY) == BODY


@pytest.mark.parametrize(
    ("effort", "taken", "nearest"),
    [
        ("minimal", "none low medium high", "low"),
        ("none", "minimal low medium high", "minimal"),
        ("none", "low medium high", "low"),
        ("xhigh", "low medium high max", "high"),
        ("max", "low medium high xhigh", "xhigh"),
        ("max", "low medium high", "high"),
        ("low", "none high", "high"),
        ("medium", "low high", "low"),
    ],
)
@pytest.mark.parametrize(
    "words",
    [
        "Unsupported value: '{0}' is not supported with this model. Supported values are: {1}. "
        "(unsupported_value, reasoning.effort)",
        "This model does not support effort level '{0}'. Supported levels: {1}.",
        "output_config.effort: Input should be {1}",
        "invalid think value: '{0}' (must be {1}, true, or false) None",
    ],
)
def test_a_rejected_effort_moves_to_the_nearest_that_is_listed(words, effort, taken, nearest):
    def objection(sent):
        level = sent["reasoning_effort"]
        return level not in taken.split() and words.format(level, ", ".join(map(repr, taken.split())))

    assert agreed(objection, reasoning_effort=effort) == (BODY | {"reasoning_effort": nearest}, 1)


@pytest.mark.parametrize(
    "off",
    [
        "Budget 0 is invalid. This model only works in thinking mode.",
        "Reasoning is mandatory for this endpoint and cannot be disabled.",
    ],
)
@pytest.mark.parametrize(("effort", "nearest"), [("none", "low"), ("minimal", "low"), ("max", "high")])
def test_with_no_list_it_moves_to_the_nearest_that_is_untried(off, effort, nearest):
    def objection(sent):
        if (level := sent["reasoning_effort"]) not in ("low", "high"):
            return off if level == "none" else f"Thinking level {level.upper()} is not supported."
        return None

    assert agreed(objection, reasoning_effort=effort)[0]["reasoning_effort"] == nearest


@pytest.mark.parametrize(
    ("words", "tries"),
    [
        ("Unsupported parameter: 'reasoning.effort' is not supported with this model.", 1),
        ("Model grok-4 does not support parameter reasoningEffort.", 1),
        ('"smol" does not support thinking', 1),
        (
            "{{'loc': ('body', 'reasoning_effort'), 'msg': 'Extra inputs are not permitted', 'input': '{}'}}",
            1,
        ),
        ("reasoning_effort '{}' is not allowed", 6),
    ],
)
def test_the_effort_is_left_out_if_no_level_is_taken(words, tries):
    def objection(sent):
        return "reasoning_effort" in sent and words.format(sent["reasoning_effort"])

    assert agreed(objection, reasoning_effort="high") == (BODY, tries)


@pytest.mark.parametrize(
    ("asked", "words", "nearest"),
    [
        (2.5, "Invalid 'temperature': decimal above maximum value. Expected a value <= 2, but got 2.5", 2),
        (1.4, "temperature: range: 0..1", 1),
        (1.8, "gemini-1.7: temperature must be between 0.0 and 1.5", 1.5),
        (2.5, "Temperature should be in [0.0, 2.0)", 1.99),
        (0, "Input validation error: `temperature` must be strictly positive", 0.01),
        (1.4, "'temperature' does not support 1.4 with this model. Only the default (1) value is.", None),
        (0.5, "`temperature` is deprecated for this model.", None),
        (0.5, "`temperature` may only be set to 1 when thinking is enabled.", None),
    ],
)
def test_a_temperature_out_of_range_moves_to_the_bound(asked, words, nearest):
    sent, _ = agreed(
        lambda sent: sent.get("temperature") != pytest.approx(nearest) and words,
        temperature=asked,
        reasoning_effort="low",
    )
    assert sent["reasoning_effort"] == "low" and sent["seed"] == 7


def test_a_bound_leaves_the_temperatures_within_it_alone():
    dialect = Dialect(lambda news: None)
    dialect.learn(BODY | {"temperature": 1.4}, "temperature: range: 0..1")
    assert dialect.spoken(BODY | {"temperature": 0.3})["temperature"] == 0.3


def test_of_two_parameters_that_exclude_each_other_one_is_kept():
    words = "`temperature` and `top_p` cannot both be specified for this model."
    assert agreed(lambda sent: "top_p" in sent and words, top_p=0.9) == (BODY, 1)
