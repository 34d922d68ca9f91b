"""Drawing one caption, outside any run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ulmus.core.errors import CandidateError, UlmusError, UsageError
from ulmus.core.records import Individual, Status
from ulmus.core.seeding import stream
from ulmus.llm_poet.opening import scratch_session
from ulmus.llm_poet.terrains import prompts
from ulmus.llm_poet.terrains.artist import TerrainArtist
from ulmus.llm_poet.terrains.terrain import Terrain
from ulmus.llm_poet.writers import load_writer
from ulmus.report.meter import Meter
from ulmus.run.output_files import check_replaceable, replacing

_ENDINGS = ".txt", ".json", ".svg", ".png"


def draw_terrain(
    caption: str, width: int, seed: int, settings: Mapping[str, Any], to: Path | None, meter: Meter
) -> Terrain:
    caption = prompts.checked(caption, "The caption")
    if to and to.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{to} should end in one of {', '.join(_ENDINGS)}.")
    if to:
        check_replaceable(to)  # before a model is paid
    with scratch_session(settings) as session:
        writer = load_writer(next(iter(session.header.settings.model), None), session, meter)
        request = prompts.to_draw(
            caption, width, stream(seed, 0, "terrain"), tuned=writer.tuned, chat=writer.chats
        )
        [reply] = writer.ask([(0, "resample", request)])
    try:
        terrain, repairs = prompts.terrain_in(reply, width)
    except CandidateError as error:
        raise UlmusError(f"The reply cannot be used: {error}. Try another --seed.") from None
    if repairs:
        meter.keep(f"Repaired: {prompts.repairs_text(repairs)}")
    if to:
        _save(terrain, caption, to)
    return terrain


def _save(terrain: Terrain, caption: str, to: Path) -> None:
    one = Individual(id=0, genome=terrain.text, status=Status.OK)
    with replacing(to) as file:
        match to.suffix.lower():
            case ".txt":
                file.write(terrain.text.encode())
            case ".json":
                file.write(terrain.world().to_json().encode())
            case ".svg":
                file.write(TerrainArtist().svg(one).encode())
            case _:
                from ulmus.llm_poet.figures import draw_all
                from ulmus.report.drawing import styled

                with styled():
                    draw_all([(one, caption)], TerrainArtist()).savefig(file, format="png")
