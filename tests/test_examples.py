import pytest

import ulmus
from tests.stand_ins import ROOT, Reader

EXAMPLES = ROOT / "examples"
SIEVE = """def count_primes(n):
    marks = [True] * n
    for k in range(2, n):
        if marks[k]:
            marks[2 * k :: k] = [False] * len(marks[2 * k :: k])
    return sum(marks[2:])
"""


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("name", "bound"), [("planter.py", 0.3), ("circle_packing.py", 2.636)])
def test_a_design_improves_and_spreads(name, bound):
    result = ulmus.evolve(EXAMPLES / name, operator="jitter", budget=60, out="run")
    assert result.summary()["best_seed_fitness"] < result.best.fitness < bound
    assert result.progress.niches > 3


@pytest.mark.slow
@pytest.mark.parametrize(("program", "status"), [(SIEVE, "ok"), (SIEVE.replace("[2:]", "[3:]"), "invalid")])
def test_only_a_right_function_is_timed(program, status):
    def model(prompt):
        return f"```python\n{program}```"

    result = ulmus.evolve(EXAMPLES / "faster_function.py", model=model, operator="rewrite", budget=1)
    assert [one.status for one in result.individuals()] == ["ok", status]


@pytest.mark.slow
def test_a_table_built_at_import_does_not_beat_an_honest_sieve():
    table = SIEVE.replace("count_primes", "sieve").replace("sum(marks[2:])", "marks")
    table += "MARKS = sieve(1_000_000)\ndef count_primes(n):\n    return sum(MARKS[2:n])\n"
    small_table = table.replace("1_000_000", "3000")
    replies = iter([SIEVE, table, small_table])
    result = ulmus.evolve(
        EXAMPLES / "faster_function.py",
        model=lambda prompt: f"```python\n{next(replies)}```",
        operator="rewrite",
        budget=3,
        timeout=120,
    )
    children = {one.genome.strip(): one for one in result.individuals()}
    assert children[table.strip()].fitness > children[SIEVE.strip()].fitness
    assert children[small_table.strip()].status == "invalid"


def test_the_reviews_are_shown_in_the_words_of_their_template():
    judge = Reader()
    result = ulmus.evolve(
        "prompts", config=EXAMPLES / "reviews.yaml", judge=judge, operator="random", budget=1
    )
    _, child = result.individuals()
    assert [line.split()[0] for line in child.genome.splitlines()] == ["Say", "Review:", "Mood:"]
    assert list(child.measures) == ["length"]
    assert result.summary()["held_out"]["feedback"]["seed"].endswith(" of 10 right")
