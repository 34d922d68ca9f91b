"""A prompt: its words, and at full size its score on each example."""

from typing import TYPE_CHECKING

from ulmus.core.records import Individual
from ulmus.report.drawing import GREEN, TextArtist, bare, write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PromptArtist(TextArtist):
    inches = 5.0, 2.6

    def words(self, individual: Individual) -> str:
        return " ".join(" / ".join(individual.files.values()).split())

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        write(
            "\n".join(individual.files.values()), bare(figure.add_axes((0.03, 0.6, 0.94, 0.35))), largest=11
        )
        axes = figure.add_axes((0.1, 0.06, 0.87, 0.42))
        count = len(individual.cases)
        axes.vlines(range(count), 0, individual.cases, color=GREEN, linewidth=min(12, 240 / max(1, count)))
        axes.set(xticks=[], facecolor="white", xlim=(-1, count))
        axes.set_title(f"Its score on each of the {count} examples", loc="left", size=9)
        axes.spines[["top", "right"]].set_visible(False)
