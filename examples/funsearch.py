"""FunSearch's islands and prompt (Romera-Paredes et al. 2024): python examples/funsearch.py [MODEL]"""

import math
import sys
from random import Random

import ulmus

SEED, PRIMES = "def guess(n):\n    return n / 2\n", {10: 4, 100: 25, 1000: 168, 10_000: 1229}


def score(program):  # programs with the same cases, their signature, form a cluster
    cases = [-abs(round(program.call("guess", n)) / count - 1) for n, count in PRIMES.items()]
    return ulmus.Score(sum(cases) / len(cases), cases=cases)


class Islands(ulmus.Archive):
    def __init__(self, count=4, reset_every=50):
        self.islands, self.reset_every, self.added = [{} for _ in range(count)], reset_every, 0

    def add(self, new):
        rng, leaving, self.added = Random(new.id), {new.id: new}, self.added + 1
        homes = [island for island in self.islands if island.keys() >= set(new.parents)]
        for island in [rng.choice(homes)] if new.parents and homes else homes:  # a seed joins them all
            island[new.id] = new
        if self.added % self.reset_every == 0:  # the worse half start again, each from a survivor's best
            self.islands.sort(key=lambda island: max(one.fitness for one in island.values()))
            for n in range(half := len(self.islands) // 2):
                best = max(rng.choice(self.islands[half:]).values(), key=lambda one: one.fitness)
                leaving, self.islands[n] = leaving | self.islands[n], {best.id: best}
        return [one for one in leaving.values() if all(one.id not in island for island in self.islands)]

    def sample(self, rng):
        def boltzmann(items, energy):
            lowest = min(map(energy, items))
            return rng.choices(items, [math.exp(lowest - energy(item)) for item in items])[0]

        island, clusters = rng.choice(self.islands), {}
        for one in island.values():
            clusters.setdefault(one.cases, []).append(one)
        heat = 0.1 * (1 - len(island) % 30_000 / 30_000)  # it falls as the island fills
        two = [boltzmann([*clusters.values()], lambda cluster: -cluster[0].fitness / heat) for _ in range(2)]
        return [boltzmann(cluster, lambda one: len(one.genome) / 100) for cluster in two]  # short ones


def best_shot(parents, brief, rng):
    versions = sorted({one.id: one for one in parents}.values(), key=lambda one: one.fitness)
    shown = "".join(one.genome.replace("guess", f"guess_v{n}") + "\n" for n, one in enumerate(versions))
    name = f"guess_v{len(versions)}"
    prompt = f"# Ever closer estimates of how many primes lie below n.\n\n{shown}def {name}(n):"
    reply = yield ulmus.Request(prompt, stop=(r"\n\S",), max_tokens=100)
    return f"def guess(n):{reply.text.rstrip()}\n".replace(name, "guess")


if __name__ == "__main__":
    method = {"archive": Islands(), "operator": ulmus.Operator(best_shot, parents=2), "initial": 0}
    limits = {"budget": 200, "window": 8, "timeout": 2}  # a small model writes many endless loops
    result = ulmus.evolve(score, [SEED], model=sys.argv[1:] or None, **method, **limits)
    print(result.best.genome)
