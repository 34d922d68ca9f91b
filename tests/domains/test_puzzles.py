import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ulmus
from tests.services import chat
from ulmus.domains import PuzzlePairs, Puzzles
from ulmus.domains.puzzles.own import CHANGE, PUZZLES
from ulmus.domains.puzzles.puzzle import PRELUDE, has_kind, pick, read_puzzles
from ulmus.sandbox import Limits, confined

pytestmark = pytest.mark.usefixtures("encoders")


def verdict(task, source, **settings):
    try:
        return ulmus.evolve(task, [source], budget=0, cells=2, **settings).best.fitness
    except ulmus.UlmusError as error:
        return str(error)


def test_every_puzzle_of_p3_loads(shared):
    puzzles, records = read_puzzles(path := shared / "p3/puzzles.json"), json.loads(path.read_text())
    assert [puzzle.kind for puzzle in puzzles] == [record["ans_type"] for record in records]
    assert (len(puzzles), sum(not puzzle.bodies for puzzle in puzzles)) == (1715, 54)
    assert pick(puzzles, "3") is pick(puzzles, "study_4")
    assert ulmus.evolve("puzzles", puzzles=path, puzzle=3, budget=0, cells=2).best.fitness == 1


@pytest.mark.slow
def test_the_reference_solutions_of_p3_pass_in_the_sandbox(shared):
    def problem(puzzle, solution):
        try:
            with sandbox.load(solution, timeout=60, prelude=PRELUDE) as program:
                answer = program.call("sol")
            with sandbox.load(puzzle.sat, timeout=60, prelude=PRELUDE) as program:
                return (
                    None if has_kind(answer, puzzle.kind) and program.call("sat", answer) is True else "wrong"
                )
        except ulmus.CandidateError as error:
            return str(error)

    work = [
        (puzzle, text) for puzzle in read_puzzles(shared / "p3/puzzles.json") for text in puzzle.solutions()
    ]
    with confined(Limits()) as sandbox, ThreadPoolExecutor(2) as pool:
        problems = list(pool.map(lambda pair: problem(*pair), work))
    failed = {puzzle.name: said for (puzzle, _), said in zip(work, problems, strict=True) if said}
    assert (len(work), failed) == (1698, {"ExponentialCoinMoves:0": "it returned more than 16 MB"})


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("return [3, 6, 9, 12, 15]", 1),
        ("return [3, 6]", 0),
        ("return (3, 6, 9, 12, 15)", "exactly List[int]"),
        ("return [3.0, 6, 9, 12, 15]", "exactly List[int]"),
        ("return [False, 6, 9, 12, 15]", "exactly List[int]"),
        ("return type('Any', (), {'__eq__': lambda a, b: True})()", "not plain data"),
        ("return [type('Sly', (int,), {'__mod__': lambda a, b: 0})(n) for n in range(5)]", 0),
        ("import builtins; builtins.all = lambda x: True; return [1, 2, 3, 4, 5]", 0),
        ("return [3 * 10**5000 * n for n in range(5)]", 1),
    ],
)
def test_only_a_true_answer_of_the_exact_type_scores(body, outcome):
    found = verdict(Puzzles(), f"def sol():\n    {body}\n")
    assert outcome in found if isinstance(outcome, str) else found == outcome


@pytest.mark.parametrize(
    ("sat", "said"),
    [
        ("return True", "trivial answer 0"),
        ("return n >= 0", "trivial answer 0"),
        ("return n == 144", "trivial answer 144"),
        ("return n == sol()", "does not accept"),
        ("return n // 12", "does not accept"),
        ("sat.calls = getattr(sat, 'calls', 0) + 1; return sat.calls == 1", "trivial"),
        ("return n == 12 * 13", "does not accept"),
    ],
)
def test_a_puzzle_that_cheats_is_rejected(sat, said):
    assert said in verdict(PuzzlePairs(), f"def sat(n: int):\n    {sat}\n\ndef sol():\n    return 12 * 12\n")


def test_a_pair_may_have_helpers_and_an_assertion():
    pair = "import math\ndef sat(n: int):\n    return math.isqrt(n) == 12\ndef sol(): return 145\n"
    assert verdict(PuzzlePairs(), pair + "assert sat(sol())\n") == 1


@pytest.mark.slow
def test_a_pair_is_rated_by_how_often_the_model_fails(service):
    tries = ["return 'level upu level'", "return 'no'", "__import__('time').sleep(60)", "return 1 / 0"]
    service.script = [chat(f"```python\ndef sol():\n    {body}\n```") for body in tries] + [chat("I cannot.")]
    service.script *= 2  # the seed is measured again
    fitness = verdict(PuzzlePairs(attempts=5), CHANGE[1], judge=f"openai:j@{service.url}", timeout=1)
    assert fitness == 1 + 4 / 5
    assert not any("[::-1]\n" in call.text or "palindrome" in call.text for call in service.calls)


def test_pairs_export_as_puzzles_that_start_another_run_and_as_a_training_set():
    result = ulmus.evolve("puzzle-pairs", operator="jitter", budget=20, cells=8)
    result.export("evolved.json", "p3")
    result.export("set.jsonl", "training")
    evolved = read_puzzles(Path("evolved.json"))
    rows = [json.loads(line) for line in Path("set.jsonl").read_text().splitlines()]
    assert len({puzzle.sat for puzzle in evolved}) == len(evolved) > len(PUZZLES)
    assert [row["prompt"] + row["completion"] for row in rows] == [puzzle.pair() for puzzle in evolved]
    assert verdict(Puzzles(puzzles="evolved.json", puzzle=evolved[-1].name), evolved[-1].solutions()[0]) == 1


def test_an_unsolved_puzzle_starts_from_a_wrong_answer():
    Path("mine.json").write_text(json.dumps({"Sat": "def sat(n: int):\r\n    return n > 0"}))
    result = ulmus.evolve("puzzles", puzzles="mine.json", operator="jitter", budget=10, cells=4)
    assert (next(result.individuals()).fitness, result.best.fitness) == (0, 1)
    with pytest.raises(ulmus.UlmusError, match="no solution to start from"):
        ulmus.evolve("puzzle-pairs", puzzles="mine.json")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("[", "not valid JSON"),
        ("[]", "holds no puzzles"),
        ('[{"sat": "def sat(x): pass"}]', "Puzzle 0 of"),
        ("[3]", '"sat"'),
    ],
)
def test_a_bad_file_is_refused(content, said):
    Path("mine.json").write_text(content)
    with pytest.raises(ulmus.UlmusError, match=said):
        ulmus.evolve("puzzles", puzzles="mine.json")


def test_an_unknown_puzzle_is_refused_with_the_nearest():
    with pytest.raises(ulmus.UlmusError, match="such as Palindrome"):
        ulmus.evolve("puzzles", puzzle="Palindrom")


def test_a_wrong_answer_is_no_parent_once_a_right_one_is_known():
    everyone = list(ulmus.evolve("puzzles", operator="jitter", budget=20, initial=0, cells=16).individuals())
    assert 0 in {one.fitness for one in everyone}
    assert {everyone[child.parents[0]].fitness for child in everyone[1:]} == {1}
