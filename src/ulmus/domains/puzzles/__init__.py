"""Programming puzzles (OpenELM section 6.4): many solutions of one puzzle, or new puzzles."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Annotated

from pydantic import BeforeValidator, Field

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.fields import listed
from ulmus.core.model import is_instructed
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Individual, Score
from ulmus.core.seeding import digest
from ulmus.core.task import Task, TaskOperators
from ulmus.domains.domain import BuiltInDomain, File
from ulmus.domains.puzzles import asking, own, referee
from ulmus.domains.puzzles.artist import PuzzleArtist
from ulmus.domains.puzzles.puzzle import PRELUDE, Puzzle, pick, read_puzzles, simplest, split_pair
from ulmus.edits.python import code_of
from ulmus.judges import context
from ulmus.judges.embedder import SENTENCES, Embedder
from ulmus.sandbox import Program

_FIRST = 5  # pairs that a run starts from, if none is named


class _PuzzleDomain(BuiltInDomain):
    defaults = {"archive": "cvt", "cells": 256, "similarity": 1.0}
    files = ("puzzles",)

    puzzles: File | None = None
    embedder: str = SENTENCES

    def artist(self) -> PuzzleArtist:
        return PuzzleArtist()

    @cached_property
    def _all(self) -> Sequence[Puzzle]:
        return read_puzzles(self.puzzles) if self.puzzles else own.PUZZLES

    def _embedding(self, source: str, like: Iterable[str]) -> Sequence[float]:
        """Of the code alone, so that a comment opens no niche."""
        corpus = [*like, *(puzzle.pair() for puzzle in own.PUZZLES)]
        return list(Embedder(self.embedder, pca=corpus)(code_of(source.encode()) or source))


class Puzzles(_PuzzleDomain):
    """Different solutions of one puzzle.

    Attributes:
        puzzles: A file in the format of P3.
        puzzle: The one to solve, by its name or its place from 0.
        embedder: The model whose features place a solution in the map.
    """

    name = "puzzles"
    operators = ("complete",)

    puzzle: str = "0"

    def score(self, program: Program) -> Score:
        answer = program.call("sol")
        solved = referee.solves(answer, self._puzzle)
        return Score(
            float(solved),
            feedback="" if solved else f"sat() does not accept {referee.shown(answer)}.",
            data={"answer": referee.shown(answer), "solved": solved},
            embedding=self._embedding(program.source, self._puzzle.solutions()),
        )

    def task(self) -> Task:
        puzzle = self._puzzle
        description = f"sol() returns an answer for which sat() is True, in a way of its own.\n\n{puzzle.sat}"
        return Task(
            puzzle.solutions() or [f"{puzzle.header}\n    return {simplest(puzzle.kind)[0]!r}\n"],
            self.score,
            digest("puzzles 1", puzzle.sat),
            Brief(description=description, filename="solution.py"),
            prelude=PRELUDE,
            offset=0.0,
            selection="proportional",  # so never a wrong answer, once there is a right one
            operators=TaskOperators(for_small=("complete", "span")),
        )

    def complete(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        reply = yield asking.for_solution(
            self._puzzle, chat=False, old=parents[0].genome, wish=brief.instruction
        )
        return asking.solution_in(reply, self._puzzle, chat=False)

    @cached_property
    def _puzzle(self) -> Puzzle:
        return pick(self._all, self.puzzle)


class PuzzlePairs(_PuzzleDomain):
    """New puzzles, each with a solution.

    Attributes:
        puzzles: A file in the format of P3.
        puzzle: Those to start from, by name or by place from 0. By default, the first five with a solution.
        embedder: The model whose features place a pair in the map.
        attempts: How often the judge tries each puzzle. Its share of failures is added to the fitness.
    """

    name = "puzzle-pairs"
    operators = ("complete", "constrain", "restate")
    formats = ("p3", "training")

    puzzle: Annotated[
        tuple[str, ...], BeforeValidator(lambda one: [one] if type(one) is int else listed(one))
    ] = ()
    attempts: int = Field(0, ge=0, le=100)

    def score(self, program: Program) -> Score:
        answer = program.call("sol")
        puzzle = split_pair(program.source)
        if not referee.solves(answer, puzzle):
            raise CandidateError(f"sat() does not accept {referee.shown(answer)}, which sol() returned")
        referee.check_not_trivial(puzzle)
        embedding = self._embedding(program.source, self._seeds)
        failures = self._failures(puzzle) if self.attempts else 0
        return Score(
            1 + failures / max(1, self.attempts),
            feedback=f"A model failed {failures} of {self.attempts} tries at it." if self.attempts else "",
            data={
                "answer": referee.shown(answer),
                "solved": True,
                "attempts": self.attempts,
                "failures": failures,
            },
            embedding=embedding,
        )

    def task(self) -> Task:
        description = (
            "sat() is a puzzle, and sol() returns an answer for which it is True. Invent a new puzzle"
            f"{', as hard as you can make it,' * bool(self.attempts)} together with its solution. The first "
            "argument of sat() has a type, and its others have defaults. sat() may not call sol(), hold the "
            "answer, or accept a trivial one such as 0 or []."
        )
        brief = Brief(description=description, filename="puzzle.py")
        return Task(
            self._seeds,
            self.score,
            "puzzle-pairs 1",
            brief,
            prelude=PRELUDE,
            offset=0.0,
            selection="weighted",
            operators=TaskOperators(for_small=("constrain", "restate", "span")),
        )

    def export(self, format: str, individuals: Iterable[Individual]) -> Iterator[str]:
        """`p3` is a file of puzzles, and `training` has prompts and completions. A puzzle stands once."""
        seen: set[str] = set()
        for one in (one for one in individuals if one.ok):
            puzzle = split_pair(one.genome, f"Evolved:{one.id}")
            if (key := digest(code_of(puzzle.sat.encode()))) in seen:
                continue
            if format == "p3":
                yield (",\n" if seen else "[\n") + json.dumps(puzzle.record())
            else:
                row = {
                    "prompt": f"{puzzle.sat}\n\n\n{puzzle.header}\n",
                    "completion": f"{puzzle.bodies[0]}\n",
                }
                yield json.dumps({**row, "id": one.id, "fitness": one.fitness}) + "\n"
            seen.add(key)
        if format == "p3":
            yield "\n]\n" if seen else "[]\n"

    def complete(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        return (yield from asking.changed_pair(parents[0], " ".join(brief.instruction.split())))

    def constrain(self, parents: Parents, brief: Brief, rng: Random) -> Asking[list[str]]:
        return (yield from asking.condition(parents[0], rng))

    def restate(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        return (yield from asking.instance(parents[0], rng))

    @cached_property
    def _seeds(self) -> list[str]:
        chosen = [pick(self._all, wanted) for wanted in self.puzzle]
        chosen = chosen or [puzzle for puzzle in self._all if puzzle.bodies][:_FIRST] or [self._all[0]]
        if unsolved := [puzzle.name for puzzle in chosen if not puzzle.bodies]:
            raise UsageError(
                f"The puzzle {unsolved[0]} has no solution to start from. Name another as `puzzle`."
            )
        return [puzzle.pair() for puzzle in chosen]

    def _failures(self, puzzle: Puzzle) -> int:
        """The model sees no docstring, which could give the answer away or mislead it."""
        here = context.current()
        model = here.model("judge", None)
        bare = replace(puzzle, header=puzzle.header.partition("\n")[0])
        request = asking.for_solution(bare, chat=(chat := is_instructed(model)))
        requests = [replace(request, seed=number) for number in range(self.attempts)]
        solved = 0
        for reply in context.answered(here.ask("judge", model, requests)):
            try:
                solved += referee.attempt_solves(asking.solution_in(reply, bare, chat=chat), puzzle)
            except CandidateError:  # it wrote no code
                continue
        return self.attempts - solved
