import re
from pathlib import Path

import pytest
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

import ulmus
from tests.services import chat
from tests.stand_ins import Reader
from ulmus.domains import Prompts
from ulmus.domains.prompts.examples import split

pytestmark = pytest.mark.usefixtures("encoders")

WORDS = [f"{a}{b}" for a in "bcdfg" for b in ("at", "ox", "un", "ip")]


@pytest.fixture(autouse=True)
def table(in_a_folder_of_its_own):
    Path("words.csv").write_text("input,output\n" + "".join(f"{word},{word[::-1]}\n" for word in WORDS))


def run(task="prompts", **settings):
    return ulmus.evolve(task, **{"examples": "words.csv", "budget": 0, "progress": False} | settings)


def follower(call):
    """It reverses a word if told to, and learns that it should from a mistake."""
    if call.body["temperature"]:
        return chat(f"```\n{'Reverse {it}.' if 'The model said' in call.text else 'Kindly answer.'}\n```")
    word = re.findall(r"Input: (\w+)", call.text)[-1]
    return chat(f'"{word[::-1].upper()}."' if "Reverse {it}." in call.text else word)


def test_seeing_its_mistakes_improves_a_prompt_on_examples_that_were_held_out(service):
    service.usual = follower
    result = run(model=f"openai:m@{service.url}", operator=["reflect", "polite"], sample=6, budget=4)
    assert (result.best.genome, result.best.operator, result.best.cases) == (
        "Reverse {it}.",
        "reflect",
        (1,) * 6,
    )
    feedback = {"seed": "0 of 5 right", "best": "5 of 5 right"}
    assert result.summary()["held_out"] == {
        "seed": 0,
        "seed_id": 0,
        "best": 1,
        "feedback": feedback,
        "unverified": "",
    }
    held_out = {row["input"] for row in Prompts(examples="words.csv")._setup.split.held_out}
    assert len(held_out) == 5
    assert not any(f"Input: {word}" in call.text for call in service.calls[:-10] for word in held_out)


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("{instruction}\nBe brief.\n\nWord:\n{input}\nBackwards: {output}", "Word:\nab\nBackwards: ba"),
        ("{instruction}\n{input} ->", "ab -> ba"),
        ("{instruction}: {input}", "Input: ab\nOutput: ba"),
        ("Word: {input}\n{instruction}\n", "Input: ab\nOutput: ba"),
    ],
)
def test_an_example_is_shown_in_the_templates_words_where_they_stand_alone(template, shown):
    setup = Prompts(examples="words.csv", template=template)._setup
    assert setup.shown({"input": "ab", "output": "ba"}) == shown


def test_the_initial_children_are_induced_from_examples(service):
    service.usual = follower
    result = run(model=f"openai:m@{service.url}", sample=2, budget=10, initial=3)
    assert [child.operator == "induce" for child in result.individuals()] == [False] + [True] * 3 + [
        False
    ] * 7
    induction = next(call.text for call in service.calls if "followed one instruction" in call.text)
    assert len(re.findall(r"Input: (\w)(\w)(\w)\nOutput: \3\2\1", induction)) == 5


def test_the_fitness_is_the_mean_log_probability_of_the_answers():
    seed = run(judge=(judge := Reader()), prompt="Flip", sample=4, hold_out=0).best
    assert [request.prompt for request in judge.asked] == [
        f"Instructions: Flip\nInput: {request.continuation[:0:-1]}\nOutput:" for request in judge.asked
    ]
    assert seed.fitness == pytest.approx(sum(judge.reply(request).logprob for request in judge.asked[:4]) / 4)
    assert seed.measures == {"length": 4, "sentiment": pytest.approx(2 / 3)}


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_run():
    rows = "".join(f"{word}; {word[::-1]};\r\n;;\r\n" for word in WORDS)
    Path("saved.CSV").write_text(f"\ufeffMy words;;\r\n\r\nINPUT; Output ;\r\n{rows}", newline="")
    clean, saved = (
        run(examples=name, judge=Reader(), out=f"of {name}") for name in ("words.csv", "saved.CSV")
    )
    assert (saved.digest, saved.summary()["held_out"]) == (clean.digest, clean.summary()["held_out"])


def test_the_instruction_induction_files_are_read(shared):
    examples, test = (
        shared / "instruction-induction" / part / "larger_animal.json" for part in ("induce", "execute")
    )
    parts = Prompts(examples=examples, test_examples=test)._setup.split
    assert (len(parts.scored), len(parts.held_out)) == (32, 100)


def test_no_input_is_on_both_sides():
    rows = [{"input": word} for word in WORDS * 3] + [{"input": word.upper()} for word in WORDS]
    parts = split(rows, None, ["input"], 0.5, 100)
    assert not {row["input"].lower() for row in parts.held_out} & {
        row["input"].lower() for row in parts.scored
    }


@pytest.mark.parametrize(
    "template",
    [
        "{Instruction_str} {{x}} Q: {input_str}\nA: {output_str} and more",
        "{instruction} {{x}} Q: {input}\nA:",
        PromptTemplate.from_template(
            "{instruction} {{x}} {q} {input}\nA: {output}", partial_variables={"q": "Q:"}
        ),
        PromptTemplate.from_template("{{instruction}} {x} Q: {{input}}\nA:", template_format="mustache"),
    ],
)
def test_templates_of_any_kind_give_the_same_prompt(template):
    run(judge=(judge := Reader()), template=template, prompt="{0}!", sample=1, hold_out=0)
    request, _ = judge.asked  # the seed is measured again
    assert (
        request.prompt + request.continuation
        == "{0}! {x} Q: " + f"{request.continuation[:0:-1]}\nA:{request.continuation}"
    )


def test_a_chat_template_is_taken_as_its_text():
    template = ChatPromptTemplate([("system", "{instruction}"), ("human", "{input}")])
    assert Prompts(template=template).template == "System: {instruction}\nHuman: {input}"


def test_several_slots_evolve_one_at_a_time(service):
    service.usual = follower
    start = {"role": "You help.", "rule": "Be brief."}
    result = run(
        model=f"openai:m@{service.url}",
        template="{role}\nInput: {input}\n{rule}",
        prompt=start,
        sample=1,
        budget=6,
    )
    changed = [{name for name in start if child.files[name] != start[name]} for child in result.individuals()]
    assert {*map(frozenset, changed)} == {frozenset(), frozenset({"role"}), frozenset({"rule"})}


def test_a_metric_is_a_function_or_a_file_and_never_comes_from_the_run(service):
    service.usual, model = follower, f"openai:m@{service.url}"
    assert run(model=model, metric=lambda answer, row: len(answer + row["output"])).best.fitness == 6
    Path("marking.py").write_text("def metric(answer, example):\n    return 0.5\n")
    assert run(model=model, metric="marking.py", out="run").best.fitness == 0.5
    with pytest.raises(ulmus.UlmusError, match="scorer changed"):
        run(model=model, out="run", budget=1)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"template": "{instruction} {question}"}, "question"),
        ({"answer": "label"}, "label"),
        ({"template": "Do it: {input}"}, r"no slot \{instruction\}"),
        ({"template": "{instruction}"}, "no slot for the examples"),
        ({"template": '{instruction} {input} {"a": 1}'}, "plain brace twice"),
        ({"template": "{instruction} {input.__class__}"}, "no plain name"),
        ({"metric": "logprob"}, "openai:m gives no log-probabilities"),
        ({"metric": "bleu"}, "Unknown metric"),
        ({"instruction": "Reverse it."}, "as `prompt`"),
        ({"test_examples": "words.csv"}, "No example is left"),
    ],
)
def test_a_mistake_is_refused_by_name_before_anything_is_spent(service, settings, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        run(model=f"openai:m@{service.url}", budget=5, **settings)
    assert not service.calls


def test_the_mutation_prompt_of_images_is_scored_by_the_right_programs_likelihood():
    result = run(examples=None, mutating="images", judge=(judge := Reader()))
    assert result.best.files.keys() == {"instruction", "description"}
    assert all("# TODO: the code below has bugs" in request.prompt for request in judge.asked)
    assert all("<= 10] = (255, 255, 0)" in request.continuation for request in judge.asked)


def test_or_by_running_what_a_hosted_model_writes(service):
    right = "y, x = np.indices((32, 32))\n    pic[np.hypot(x - 16, y - 16) <= 10, :2] = 255\n    return pic"
    service.script, service.usual = [chat(f"```python\n{right}\n```")], chat("def draw(): return 1 / 0")
    result = run(examples=None, mutating="images", judge=f"openai:m@{service.url}", sample=4, hold_out=0)
    assert sorted(result.best.cases) == [0, 0, 0, 1]


def test_the_edits_of_any_run_are_examples_for_its_mutation_prompt():
    best = ulmus.evolve("sodarace", operator="random", budget=6, out="walkers").best
    run(examples="walkers", judge=(judge := Reader()), prompt="Faster:", hold_out=0)
    assert best.genome.strip() in {request.continuation for request in judge.asked}
    assert all(request.prompt.endswith("get_walker()\n\n\n# Faster:\n") for request in judge.asked)
