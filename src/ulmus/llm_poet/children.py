"""Making a child's text into a legal environment, or into a recorded failure."""

from collections.abc import Callable
from dataclasses import replace

from ulmus.core.errors import CandidateError
from ulmus.core.records import Individual, Status
from ulmus.core.secrets import masked

# Gives an individual with its text made into that of a legal environment, or raises `CandidateError`.
Legalise = Callable[[Individual], Individual]


def finished(child: Individual, write: Callable[[], str], legalise: Legalise) -> Individual:
    """The child with the text that `write` gives. If either raises `CandidateError`, the child has failed."""
    try:
        return legalise(child := replace(child, genome=write()))
    except CandidateError as error:
        is_illegal = child.genome and error.status == Status.INVALID  # which `was_legal` has to tell
        return replace(
            child, status=Status.UNPARSED if is_illegal else error.status, feedback=masked(str(error))
        )


def was_legal(child: Individual) -> bool:
    """Whether its generator had made a working environment, before the run admitted or rejected it."""
    return bool(child.genome) and child.status in (Status.OK, Status.INVALID, Status.DUPLICATE)
