"""The ways to change one component: a new instruction from a writer, or other demonstrations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random

from ulmus.core import bundle
from ulmus.core.errors import UsageError, unknown, unparsed
from ulmus.core.model import Model, is_instructed, likely_tokens
from ulmus.core.operator import Asking
from ulmus.core.secrets import masked
from ulmus.domains.prompts import wordings as for_small
from ulmus.models.spec import ModelSpec
from ulmus.operators.variation import Arm
from ulmus.pipelines import wordings
from ulmus.pipelines.candidates import Candidate, Component, Demonstration
from ulmus.pipelines.examples import Example, as_text
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.rollout import Rollout
from ulmus.pipelines.tracing.trace import Step

EXAMPLES = "examples"  # the one operator that asks no writer

# The weights, which the bandit then shifts. The heaviest goes first.
_FOR_CHAT = {"reflect": 3.0, EXAMPLES: 1.5, "induce": 0.6, "shorten": 0.4}
_FOR_SMALL = {EXAMPLES: 2.0, "induce": 1.5, "reflect": 0.5}
_CASES, _MOST_CASES = 4, 32  # examples that are run at once, and in all, to find some on which it does badly
_MOST_DEMONSTRATIONS, _LONGEST_DEMONSTRATION = 16, 5000  # in one prompt, and characters
_SHORT = 2000  # characters of a few demonstrations together
_LIKELY_CALL = 2000, 1500  # tokens of the writer's prompt and reply


def check_operators(names: Sequence[str]) -> None:
    if wrong := set(names) - _FOR_CHAT.keys():
        raise unknown("operator", min(wrong), _FOR_CHAT)


def arms_for(writers: Sequence[tuple[ModelSpec, Model]], names: Sequence[str]) -> list[Arm]:
    """Each of the named operators, or else of the usual ones, with each model that can carry it out."""
    arms, whole = [], sum(spec.weight for spec, _ in writers)
    for spec, model in writers:
        weights = _FOR_CHAT if is_instructed(model) else _FOR_SMALL
        sampling = spec.temperature, spec.top_p, spec.max_tokens
        arms += [
            Arm(
                name,
                model.name,
                weight * spec.weight / whole,
                model.hosted,
                *sampling,
                is_instructed(model),
                dollars=model.dollars(*_LIKELY_CALL),
            )
            for name, weight in weights.items()
            if name != EXAMPLES and name in (names or weights)
        ]
    if EXAMPLES in (names or [EXAMPLES]):
        arms.append(
            Arm(EXAMPLES, weight=(_FOR_CHAT if any(arm.instructed for arm in arms) else _FOR_SMALL)[EXAMPLES])
        )
    if not arms:
        raise UsageError("The operator shorten needs a model that chats. Give one, or another operator.")
    return sorted(arms, key=lambda arm: -arm.weight)


@dataclass
class Variation:
    """The making of one child. `run` runs the parent on examples, and `write` asks the arm's model."""

    pipeline: Pipeline
    parent: Candidate
    examples: Sequence[Example]  # those for reflection
    hard: Sequence[int]  # the positions of some that other candidates have failed on
    good: float  # the score of an example that is done well
    top: float  # and of one that could not be done better
    rng: Random
    run: Callable[[Sequence[Example]], list[Rollout]]
    write: Callable[[Callable[[], Asking[str]]], str]
    description: str = ""
    tried: Sequence[str] = ()
    cases: dict[int, Rollout] = field(default_factory=dict)  # what it has run, by position
    component: str = ""  # that it has changed
    idea: str = ""

    def child(self, arm: Arm, wish: str = "") -> Candidate:
        """Raises `CandidateError` if there is none. `wish` is what a person asks for."""
        if arm.operator == EXAMPLES:
            return self._with_other_demonstrations()
        if arm.operator == "shorten":
            self._run_more()
            name = max(self.parent, key=lambda name: self.rng.random() * len(self.parent[name].instruction))
        else:
            name = self._component(self._poor_cases())
        self.component, (old, shown) = name, self.parent[name]
        new = (
            self._by_chat(arm.operator, name, wish)
            if arm.instructed
            else self._by_example(arm.operator, name)
        )
        if bundle.headers_in(new):
            raise unparsed("the instruction has a line that reads as a file's header")
        return {**self.parent, name: Component(self.pipeline.slots[name].mended(new, old), shown)}

    def is_poor(self, rollout: Rollout) -> bool:
        return rollout.score is None or rollout.score < self.good

    def _by_chat(self, operator: str, name: str, wish: str) -> str:
        """The writer sees the worst cases, and one that went well."""
        ranked = sorted(self.cases.items(), key=lambda case: (case[1].score is not None, case[1].score))
        shown = ranked if len(ranked) <= _CASES else [*ranked[: _CASES - 1], ranked[-1]]
        cases = [(self.examples[at].value, rollout) for at, rollout in shown]
        situation = wordings.Situation(
            self.description,
            self.pipeline.about(name),
            self.parent,
            name,
            self.pipeline.slots,
            cases,
            self.tried,
        )
        order = {"reflect": wordings.REFLECT, "induce": wordings.AFRESH, "shorten": wordings.SHORTEN}[
            operator
        ]
        if operator == "reflect" and not any(map(self.is_poor, self.cases.values())):
            order = wordings.NOTHING_POOR
        return self.write(partial(wordings.ask_for_instruction, situation, wish or order))

    def _by_example(self, operator: str, name: str) -> str:
        """A model that only continues a text writes the instruction's first line."""
        old = self.parent[name].instruction
        first, line_end, rest = old.partition("\n")
        shown = [str(one) for one in self._demonstrations(name) if likely_tokens(str(one)) < 200]
        if not shown:
            ask = partial(for_small.reworded, "rephrase", first, "", chat=False)
        elif operator == "induce":
            known = [*shown, *map(str, self.parent[name].demonstrations)]
            ask = partial(for_small.induced, known[: 2 * _CASES], chat=False)
        else:
            ask = partial(for_small.reflected, first, shown[:_CASES], "", chat=False)
        return self.write(ask) + line_end + rest

    def _with_other_demonstrations(self) -> Candidate:
        """Add some, exchange some, or drop half. The first ones come twice as many, if they are short."""
        self._run_more()
        shown = sum(len(str(one)) for name in self.parent for one in self._demonstrations(name))
        if 0 < shown < _SHORT and not any(component.demonstrations for component in self.parent.values()):
            self._run_more()
        offers = {name: new for name in self.parent if (new := self._demonstrations(name))}
        if not offers:
            raise unparsed(
                "no call with a prompt in it was short enough to show, and had a good or a known output"
            )
        name = self.rng.choice(list(offers))
        self.component, (instruction, old) = name, self.parent[name]
        change = self.rng.choices(("add", "exchange", "drop"), (6, 3, 1))[0] if len(old) > 1 else "add"
        new = [] if change == "drop" else offers[name]
        room = _MOST_DEMONSTRATIONS - len(new) if change == "add" else len(old) // 2
        kept = [old[at] for at in sorted(self.rng.sample(range(len(old)), min(room, len(old))))]
        self.idea = f"worked examples: {len(kept)} kept and {len(new)} new"
        return {**self.parent, name: Component(instruction, (*kept, *new))}

    def _demonstrations(self, name: str) -> list[Demonstration]:
        """The component's calls in the cases that went well, and its last calls with the right output."""
        found = []
        for at, rollout in self.cases.items():
            example = self.examples[at].value
            steps = rollout.steps or self._unseen_step(example, rollout)
            own = [step for step in steps if name in step.components]
            right = self.pipeline.right_output(example, own[-1]) if own and own[-1] is steps[-1] else None
            is_shown = not self.is_poor(rollout) and (not right or (rollout.score or 0) >= self.top)
            if own and own[-1].input and (output := own[-1].output if is_shown else right):
                found.append(Demonstration(own[-1].input, output))
        used = {one.input for one in self.parent[name].demonstrations}
        return [
            one
            for one in dict.fromkeys(found)
            if one.input not in used
            and len(str(one)) < _LONGEST_DEMONSTRATION
            and not bundle.headers_in(str(one))
            and masked(str(one)) == str(one)
        ]

    def _unseen_step(self, example: object, rollout: Rollout) -> list[Step]:
        """Where no call was traced, a single prompt is taken to turn the input into the output."""
        inputs = self.pipeline.inputs_of(example)
        input = as_text(inputs[0] if isinstance(inputs, list) and len(inputs) == 1 else inputs)
        return [Step(list(self.parent), input, rollout.output)] if len(self.parent) == 1 else []

    def _poor_cases(self) -> list[Rollout]:
        while len(self.cases) < min(_MOST_CASES, len(self.examples)):
            self._run_more()
            if any(map(self.is_poor, self.cases.values())):
                break
        return list(filter(self.is_poor, self.cases.values()))

    def _run_more(self) -> None:
        """Run the parent on a few more examples, of which half were hard before."""
        hard = [at for at in self.hard if at not in self.cases]
        chosen = self.rng.sample(hard, min(_CASES // 2, -(-len(hard) // 4)))
        fresh = [at for at in range(len(self.examples)) if at not in self.cases and at not in chosen]
        chosen += self.rng.sample(fresh, min(_CASES - len(chosen), len(fresh)))
        self.cases |= zip(chosen, self.run([self.examples[at] for at in chosen]), strict=True)

    def _component(self, cases: Sequence[Rollout]) -> str:
        """One that took part in the cases. A text that no trace shows may have, too."""
        seen = {name for one in self.cases.values() for step in one.steps for name in step.components}
        involved = {name for one in cases for step in one.steps for name in step.components}
        return self.rng.choice(
            [name for name in self.parent if name in involved or name not in seen] or list(self.parent)
        )
