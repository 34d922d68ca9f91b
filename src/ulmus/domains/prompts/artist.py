"""A prompt: its words in the map, and at full size its score on each example."""

from typing import TYPE_CHECKING

from ulmus.core.records import Individual
from ulmus.report.drawing import GREEN, Still, write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class PromptArtist(Still):
    inches = 5.0, 2.0

    def draw(self, individual: Individual, axes: "Axes") -> None:
        write(" ".join(" / ".join(individual.files.values()).split()), axes, largest=6)

    def portray(self, individual: Individual, figure: "Figure") -> None:
        axes = figure.add_axes((0.1, 0.1, 0.87, 0.72))
        edges = [number - 0.5 for number in range(len(individual.cases) + 1)]
        axes.stairs(individual.cases, edges, fill=True, color=GREEN)
        axes.set(xticks=[], facecolor="white", xlim=(edges[0], edges[-1]))
        axes.set_title(f"Its score on each of the {len(individual.cases)} examples", loc="left", size=9)
        axes.spines[["top", "right"]].set_visible(False)
