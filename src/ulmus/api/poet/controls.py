"""The paper's evaluation: on each terrain, POET's best score against the best of some runs of PPO alone."""

from itertools import count
from pathlib import Path

from ulmus.api.files import replacing
from ulmus.api.poet.gains import write_gains
from ulmus.api.poet.result import PoetResult
from ulmus.api.poet.settings import OWN, read_header
from ulmus.core.errors import UsageError, unknown
from ulmus.core.machine import cores
from ulmus.core.pairing import Lineages, Practice
from ulmus.core.seeding import stream
from ulmus.domains.terrains.artist import TerrainArtist
from ulmus.domains.terrains.walking import Walking
from ulmus.report.drawing import styled
from ulmus.report.gains import Gain, Gains
from ulmus.report.meter import Meter
from ulmus.report.poet_figures import draw_gains, draw_gallery
from ulmus.runs.annals import claim_annals
from ulmus.runs.coach import LoggedCoach
from ulmus.runs.workforce import Workforce

_BUDGETS = {"pair": "trained", "lineage": "lineage"}


def compare(
    folder: Path, steps: str, terrains: int | None, controls: int, workers: int | None, meter: Meter
) -> Gains:
    """A larger sample, or more controls, keep what a smaller one has done."""
    if (steps := steps.strip().lower()) not in _BUDGETS:
        raise unknown("choice of --steps", steps, _BUDGETS)
    PoetResult(folder)  # it has to be one, before it is claimed
    with claim_annals(folder) as annals:
        header, state, digest = read_header(annals), Lineages(annals.rounds()), PoetResult(folder).digest
        assert header
        settings = header.settings
        if settings.learner == OWN:
            raise UsageError(f"The run in {folder} has a learner of its own, so PPO is no control for it.")
        if state.iteration < settings.iterations:
            raise UsageError(
                f"The run in {folder} is at iteration {state.iteration} of {settings.iterations}. Finish it."
            )
        trained = [pair for pair in state.pairs.values() if pair.trained]
        shuffled = sorted(trained, key=lambda pair: stream(settings.seed, pair.id, "sample").random())
        pairs = sorted(shuffled[:terrains], key=lambda pair: pair.id)
        budgets = {pair.id: max(pair.trained, getattr(pair, _BUDGETS[steps])) for pair in pairs}
        practices = [
            Practice(None, state.environments[id].genome, tuple(rng.getrandbits(32) for _ in range(budget)))
            for id, budget in budgets.items()
            for rng in (stream(settings.seed, id, f"control {number}") for number in range(controls))
        ]
        learner, done = Walking(settings.robot, settings.updates), count(1)
        total = controls * sum(budgets.values()) * learner.steps
        meter.keep(f"{len(practices):,} controls, of {total:,} steps in all")
        with Workforce(learner, workers or cores()) as workforce:
            best = LoggedCoach(annals, workforce).controls(
                practices, lambda: meter.count("control", next(done), len(practices))
            )
        rows = [
            Gain(
                id=pair.id,
                steps=budgets[pair.id] * learner.steps,
                poet=pair.best,
                controls=best[at : at + controls],
            )
            for pair, at in zip(pairs, count(0, controls))
        ]
        write_gains(folder, gains := Gains(digest=digest, steps=steps, terrains=rows))
    with styled():
        figures = {
            "figure6": draw_gallery(state, TerrainArtist()),
            f"figure7-{steps}": draw_gains({steps: gains.differences}),
        }
        for name, figure in figures.items():
            with replacing(folder / f"{name}.png") as file:
                figure.savefig(file, format="png")
    return gains
