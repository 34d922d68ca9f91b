"""Ask a chat model for blocks of SEARCH and REPLACE, which cost few tokens however long the parent is."""

from random import Random

from ulmus.core import bundle
from ulmus.core.operator import Kin, Question
from ulmus.core.task import Brief
from ulmus.edits.search_replace import FORMAT
from ulmus.operators.briefing import ask_for_edit


def replace(kin: Kin, brief: Brief, rng: Random) -> Question:
    rules = (
        f"Write each edit as a block like this:\n\n{FORMAT}\n\n"
        "The lines to search for have to occur exactly once. Several blocks apply in order."
    )
    if "" not in bundle.spans(kin.parent.genome):
        rules += " Put the name of the file on the line above each block."
    return ask_for_edit(kin, brief, rules=rules, order="Reply with SEARCH/REPLACE blocks.", one_block=False)
