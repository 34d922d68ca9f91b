"""Whole runs with a user's operator, which keeps the guarantees that a built-in one has."""

import random
import re
from functools import partial
from pathlib import Path

import pytest

import ulmus
from tests.billing import PRICE, Biller, limit
from tests.services import chat
from tests.stand_ins import MEASURES, SEED, Mover, hosted, near_five, quickly, read_point
from ulmus.core.commands import Command
from ulmus.run.inbox import Inbox
from ulmus.run.log import Log


def walk(parents, brief, rng, turns=(1, 2, 3)):
    """Each turn moves the point that the last one gave."""
    text = parents[0].genome
    for _ in range(rng.choice(turns)):
        moved = ulmus.child_in((yield f"Move it.\n```python\n{text}```"), text, "python")
        text = text if "/" in moved else moved
    return text


def twice(parents, brief, rng):
    draft = yield "Write a draft."
    return ulmus.child_in((yield f"Mend this.\n{draft}"), parents[0], brief.language)


def midpoint(parents, brief, rng):
    one, other = (parent.measures for parent in parents)
    x, y = ((one[axis] + other[axis]) / 2 + rng.gauss(0, 2) for axis in "xy")
    return f"def point():\n    return {x:.2f}, {y:.2f}\n"


def prompts_of(id, purpose):
    with Log(Path("run")) as log:
        return [call.request.prompt for call, _ in log.calls(id, purpose)]


def test_every_turn_is_logged_and_a_cohorts_turn_is_one_batch():
    model, sizes = Mover(), []
    generate = model.generate
    model.generate = lambda requests, cancel: sizes.append(len(requests)) or generate(requests, cancel)
    result = quickly(operator=partial(walk, turns=[2]), model=model, budget=40)
    children = list(result.individuals())[1:]
    assert {(child.operator, child.model) for child in children} == {("walk", "stand-in")}
    assert {len(prompts_of(child.id, "walk")) for child in children if child.ok} == {2}
    with Log(Path("run")) as log:
        assert log.total().calls == len(model.asked) == sum(sizes) > 70
        learnt = log.successes("stand-in", len(log), 2)  # a model that learns is shown each turn of a success
    assert [one.request.prompt for one in learnt] == prompts_of(learnt[0].id, "walk")
    assert len(sizes) < 60 and max(sizes) > 1


def test_a_run_that_is_broken_off_between_turns_or_extended_pays_once_and_ends_the_same():
    settings = {"operator": walk, "adapt": 0.2, "instruction": "Go."}
    whole = quickly("whole", model=(once := Rewording()), budget=70, workers=1, **settings)
    asked = []
    for budget, fail_after in [(70, 1), (33, 20), (33, None), (35, None), (70, 30), (70, None)]:
        model = Rewording(fail_after=fail_after)
        try:
            result = quickly(model=model, budget=budget, workers=3, **settings)
        except ulmus.UlmusError as error:
            assert "down" in str(error)
        asked += model.asked
    assert result.digest == whole.digest and result.progress.valid > 30
    assert sorted(request.seed for request in asked) == sorted(request.seed for request in once.asked)


class Rewording(Mover):
    def move(self, request, company):
        return super().move(request, company) if "return" in request.prompt else f"```\nGo {company}.\n```"


def test_a_cap_between_two_turns_stops_the_run_and_a_resume_goes_on_from_the_paid_reply(service):
    service.usual = biller = Biller(needs=lambda call: 900)
    settings = {"operator": twice, "price": PRICE, "max_tokens": 1000, "window": 1, "budget": 3}
    result = hosted(service, budget_dollars=0.035, **settings)
    assert (result.progress.evaluated, len(service.calls)) == (1, 3) and biller.dollars <= 0.035
    assert hosted(service, budget_dollars=0.035, **settings).progress.evaluated == 1
    resumed = hosted(service, budget_dollars=1, **settings)
    assert resumed.progress.valid == 3 and len(service.calls) == 6
    assert resumed.digest == hosted(service, "whole", **settings).digest


def test_a_later_turn_that_is_cut_off_is_asked_again_with_more_room(service):
    service.usual = Biller(needs=lambda call: 3000 if "Mend" in call.text else 500, cut="```python\ndef f(")
    result = hosted(service, operator=twice, price=PRICE, max_tokens=1000, budget=1)
    assert result.progress.valid == 1
    assert ["Mend" in call.text for call in service.calls] == [False, True, True]


def test_useless_replies_are_diagnosed_by_the_last_turn(service):
    service.usual = lambda call: chat("No idea." if "Mend" in call.text else "A draft.")
    with pytest.raises(ulmus.UlmusError, match=r"replied 'No idea\.'"):
        hosted(service, operator=twice, budget=50)


def test_a_changed_or_missing_operator_is_refused():
    quickly(operator=partial(walk, turns=[1]), budget=2)
    with pytest.raises(ulmus.UlmusError, match="operator walk changed"):
        quickly(operator=partial(walk, turns=[2]), budget=4)
    with pytest.raises(ulmus.UlmusError, match="operator walk changed"):
        quickly(operator=ulmus.Operator(partial(walk, turns=[1]), parents=2), budget=4)
    with pytest.raises(ulmus.UlmusError, match="needs its own operator walk"):
        quickly(budget=4)
    result = quickly(operator=partial(walk, turns=[1]), budget=4)
    assert result.progress.evaluated == 4 and quickly("again", replay="run").digest == result.digest


def test_an_operator_may_change_but_not_vanish_until_it_has_asked_for_a_child():
    quickly(operator=partial(walk, turns=[1]), budget=0)
    with pytest.raises(ulmus.UlmusError, match="needs its own operator walk"):
        quickly(budget=2)
    assert quickly(operator=ulmus.Operator(midpoint, 2), budget=2).progress.valid == 2


def test_a_plain_operator_loads_no_model_and_carries_out_a_persons_commands(monkeypatch):
    monkeypatch.setattr(ulmus.models, "DEFAULT", "no such model")

    def give_commands(child, progress):
        if progress.evaluated == 10:
            mate = next(one.id for one in ulmus.open_run("run").individuals() if one.id and one.ok)
            Inbox(Path("run")).post(Command(kind="mutate", parents=(0,)))
            Inbox(Path("run")).post(Command(kind="cross", parents=(0, mate)))

    operator = ulmus.Operator(midpoint, parents=2)
    result = quickly(operator=operator, model=None, budget=30, callbacks=give_commands)
    children = list(result.individuals())[1:]
    assert children[0].parents == (0,) and len(set(children[-1].parents)) == 2
    assert [(len(one.parents), one.ok) for one in children if one.operator == "person"] == [
        (1, True),
        (2, True),
    ]
    assert not any(one.model for one in children)


def test_a_command_goes_to_the_users_operator_unless_it_has_words():
    def give_commands(child, progress):
        for words in ("", "Go north.") if progress.evaluated == 1 else ():
            Inbox(Path("run")).post(Command(kind="mutate", parents=(0,), instruction=words))

    result = quickly(operator=walk, budget=12, callbacks=give_commands)
    plain, worded = (prompts_of(one.id, "person") for one in result.individuals() if one.operator == "person")
    assert plain[0].startswith("Move it.") and "Go north." in worded[0]


def test_names_are_kept_apart_from_those_of_ulmus_and_from_each_other():
    def named(name):
        return ulmus.Operator(midpoint, 2, name)

    operators = ["jitter", named("Jitter"), named("seed"), named("adapt"), named("x"), named("x")]
    result = quickly(operator=operators, model=None, bandit=False, budget=40)
    made = {one.operator for one in result.individuals() if one.parents}
    assert made == {"jitter", "own-jitter", "own-seed", "own-adapt", "x", "x-2"}


def test_a_search_takes_an_operator_of_several_turns():
    settings = {"operator": walk, "budget": 20, "measures": MEASURES}
    with ulmus.Search([SEED], out="told", language="text", model=Mover(), **settings) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, read_point(candidate.genome))
        assert search.done
    assert ulmus.open_run("told").digest == quickly(**settings).digest


def counting(**settings):
    usual = {"language": "text", "out": "run", "budget": 8, "progress": False}
    return ulmus.evolve(near_five, ["return 1"], **usual | settings)


def test_a_reply_that_makes_an_operator_raise_costs_only_that_child():
    def parse(parents, brief, rng):
        return f"return {int((yield 'A number?'))}"

    result = counting(operator=parse, model=lambda prompt, seed: str(seed % 1000) if seed % 2 else "No")
    failed = [one for one in result.individuals() if not one.ok]
    assert 0 < len(failed) < result.progress.evaluated == 8
    assert re.match(
        r"the operator raised ValueError on line \d+ of test_own_operators.py", failed[0].feedback
    )


def test_an_operator_cannot_change_the_individuals_that_it_is_given():
    def spoil(parents, brief, rng):
        seen.append([one.data["marks"] for one in (*parents, *brief.top)])
        for one in (*parents, *brief.top):
            one.data["marks"] += 1
        return f"return {rng.random()}"

    seen = []
    scorer = lambda text: ulmus.Score(float(text.split()[1]), data={"marks": 0})  # noqa: E731
    ulmus.evolve(scorer, ["return 0"], language="text", operator=spoil, budget=20, progress=False)
    assert {mark for marks in seen for mark in marks} == {0}


def test_an_operator_that_draws_from_the_global_generator_is_refused():
    with pytest.raises(ulmus.UlmusError, match="randomness from `rng`"):
        counting(operator=lambda parents, brief, rng: f"return {random.random()}")


def test_a_hosted_model_gets_the_sampling_of_a_users_request(service):
    def twice(parents, brief, rng):
        yield ulmus.Request("```\nreturn 1.0\n```", chat=True, temperature=0, max_tokens=150)
        yield ulmus.Request("```\nreturn 1.0\n```", chat=True)
        return "return 2"

    counting(operator=twice, model="vllm:m", api_base=service.url, budget=1)
    sent = [(call.body.get("temperature", 1), limit(call)) for call in service.calls]
    assert sent == [(0, 150), (1, 25_000)]


def test_a_function_that_reports_its_tokens_is_capped_by_them():
    def model(prompt, seed):
        return ulmus.Reply(f"```\nreturn {seed}\n```", prompt_tokens=100, tokens=10)

    spend = counting(model=model, price=[1, 2], budget_dollars=0.1).summary()["spend"]
    assert (spend["dollars"], spend["unanswered"]["requests"]) == (pytest.approx(8 * 120e-6), 0)


def test_a_plain_function_that_only_sometimes_gives_a_generator_is_told_how_to_say_so():
    def sometimes(parents, brief, rng):
        return walk(parents, brief, rng) if parents[0].measures["x"] else SEED

    with pytest.raises(ulmus.UlmusError, match="yield from"):
        quickly(operator=sometimes)
