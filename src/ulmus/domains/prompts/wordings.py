"""Asking for a new instruction: by induction from examples, by rewording, or from a parent's mistakes."""

from collections.abc import Sequence

from ulmus.core.fences import fenced
from ulmus.core.operator import Asking
from ulmus.operators.instructions import ask_by_example, ask_for_line, ask_for_text

# What a chat model is asked for, and the label and the examples that one which only continues is shown.
_STYLES = {
    "rephrase": (
        "Say the same in other words",
        "In other words",
        (
            "Give the French for each word.",
            "Find the total of both numbers, and write it down.",
            "Which letter does the word begin with?",
        ),
    ),
    "polite": (
        "Make it more polite",
        "More politely",
        (
            "Please be so kind as to translate the word into French.",
            "I would be grateful if you could add the two numbers for me.",
            "Could you please write the first letter of the word? Thank you!",
        ),
    ),
    "forceful": (
        "Make it more forceful",
        "More forcefully",
        (
            "You must translate the word into French. No excuses!",
            "Add the two numbers now, and do not get it wrong.",
            "Write the first letter of the word and nothing else, or you will fail.",
        ),
    ),
}
_PLAIN = ("Translate the word into French.", "Add the two numbers.", "Write the first letter of the word.")
_INDUCED = (
    "Input: cold\nOutput: froid\nInput: tree\nOutput: arbre\n"
    "The instruction was: Translate the word into French.\n\n"
    "Input: red, banana\nOutput: banana\nInput: apple, loud\nOutput: apple\n"
    "The instruction was: Write which of the two words is a fruit.\n\n"
    "Input: 8, 3\nOutput: 3\nInput: 2, 5\nOutput: 2\n"
    "The instruction was: Compare the numbers, and give the smaller one.\n\n"
)
_MENDED = (
    "Instruction: Use French.\nIt failed on these:\nInput: cold\nOutput: froid\n"
    "A better instruction: Translate the English word into French.\n\n"
    "Instruction: Pick a number.\nIt failed on these:\nInput: 8, 3\nOutput: 3\n"
    "A better instruction: Compare the two numbers, and pick the smaller one.\n\n"
)


def reworded(style: str, text: str, wish: str, *, chat: bool) -> Asking[str]:
    order, label, examples = _STYLES[style]
    if chat:
        return ask_for_text(
            f"Here is an instruction.\n\n{fenced(text, 'text')}\n\n{order}. {wish}".strip(), old=text
        )
    return ask_by_example("Instruction", label, list(zip(_PLAIN, examples, strict=True)), text)


def induced(shown: Sequence[str], *, chat: bool) -> Asking[str]:
    """Instruction induction (Honovich et al. 2022)."""
    pairs = "".join(f"{example}\n" for example in shown)
    if chat:
        return ask_for_text(
            f"Someone followed one instruction, and wrote these outputs.\n\n{fenced(pairs, 'text')}\n\n"
            "Write that instruction."
        )
    return ask_for_line(pairs, "The instruction was: ", _INDUCED)


def reflected(text: str, mistakes: Sequence[str], wish: str, *, chat: bool) -> Asking[str]:
    """As GEPA does (Agrawal et al. 2025)."""
    failed = "".join(f"{mistake}\n" for mistake in mistakes)
    if chat:
        return ask_for_text(
            f"A model was given this instruction.\n\n{fenced(text, 'text')}\n\nIt did worst on these "
            f"examples, each shown with the right output.\n\n{fenced(failed, 'text')}\n\nWork out what the "
            "task is and why the model failed. Write a better instruction, which will also serve for other "
            f"examples. {wish}".strip(),
            old=text,
        )
    line = " ".join(text.split())
    prompt = f"Instruction: {line}\nIt failed on these:\n{failed}"
    return ask_for_line(prompt, "A better instruction: ", _MENDED, unlike=line)
