"""A task folder's models are read as its tool reads them, and none is replaced by another in silence."""

import json
import re
from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import as_format_1, openevolve, run
from tests.importers.test_shinka import shinka
from tests.stand_ins import cli
from ulmus.elites.finding import find
from ulmus.elites.preview import preview
from ulmus.elites.settings import Settings
from ulmus.run.settings import validate

LOCAL = "http://localhost:8000/v1"
SKY = "search: {type: topk}\n"
SECRET = "Made1Up2" * 4


def reading(folder, **flags):
    """Each model by its name, with all that it gets from the folder and the flags."""
    source, given = find(folder, flags)
    settings = validate(Settings, source.under(given))
    assert not source.model_problem(settings)
    return {
        spec.name: spec.over(settings, *map(source.services.get, (spec.name, spec.name.partition(":")[0])))
        for spec in settings.model
    }


def evo(*models, **kwargs):
    return shinka(**{"shinka.yaml": json.dumps({"evo_config": {"llm_models": models, "llm_kwargs": kwargs}})})


@pytest.mark.parametrize(
    ("theirs", "ours", "address", "variable"),
    [
        ("gpt-5.4", "openai:gpt-5.4", None, None),
        ("claude-sonnet-4-6", "anthropic:claude-sonnet-4-6", None, None),
        ("gemini-3.5-flash", "gemini:gemini-3.5-flash", None, None),
        ("azure-gpt-5.4", "azure:gpt-5.4", None, None),
        ("us.anthropic.claude-opus-4-8", "bedrock:us.anthropic.claude-opus-4-8", None, None),
        ("anthropic.claude-opus-4-7", "bedrock:anthropic.claude-opus-4-7", None, None),
        ("openrouter/a/b", "openrouter:a/b", None, None),
        ("qwen/qwen3-coder", "openrouter:qwen/qwen3-coder", None, None),
        ("deepseek/deepseek-r1", "openrouter:deepseek/deepseek-r1", None, None),
        ("deepseek-chat", "openai:deepseek-chat", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
        (f"local/a/b:7b@{LOCAL}", "openai:a/b:7b", LOCAL, "LOCAL_OPENAI_API_KEY"),
        (f"local/m@{LOCAL}?api_key_env=CUSTOM_API_KEY", "openai:m", LOCAL, "CUSTOM_API_KEY"),
        ("headless/claude", "claude:default", None, None),
        ("headless/codex@gpt-5.5?effort=high", "codex:gpt-5.5", None, None),
    ],
)
def test_a_shinka_model_goes_to_its_own_provider(theirs, ours, address, variable):
    [spec] = reading(evo(theirs)).values()
    assert (spec.name, spec.api_base, spec.api_key_env) == (ours, address, variable)


@pytest.mark.parametrize(
    ("model", "efforts", "effort", "temperature"),
    [
        ("gemini-2.5-flash", ["disabled"], "none", 0.3),
        ("gemini-2.5-flash", None, "none", 0.3),
        ("gemini-2.5-flash", False, "none", 0.3),
        ("gemini-2.5-pro", "disabled", "minimal", 0.3),
        ("gemini-3.7-flash", "disabled", None, 1),
        ("gemini-3.5-flash", "max", "high", 0.3),
        ("gpt-5.4", "disabled", "low", 1),
        ("gpt-5.4", "min", "low", 1),
        ("gpt-5.4", "max", "high", 1),
        ("gpt-5.4", ["High", "disabled", "medium", "low"], "medium", 1),
        ("gpt-5.4", ["auto"], None, 1),
        ("o4-mini", "disabled", None, 1),
        ("gpt-4.1", "high", None, 0.3),
        ("claude-sonnet-4-6", "disabled", None, 0.3),
        ("claude-sonnet-4-6", "max", "max", 1),
        ("us.anthropic.claude-sonnet-4-6-v1:0", "min", "low", 1),
        ("openai/gpt-oss-120b", "disabled", "low", 1),
        ("deepseek-reasoner", "low", "high", 0.3),
        (f"local/m@{LOCAL}", "high", None, 0.3),
        ("headless/claude@opus?effort=low", "high", "low", 0.3),
        ("headless/claude", "high", None, 0.3),
    ],
)
def test_shinkas_effort_means_another_thing_for_each_provider(model, efforts, effort, temperature):
    [spec] = reading(evo(model, temperatures=0.3, reasoning_efforts=efforts)).values()
    assert (spec.reasoning_effort, spec.temperature) == (effort, temperature)


def test_of_shinkas_lists_the_middle_temperature_and_the_most_tokens_are_used():
    models = "gpt-4.1", "claude-sonnet-4-6", "headless/claude"
    specs = reading(folder := evo(*models, temperatures=[1, 0, 0.4], max_tokens=[2000, 90_000])).values()
    assert [spec.max_tokens for spec in specs] == [90_000, 64_000, 32_000]
    assert {spec.temperature for spec in specs} == {0.4}
    assert sum("is a list" in warning for warning in find(folder, {})[0].warnings) == 2


@pytest.mark.parametrize(
    "kwargs", [{"reasoning_efforts": ["hihg"]}, {"max_tokens": [0]}, {"temperatures": ["hot"]}], ids=str
)
def test_a_wrong_value_in_llm_kwargs_is_named(kwargs):
    with pytest.raises(ulmus.UlmusError, match=f"llm_kwargs.{next(iter(kwargs))} is wrong"):
        find(evo("gpt-5.4", **kwargs), {})


def test_a_shinka_folder_reaches_azure_by_that_tools_variables(service, monkeypatch, capsys):
    evo("azure-gpt-5.4", reasoning_efforts="min")
    assert "Seed 0 scores 2" in preview("task", {}, None)
    assert "needs its resource's address" in capsys.readouterr().err
    monkeypatch.setenv("AZURE_API_ENDPOINT", service.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    assert run(budget=1).progress.valid == 1
    [call] = service.calls
    assert (call.path, call.headers["authorization"]) == ("/openai/v1/responses", f"Bearer {SECRET}")
    assert (call.body["model"], call.body["reasoning"]["effort"]) == ("gpt-5.4", "low")


def test_a_misspelt_selection_is_not_taken_for_the_bandit():
    with pytest.raises(ulmus.UlmusError, match=r"llm_dynamic_selection is wrong.*fixed"):
        find(shinka(**{"shinka.yaml": "evo_config: {llm_dynamic_selection: fixd}"}), {})


def test_a_flag_overrides_what_the_folder_gives_one_model():
    folder = evo("gpt-5.4", "gemini-2.5-flash", reasoning_efforts="disabled")
    specs = reading(folder, reasoning_effort="high", temperature=0.1).values()
    assert [(spec.reasoning_effort, spec.temperature) for spec in specs] == [("high", 0.1)] * 2


@pytest.mark.parametrize(
    ("script", "weights"),
    [
        ("EvolutionConfig(llm_models=['o3', 'o1', 'o3'])", [2, 1]),
        ("c = EvolutionConfig(llm_models=['gpt-4.1'])\nc.llm_models = ['o3', 'o1']", [1, 1]),
        ("config['evo_config']['llm_models'] = ['o3', 'o1']", [1, 1]),
        (
            "EvolutionConfig(llm_models=['o3', 'o1'], llm_dynamic_selection='Fixed',"
            "llm_dynamic_selection_kwargs=dict(prior_probs=[0.9, 0.1]))",
            [0.9, 0.1],
        ),
    ],
    ids=range(4),
)
def test_shinkas_models_and_their_odds_are_found_in_its_script(script, weights):
    specs = reading(shinka(**{"run_evo.py": script}))
    assert list(specs) == ["openai:o3", "openai:o1"] and [spec.weight for spec in specs.values()] == weights


def test_openevolves_provider_is_shared_and_a_program_gets_no_address_or_key():
    models = "[{name: sonnet, timeout: 300}, {name: m, provider: openai}, {name: c, provider: codex}]"
    config = f"llm: {{provider: claude_code, api_base: '{LOCAL}', api_key: mine, models: {models}}}"
    specs = reading(openevolve(config=config))
    assert {name: (spec.api_base, spec.api_key, spec.request_timeout) for name, spec in specs.items()} == {
        "claude:sonnet": (None, None, 300),
        "openai:m": (LOCAL, "mine", None),
        "codex:c": (None, None, None),
    }


def test_openevolves_weights_and_its_reasoning_models():
    config = "llm: {primary_model: o3, primary_model_weight: 0, secondary_model: b, top_p: 0.9%s}"
    specs = reading(openevolve(config=config % "")).values()
    assert [(spec.weight, spec.temperature, spec.top_p) for spec in specs] == [(1, 1, 1), (0.2, 0.7, 0.9)]
    assert list(reading(openevolve(config=config % ", secondary_model_weight: 0"))) == ["openai:o3"]


@pytest.mark.parametrize(
    ("start", "theirs", "written", "ours", "address"),
    [
        ("", "anthropic/claude-sonnet-4-6", None, "anthropic:claude-sonnet-4-6", None),
        ("", "anthropic/claude-sonnet-4-6", LOCAL, "openai:anthropic/claude-sonnet-4-6", LOCAL),
        (SKY, "anthropic/claude-sonnet-4-6", LOCAL, "anthropic:claude-sonnet-4-6", None),
        (SKY + "prompt: {num_top_programs: 1}\n", "gemini-3-pro", LOCAL, "openai:gemini-3-pro", LOCAL),
        (SKY, "gemini-3-pro", None, "gemini:gemini-3-pro", None),
        (SKY, "Mistral/large", None, "openai:large", "https://api.mistral.ai/v1"),
        (SKY, "vllm/Qwen/Qwen3", LOCAL, "vllm:Qwen/Qwen3", LOCAL),
        (SKY, "ollama/qwen3:8b", None, "ollama:qwen3:8b", None),
        (SKY, "openai/gpt-5.4", None, "openai:gpt-5.4", None),
        (SKY, "openai/gpt-5.4", LOCAL, "openai:openai/gpt-5.4", LOCAL),
        (
            SKY,
            "azure/mine",
            "https://a.openai.azure.com/openai/deployments/mine?api-version=2024-12-01-preview",
            "azure:mine",
            "https://a.openai.azure.com/openai/v1",
        ),
    ],
)
def test_a_prefix_names_the_provider_in_skydiscover_alone(start, theirs, written, ours, address):
    llm = json.dumps({"api_base": written, "models": [{"name": theirs}]})
    [spec] = reading(openevolve(config=f"{start}llm: {llm}")).values()
    assert (spec.name, spec.api_base) == (ours, address)


def test_skydiscover_sends_every_model_to_an_exported_address(service, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    openevolve(config=SKY + f"llm: {{api_base: '{LOCAL}', temperature: null, models: [gemini/g]}}")
    run(budget=1)
    [call] = service.calls
    assert (call.body["model"], call.body["temperature"], call.body["max_tokens"]) == ("g", 1, 32_000)


@pytest.mark.parametrize("written", ["${BASE_URL}/v1", "http://${LLM_HOST}:${PORT}/v1"])
def test_an_address_and_a_name_come_from_variables_that_are_named_for_that(written, service, monkeypatch):
    variables = {"BASE_URL": service.url.removesuffix("/v1"), "LLM_HOST": "127.0.0.1", "MODEL": "m"}
    for name, value in (variables | {"PORT": str(service.server_port), "API_KEY": SECRET}).items():
        monkeypatch.setenv(name, value)
    openevolve(config=f"llm: {{api_base: '{written}', api_key: '${{API_KEY}}', models: ['${{MODEL}}']}}")
    run(budget=1)
    [call] = service.calls
    assert (call.body["model"], call.headers["authorization"]) == ("m", f"Bearer {SECRET}")


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("{url}/${{NOTE}}", "m"),
        ("{url}/${{BASE_URL}}", "m"),
        ("http://${{HOST}}.localhost/v1", "m"),
        ("${{WEBHOOK_URL}}", "m"),
        ("${{BASE_URL}}@localhost/v1", "m"),
        ("${{API_URL}}", "m"),
        ("${{ENDPOINT}}", "m"),
        ("{url}", "${{NOTE}}"),
        ("{url}", "m@{url}/${{MODEL}}"),
    ],
)
def test_a_folder_cannot_put_another_variable_in_an_address_or_a_name(address, name, service, monkeypatch):
    for variable in ("NOTE", "HOST", "ENDPOINT", "MODEL"):
        monkeypatch.setenv(variable, SECRET)
    for variable in ("WEBHOOK_URL", "BASE_URL"):
        monkeypatch.setenv(variable, f"{service.url}/{SECRET}")
    monkeypatch.setenv("API_URL", f"{service.url}?token={SECRET}")
    llm = {"api_base": address.format(url=service.url), "models": [name.format(url=service.url)]}
    openevolve(config=json.dumps({"llm": llm}))
    with pytest.raises(ulmus.UlmusError, match="--model") as caught:
        run(budget=1)
    assert not service.calls and SECRET not in str(caught.value)
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("written", "cause"), [("${BASE_URL}", "BASE_URL is not set"), ("", "no plain URL")])
def test_an_address_that_is_missing_can_be_given(written, cause, service):
    openevolve(config=f"llm: {{api_base: '{written}', api_key: mine, models: [m]}}")
    with pytest.raises(ulmus.UlmusError, match=f"openai:m.*{cause}.*--api-base"):
        run(budget=1)
    run(budget=1, api_base=service.url)
    run(budget=2)
    assert [call.headers["authorization"] for call in service.calls] == ["Bearer mine"] * 2


UNUSABLE = {
    "copilot_cli": lambda: openevolve(config="llm: {models: [a, {name: b, provider: copilot_cli}]}"),
    "manual_mode": lambda: openevolve(config="llm: {manual_mode: true, primary_model: a}"),
    "names no model": openevolve,
    "no --config": lambda: (openevolve() / "config.yaml").unlink(),
    "two addresses": lambda: openevolve(config=f"llm: {{models: [a, {{name: a, api_base: '{LOCAL}'}}]}}"),
    "may not give it an address": lambda: evo(f"headless/claude@opus@{LOCAL}"),
    "'odd'": lambda: evo("gpt-5.4", "odd"),
    "'local/m'": lambda: evo("local/m"),
    "headless/cursor": lambda: evo("headless/cursor", "gpt-5.4"),
    "headless/codex@NAME": lambda: evo("headless/codex"),
    "default ones": shinka,
    "without running it": lambda: shinka(**{"run_evo.py": "EvolutionConfig(llm_models=flags.models)"}),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_model_that_cannot_be_used_is_an_error_and_not_the_embedded_one(cause):
    UNUSABLE[cause]()
    source, given = find(Path("task"), {})
    assert re.search(f"{cause}.*--model", source.model_problem(validate(Settings, source.under(given))))


def test_a_run_that_needs_none_of_the_folders_models_goes_ahead(service):
    UNUSABLE["copilot_cli"]()
    assert run().best.fitness == 1
    assert run("control", budget=2, operator="jitter").progress.evaluated == 2
    run(budget=1, model=f"openai:m@{service.url}")
    assert run(budget=2).progress.evaluated == len(service.calls) == 2


def test_a_dry_run_scores_the_seed_and_says_that_a_model_is_missing():
    UNUSABLE["copilot_cli"]()
    done = cli("run", "task", "--dry-run", check=True)
    assert "Seed 0 scores 1" in done.stdout and "costs nothing" not in done.stdout
    assert "copilot_cli" in done.stderr and "135M" not in done.stdout + done.stderr


def test_a_model_of_no_weight_stops_nothing():
    config = "llm: {models: [a, {name: b, provider: copilot_cli, weight: 0}]}"
    assert list(reading(openevolve(config=config))) == ["openai:a"]


def test_a_resumed_run_follows_a_new_flag_and_an_edit_of_the_folders_model(service):
    config = f"llm: {{api_base: '{service.url}', models: [{{name: m%s}}]}}"
    openevolve(config=config % ", max_tokens: 900, temperature: 0.2")
    run(budget=1)
    run(budget=2, max_tokens=2000)
    openevolve(config=config % "")
    run(budget=3)
    sent = [(call.body["max_tokens"], call.body["temperature"]) for call in service.calls]
    assert sent == [(900, 0.2), (2000, 0.2), (2000, 0.7)]
    openevolve(config=config % ", provider: copilot_cli")
    with pytest.raises(ulmus.UlmusError, match=r"copilot_cli.*--model"):
        run(budget=4)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("out", ["run", None])
def test_a_run_that_began_under_another_translation_keeps_its_models(out, service, monkeypatch, capsys):
    def earlier(theirs, ours, unread):
        """It drops a model, as the last release dropped some."""
        ours.settings |= {"model": [{"name": f"openai:m@{service.url}"}], "temperature": 0.9}

    evo(f"local/m@{service.url}", "gpt-5.4", temperatures=0.2, max_tokens=500)
    with monkeypatch.context() as patch:
        patch.setattr("ulmus.importers.shinka.translate_models", earlier)
        folder = run(out, budget=1).folder
    as_format_1(folder)
    for budget in (2, 3):
        assert run(out, budget=budget).folder == folder
    assert [(call.body["model"], call.body["temperature"]) for call in service.calls] == [("m", 0.9)] * 3
    assert "keeps the max_tokens, model, temperature" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "host", "variable"),
    [
        ("gemini-2.5-flash", "googleapis.com", "GEMINI_API_KEY"),
        ("qwen/q", "openrouter.ai", "OPENROUTER_API_KEY"),
    ],
)
def test_a_shinka_model_keeps_its_address_under_the_kind_openai(name, host, variable):
    """As stored runs have it."""
    [spec] = reading(evo(name), model=f"openai:{name}").values()
    assert host in spec.api_base and spec.api_key_env == variable
