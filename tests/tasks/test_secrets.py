"""No secret reaches the log, a prompt, a page or the terminal, whatever the kind of task. All are made up."""

import contextlib
import json
import sqlite3
import zlib
from pathlib import Path

import pytest

import ulmus
from tests.llm_poet.jumps import poet
from tests.stand_ins import SEED, Mover, Reader, cli, read_point
from ulmus.core.secrets import MASK

KEY = "Made1Up2For3This4Test5AbCdEf"


def all_in(folder="run"):
    """Every file of the run, and the prompts, which are compressed."""
    with contextlib.closing(sqlite3.connect(f"{folder}/run.sqlite")) as db:
        parts = [zlib.decompress(request) for [request] in db.execute("SELECT request FROM replies")]
    parts += [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]
    return b"".join(parts).decode("latin-1")


def evolve(scorer, seed=SEED, out="run", **settings):
    settings = {"model": Mover(), "budget": 12, "language": "text", "progress": False} | settings
    return ulmus.evolve(scorer, [seed], out=out, **settings)


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("GRADER_API_KEY", KEY)


def test_a_function_that_quotes_a_key_anywhere_leaks_none_and_scores_the_same(key, capsys):
    def score(text):
        if (fitness := read_point(text).fitness) < 89:
            raise RuntimeError("." * 3945 + KEY)  # which the limit on feedback cuts
        return ulmus.Score(fitness, {f"by {KEY}": 1.0}, f"asked with {KEY}", {"sent": [KEY]})

    result = evolve(score, description=f"The grader takes {KEY}.", instruction=lambda parent: f"Use {KEY}")
    result.report()
    said = capsys.readouterr().err
    assert KEY[:6] not in all_in() + said and "The description seems to hold a secret" in said
    assert f"The grader takes {MASK}." in all_in() and {one.ok for one in result.individuals()} == {
        True,
        False,
    }
    assert (result.best.feedback, result.best.data) == (f"asked with {MASK}", {"sent": [MASK]})
    assert result.best.fitness == read_point(result.best.genome).fitness


def test_an_error_that_stops_the_run_holds_no_key(key):
    with pytest.raises(ulmus.UlmusError, match=r"invalid literal.*\[hidden\]"):
        evolve(lambda text: int(KEY))
    assert KEY not in all_in()


def test_a_judge_is_not_sent_a_known_key_and_gets_data_as_it_is(key):
    judge, data = Reader(), "postgres://test:case@data"
    evolve(lambda text: len(ulmus.Judge().answer([f"{data} {KEY}"])), judge=judge, budget=0)
    assert {request.prompt.strip() for request in judge.asked} == {f"{data} {MASK}"}


def test_a_told_score_is_masked(key):
    with ulmus.Search([SEED], out="run", operator="jitter", budget=1) as search:
        search.tell(search.ask()[0], ulmus.Score(1.0, feedback=KEY, data=KEY))
        search.tell(search.ask()[0], ValueError(f"401 for {KEY}"))
        assert [one.feedback for one in search.result().individuals()] == [MASK, f"401 for {MASK}"]
    assert KEY not in all_in()


def test_the_reason_that_poets_generator_gives_is_masked(key, capsys):
    def generator(parent, rng):
        raise ulmus.CandidateError(f"401 for {KEY}")

    poet(generator=generator, progress=True)
    assert KEY not in all_in() + capsys.readouterr().err and f"401 for {MASK}" in all_in()


def test_a_task_file_leaks_no_key_that_it_sets_holds_or_prints():
    keys = KEY, "Late1Late2Late3Late4", "Dot1Env2Dot3Env4"
    Path(".env").write_text(f"GRADER_SECRET={keys[2]}\n")
    Path("task.py").write_text(
        f"import os\nAPI_KEY = {KEY!r}\nseeds, language = ['1.0'], 'text'\n"
        "def score(text):\n"
        "    os.environ['LATE_TOKEN'] = ''.join(f'Late{n}' for n in range(1, 5))\n"
        "    said = f\"said {API_KEY} {os.environ['LATE_TOKEN']} {open('.env').read().split('=')[1]}\"\n"
        "    print(said)\n"
        "    return float(text if text == '1.0' else said)\n"
    )
    done = cli("run", "task.py", "--operator", "jitter", "--budget", 3, "--out", "run", check=True)
    everywhere = all_in() + done.stdout + done.stderr
    assert [one for one in keys if one in everywhere] == []
    assert f"said {MASK} {MASK} {MASK}" in done.stderr and f"said {MASK} {MASK} {MASK}" in all_in()


def test_a_folders_evaluator_leaks_none_of_its_secrets_and_no_number_changes(monkeypatch):
    monkeypatch.setenv("GRADER", "plain-words-passed-on")
    monkeypatch.setenv("ROWS", "12345678")
    files = {
        "initial_program.py": "x = 1.0\n",
        "db.yaml": "password: Summer2031!\n",
        "evaluator.py": "import os\ndef evaluate(path):\n"
        "    said = [open('db.yaml').read().split()[1], os.environ['GRADER'], os.environ['ROWS']]\n"
        "    return {'combined_score': int(os.environ['ROWS']), 'said': ' '.join(said)}\n",
    }
    Path("task").mkdir()
    for name, text in files.items():
        Path("task", name).write_text(text)
    settings = {"operator": "jitter", "budget": 0, "pass_env": ["GRADER", "ROWS"], "progress": False}
    best = ulmus.evolve("task", out="run", **settings).best
    assert (best.fitness, best.data["said"]) == (12345678, f"{MASK} {MASK} 12345678")
    assert "Summer2031" not in all_in() and "passed-on" not in all_in()


@pytest.mark.parametrize(
    "line", ["x = {key!r}", "API_KEY = 'Own1Own2Own3Own4'", "DB = 'postgres://me:Own1Own2Own3@db'"]
)
def test_a_seed_that_holds_a_key_is_refused(line, key):
    with pytest.raises(ulmus.UlmusError, match="seems to hold a key"):
        evolve(len, line.format(key=KEY))


def test_a_domains_setting_that_holds_a_key_is_refused(key):
    with pytest.raises(ulmus.UlmusError, match="The setting description seems to hold a key"):
        ulmus.evolve("images", description=f"Draw {KEY}", operator="jitter", budget=0, out="run")
    assert KEY not in all_in()


def test_a_child_keeps_text_that_only_looks_like_a_key():
    genome = json.dumps({"password": "Own1Own2Own3Own4"})
    result = evolve(len, "{}", model=lambda prompt: f"```\n{genome}\n```", operator="rewrite", budget=1)
    assert result.best.genome == Path("run/best/best_program.txt").read_text() == genome
