"""The parts of the search for prompts, each alone."""

from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmus.pipelines import examples
from ulmus.pipelines.candidates import Component, Demonstration
from ulmus.pipelines.function_pipeline import is_right
from ulmus.pipelines.held_out import gain_interval
from ulmus.pipelines.screening import Screen
from ulmus.pipelines.slots import Slots

WILD = st.lists(st.sampled_from(["{", "}", "{q}", "{x}", "a", "\n", " ", '"']), max_size=12).map("".join)


@given(WILD, WILD)
def test_any_new_version_of_a_format_can_be_filled_and_shows_its_examples_as_they_are(new, shown):
    slots = Slots.of(seed := "Use {{json}}.\nQ: {q}")
    text = Component(slots.mended(new, seed), (Demonstration(shown, "out"),)).text(slots)
    filled = text.format(q="THE QUESTION")
    assert "THE QUESTION" in filled and f"Input: {shown}\nOutput: out" in filled
    assert slots.filled(text, {"q": "THE QUESTION"}) == filled
    assert all(part in filled for part in slots.fixed_parts(text))


@pytest.mark.parametrize(
    ("new", "filled"),
    [
        ('As {"a": {"b": 1}}: {q}', 'As {"a": {"b": 1}}: Q'),
        ('As {{"a": 1}}: {q}', 'As {"a": 1}: Q'),
        ('{"text": {q}}', '{"text": Q}'),
        ("Answer {{q}}", "Answer Q"),
        ("Be brief, {name}.", "Be brief, {name}.\n\nAsked: Q"),
    ],
)
def test_a_writers_braces_reach_the_model_as_they_were_meant(new, filled):
    assert Slots.of(seed := "Reply.\nAsked: {q}").mended(new, seed).format(q="Q") == filled


@pytest.mark.parametrize(
    ("seed", "marks"),
    [
        ("Put it in \\boxed{answer}", []),
        ('Reply as {"a": 1} to {q}', ["{q}"]),
        ("Reply to {{ q }} and ${r}", ["{{ q }}", "${r}"]),
    ],
)
def test_braces_are_not_doubled_unless_the_seed_is_a_format(seed, marks):
    slots = Slots.of(seed)
    assert list(slots.marks.values()) == marks and slots.mended(f"{{}} {seed}", seed) == f"{{}} {seed}"


@pytest.mark.parametrize(
    ("said", "wanted", "is_same"),
    [
        ("Positive.", "positive", True),
        ("So 6 times 7.\n\n### 42", "### 42", True),
        ("Work.\n**Final answer:** 42", "42", True),
        ("```\n42\n```", "42", True),
        ("not positive", "positive", False),
        ("### 421", "### 42", False),
        ("-5", "5", False),
        ("0.5", "5", False),
        (".5", "5", False),
        ("3:4", "4", False),
        ("42 or\n43", "42", False),
    ],
)
def test_the_default_metric_takes_the_last_line_and_no_mere_mention(said, wanted, is_same):
    assert is_right(said, wanted) == is_same


@given(*[st.lists(st.integers(0, 40), min_size=8, max_size=30, unique=True)] * 3)
def test_no_input_has_two_uses_however_the_given_sets_overlap(rows, selection, test):
    rows, selection = [*rows, 50, 51], [*selection, 50, 51]
    split = examples.split(rows, selection, test, 0.25, str)
    used = [one.value for part in vars(split).values() for one in part]
    assert sorted(used) == sorted({*rows, *selection, *test}) and split.reflection and split.selection
    assert {one.value for one in split.held_out} == set(test)


def race(rng, gap, count=60):
    """Candidates of some ability, on examples of some difficulty. Gives the calls, and whether it won."""
    hardness = [rng.gauss(0, 2) for _ in range(count)]

    def scores(ability):
        return [float(ability - one + rng.gauss(0, 1.2) > 0) for one in hardness]

    best, child = scores(0.5), scores(0.5 + gap)
    screen, seen = Screen(best, [scores(0.2) for _ in range(3)]), {}
    for batch in screen.batches():
        seen |= {at: child[at] for at in batch}
        if len(seen) < count and not screen.may_pass(seen, fmean(best), needs_a_gain=True):
            return len(seen), False
    return len(seen), fmean(child) > fmean(best)


def test_screening_keeps_most_real_gains_and_drops_losses_early():
    rng = Random(0)
    better, worse = ([race(rng, gap) for _ in range(200)] for gap in (1, -1))
    assert fmean(won for _, won in better) > 0.75 and fmean(won for _, won in worse) < 0.02
    assert fmean(calls for calls, _ in worse) < 14


@pytest.mark.parametrize(("before", "after", "count"), [(0.5, 0.5, 20), (0.9, 0.97, 30), (0.1, 0.6, 100)])
def test_the_interval_of_the_gain_holds_the_truth_about_19_times_in_20(before, after, count):
    rng = Random(0)

    def holds():
        low, high = gain_interval(*([float(rng.random() < p) for _ in range(count)] for p in (before, after)))
        return low <= after - before <= high

    assert 0.93 <= fmean(holds() for _ in range(1000)) <= 0.995
