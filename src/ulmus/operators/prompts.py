"""Pieces that the operators' prompts share."""

from ulmus.core.task import Brief

_SEPARATORS = {"python": "\n\n", "text": "\n---\n"}


def note(text: str, brief: Brief) -> str:
    """Words for the model, as a comment if the genome is a program."""
    marker = "# " if brief.language == "python" else ""
    return "".join(f"{marker}{line}\n" for line in text.splitlines())


def preamble(brief: Brief) -> str:
    """The same for every request of a run, so that a model reads it once."""
    pieces = [note(brief.description, brief), *brief.examples]
    return "".join(piece.rstrip("\n") + "\n" + _SEPARATORS[brief.language] for piece in pieces if piece)


def room_for(text: str) -> int:
    """Tokens enough for a new version half as long again, even of code that is dense with numbers."""
    return 200 + len(text) * 3 // 4
