"""Archives and rules as a user would write them."""

import math

import ulmus


def place(individual):
    return list(individual.measures.values())


class Rings(ulmus.Archive):
    """The best in each ring around the origin."""

    def __init__(self, width=0.5):
        self.width, self.rings = width, {}

    def add(self, individual):
        rival = self.rings.get(ring := math.hypot(*place(individual)) // self.width)
        if rival and rival.fitness >= individual.fitness:
            return [individual]
        self.rings[ring] = individual
        return [rival] if rival else []


class Latest(ulmus.Archive):
    """Blind to fitness. It refuses every third newcomer, and at every seventh it drops all that it has."""

    def __init__(self, size=4):
        self.size, self.members, self.offered = size, [], 0

    def add(self, individual):
        self.offered += 1
        everyone = [*self.members, individual]
        if self.offered % 7 == 0:
            self.members = []
        elif self.offered % 3:
            self.members = everyone[-self.size :]
        return [one for one in everyone if one not in self.members]

    def sample(self, rng):
        return rng.choice(self.members[-2:])

    def draw(self, axes):
        axes.plot([member.fitness for member in self.members])


class Ribs(ulmus.Archive):
    def __init__(self, bins=3, reach=(0, 1)):
        from ribs.archives import GridArchive  # here, since it takes seconds

        self.grid, self.members = GridArchive(solution_dim=1, dims=[bins, bins], ranges=[reach, reach]), {}

    def add(self, individual):
        was_occupied, rival = self.grid.retrieve_single(place(individual))
        if not self.grid.add_single([individual.id], individual.fitness, place(individual))["status"]:
            return [individual]
        self.members[individual.id] = individual
        return [self.members.pop(int(rival["solution"][0]))] if was_occupied else []


def tournament(elites, rng):
    return elites[min(rng.randrange(len(elites)) for _ in range(3))]
