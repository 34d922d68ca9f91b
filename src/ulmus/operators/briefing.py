"""What a chat model is told before it edits: the task, other elites, the last failure, and the parent."""

import difflib
import itertools
from collections.abc import Sequence
from operator import eq

from ulmus.core import bundle
from ulmus.core.fences import fence_for, fenced
from ulmus.core.model import Request
from ulmus.core.operator import Asking, Brief
from ulmus.core.records import Individual, Status
from ulmus.edits import frozen, markers
from ulmus.edits.answers import child_in
from ulmus.operators.prompts import room_for

_INSTRUCTION = "Change it so that it scores better, or so that it is good in a different way."
_DIFF_LINES = 40
# A diff takes quadratic time, or more.
_DIFF_OF_UP_TO = 50_000  # characters
_DIFF_ACROSS = 1000  # lines, from the first change to the last


def sentence(words: str) -> str:
    """Add a full stop if the words lack an end, so that they do not run into what follows."""
    return words + "." * words[-1:].isalnum()


def ask_for_edit(
    parent: Individual, brief: Brief, *, rules: str, closing: str, one_block: bool
) -> Asking[str]:
    """Ask for a new version. `rules` are the same for a whole run, and `closing` ends the prompt."""
    thing = noun(brief)
    facts = [f"It scores {parent.fitness:.6g}, and {'lower' if brief.minimize else 'higher'} is better."]
    facts += [
        f"Its {name} is {value:.4g}." for name, value in parent.measures.items() if name not in brief.untold
    ]
    facts += [f"The scorer said: {parent.feedback}"] if parent.feedback else []
    prompt = (
        f"Here is a {thing}.\n\n{fenced(parent.genome, brief.language)}\n\n{' '.join(facts)}\n\n"
        f"{sentence(brief.instruction or _INSTRUCTION)} "
        f"{'Keep the names and arguments of its functions. ' * (thing == 'program')}{closing}"
    )
    background = (
        _gallery(f"These are among the best {thing}s so far.", brief.top, brief),
        _gallery(f"These {thing}s take other approaches.", brief.diverse, brief),
        _failure(brief.failure, parent) if brief.failure else "",
    )
    fence = fence_for(parent.genome)
    request = Request(
        prompt,
        chat_preamble(brief, parent.genome, rules),
        background if any(background) else (),
        chat=True,
        # The engine passes over this stop unless the fence surely ends the answer.
        stop=(rf"(?s){fence}\w*\n.*?\n{fence}\K",) if one_block else (),
        max_tokens=200 + room_for(parent.genome),
        temperature=0.8,
        top_p=0.95,
    )
    return child_in((yield request), parent.genome, brief.language)


def chat_preamble(brief: Brief, genome: str, rules: str = "") -> str:
    return "".join(f"{part.strip()}\n\n" for part in (brief.description, layout(genome), rules) if part)


def noun(brief: Brief) -> str:
    return "text" if brief.language == "text" else "program"


def layout(genome: str) -> str:
    rules = []
    if "" not in (files := bundle.spans(genome)):
        rules.append(f"There are {len(files)} files, each under a header line. None may be added or renamed.")
    if frozen.has_markers(genome) and frozen.is_open_by_file(genome):
        rules.append(f"Only these files may change: {', '.join(frozen.open_files(genome))}.")
    elif frozen.has_markers(genome):
        rules.append(
            f"Only the lines between {markers.START} and {markers.END} may change, so any new import or "
            "definition goes there. Keep the markers."
        )
    return " ".join(rules)


def _gallery(title: str, elites: Sequence[Individual], brief: Brief) -> str:
    shown = [
        f"This one scores {elite.fitness:.6g}:\n\n{fenced(frozen.abridged(elite.genome), brief.language)}\n\n"
        for elite in elites
    ]
    return f"{title} They are for ideas, and are not the one to change.\n\n{''.join(shown)}" if shown else ""


def _failure(failure: Individual, parent: Individual) -> str:
    if failure.status == Status.DUPLICATE:
        return (
            "An earlier attempt failed: it was a duplicate of one that had been tried. Try something new.\n\n"
        )
    told = f"An earlier attempt failed ({failure.status}): {failure.feedback}\n\n"
    if parent.id not in failure.parents or not 0 < len(failure.genome) < _DIFF_OF_UP_TO:
        return told
    old, new = parent.genome.split("\n"), failure.genome.split("\n")
    same = (sum(itertools.takewhile(bool, map(eq, old[::step], new[::step]))) for step in (1, -1))
    if max(len(old), len(new)) - sum(same) > _DIFF_ACROSS:
        return told
    diff = difflib.unified_diff(old, new, n=1, lineterm="")
    lines = (line[:200] for line in itertools.islice(diff, 2, 2 + _DIFF_LINES))
    return told + "It made this change:\n\n" + fenced("\n".join(lines), "diff") + "\n\n"
