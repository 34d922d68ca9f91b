"""Pieces that the operators' prompts share."""

from ulmus.core.operator import Brief

_COMMENTS = {
    "text": "",
    "fortran": "! ",
    **dict.fromkeys(("python", "r", "julia", "sh", "ruby", "yaml"), "# "),
}


def note(text: str, brief: Brief) -> str:
    """Words for the model, as a comment if the genome is a program."""
    marker = _COMMENTS.get(brief.language, "// ")
    return "".join(f"{marker}{line}\n" for line in text.splitlines())


def preamble(brief: Brief, instruction: str = "") -> str:
    """The task's description and examples, then the instruction. Only that end varies within a run."""
    pieces = [note(brief.description, brief), *brief.examples]
    separator = "\n---\n" if brief.language == "text" else "\n\n"
    return "".join(piece.rstrip("\n") + "\n" + separator for piece in pieces if piece) + note(
        instruction, brief
    )


def to_mend(old: str, wish: str) -> str:
    """The paper's cue for a program: the old one is called wrong, and a new one is to follow."""
    return f"# The version to mend\n# TODO: {wish}\n{old}\n\n\n# The mended version\n"


def room_for(text: str) -> int:
    """Tokens enough for a new version half as long again, even of code that is dense with numbers."""
    return 200 + len(text) * 3 // 4
