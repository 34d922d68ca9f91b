"""Whether captions steer the terrain model, and LLM-POET's Figure 3: words that it was not tuned on."""

import argparse
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
from scipy import stats
from study import table

from ulmus import Individual
from ulmus.core.records import Status
from ulmus.llm_poet.figures import draw_all
from ulmus.llm_poet.opening import scratch_session
from ulmus.llm_poet.terrains import prompts
from ulmus.llm_poet.terrains.artist import TerrainArtist
from ulmus.llm_poet.terrains.sketches import Plan
from ulmus.llm_poet.terrains.terrain import WIDTH, Terrain
from ulmus.llm_poet.writers import load_writer
from ulmus.models.spec import ModelSpec
from ulmus.report.meter import Meter

# No caption of the training set has any of these words.
_UNSEEN = (
    "a pyramid",
    "spiky",
    "a swamp",
    "many craters",
    "a volcano",
    "a canyon",
    "a cave",
    "stepping stones",
)
_SEEN = (
    "many holes and a hill",
    "a difficult terrain with a mountain",
    "mud and walls",
    "a tunnel and floating platforms",
)
_SHUFFLES = 2000


def drawn(captions: list[str], model: str | None) -> list[tuple[Terrain, dict[str, int]]]:
    with scratch_session({"model": model} if model else {}) as session, Meter() as meter:
        writer = load_writer(ModelSpec.model_validate(model) if model else None, session, meter)
        rng = Random(0)
        requests = [
            prompts.to_draw(one, WIDTH, rng, tuned=writer.tuned, chat=writer.chats) for one in captions
        ]
        replies = writer.ask([(job, "resample", request) for job, request in enumerate(requests)])
    return [prompts.terrain_in(reply, WIDTH) for reply in replies]


def steering(count: int, model: str | None) -> None:
    """What the words mean is the mean measure of the terrains that the code draws for them."""
    rng = Random(1)
    plans = list(islice((plan for plan in iter(lambda: Plan.random(rng), None) if plan.held_out), count))
    made = drawn([plan.caption(rng) for plan in plans], model)
    measured = [terrain.measures() for terrain, _ in made]
    meant = [[plan.draw(WIDTH, rng).measures() for _ in range(9)] for plan in plans]
    rows = []
    for name in measured[0]:
        got, wanted = (
            [one[name] for one in measured],
            [np.mean([one[name] for one in some[1:]]) for some in meant],
        )
        found = stats.pearsonr(got, wanted)
        shuffled = [stats.pearsonr(got, rng.sample(wanted, count)).statistic for _ in range(_SHUFFLES)]
        code = stats.pearsonr([some[0][name] for some in meant], wanted).statistic
        (low, high), (least, most) = found.confidence_interval(), np.quantile(shuffled, (0.025, 0.975))
        rows.append(
            [
                name,
                f"{found.statistic:.2f} ({low:.2f} to {high:.2f})",
                f"{least:.2f} to {most:.2f}",
                f"{code:.2f}",
            ]
        )
    table(["Measure", "The model", "Shuffled captions", "The code itself"], rows)
    kinds = {kind for _, repairs in made for kind in repairs}
    for kind in sorted(kinds):
        counts = [repairs[kind] for _, repairs in made if kind in repairs]
        print(f"{kind}: {len(counts)} of {count} repaired, by a median of {np.median(counts):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captions", type=int, default=200, help="held-out ones")
    parser.add_argument("--model", help="default: the terrain model")
    parser.add_argument("--out", type=Path, default=Path("runs/experiments"))
    flags = parser.parse_args()
    steering(flags.captions, flags.model)
    captions = [caption for caption in (*_SEEN, *_UNSEEN) for _ in range(3)]
    terrains = [
        Individual(id=0, genome=one.text, status=Status.OK) for one, _ in drawn(captions, flags.model)
    ]
    flags.out.mkdir(parents=True, exist_ok=True)
    figure = draw_all(list(zip(terrains, captions, strict=True)), TerrainArtist(), columns=3)
    figure.savefig(path := flags.out / "captions.png", dpi=80)
    print(f"\nSaved {path}")


if __name__ == "__main__":
    main()
