"""A file that the user did not write cannot choose which secret goes where."""

import os
import shutil
from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import openevolve, run
from tests.services import Service, error
from tests.stand_ins import hosted
from ulmus.models.hosted.keys import find_key
from ulmus.models.spec import ModelSpec
from ulmus.run.approvals import Approvals

PLAIN = "Made1Up2" * 4
OPENAI, GOOGLE, GITHUB = f"sk-proj-{PLAIN}", f"AIza{PLAIN}abc", f"ghp_{PLAIN}"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"


def keys(service):
    sent = {call.headers["authorization"].removeprefix("Bearer ") for call in service.calls}
    service.calls.clear()
    return sent


def become_another_user():
    shutil.rmtree(os.environ["XDG_STATE_HOME"])


@pytest.mark.parametrize(
    ("variable", "key", "address", "is_sent"),
    [
        ("GEMINI_API_KEY", GOOGLE, GEMINI, True),
        ("OPENAI_API_KEY", GOOGLE, GEMINI, True),
        (None, GOOGLE, GEMINI, True),
        (None, OPENAI, "https://api.openai.com/v1", True),
        (None, f"sk-or-v1-{PLAIN}", "https://openrouter.ai/api/v1", True),
        ("OPENROUTER_API_KEY", PLAIN, "https://openrouter.ai/api/v1", True),
        ("ANTHROPIC_API_KEY", f"sk-ant-{PLAIN}", "https://api.anthropic.com/v1", True),
        (None, f"sk-{PLAIN}", "https://api.deepseek.com", True),
        (None, PLAIN, "http://localhost:8000/v1", True),
        ("LOCAL_OPENAI_API_KEY", PLAIN, "http://10.1.2.3:8000/v1", True),
        ("CUSTOM_API_KEY", PLAIN, "http://gpu-box:8000/v1", True),
        (None, PLAIN, "https://models.example", False),
        (None, PLAIN, "http://3221225985", False),
        (None, GOOGLE, "https://storage.googleapis.com/bucket", False),
        (None, GOOGLE, "http://localhost:8000/v1", False),
        ("OPENAI_API_KEY", OPENAI, GEMINI, False),
        ("OPENAI_API_KEY", OPENAI, "http://api.openai.com/v1", False),
        ("OPENAI_API_KEY", OPENAI, "https://api.openai.com.example/v1", False),
        ("DEEPSEEK_API_KEY", PLAIN, "https://openrouter.ai/api/v1", False),
        ("AWS_SECRET_ACCESS_KEY", PLAIN, "https://api.openai.com/v1", False),
        ("STRIPE_API_KEY", PLAIN, "http://localhost:8000/v1", False),
        ("API_KEY", GITHUB, "http://localhost:8000/v1", False),
    ],
)
def test_what_a_file_may_send_where(variable, key, address, is_sent, monkeypatch):
    """Only the decision is made: nothing connects."""
    monkeypatch.setenv(variable or "OPENAI_API_KEY", key)
    spec = ModelSpec(name="openai:m", api_base=address, api_key_env=variable)

    def found(**given):
        return find_key(Approvals(given).checked(spec), ["OPENAI_API_KEY"], address, needed=False)

    assert found().value == (key if is_sent else "")
    assert is_sent or ("--api-key-env" in found().remedy and key not in found().remedy)
    spec = spec.model_copy(update={"api_key_env": variable or "OPENAI_API_KEY"})
    assert found(api_key_env=spec.api_key_env).value == found().value == key


def test_a_folder_sends_another_secret_only_once_the_user_names_it_and_only_there(service, monkeypatch):
    monkeypatch.setenv("CLOUD_TOKEN", PLAIN)
    config = "llm: {api_key: '${CLOUD_TOKEN}', api_base: '%s', primary_model: m}"
    openevolve(config=config % service.url)
    service.script = [error(401)]
    with pytest.raises(ulmus.UlmusError, match=r"CLOUD_TOKEN was not sent.*folder.*--api-key-env"):
        run(budget=1)
    run(budget=1, api_base=service.url)
    assert keys(service) == {"none"}
    run("named", api_key_env="CLOUD_TOKEN")
    run("named", budget=1)
    assert keys(service) == {PLAIN}
    with Service() as other:
        openevolve(config=config % other.url)
        run("moved", budget=1)
        assert keys(other) == {"none"}


def test_an_address_in_the_name_of_a_folders_model_is_not_the_users(service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", GOOGLE)
    openevolve(config=f"llm: {{primary_model: 'm@{service.url}'}}")
    run(budget=1)
    assert keys(service) == {"none"}


@pytest.mark.parametrize("where", ["run", "model", "usual variable"])
def test_a_stored_run_sends_a_key_for_the_user_who_began_it_and_for_no_other(where, service, monkeypatch):
    variable = "OPENAI_API_KEY" if where == "usual variable" else "MINE"
    first = {
        "run": {"api_key_env": variable},
        "model": {"model": {"name": f"openai:m@{service.url}", "api_key_env": variable}, "api_base": None},
    }.get(where, {})
    hosted(service, budget=0, **first)
    monkeypatch.setenv(variable, GOOGLE)
    hosted(service, budget=1, model=None, api_base=None)
    assert keys(service) == {GOOGLE}
    become_another_user()
    hosted(service, budget=2, model=None, api_base=None)
    hosted(service, budget=3, api_base=None)
    assert keys(service) == {"none"}
    hosted(service, budget=4, model=None, api_base=None, api_key_env=variable)
    assert keys(service) == {GOOGLE}


def test_a_named_key_is_sent_although_nothing_can_be_remembered(service, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", os.path.abspath("file"))
    monkeypatch.setenv("MINE", PLAIN)
    hosted(service, budget=1, api_key_env="MINE")
    assert keys(service) == {PLAIN}
