"""Ask a chat model for a whole new version of the parent."""

from random import Random

from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply, Request
from ulmus.core.operator import Question
from ulmus.core.records import Individual, Status
from ulmus.core.task import Brief
from ulmus.edits.fences import blocks, fence_for
from ulmus.operators.prompts import room_for


def rewrite(parent: Individual, brief: Brief, rng: Random) -> Question:
    is_program = brief.language == "python"
    thing = "program" if is_program else "text"
    fence = fence_for(parent.genome)
    facts = [f"It scores {parent.fitness:.6g}, and {'lower' if brief.minimize else 'higher'} is better."]
    facts += [f"Its {name} is {value:.4g}." for name, value in parent.measures.items()]
    facts += [f"The scorer said: {parent.feedback}"] if parent.feedback else []
    prompt = (
        f"Here is a {thing}.\n\n{fence}{brief.language}\n{parent.genome.rstrip()}\n{fence}\n\n"
        f"{' '.join(facts)}\n\n"
        f"Change it so that it scores better, or so that it is good in a different way. "
        f"{'Keep the names and arguments of its functions. ' * is_program}"
        f"Reply with the whole new {thing} in one fenced block."
    )

    def read(reply: Reply) -> list[str]:
        found = [block for block in blocks(reply.text.replace("\r\n", "\n")) if block.strip()]
        if not found:
            reason = "the reply was cut off" if reply.finish == "length" else "the reply has no fenced block"
            raise CandidateError(reason, Status.UNPARSED)
        # End as the parent does, so that a mere copy is seen to be a duplicate.
        return [max(found, key=len).rstrip() + parent.genome[len(parent.genome.rstrip()) :]]

    request = Request(
        prompt,
        f"{brief.description}\n\n" if brief.description else "",
        chat=True,
        stop=(rf"(?s){fence}\w*\n.*?\n{fence}\K",),
        max_tokens=200 + room_for(parent.genome),
        temperature=0.8,
        top_p=0.95,
    )
    return Question(request, read)
