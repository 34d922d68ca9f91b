"""What is taken for a secret, and what is left alone. Every secret here is made up."""

import json
import time
from itertools import count
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmus.core import secrets
from ulmus.core.records import Individual, Status
from ulmus.core.secrets import MASK, holds_a_key, masked, masked_evaluation
from ulmus.tasks.secret_files import secrets_in

KEY = "Made1Up2For3This4Test5AbCdEf"
BODY = "a1B2c3D4e5F6" * 4
# Cases are numbered, since pytest puts the name of the present one in the environment.


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GRADER_API_KEY", KEY),
        ("apikey", "lemonade"),
        ("PGPASSWORD", "swordfish"),
        ("DB_PASS", "hunter2"),
        ("AWS_SECRET_ACCESS_KEY", "/" + KEY),
        ("SLACK_WEBHOOK", "https://hooks.example/T1/" + KEY),
        ("GRADER_TOKEN", "12345678901234567890"),
        ("DB_PASSWORD", 'p@ss w/rd"é\\<1>'),
    ],
    ids=count(),
)
def test_a_variable_named_like_a_secret_is_masked_however_it_is_escaped(name, value, monkeypatch):
    assert masked("Nothing is known yet.") == "Nothing is known yet."
    monkeypatch.setenv(name, value)
    once = json.dumps(value)[1:-1]
    forms = value, quote(value), quote_plus(value), once, json.dumps(once)[1:-1], repr(value)[1:-1]
    assert {masked(f"one {form} two") for form in forms} == {f"one {MASK} two"}
    monkeypatch.delenv(name)
    assert masked(value) == MASK


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKENS", "4096"),
        ("MAX_TOKENS", "100000000"),
        ("TOKENIZERS_PARALLELISM", "disabled2"),
        ("KEYBOARD", "dvorak-2000"),
        ("SORT_KEY", "customer_id"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("OPENAI_API_KEY", "none"),
        ("API_KEY_FILE", "key2024.txt"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/project/account.json"),
    ],
    ids=count(),
)
def test_other_variables_garble_nothing(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert masked(f"it said {value} twice") == f"it said {value} twice"


def test_a_placeholder_that_was_given_as_a_key_garbles_nothing():
    secrets.add(["ollama", "EMPTY", "", "placeholder"])
    assert masked("ollama said EMPTY to a placeholder") == "ollama said EMPTY to a placeholder"


def test_the_password_in_a_variables_address_is_masked_on_its_own(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:made%2Fup9@db/x")
    assert masked("app cannot log in with made/up9") == f"app cannot log in with {MASK}"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *(
            ("it is {}.", prefix + BODY)
            for prefix in ("sk-", "sk-ant-api03-", "ghp_", "hf_", "glpat-", "gsk_")
        ),
        (r"'one\n{}'", "sk-" + BODY),
        ("id {} failed", "AKIA" + "MADEUP234567MADE"),
        ("?k%3D{}", "AIza" + BODY[:35]),
        ("cookie {}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("-----BEGIN PRIVATE KEY-----{}\n-----END", f"\n{BODY}\n{BODY}"),
        ("postgres://app:{}@db:5432/x", "pw"),
        ("https://:{}@host", "p@ss"),
        ("GET /rate?x=1&key={}&y=2", KEY),
        ("{{'Authorization': 'Bearer {}'}}", KEY),
        ('{{\\"X-Api-Key\\": \\"{}\\"}}', KEY),
        ("İİ password: {}", KEY),
    ],
    ids=count(),
)
def test_a_secret_that_is_not_known_is_masked_by_its_shape(form, secret):
    assert masked(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "secret_key: lemonade",
        "api_key = os.environ['OPENAI_API_KEY']",
        "api_key: ${OPENAI_API_KEY}, password: your-password-here",
        "sorted(rows, key=score_of_row2) gave max_tokens=1000000",
        "KeyError: 'a1b2c3d4e5f6a7b8c9d0'; passed: 12345678",
        "key: 9f86d081884c7d659a2feaa0c55ad015",
        "sk-learn-compatible-estimator-v2 and task-0123456789abcdefghijABCDEF",
        "http://localhost:8080/v1@main and git@host:repo",
        "Basic authentication_is_not_supported",
    ],
    ids=count(),
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text and not holds_a_key(text)


@given(st.integers(10, len(KEY)))
def test_what_is_left_of_a_secret_that_was_cut_is_masked(kept):
    secrets.add([KEY])
    assert masked(f"a {KEY[:kept]} [...] {KEY[-kept:]} b") == f"a {MASK} [...] {MASK} b"


def test_every_text_of_an_evaluation_is_masked_and_nothing_else(monkeypatch):
    secrets.add([KEY, "accuracy"])

    def individual(text):
        data = {"rows": [[1, 2.5], [None, f"a {text}"]], text: {"deep": [{"er": text}]}}
        texts = {"feedback": text, "unverified": text, "measures": {text: 1.5, "accuracy": 2}, "data": data}
        return Individual(id=1, genome=KEY, status=Status.OK, fitness=3.0, cases=(1.0,), **texts)

    assert masked_evaluation(individual(KEY)) == individual(MASK)
    assert masked_evaluation(plain := individual("plain")) is plain


@pytest.mark.parametrize(
    "unit",
    ["sk-", "eyJ.eyJ", "eyJ-", "://a:", "key=", "password:a", "key ", "Bearer ", "PRIVATE KEY----- ", "a1"],
)
def test_masking_takes_linear_time(unit):
    def seconds(times):
        began = time.process_time()
        masked("api_key=" + unit * times)
        return time.process_time() - began

    assert seconds(16_000) < 48 * seconds(1000) + 0.05


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_secrets_are_found_in_a_folders_files_and_its_data_is_not_taken_for_any():
    write(
        {
            "settings.py": "GRADER_TOKEN = 'Code1Code2Code3Code4'\npassword = read_it_from_disk2\n",
            "conf/db.yaml": "password: Summer2031!\nurl: mysql://me:made-up-7@db\napi_key: ${KEY}\n",
            "token.txt": "Tok0123456789abcdefABCDEF\n",
            "password.txt": "swordfish\n",
            ".env": 'export DB_PASSWORD="two words" # mine\nMAX_TOKENS=10000000\n',
            "cases.yaml": "secret_key: lemonade\n",
            "tests/a.key": "1",
            "tokens.txt": "a1b2c3d4e5f6a7b8c9\n",
        }
    )
    found = {"Code1Code2Code3Code4", "Summer2031!", "made-up-7", "Tok0123456789abcdefABCDEF"}
    assert set(secrets_in([Path()])) == found | {"swordfish", "two words"}


def test_little_of_a_large_folder_is_read_and_the_likeliest_files_come_first(monkeypatch):
    write({f"data/{n}.txt": "1,2\n" * 10_000 for n in range(100)} | {"z/y/x/db.yaml": f"password: {KEY}"})
    read, read_text = [], Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda path, **how: read.append(path) or read_text(path, **how))
    assert secrets_in([Path()]) == [KEY]
    assert len(read) <= 51
