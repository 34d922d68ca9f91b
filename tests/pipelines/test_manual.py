"""The manual's examples, and pipelines on the real model and the real server."""

import csv
import json
import re
import runpy
from pathlib import Path

import dspy
import gepa
import openai
import pytest

import ulmus
from tests.models.real_servers import llama_server, write_gguf
from tests.pipelines.colours import EXAMPLES, writer
from tests.services import in_kind
from tests.stand_ins import ROOT
from ulmus.core import fences

pytestmark = pytest.mark.slow

BLOCKS = [
    one.text for one in fences.blocks((ROOT / "docs/pipelines.md").read_text()) if one.language == "python"
]


@pytest.fixture(autouse=True)
def without_dspys_downloads_and_settings(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    yield
    dspy.configure(lm=None)


def answering(call):
    """It is always right, once the writer has had its say."""
    if "## Your task" in (text := str(call.body)):
        return in_kind(call, writer(call.text))
    said = re.findall(r"(red|green|blue|gold) \d", text)[-1].upper() if "Mind" in text else "pardon"
    if "`answer`" in text:  # DSPy falls back to JSON, whichever form it first asks for
        said = json.dumps(dict.fromkeys(re.findall(r"\d\. `(plan|reasoning|answer)`", text), said))
    return in_kind(call, said)


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_each_example_runs(block, service, monkeypatch):
    """Hosted models are a stand-in, and the default model is the real one."""
    service.usual = answering
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setattr(gepa.examples.aime, "init_dataset", lambda: (EXAMPLES[:45], EXAMPLES[45:90], []))
    with open("tickets.csv", "w") as file:
        csv.writer(file).writerows([("input", "answer"), *(row.values() for row in EXAMPLES)])
    Path("page.py").write_text(
        block.replace('dspy.LM("openai/gpt-6-luna"', f'dspy.LM("openai/gpt-6-luna", api_base="{service.url}"')
    )
    result = runpy.run_path("page.py")["result"]
    assert result.summary()["held_out"]["best"] == 1 if "openai:" in block else result.progress.evaluated


def test_a_real_servers_calls_are_traced_from_the_sdk_and_from_dspy(tmp_path):
    write_gguf(path := tmp_path / "model.gguf", context=2048)
    with llama_server(path, tmp_path, "--ctx-size", "2048", "--parallel", "2") as url:
        client = openai.OpenAI(base_url=url, api_key="none")

        def run(prompts, example):
            messages = [
                {"role": "system", "content": prompts["prompt"]},
                {"role": "user", "content": example["input"]},
            ]
            return (
                client.chat.completions.create(model="m", messages=messages, max_tokens=4)
                .choices[0]
                .message.content
            )

        settings = {"operator": "examples", "budget": 1, "workers": 2}
        plain = ulmus.optimize("Shout the colour.", EXAMPLES[:12], run, **settings)
        dspy.configure(lm=dspy.LM("openai/m", api_base=url, api_key="none", max_tokens=16, model_type="chat"))
        rows = [dspy.Example(**row).with_inputs("input") for row in EXAMPLES[:12]]
        program = ulmus.optimize(dspy.Predict("input -> answer"), rows, metric=lambda *_: 0.5, **settings)
    for result in plain, program:
        [row] = [row for row in result.summary()["yield"] if row["model"] == "traced:m"]
        assert row["calls"] >= 12 and row["reply_tokens"] >= row["calls"] and result.summary()["held_out"]
