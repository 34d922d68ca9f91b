"""A plan, with its rooms named."""

from typing import TYPE_CHECKING

from ulmus.core.errors import needs_extra
from ulmus.core.records import Individual
from ulmus.domains.floorplans.plan import read_plan
from ulmus.report.drawing import INK, StaticArtist, bare, write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FILLS = {
    "living_room": "#f7d9a8",
    "kitchen": "#f3b5a4",
    "bedroom": "#c3e2c0",
    "bathroom": "#b5d6ee",
    "corridor": "#e6e3dc",
}


class PlanArtist(StaticArtist):
    inches, small_inches = (5.0, 4.2), (0.8, 0.8)

    def draw(self, individual: Individual, axes: "Axes") -> None:
        for room in read_plan(individual.genome).rooms:
            xs, ys = zip(*room.corners, strict=True)
            axes.fill(xs, ys, facecolor=_FILLS.get(room.kind, "#dccbea"), edgecolor=INK, linewidth=0.7)
        axes.set_aspect("equal")
        axes.margins(0.01)
        axes.invert_yaxis()  # north is up in Architext, whose y counts down

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        with needs_extra("a picture of a floor plan", "floorplans"):
            from shapely import Polygon
            from shapely.ops import polylabel

        plan = read_plan(individual.genome)
        write(plan.description, bare(figure.add_axes((0.03, 0.89, 0.94, 0.08))), largest=9)
        self.draw(individual, axes := bare(figure.add_axes((0.03, 0.03, 0.94, 0.85))))
        axes.apply_aspect()
        for name, room in zip(plan.names(), plan.rooms, strict=True):
            outline = Polygon(room.corners)
            middle = (
                outline.centroid
                if outline.equals(outline.envelope)
                else polylabel(outline, outline.length / 200)
            )
            left, bottom, right, top = outline.bounds
            inches = (
                axes.transData.transform((right, top)) - axes.transData.transform((left, bottom))
            ) / figure.dpi
            upright = abs(inches[0]) < min(0.065 * len(name), abs(inches[1]))
            size = min(8.0, max(4.0, 110 * abs(inches[int(upright)]) / len(name)))
            label = name.replace("_", " ")
            axes.text(middle.x, middle.y, label, size=size, rotation=90 * upright, ha="center", va="center")
