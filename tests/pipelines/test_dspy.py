"""A DSPy program and its metric, as they are, against a stand-in service."""

import itertools
import re

import dspy
import pytest

import ulmus
from tests.pipelines.colours import EXAMPLES, Counted, story, writer
from tests.services import KEY, error, in_kind
from ulmus.pipelines import outages

TRAINSET = [dspy.Example(**row).with_inputs("input") for row in EXAMPLES]


class Shouter(dspy.Module):
    def __init__(self):
        self.steps = [dspy.Predict("input -> colour"), dspy.ChainOfThought("colour -> answer")]

    def forward(self, input):
        return self.steps[1](colour=self.steps[0](input=input).colour)


class AsyncShouter(dspy.Module):
    def __init__(self):
        self.shout = dspy.Predict("input -> answer")

    async def aforward(self, input):
        return await self.shout.acall(input=input)


def following(call):
    colour = re.findall(r"[>\]]\\n(red|green|blue|gold)", text := str(call.body))[-1]
    shown = [
        str(one) for one in call.body.get("messages") or call.body["input"] if one["role"] == "assistant"
    ]
    is_known = f"Mind {colour}" in text or any(colour.upper() in one for one in shown)
    fields = {"plan": "hm", "colour": colour, "answer": colour.upper() if is_known else "pardon"}
    wanted = (name for name in fields if f"{{{name}}}" in text.rpartition("Output format")[2])
    return in_kind(call, "".join(f"<{name}>\n{fields[name]}\n</{name}>\n" for name in wanted))


def plain(example, prediction, trace=None):
    return example.answer == prediction.answer


def as_for_gepa(gold, pred, trace, pred_name, pred_trace):
    return dspy.Prediction(score=float(gold.answer == pred.answer), feedback=f"It should be {gold.answer}.")


@pytest.fixture(autouse=True)
def lm(service, monkeypatch):
    monkeypatch.setattr(outages, "_FIRST_WAIT", 0.005)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or DSPy fetches a list of prices
    service.usual = following
    with dspy.context(lm=dspy.LM("openai/gpt-4.1-mini", api_base=service.url, api_key=KEY, cache=False)):
        yield


def optimize(program, metric=plain, **settings):
    usual = {"model": writer, "out": "run", "progress": False, "budget": 10, "patience": 3}
    return ulmus.optimize(program, TRAINSET, metric=metric, **usual | settings)


@pytest.mark.parametrize(("operator", "metric"), [("reflect", as_for_gepa), ("examples", plain)])
def test_a_program_comes_back_as_a_better_program_and_the_first_is_unchanged(service, operator, metric):
    program, told = Shouter(), Counted(writer)
    state = program.dump_state()
    result = optimize(program, metric, operator=operator, model=told, budget=None, budget_calls=400)
    assert len(service.calls) + len(told.texts) == result.summary()["model_calls"] <= 400
    assert result.summary()["held_out"]["best"] > 0.6 and result.summary()["spend"]["prompt_tokens"]
    assert isinstance(result.program, Shouter) and program.dump_state() == state
    result.program.save("better.json")
    (loaded := Shouter()).load("better.json")
    assert sum(plain(one, loaded(input=one.input)) for one in TRAINSET[:4]) >= 3
    if operator == "reflect":
        assert "Call 2, with steps_1_.predict" in told.texts[0] and "It should be" in told.texts[0]


def test_an_asynchronous_program_resumes_through_an_outage_with_the_same_scores(service):
    calm, numbers = story(optimize(AsyncShouter(), out="calm", budget=3)), itertools.count()
    service.usual = lambda call: error(503) if next(numbers) % 4 == 0 else following(call)
    optimize(AsyncShouter(), budget=1)
    assert story(optimize(AsyncShouter(), budget=3)) == calm and calm[-1][0] != "seed"


def test_a_program_that_has_been_used_still_resumes_and_another_model_does_not(service):
    optimize(program := Shouter(), budget=0)
    program(input="red 1")
    assert optimize(program, budget=1).progress.evaluated == 1
    program.set_lm(dspy.LM("openai/gpt-4.1", api_base=service.url, api_key=KEY))
    with pytest.raises(ulmus.UlmusError, match="not the one that the run"):
        optimize(program)


def test_a_reply_that_dspy_cannot_read_is_the_candidates_failure(service):
    service.usual = lambda call: (
        following(call) if "Mind" in str(call.body) else in_kind(call, "I would rather not.")
    )
    result = optimize(AsyncShouter(), operator="reflect", budget=2)
    assert (
        "could not find its output fields" in next(result.individuals()).feedback and result.best.fitness > 0
    )


def test_a_wrong_key_stops_the_run(service):
    service.usual = error(401, "Incorrect API key")
    with pytest.raises(ulmus.UlmusError, match="Check the key"):
        optimize(Shouter())
