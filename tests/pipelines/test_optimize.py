"""Whole runs of `optimize`: what they find, what they spend, and what they never look at."""

import json
import re
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import ulmus
from tests.pipelines.colours import (
    COLOURS,
    EXAMPLES,
    SEED,
    Counted,
    answering,
    follower,
    knows,
    optimize,
    story,
    writer,
)
from tests.stand_ins import Free, cli
from tests.ui.test_server import client, get
from ulmus.core.commands import Command
from ulmus.core.model import Reply
from ulmus.run.inbox import Inbox

TWO = {"first": "Pass it on.", "second": "Shout it."}


def two_steps(prompts, example):
    """The first prompt has to know of two colours, and the second of the other two."""
    return prompts["second"].ask(prompts["first"].ask(example["input"]))


def two_step_follower(text):
    prompt, _, input = text.strip().rpartition("\n")
    colour = input.split()[0]
    if "Pass it on" in prompt:
        return input if colour in COLOURS[2:] or knows(prompt, colour) else "lost"
    return colour.upper() if colour in COLOURS[:2] or knows(prompt, colour) else "pardon"


@pytest.mark.parametrize("operator", ["reflect", "examples", None])
def test_it_finds_the_rules_and_gives_the_held_out_figure_beside_the_seeds(operator):
    result = optimize(operator=operator, budget=20)
    assert all(knows(result.prompts["prompt"], colour) for colour in COLOURS)
    assert Path("run/best/prompt").read_text() == result.prompts["prompt"]
    assert result.program({"input": "gold 999"}) == result.program("gold 999") == "GOLD"
    held_out = result.summary()["held_out"]
    assert (held_out["seed"], held_out["best"], held_out["examples"]) == (0, 1, 60)
    assert held_out["feedback"]["best"] == "95 % interval 0.94 to 1"
    assert result.headline.startswith(
        "1 against the seed's 0 on 60 held-out examples: a gain of 1 (95 % interval"
    )
    assert ulmus.open_run("run").prompts == result.prompts


def test_each_example_has_one_use_and_the_held_out_ones_come_last():
    asked, told = Counted(follower), Counted(writer)
    reflection, selection, test = EXAMPLES[:80], EXAMPLES[80:160], EXAMPLES[160:]
    copies = [{"input": row["input"].upper(), "answer": "X"} for row in test]
    result = optimize(
        examples=reflection + copies,
        selection_examples=selection,
        test_examples=test,
        model=told,
        task_model=asked,
    )

    def numbers(texts):
        return [
            int(number) for text in texts for number in re.findall(r"(?i)(?:red|green|blue|gold) (\d+)", text)
        ]

    assert max(numbers(told.texts)) < 80 and max(numbers(one.genome for one in result.individuals())) < 80
    inputs = numbers(text.rpartition("\n")[2] for text in asked.texts)
    assert [number >= 160 for number in inputs] == [False] * (len(inputs) - 160) + [True] * 160


def test_no_pair_is_paid_for_twice_and_an_unchanged_first_step_is_free():
    asked = Counted(two_step_follower)
    for budget in (6, 6, 25):
        result = optimize(two_steps, TWO, task_model=asked, operator="reflect", budget=budget)
    assert result.summary()["held_out"]["best"] == 1
    firsts = [text for text in asked.texts if "Pass it on" in text]
    assert len(firsts) == len(set(firsts))
    first_prompts = [one.files["first"] for one in result.individuals() if one.status in ("ok", "screened")]
    assert len(first_prompts) > len(set(first_prompts))  # so some candidates did share that step


def test_the_writer_sees_each_step_of_a_case_and_changes_one_prompt():
    told = Counted(writer)
    result = optimize(two_steps, TWO, task_model=two_step_follower, model=told, operator="reflect")
    assert re.search(
        r"which scored 0.*Call 1, with first. Its input:\n```text\n\w+ \d+\n"
        r".*Call 2, with second.*The right answer is",
        told.texts[0],
        re.DOTALL,
    )
    everyone = list(result.individuals())
    for child in (one for one in everyone if one.operator == "reflect"):
        parent = everyone[child.parents[0]]
        assert sum(child.files[name] != parent.files[name] for name in TWO) == 1


def test_lines_that_improved_different_prompts_are_merged():
    options = {"task_model": two_step_follower, "operator": "reflect"}
    seed = optimize(two_steps, TWO, budget=0, **options).best
    for old, new in (
        ("Pass it on.", "Pass it on. Mind red. Mind green."),
        ("Shout it.", "Shout it. Mind blue."),
    ):
        Inbox(Path("run")).post(Command(kind="edit", parents=(0,), genome=seed.genome.replace(old, new)))
    result = optimize(two_steps, TWO, budget=3, **options)
    assert (result.best.operator, set(result.best.parents)) == ("merge", {1, 2})
    assert result.prompts == {"first": "Pass it on. Mind red. Mind green.", "second": "Shout it. Mind blue."}


def test_a_person_can_ask_for_a_change_in_words_and_ban_the_best():
    told = Counted(writer)
    best = optimize(model=told, operator="reflect", budget=2).best
    Inbox(Path("run")).post(Command(kind="mutate", parents=(0,), instruction="Make it rhyme."))
    Inbox(Path("run")).post(Command(kind="ban", parents=(best.id,)))
    asked, *later = list(optimize(model=told, operator="reflect", budget=7).individuals())[3:]
    assert (asked.operator, asked.parents) == ("person", (0,)) and "Make it rhyme." in told.texts[2]
    assert later and all(best.id not in one.parents for one in later)


def test_a_child_that_is_clearly_worse_costs_a_few_calls():
    asked = Counted(follower)
    seed = f"{SEED} Mind red. Mind green."
    ruin = lambda text: f"```\n{'Say nothing at all, whatever you may be asked.'} {len(text)}\n```"  # noqa: E731
    result = optimize(prompts=seed, model=ruin, task_model=asked, operator="reflect", budget=10, hold_out=0)
    assert {one.status for one in result.individuals() if one.id} <= {"screened", "duplicate"}
    assert sum("Say nothing" in text for text in asked.texts) <= 10 * 12
    assert result.prompts == {"prompt": seed}


@pytest.mark.parametrize("cap", [0, 3, 40, 150, 333])
def test_a_cap_in_calls_holds_and_part_of_it_is_kept_for_the_final_figure(cap):
    asked, told = Counted(two_step_follower), Counted(writer)
    for _ in range(2):
        result = optimize(two_steps, TWO, model=told, task_model=asked, budget=None, budget_calls=cap)
        assert result.summary()["model_calls"] == len(asked.texts) + len(told.texts) <= cap
    if cap >= 150:
        assert result.summary()["held_out"]["examples"] >= cap // 16 - 1
        assert result.summary()["model_calls"] >= cap - 4


def test_a_seed_fixes_the_run_on_any_workers_and_through_any_stops():
    options = {"task_model": two_step_follower, "budget": 14}
    whole = story(optimize(two_steps, TWO, out="whole", workers=1, **options))
    for cap in (10, 45, 110, 190, 260, "none"):
        parts = optimize(two_steps, TWO, out="parts", budget_calls=cap, **options)
        assert story(parts) == whole[: len(story(parts))]
    assert story(parts) == whole != story(optimize(two_steps, TWO, out="other", seed=1, **options))


def test_examples_run_at_once():
    meeting = threading.Barrier(12, timeout=20)
    arrivals = iter(range(10**6))

    def run(prompts, example):
        if 4 <= next(arrivals) < 16:  # the first few go alone
            meeting.wait()
        return 0.5

    assert (
        optimize(run, budget=0, hold_out=0).best.feedback == "Its first score was on 16 selection examples."
    )


def test_an_embedded_model_gets_the_examples_in_one_batch_and_continues_the_prompt():
    class Small(Free):
        name, batch, small, chats, hosted, sizes = "small", 32, True, False, False, []

        def generate(self, requests, cancel):
            self.sizes.append(len(requests))
            return [
                Reply(follower(re.sub(r"Input: (.*)\nOutput:$", r"\1", one.text)), tokens=1)
                for one in requests
            ]

    result = optimize(task_model=Small(), operator="examples", budget=6)
    assert Small.sizes[:3] == [1, 3, 12] and result.best.fitness > 0.5


def test_the_map_offers_shorter_and_cheaper_prompts():
    result = optimize(out="grown", operator="examples", task_model=follower, budget=8)
    best, *cheaper = result.trade_offs
    assert best.prompts == result.prompts and cheaper[-1].prompts == {"prompt": SEED}
    assert all(one.length < best.length and one.tokens < best.tokens for one in cheaper)
    assert cheaper[-1].program("red 1") == "pardon"
    assert "Cheaper prompts" in result.report().read_text()


def test_a_run_stops_once_every_example_is_right():
    result = optimize(budget=None, budget_calls=100_000)
    assert result.best.fitness == 1 and result.summary()["model_calls"] < 1500


def test_a_target_has_to_hold_on_all_the_selection_examples():
    summary = optimize(operator="reflect", target=0.4).summary()
    assert summary["ended_by"] == "target" and summary["confirmation"]["examples"] == 90
    assert 0.4 <= summary["best"]["fitness"] < 1


def test_a_failed_example_is_worse_than_any_negative_score():
    def run(prompts, example):
        if "Mind" in prompts["prompt"]:
            raise ulmus.CandidateError("no")
        return -5 - len(example["input"]), "too low"

    result = optimize(run, operator="reflect", budget=3)
    assert result.best.id == 0 and "It failed on" in list(result.individuals())[1].feedback


def test_an_example_that_hangs_fails_and_the_run_goes_on():
    def run(prompts, example):
        time.sleep(3 * ("Mind" in prompts["prompt"]))
        return 0.5

    child = list(optimize(run, operator="reflect", budget=1, timeout=0.2).individuals())[1]
    assert "still running after 0.2 s" in child.feedback


def test_slots_are_kept_and_other_braces_cannot_break_the_users_format():
    def run(prompts, example):
        return prompts["prompt"].format(thing=example["input"]).endswith(example["input"]) and len(
            prompts["prompt"]
        )

    wild = lambda text: '```\nReply as {"colour": {name}}.\n```'  # noqa: E731
    result = optimize(run, "Be brief.\nShout: {thing}", model=wild, operator="reflect", budget=1)
    assert result.prompts["prompt"].format(thing="x") == 'Reply as {"colour": {name}}.\n\nShout: x'


def test_the_answer_never_fills_a_slot():
    asked = Counted(follower)
    optimize(prompts="Write \\boxed{answer}.\n{Input}", task_model=asked, budget=0)
    assert all(re.fullmatch(r"Write \\boxed\{answer\}.\n[a-z]+ \d+", text) for text in asked.texts)


def test_a_table_is_read_as_it_was_saved():
    rows = "".join(f"{row['input']};{row['answer']}\r\n\r\n" for row in EXAMPLES)
    Path("saved.csv").write_text(f"\ufeffMy colours\r\nInput;Answer\r\n{rows}", newline="")
    clean = story(optimize(budget=3))
    assert story(optimize(examples="saved.csv", out="a", budget=3)) == clean
    assert story(optimize(examples=pd.DataFrame(EXAMPLES), out="b", budget=3)) == clean


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"examples": EXAMPLES[:2]}, "too few different inputs"),
        ({"examples": []}, "is empty"),
        ({"examples": {"input": "a"}}, "as a list"),
        ({"examples": [{"q": "a", "r": "b"}]}, "no column 'answer' .they have q, r"),
        ({"examples": [{"q": "a", "r": "b", "answer": "c"}]}, "which column is the input"),
        ({"examples": [*EXAMPLES, {"input": "a", "answer": None}]}, "Example 241 has no 'answer'"),
        ({"prompts": TWO}, "give the function"),
        ({"prompts": {"../up": "a"}}, "no name for a file"),
        ({"prompts": ["a"]}, "Give a prompt"),
        ({"prompts": "Use sk-ant-api03-" + "aB3dE9fGh1" * 9}, "seems to hold a key"),
        ({"metric": "exact"}, "should be a function"),
        ({"budget_call": 5}, "Did you mean 'budget_calls'"),
        ({"operator": "reflct"}, "Did you mean 'reflect'"),
        ({"task_model": "openai/gpt-4.1-mini"}, "colon: openai:gpt-4.1-mini"),
        ({"max_metric_calls": 5}, "Give `budget_calls`"),
        ({"prompts": "Shout {inpt}"}, "No column fills the slot"),
        ({"prompts": "{input} is {answer}"}, "would give the answer away"),
        ({"hold_out": 1}, "hold_out"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(settings, words):
    with pytest.raises(ulmus.UlmusError, match=words):
        optimize(**settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"prompts": "Another."}, "The prompts are not"),
        ({"examples": EXAMPLES[1:]}, "The examples"),
        ({"metric": lambda output, example: 1}, "or its metric"),
        ({"task_model": writer}, "task_model"),
        ({"seed": 1}, "The seed"),
    ],
)
def test_a_run_is_not_resumed_with_what_would_change_its_scores(change, words):
    before = story(optimize(budget=1))
    with pytest.raises(ulmus.UlmusError, match=words):
        optimize(**change)
    assert story(optimize(budget=1)) == before


def test_a_run_is_held_to_the_files_that_its_metric_reads():
    def metric(output, example):
        return output == example["answer"] or float(Path("mercy.txt").read_text())

    Path("mercy.txt").write_text("0.1")
    optimize(metric=metric, budget=1)
    Path("mercy.txt").write_text("0.25")
    with pytest.raises(ulmus.UlmusError, match=r"mercy\.txt has changed"):
        optimize(metric=metric)


def test_a_writer_that_gives_nothing_is_not_paid_for_long():
    told = Counted(lambda text: "")
    with pytest.raises(ulmus.UlmusError, match="gave no instruction in 8 replies"):
        optimize(model=told, budget=100, operator="reflect")
    assert len(told.texts) == 8


def test_the_command_line_needs_no_torch_for_a_hosted_model_and_every_reader_opens_the_run(service):
    service.usual = answering
    Path("colours.jsonl").write_text("\n".join(map(json.dumps, EXAMPLES)))
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    flags = (
        f"--prompt={SEED}",
        f"--model=openai:m@{service.url}",
        "--price=1,2",
        "--budget-dollars=0.2",
        "--out=run",
    )
    done = cli("optimize", "colours.jsonl", *flags)
    assert done.returncode == 0, done.stderr
    assert "held-out examples: a gain of" in done.stdout and "$ for 1,000" in done.stdout
    assert service.calls[0].body["messages"][0] == {"role": "system", "content": SEED}
    assert 0 < ulmus.open_run("run").summary()["spend"]["dollars"] <= 0.2
    assert "Mind" in cli("show", "run").stdout or "Output: " in cli("show", "run").stdout
    assert get(client(), "status")["evidence"]["selection"].startswith("the best was chosen on")
