"""How often measuring again finds a real gain, how often it claims one that is not there, and its cost.

Children have known true values and are drawn independently, so a gain that is missed is not handed down.
No model and no sandbox is needed.
"""

import argparse
from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean

from study import table

from ulmus.core.confirmation import Confirmation
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.elites.confirmer import Confirmer
from ulmus.run.jobs import Waits

Noise = Callable[[Random], float]  # a factor, with a mean of 1
NOISES: dict[str, Noise] = {
    "uniform, ±30 %": lambda rng: rng.uniform(0.7, 1.3),
    "normal, 30 %": lambda rng: rng.gauss(1, 0.3),
    "normal, 3 %": lambda rng: rng.gauss(1, 0.03),
}
SEED, BETTER = 10.0, 8.0  # times, so lower is better


def run(truths: Sequence[float], noise: Noise, rng: Random) -> tuple[Confirmation, float]:
    """What is believed at the end, and the best first measurement. `truths` begin with the seed's."""

    def measure(occasion: str, individuals: Sequence[Individual]) -> Waits[list[Evaluation]]:
        yield
        return [Evaluation(status=Status.OK, fitness=truths[one.id] * noise(rng)) for one in individuals]

    firsts = [truth * noise(rng) for truth in truths]
    made = [Individual(id=id, genome=str(id), status=Status.OK, fitness=f) for id, f in enumerate(firsts)]
    confirmer = Confirmer(None, measure, made.__getitem__, minimize=True, noisy=False)
    list(confirmer.begin(made[:1]))
    for child in made[1:]:
        list(confirmer.consider(child))
    return confirmer.state, min(firsts)


def row(noise: Noise, children: int, better: int, runs: int) -> list[str]:
    claimed, right, covered, costs, reported, luckiest = 0, 0, 0, [], [], []
    for rng in map(Random, range(runs)):
        truths = [SEED, *rng.sample([BETTER, SEED], children, counts=[better, children - better])]
        state, lucky = run(truths, noise, rng)
        low, high = state.summary(minimize=True)["interval"]
        claimed += state.best != state.seed
        right += truths[state.best] == BETTER
        covered += low <= truths[state.best] <= high
        costs.append(state.evaluations)
        reported.append(state.fitness)
        luckiest.append(lucky)
    shares = (f"{100 * count / runs:.1f} %" for count in (right, claimed - right, covered))
    return [*shares, f"{fmean(reported):.2f}", f"{fmean(luckiest):.2f}", f"{fmean(costs):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    rows = [
        [name, f"{better} of {children:,}", *row(noise, children, better, runs)]
        for name, noise in NOISES.items()
        for children, better in ((150, 0), (1500, 0), (150, 1), (150, 5), (150, 15))
    ]
    head = "Noise", "Children with the gain", "Found", "False claim", "Interval holds the truth"
    table([*head, "Reported best", "Best first score", "Extra evaluations"], rows)


if __name__ == "__main__":
    main()
