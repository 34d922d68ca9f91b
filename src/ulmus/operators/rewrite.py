"""Ask a chat model for a whole new version of the parent."""

from random import Random

from ulmus.core import bundle
from ulmus.core.operator import Kin, Question
from ulmus.core.task import Brief
from ulmus.operators.briefing import ask_for_edit, noun


def rewrite(kin: Kin, brief: Brief, rng: Random) -> Question:
    if "" in bundle.spans(kin.parent.genome):
        order = f"Reply with the whole new {noun(brief)} in one fenced block."
    else:
        order = "Reply with one fenced block that holds each file that you change, whole, under its header."
    return ask_for_edit(kin, brief, rules="", order=order, one_block=True)
