"""What a model is asked: to draw a caption, and to mutate one."""

import re
from collections.abc import Mapping
from itertools import islice
from random import Random

from ulmus.core.errors import CUT_OFF, UsageError, unparsed
from ulmus.core.fences import blocks
from ulmus.core.model import Reply, Request, Slot
from ulmus.llm_poet.replies import said
from ulmus.llm_poet.terrains.sketches import Plan, Sketch, sketches
from ulmus.llm_poet.terrains.stretches import MEANINGS, PATTERN, columns_in, read, stretches_in, written
from ulmus.llm_poet.terrains.terrain import HEIGHT, START, Terrain

MAX_CAPTION = 300  # characters
_SHOTS = 8
_REPAIRS = {
    "size": "cut or filled to size",
    "symbols": "stray symbols left out",
    "start": "the start made level",
    "soft": "some soft voxels made hard",
}

DRAWING = (
    "You design terrains for a soft robot, 5 voxels wide and 5 high, that walks from left to right. "
    f"A terrain is at most {HEIGHT} voxels high, and begins with {START} columns of level ground. "
    "Write the rest on one line, as stretches that fill its width. Each is a word and a digit N:\n"
    + "".join(f"{word}N: {meaning}\n" for word, meaning in MEANINGS.items())
)
_MUTATING = "Each description of a terrain is changed a little, to give a new and interesting one.\n"


def checked(caption: str, what: str) -> str:
    """Check the length of a user's caption, and put it on one line."""
    if not 0 < len(caption := " ".join(caption.encode(errors="replace").decode().split())) <= MAX_CAPTION:
        raise UsageError(f"{what} should have from 1 to {MAX_CAPTION} characters.")
    return caption


def repairs_text(repairs: Mapping[str, int]) -> str:
    return ", ".join(_REPAIRS[kind] for kind in repairs)


def heading(caption: str, width: int) -> str:
    return f"{caption}, {width} wide:"


def example(sketch: Sketch) -> tuple[str, str]:
    return heading(sketch.caption, len(sketch.terrain.cells)), written(sketch.stretches)


def to_draw(caption: str, width: int, rng: Random, *, tuned: bool, chat: bool) -> Request:
    """The request to draw a caption. A model that was not tuned is told the form, and shown examples."""
    shots = "".join("\n" + "".join(example(one)) for one in islice(sketches(Random(0)), _SHOTS * (not tuned)))
    return Request(
        heading(caption, width),
        preamble=DRAWING.strip() * chat if tuned else f"{DRAWING}{shots}\n",
        chat=chat,
        form=() if chat else (Slot(PATTERN),),
        max_tokens=4000 if chat else 2 * width,
        temperature=1.0 if chat else 0.9,
        seed=rng.getrandbits(31),
    )


def to_mutate(caption: str, rng: Random, *, chat: bool) -> Request:
    plans = [Plan.random(rng) for _ in range(_SHOTS)]
    shots = "".join(
        f"\nBefore: {plan.caption(rng)}\nAfter: {plan.mutated(rng).caption(rng)}\n" for plan in plans
    )
    return Request(
        f"{shots}\nBefore: {caption}\nAfter:",
        preamble=_MUTATING + "Reply with the last one's, and nothing else.\n" * chat,
        chat=chat,
        form=() if chat else (Slot(r"(?: [a-z]{1,12},?){2,16}"), "\n"),
        max_tokens=2000 if chat else 40,
        seed=rng.getrandbits(31),
    )


def terrain_in(reply: Reply, width: int) -> tuple[Terrain, dict[str, int]]:
    """Read a reply's terrain. If it was cut off, it needs a closed block or stretches for the full width."""
    text = said(reply)
    if reply.finish == "length" and START + columns_in(stretches_in(text)) < width:
        text = "".join(block.text for block in blocks(text, cut_off=True) if block.closed)
        if not text.strip():
            raise unparsed(CUT_OFF)
    return read(text, width)


def caption_in(reply: Reply) -> str:
    """Read a reply's caption: what follows the last "After:", or the first line that introduces nothing."""
    text = re.sub(r"(?m)^[ \t]*(?:```+|~~~+)[\w-]*[ \t\r]*$", "", said(reply))
    rest = re.split(r"(?im)^\W*after\W*?:", text)[-1]
    if reply.finish == "length":
        rest = rest.rpartition("\n")[0]
    lines = [re.sub(r"[\"*`]", "", line).strip(" .") for line in rest.splitlines()]
    if not (caption := next((line for line in lines if line.strip() and not line.endswith(":")), "")):
        raise unparsed(CUT_OFF if reply.finish == "length" else "the reply has no caption")
    return " ".join(caption.split())[:MAX_CAPTION]
