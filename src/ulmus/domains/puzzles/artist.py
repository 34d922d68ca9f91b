"""A solution or a pair: its code in the map, and at full size its answer and its embedding."""

import re
from typing import TYPE_CHECKING

import numpy as np

from ulmus.core.records import Individual
from ulmus.report.drawing import GREEN, RED, TextArtist, bare, write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PuzzleArtist(TextArtist):
    inches, is_code = (5.0, 2.2), True

    def words(self, individual: Individual) -> str:
        lines = (line for line in individual.genome.split("\n") if line.strip() and '"""' not in line)
        brief = re.sub(r"^(def \w+)\(.*\):$", r"\1:", "\n".join(lines), flags=re.MULTILINE)
        return brief.replace("    ", " ")

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        data = individual.data
        verdict = "solves the puzzle" if data["solved"] else "does not solve the puzzle"
        if data.get("attempts"):
            verdict += f"; the model failed {data['failures']:d} of {data['attempts']:d} tries"
        figure.text(
            0.03, 0.88, f"Its answer {verdict}", color=GREEN if data["solved"] else RED, weight="bold"
        )
        write(data["answer"], bare(figure.add_axes((0.03, 0.46, 0.94, 0.36))), code=True, largest=11)
        figure.text(0.03, 0.35, f"Its embedding, of {len(individual.embedding)} components", color="#5b6b72")
        axes = bare(figure.add_axes((0.03, 0.06, 0.94, 0.25)))
        axes.imshow(np.array([individual.embedding or (0,)]), "viridis", aspect="auto", interpolation="none")
