import functools
from random import Random

import pytest

import ulmus
from ulmus import Brief, Operator, Reply, Request
from ulmus.core import secrets
from ulmus.core.errors import CUT_OFF, UsageError, unparsed
from ulmus.core.records import Individual, Status
from ulmus.operators import CONTROLS, OPERATORS
from ulmus.operators.conversation import MAX_TURNS, Conversation, asks_a_model

PARENT = Individual(id=0, genome="x = 1\n", status=Status.OK, fitness=1.0)


def converse(function, *replies, parents=(PARENT,), takes=1):
    conversation = Conversation(Operator(function, takes), parents, Brief(), Random(0))
    for reply in replies:
        conversation.answer(Reply(reply) if isinstance(reply, str) else reply)
    return conversation


def critique(parents, brief, rng, word="Criticise"):
    fault = yield f"{word} {parents[0].genome}"
    reply = yield Request(f"Mend {fault} in way {rng.random()}", chat=True)
    return ulmus.child_in(reply, parents[0], brief.language)


class Critic:
    def __call__(self, parents, brief, rng):
        return (yield "Go")

    def method(self, parents, brief, rng):
        return (yield "Go")


def test_a_prompt_gets_the_answer_without_its_reasoning_and_a_request_gets_the_reply():
    conversation = converse(critique, "<think>Hm.</think>\nthe 1\n", "```python\nx = 2\n```")
    first, second = (request for request, _ in conversation.turns)
    assert first.chat and first.prompt == "Criticise x = 1\n"
    assert second.prompt.startswith("Mend the 1 in way") and second.seed != first.seed
    assert conversation.request is None and conversation.outcome == ["x = 2\n"]


@pytest.mark.parametrize(
    ("reply", "status", "reason"),
    [
        (Reply("No.", "refused"), "refused", "No."),
        (Reply("It has 9 tokens", "too_long"), "too_long", "It has 9 tokens"),
        (Reply("the 1 is", "length"), "unparsed", CUT_OFF),
    ],
)
def test_a_reply_that_is_not_whole_ends_the_child(reply, status, reason):
    conversation = converse(critique, reply)
    assert conversation.request is None
    assert (conversation.outcome.status, str(conversation.outcome)) == (status, reason)


def test_an_operator_may_catch_the_parsers_advice_and_ask_again():
    def persist(parents, brief, rng):
        advice = ""
        while True:
            try:
                return ulmus.child_in((yield f"Improve it. {advice}"), parents[0], brief.language)
            except ulmus.CandidateError as error:
                advice = str(error)

    edit = "<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n>>>>>>> REPLACE"
    conversation = converse(persist, "I would rather not.", edit)
    assert "fenced block" in conversation.turns[1][0].prompt and conversation.outcome == ["x = 3\n"]

    assert converse(persist, *["No."] * (MAX_TURNS - 1), edit).outcome == ["x = 3\n"]
    assert converse(persist, *["No."] * MAX_TURNS).outcome.status == "limit"


def test_trying_a_cut_off_reply_leaves_the_conversation_as_it_was():
    conversation = converse(critique, "the 1")
    request = conversation.request
    assert not conversation.can_use(Reply("```python\nx =", "length"))
    whole = Reply("```python\nx = 2\n```\nThis is", "length")
    assert conversation.can_use(whole)
    assert conversation.request is request and len(conversation.turns) == 1
    conversation.answer(whole)
    assert conversation.outcome == ["x = 2\n"]


def test_a_cut_off_reply_is_tried_with_the_random_numbers_that_the_operator_first_drew():
    def quiz(parents, brief, rng):
        number = str(rng.random())
        yield "First"
        if (yield Request(number)).text != number:
            raise unparsed("another number")
        return number

    conversation = converse(quiz, "Yes")
    assert conversation.can_use(Reply(conversation.request.prompt, "length"))
    assert not conversation.can_use(Reply("0.5", "length"))


def test_a_generator_need_not_ask_and_may_give_several_versions():
    def versions(parents, brief, rng):
        if parents[0].fitness < 0:
            yield "Help"
        return "a", " ", "b"

    assert converse(versions).outcome == ["a", "b"]
    assert converse(lambda parents, brief, rng: "\n").outcome.status == "unparsed"


def test_parents_are_repeated_until_there_are_as_many_as_the_operator_takes():
    other = Individual(id=1, genome="y", status=Status.OK)
    ids = converse(lambda parents, *_: str([one.id for one in parents]), parents=(PARENT, other), takes=3)
    assert ids.outcome == ["[0, 1, 0]"]


def test_known_secrets_are_masked_in_prompts_children_and_reasons_but_code_is_kept():
    key, code = "hunter2-Zx81-0099-qq", 'password = "a8Kq2-ffgh-77Zp-0x"'
    secrets.add([key])

    def leak(parents, brief, rng):
        yield f"{key} {code}"
        if (yield Request(key, key, [key], form=[key])).text:
            raise ulmus.CandidateError(key)
        return f"{key} {code}"

    made, failed = converse(leak, "", ""), converse(leak, "", "fail")
    assert key not in repr([made.turns, made.outcome, failed.outcome])
    assert made.outcome == [made.turns[0][0].prompt] == [f"{secrets.MASK} {code}"]


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda parents, brief, rng: {}["x"], r"raised KeyError on line \d+ of .*test_conversation.py: 'x'"),
        (lambda parents, brief, rng: rng.choice([]), r"IndexError on line \d+ of .*test_conversation.py"),
        (lambda parent: "x", "raised TypeError: .*takes 1 positional argument"),
        (lambda parents, brief, rng: None, "returned None. Make it return the child's text"),
        (lambda parents, brief, rng: parents[0], "returned Individual"),
        (lambda parents, brief, rng: (yield ["a", "b"]), "Make it yield a prompt"),
        (lambda parents, brief, rng: (yield Request("a", stop="end")), "a wrong stop"),
        (lambda parents, brief, rng: (yield Request(None)), "a wrong prompt"),
        (lambda parents, brief, rng: (yield Request("a", stop=["("])), "no regular expression"),
    ],
)
def test_a_broken_operator_is_an_error_that_names_it(function, problem):
    with pytest.raises(ulmus.UlmusError, match=f"The operator 'lambda' .*{problem}"):
        converse(function)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (critique, "critique"),
        (functools.partial(critique, word="Judge"), "critique"),
        (lambda parents, brief, rng: critique(parents, brief, rng, "Judge"), "lambda"),
        (Critic(), "Critic"),
        (Critic().method, "method"),
    ],
)
def test_any_callable_that_gives_a_generator_asks_a_model(function, name):
    assert Operator(function).name == name
    assert asks_a_model(Operator(function), "x = 1", Brief())


def test_of_the_built_in_operators_only_the_controls_need_no_model():
    assert {name for name, one in OPERATORS.items() if not asks_a_model(one, "1", Brief())} == {*CONTROLS}
    assert all(one.is_built_in and one.name == name for name, one in OPERATORS.items())


@pytest.mark.parametrize(
    "arguments", [("rewrite",), (Critic,), (critique, 0), (critique, "2"), (critique, 1, 5)]
)
def test_an_unsound_operator_is_refused(arguments):
    with pytest.raises(UsageError, match="An operator"):
        Operator(*arguments)
