"""The report of a POET run: one page, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from typing import Any

from ulmus.core.task import Artist
from ulmus.llm_poet.figures import by_descent, caption_of, draw_gains, draw_tree
from ulmus.llm_poet.films import Film
from ulmus.llm_poet.pairs import PoetState
from ulmus.llm_poet.ppo_alone.gains import Gains
from ulmus.llm_poet.unseen.scores import Generality
from ulmus.report.drawing import has_picture
from ulmus.report.failures import Failures
from ulmus.report.markup import png, svg, templates

_TRANSFERS = 1000  # the latest, if there are more


def render(
    summary: Mapping[str, Any],
    state: PoetState,
    artist: Artist | None,
    films: Mapping[int, Film],
    generality: Generality | None,
    gains: Sequence[Gains],
    *,
    on_terrains: bool,
) -> str:
    environment = templates()
    environment.filters |= {"svg": svg, "caption": caption_of}
    differences = {f"with the {one.match}'s steps": one.differences for one in gains}
    return environment.get_template("poet.html.jinja").render(
        summary=summary,
        tree=png(draw_tree(state, artist, summary["solved"])) if state.pairs else None,
        family=[
            (state.environments[id], state.pairs[id], generation) for id, generation in by_descent(state)
        ],
        artist=artist,
        has_picture=has_picture,
        films=films,
        transfers=state.transfers[-_TRANSFERS:],
        failures=Failures(state.environments).by_status(),
        on_terrains=on_terrains,
        generality=generality,
        gains=gains,
        histogram=png(draw_gains(differences)) if gains else None,
    )
