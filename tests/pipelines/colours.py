"""A task with known rules. A step gets a colour right if its prompt says to mind it, or shows an example."""

import re

import ulmus
from tests.services import chat

COLOURS = "red", "green", "blue", "gold"
SEED = "Shout the colour."
EXAMPLES = [
    {"input": f"{COLOURS[number % 4]} {number}", "answer": COLOURS[number % 4].upper()}
    for number in range(240)
]


def knows(prompt, colour):
    return f"Mind {colour}" in prompt or f"Output: {colour.upper()}" in prompt


def follower(text):
    """Its input is the last line."""
    prompt, _, input = text.strip().rpartition("\n")
    colour = input.split()[0]
    return colour.upper() if knows(prompt, colour) else "pardon"


def writer(text):
    """It adds a rule for the colour of the first case that it is shown."""
    old = re.search(r"The instruction to improve:\n```text\n(.*?)\n```", text, re.DOTALL)[1]
    if not (case := re.search(r'"input": "(\w+)', text)):
        return f"Idea: drop the start\n```\n{old.partition(' ')[2] or old}\n```"
    return f"Idea: a rule for {case[1]}\n```\n{old} Mind {case[1]}.\n```"


def answering(call):
    """The same two models, behind a service."""
    return chat((writer if "## Your task" in call.text else follower)(call.text))


class Counted:
    def __init__(self, function):
        self.function, self.__name__, self.texts = function, function.__name__, []

    def __call__(self, text):
        self.texts.append(text)
        return self.function(text)


def optimize(run=None, prompts=SEED, examples=EXAMPLES, **settings):
    usual = {
        "model": writer,
        "task_model": follower,
        "out": "run",
        "progress": False,
        "budget": 12,
        "patience": 3,
    }
    return ulmus.optimize(prompts, examples, run, **usual | settings)


def story(result):
    return [(one.operator, one.parents, one.status, one.fitness, one.genome) for one in result.individuals()]
