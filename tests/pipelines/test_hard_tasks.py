"""Scores, examples and costs that are unlike those of a plain table, and the figures given for them."""

import sqlite3

import pytest

import ulmus
from tests.pipelines.colours import EXAMPLES, SEED, Counted, follower, optimize, writer
from ulmus.run.session import Session

MANY = [{"input": f"red {number}", "answer": "RED"} for number in range(3000)]


def number_of(example):
    return int(example["input"].split()[1])


@pytest.mark.parametrize(
    "score",
    [
        pytest.param(lambda prompt, number: number % 250 > 0, id="nearly perfect"),
        pytest.param(lambda prompt, number: 1 + 3 * ("Mind" in prompt), id="the worst of 1 to 5"),
    ],
)
def test_the_seed_alone_does_not_use_up_the_cap(score):
    result = optimize(
        lambda prompts, row: score(prompts["prompt"], number_of(row)),
        examples=MANY,
        budget=3,
        budget_calls=800,
    )
    assert result.progress.evaluated == 3


def test_a_pipeline_of_many_calls_gets_fewer_examples_and_still_improves():
    def run(prompts, example):
        return [prompts["prompt"].ask(example["input"]) for _ in range(20)][-1]

    assert optimize(run, operator="reflect", budget_calls=1000).best.id


def test_no_writer_is_asked_to_reflect_on_nothing_while_some_failures_are_known():
    told = Counted(writer)
    optimize(lambda prompts, row: number_of(row) % 25 > 0, model=told, operator="reflect", budget=10)
    has_a_failure = ["which scored 0" in text for text in told.texts]
    assert has_a_failure == sorted(has_a_failure) and has_a_failure[-1]


def test_inputs_that_are_too_long_to_show_stop_costing_calls():
    long = [row | {"input": row["input"] + " x" * 3000} for row in EXAMPLES]
    everyone = optimize(examples=long, budget=12).individuals()
    assert sum(one.operator == "examples" for one in everyone) <= 2


def test_a_half_good_reply_is_not_shown_as_an_example_where_the_answer_is_known():
    def metric(said, row):
        return 1 if said == row["answer"] else 0.5 * (number_of(row) % 3 > 0)

    everyone = optimize(metric=metric, operator="examples", budget=5).individuals()
    assert not any("pardon" in one.genome for one in everyone)


def test_failing_never_counts_for_more_than_a_real_score():
    def run(prompts, example):
        if prompts["prompt"] == SEED:
            raise ulmus.CandidateError("no")
        return -1 / len(prompts["prompt"])

    with pytest.raises(ulmus.UlmusError, match="Give a `failure_score`"):
        optimize(run, operator="reflect", budget=2)
    assert optimize(run, operator="reflect", budget=2, failure_score=-2).best.id


def test_rows_of_one_input_have_one_use_and_none_is_dropped():
    rows = [row | {"reference": f"{copy}"} for row in EXAMPLES[:60] for copy in range(3)]
    seen = []

    def run(prompts, example):
        seen.append(example["input"])
        return 0.5

    summary = optimize(run, examples=rows, budget=0).summary()
    assert [summary["settings"][f"{use}_examples"] for use in ("reflection", "selection", "held_out")] == [
        66,
        69,
        45,
    ]
    assert set(seen[-45:]).isdisjoint(seen[:-45])
    documents = [{"doc_id": number, "question": f"Q{number % 5}", "answer": "a"} for number in range(400)]
    assert (
        optimize(lambda *_: 1, examples=documents, out="b", budget=0).summary()["held_out"]["examples"] == 100
    )


def test_a_column_that_a_slot_names_can_be_an_input_whatever_it_is_called():
    rows, asked = [{"text": f"t{number}", "target": "fr"} for number in range(9)], Counted(str)
    optimize(
        None, "To {target}: {text}", rows, inputs="target", metric=lambda *_: 0, task_model=asked, budget=0
    )
    assert all(text.startswith("To fr: t") for text in asked.texts) and asked.texts


def test_a_cheaper_prompt_is_not_flattered_by_the_easy_examples_that_it_had():
    order = {}

    def run(prompts, example):
        place, rules = order.setdefault(example["input"], len(order)), prompts["prompt"].count("Mind")
        return float(place < 14 or (place % 3 == 1 and rules > 0))

    best, *cheaper = optimize(run, operator="reflect", workers=1, budget=16).trade_offs
    assert cheaper and all(one.score < best.score for one in cheaper)


def test_a_best_that_is_worse_on_the_held_out_examples_is_not_handed_over():
    def run(prompts, example):
        return ("Mind" in prompts["prompt"]) == (number_of(example) < 160)

    for _ in range(2):
        result = optimize(
            run, examples=EXAMPLES[:160], test_examples=EXAMPLES[160:], operator="reflect", budget=2
        )
        assert result.prompts == {"prompt": SEED} == {"prompt": (result.folder / "best/prompt").read_text()}
        assert result.headline.startswith("the seed is kept: it scores 1 on 80 held-out examples")


def test_with_nothing_held_out_no_gain_is_claimed():
    assert optimize(hold_out=0).headline.endswith("which flatter it; no held-out score so far")


def test_a_cap_on_time_holds_for_the_final_figure_too(monkeypatch):
    starts = []
    monkeypatch.setattr(Session, "age", lambda session: len(starts) / 50)  # each example takes 0.02 s

    def run(prompts, example):
        starts.append(len(starts) / 50)
        return 0.5

    optimize(run, examples=MANY, workers=1, budget=0, budget_time=1)
    assert starts[-1] - starts[0] <= 1


def test_a_metric_that_never_varies_stops_the_run(capsys):
    result = optimize(metric=lambda gold, said: gold == said, budget=None, progress=True)
    assert "every example has scored 0" in capsys.readouterr().err and result.summary()["model_calls"] < 600


def test_a_prompt_that_reaches_no_call_is_pointed_out(capsys):
    def run(prompts, example):
        return prompts["used"].ask(example["input"])

    optimize(run, {"used": SEED, "forgotten": "Hello."}, task_model=follower, budget=0)
    assert "held the text of forgotten" in capsys.readouterr().err


def test_a_pipeline_that_adds_to_its_example_gets_a_fresh_one_each_time():
    def run(prompts, example):
        example["messages"].append(prompts["prompt"])
        return len(example["messages"])

    rows = [{"input": f"red {number}", "messages": []} for number in range(20)]
    everyone = optimize(run, examples=rows, operator="reflect", budget=3).individuals()
    assert {score for one in everyone for score in one.cases} == {1}
    assert not any(row["messages"] for row in rows)


def test_a_key_in_the_examples_reaches_neither_the_writer_nor_the_log():
    key, told = "sk-ant-api03-" + "aB3dE9fGh1" * 9, Counted(writer)
    rows = [row | {"answer": f"{row['answer']} {key}"} for row in EXAMPLES]
    result = optimize(examples=rows, model=told, budget=6)
    assert told.texts and any(one.operator == "examples" for one in result.individuals())
    assert key not in "".join([*told.texts, *sqlite3.connect("run/run.sqlite").iterdump()])
