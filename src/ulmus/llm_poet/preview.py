"""A dry run of POET: how many children it may make, its first prompts and their likely cost."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.llm_poet.opening import open_poet
from ulmus.llm_poet.own import OwnParts
from ulmus.llm_poet.pairs import Birth
from ulmus.llm_poet.settings import PoetHeader, given_settings
from ulmus.llm_poet.terrains import feedback, prompts
from ulmus.llm_poet.terrains.generators import level_ground
from ulmus.llm_poet.verdicts import MOST_VERDICTS, Finding, Verdict, aim
from ulmus.llm_poet.writers import load_caption_writer, load_writer
from ulmus.report.meter import Meter
from ulmus.run.dry_run import Estimate, costs, framed, on_a_copy, routes
from ulmus.run.session import Session

_CAPTION_TOKENS = 30


def preview(settings: Mapping[str, Any], config: Path | None, out: Path | None = None) -> str:
    def describe(folder: Path) -> list[str]:
        with open_poet(given_settings(settings, config), OwnParts(), folder) as (session, _, state):
            if state.iteration >= session.header.length:
                raise UsageError(f"The run in {folder} already has all its iterations.")
            return list(_lines(session, state.iteration))

    return on_a_copy(out, describe)


def _lines(session: Session[PoetHeader], done: int) -> Iterator[str]:
    """The lines of the dry run. The terrain model is not loaded, since its first use tunes it."""
    settings, meter = session.header.settings, Meter(shown=False)
    rounds = settings.iterations // settings.reproduce_every - done // settings.reproduce_every
    children = rounds * settings.children + (0 if done else settings.initial - 1)
    yield (
        f"{settings.iterations - done:,} iterations of up to {settings.population:,} pairs, "
        f"in which the generator {settings.generator} makes up to {children:,} children"
    )
    if not settings.specs:
        yield "No hosted model would be asked, so the run costs nothing."
        return
    terrains = load_writer(settings.model[0], session, meter, asking=False) if settings.model else None
    captions = load_caption_writer(terrains, session, meter, asking=False)
    yield from routes(session)
    seed, rng = level_ground(settings.width), Random(0)
    shown = []
    if settings.generator == "feedback":
        draws = feedback.draws_too(captions, terrains)
        ask = partial(
            feedback.request,
            Birth(1, seed, rng),
            aim=aim(settings),
            width=settings.width,
            writer=captions,
            draws=draws,
        )
        title, reply = ("terrains", settings.width) if draws else ("captions", _CAPTION_TOKENS)
        heard = [Verdict(seed, Finding.SOLVED, "admitted and solved: the score went to (its score)")]
        shown.append(ask(heard=heard))  # which grows, until it has all the verdicts that a prompt holds
        longest = replace(ask(heard=heard * MOST_VERDICTS), **captions.sampling)
        estimates = [Estimate(f"{title} with {captions.name}", captions.model, longest, children, reply)]
    else:  # about half of the children get a new caption, and then each is drawn
        draws, request = False, prompts.to_mutate(seed.data["caption"], rng, chat=captions.chats)
        shown.append(request := replace(request, **captions.sampling))
        estimates = [
            Estimate(f"captions with {captions.name}", captions.model, request, children / 2, _CAPTION_TOKENS)
        ]
    if terrains and not draws:
        request = prompts.to_draw(
            seed.data["caption"], settings.width, rng, tuned=terrains.tuned, chat=terrains.chats
        )
        shown.append(request := replace(request, **terrains.sampling))
        estimates += [
            Estimate(f"terrains with {terrains.name}", terrains.model, request, children, settings.width)
        ]
    yield from (
        framed(f"The first prompt, for {one.title}", first)
        for one, first in zip(estimates, shown, strict=True)
    )
    yield from costs(session, estimates, children)
