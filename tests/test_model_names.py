"""The models that the docs, examples and source name are current, by the pinned SDKs, and have a price.

An announced shutdown counts whatever its date, so only a new pin can make these fail.
"""

import functools
import inspect
import re
from typing import get_args

import genai_prices
import pytest

from tests.stand_ins import ROOT

pytestmark = pytest.mark.slow  # the SDKs take seconds to import

TEXTS = {".md", ".py", ".txt", ".ipynb", ".yaml", ".yml", ".jinja", ".html", ".js"}
NAMED = re.compile(r"(?<![\w/.-])(openai|anthropic|claude|codex|azure|openrouter|bedrock):([a-z][\w./:-]*\w)")
MAKERS = {"anthropic": "anthropic", "claude": "anthropic"}
NO_MODELS = {"claude:sonnet", "claude:opus", "claude:haiku", "claude:default"}  # aliases


def literals(annotation):
    parts = get_args(annotation)
    return {name for part in parts for name in ([part] if isinstance(part, str) else literals(part))}


def marked(module):
    """The names in the note that follows a list of OpenAI's."""
    return set(re.findall(r'"([\w.-]+)"', inspect.getsource(module).partition("Deprecated values:")[2]))


@functools.cache
def current():
    """By maker. The imports are here so that the quick tests do not pay for them."""
    from anthropic._data import DEPRECATED_MODELS
    from anthropic.types import Model
    from openai.types.shared import chat_model, responses_model

    return {
        "openai": literals(responses_model.ResponsesModel) - marked(chat_model) - marked(responses_model),
        "anthropic": literals(Model) - DEPRECATED_MODELS.keys(),
    }


def makers_models(text):
    """Each as its maker and that maker's name for it. Other makers' models are passed over."""
    for kind, name in NAMED.findall(text):
        if f"{kind}:{name}" in NO_MODELS or name.split(":")[0] == "ft":
            continue
        if kind not in ("openrouter", "bedrock") and "/" not in name:
            if kind in MAKERS or re.match(r"gpt-(?!oss)|o\d", name):  # or else it is on another's server
                yield MAKERS.get(kind, "openai"), name
        elif resold := re.search(r"(anthropic|openai)[./](?!gpt-oss)([\w.-]+?)(-v\d+)?(:\w+)?$", name):
            maker, name = resold.group(1, 2)
            yield maker, name.replace(".", "-") if maker == "anthropic" else name


def faults(text):
    for maker, name in makers_models(text):
        if name not in current()[maker]:
            yield f"{name} is not current"
        else:
            try:
                price = genai_prices.calc_price(genai_prices.Usage(output_tokens=9), name, provider_id=maker)
            except LookupError:
                price = None
            if not price or not price.total_price or price.model.deprecated:
                yield f"{name} has no price"


def test_every_model_that_is_named_is_current_and_priced():
    paths = [ROOT / "README.md", *(p for top in ("docs", "examples", "src") for p in (ROOT / top).rglob("*"))]
    texts = {path.relative_to(ROOT).as_posix(): path.read_text() for path in paths if path.suffix in TEXTS}
    assert not [f"{path}: {fault}" for path, text in texts.items() for fault in faults(text)]
    naming = {path for path, text in texts.items() if any(makers_models(text))}
    assert naming >= {"README.md", "examples/getting_started.ipynb", "src/ulmus/tasks/starter.py.txt"}


@pytest.mark.parametrize(
    "text",
    [
        "--model openai:gpt-5-mini",
        'model=\\"openai:gpt-5-nano\\".',
        "`codex:gpt-5.1-codex`",
        "azure:gpt-4o@https://a.openai.azure.com",
        "openai:gpt-6-lunar",
        "anthropic:claude-sonnet-4-5",
        "claude:claude-opus-4-5",
        "openrouter:anthropic/claude-sonnet-4.5",
        "bedrock:us.anthropic.claude-opus-4-5-20251101-v1:0",
    ],
)
def test_a_model_that_is_shut_down_deprecated_or_misspelt_is_found(text):
    [fault] = faults(text)
    assert "is not current" in fault
