"""What a chat model is asked, to write a component's next instruction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ulmus.core.abridging import abridged
from ulmus.core.errors import unparsed
from ulmus.core.fences import fenced
from ulmus.core.model import Request
from ulmus.core.operator import Asking
from ulmus.core.secrets import masked
from ulmus.edits.answers import text_in
from ulmus.edits.ideas import ideas_in, without_ideas
from ulmus.operators.prompts import room_for
from ulmus.pipelines.candidates import Candidate
from ulmus.pipelines.examples import as_text
from ulmus.pipelines.rollout import LONGEST_KEPT, Rollout
from ulmus.pipelines.slots import Slots

_OTHER = 1000  # characters of another component's instruction, input or output
_EXAMPLE = 4000  # characters
_STEPS = 8  # of one rollout

REFLECT = (
    "Find the cause that the poor cases share, such as a rule that the model does not know, a step that it "
    "skips, or a form of answer that the scorer does not accept. Rewrite the instruction so that it removes "
    "that cause, and keep what already works. It will be judged on other examples, so state rules and facts "
    "that carry over, and not these examples' answers."
)
NOTHING_POOR = (
    "No case scored below the others. If the replies or the feedback show a weakness all the same, mend it. "
    "If not, make the instruction shorter, and keep each rule that the score depends on."
)
AFRESH = (
    "Set the present instruction aside. Work out from the cases what the task is and which form of answer "
    "scores well, and write a new instruction that goes about it in another way. It will be judged on other "
    "examples."
)
SHORTEN = (
    "Make the pipeline cheaper to run. Rewrite the instruction in about half the words, and have it ask for "
    "no more output than the task needs. Keep each rule that the score depends on."
)


@dataclass(frozen=True)
class Situation:
    """All that the writer is told of one component."""

    description: str
    about: str  # how the prompt is used and scored
    candidate: Candidate
    component: str
    slots: Mapping[str, Slots]
    cases: Sequence[tuple[object, Rollout]]  # each example, with what became of it
    tried: Sequence[str]  # ideas that did not help

    def text(self) -> str:
        own = self.candidate[self.component]
        others = {name: one for name, one in self.candidate.items() if name != self.component}
        parts = [
            self.description and f"The task: {self.description}",
            f"A pipeline of language model calls has {len(self.candidate)} prompts. You are improving "
            f"the one called {self.component}, and the others stay as they are."
            if others
            else "You are improving the prompt that a language model is given.",
            *(f"The prompt {name}:\n{_block(one.instruction, _OTHER)}" for name, one in others.items()),
            self.about,
            "Python's str.format fills it, so it has {{ and }} for each plain brace."
            if self.slots[self.component].is_format
            else "",
            f"The instruction to improve:\n{fenced(own.instruction, 'text')}",
            f"{len(own.demonstrations)} worked examples are added to it separately, so write none of them."
            if own.demonstrations
            else "",
            *(part for number, case in enumerate(self.cases, 1) for part in self._case(number, *case)),
            "These changes were tried lately, and did not help:\n"
            + "\n".join(f"- {one}" for one in self.tried)
            if self.tried
            else "",
        ]
        return masked("\n\n".join(filter(None, parts)))

    def _case(self, number: int, example: object, rollout: Rollout) -> Iterator[str]:
        outcome = "failed" if rollout.score is None else f"scored {rollout.score:.4g}"
        yield f"## Case {number}, which {outcome}"
        yield "The example, which may hold an answer that the model did not see:\n" + _block(
            as_text(example), _EXAMPLE
        )
        own = [at for at, step in enumerate(rollout.steps) if self.component in step.components]
        nearest = sorted(range(len(rollout.steps)), key=lambda at: (at not in own, -at))[:_STEPS]
        for at in sorted(nearest):
            names, input, output = rollout.steps[at]
            length = LONGEST_KEPT if at in own else _OTHER
            call = f"Call {at + 1}, with {' and '.join(names) or 'none of the prompts'}"
            yield f"{call}. Its input:\n{_block(input, length)}\nThe reply:\n{_block(output, length)}"
        if rollout.output and rollout.output not in (step.output for step in rollout.steps[-1:]):
            yield f"The pipeline's output:\n{_block(rollout.output)}"
        if rollout.feedback:
            yield f"Feedback:\n{_block(rollout.feedback)}"


def ask_for_instruction(situation: Situation, order: str) -> Asking[str]:
    old = situation.candidate[situation.component].instruction
    marks = ", ".join(situation.slots[situation.component].marks.values())
    prompt = (
        f"{situation.text()}\n\n## Your task\n\nA higher score is better. {order} "
        + (marks and f"Keep {marks} exactly as written, since the pipeline fills that in. ")
        + 'Reply with one line that starts with "Idea:" and says what you change, and then with the whole '
        "new instruction in one fenced block."
    )
    reply = yield Request(prompt, chat=True, max_tokens=1000 + room_for(old), temperature=0.9, top_p=0.95)
    text = text_in(reply, old)
    if not (text := text if ideas_in(old) else without_ideas(text).strip()):
        raise unparsed("the reply has an idea and no instruction")
    return text


def _block(text: str, length: int = LONGEST_KEPT) -> str:
    return fenced(abridged(text, length), "text")
