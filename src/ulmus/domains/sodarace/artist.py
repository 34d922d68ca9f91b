"""Pictures of walkers: a still for the map, and an animation of the trial."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ulmus.core.records import Individual
from ulmus.domains.sodarace.body import read_body
from ulmus.physics.terrain import Terrain
from ulmus.report.drawing import INK, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BONE, _MUSCLE = INK, RED
_FRAMES = 150
_CLOCK = 'dur="15s" repeatCount="indefinite"'  # the 30 s trial, at double speed
_ASPECT = 1.6


@dataclass(frozen=True)
class WalkerArtist:
    terrain: Terrain
    small_inches = 0.5, 0.5

    def draw(self, individual: Individual, axes: "Axes") -> None:
        walker = read_body(individual.data).walker()
        for colour, chosen in ((_BONE, walker.amplitudes == 0), (_MUSCLE, walker.amplitudes != 0)):
            ends = np.pad(
                walker.joints[walker.links[chosen]], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan
            )
            axes.plot(*ends.reshape(-1, 2).T, color=colour, linewidth=0.8)  # the pen lifts at each NaN
        axes.plot(*walker.joints.T, "o", color=_BONE, markersize=1.6)
        axes.set_aspect("equal", adjustable="datalim")

    def svg(self, individual: Individual) -> str:
        """The trial as an SVG that needs no script. The view follows the walker past distance marks."""
        from ulmus.physics.sodarace import trial
        from ulmus.physics.solver import RADIUS

        walker = read_body(individual.data).walker()
        poses = trial(walker, self.terrain, _FRAMES) * (1, -1)  # y points down in SVG
        low, high = poses.min(axis=1), poses.max(axis=1)
        size = (high - low).max(axis=0)
        height = max(size[1] * 1.5, size[0] * 1.3 / _ASPECT, 110.0)
        width, pen = height * _ASPECT, height / 130

        # The view drifts evenly, so that the ground does not shake with each stride.
        time = np.linspace(-1, 1, len(poses))
        centre = np.polyval(np.polyfit(time, (low[:, 0] + high[:, 0]) / 2, 5), time)
        feet = np.polyval(np.polyfit(time, high[:, 1], 1), time)
        view = ";".join(f"{-x:.1f} {-y:.1f}" for x, y in zip(centre, feet, strict=True))

        floor, ceiling = (line * (1, -1) for line in self.terrain.around(0.0, walker.width))
        rock = "".join(
            f'<path d="{_path(line)}V{depth}H{line[0, 0]:.0f}z" fill="#d9d2c0"/>'
            for line, depth in ((floor, 30_000), (ceiling, -30_000))
            if len(line)
        )
        start, gap = poses[0, :, 0].mean(), 50 * max(1, round(width / 300))
        marks = ""
        for k in range(
            int((centre.min() - width - start) // gap), int((centre.max() + width - start) // gap)
        ):
            x = start + k * gap
            y = np.interp(x, *floor.T)
            marks += (
                f'<path d="M{x:.1f} {y:.1f}v{4 * pen:.1f}" stroke="#6b6454" stroke-width="{pen / 2:.2f}"/>'
                f'<text x="{x:.1f}" y="{y + 11 * pen:.1f}">{abs(k * gap)}</text>'
            )

        dots = np.arange(len(walker.joints)).repeat(2).reshape(-1, 2)  # a line of no length, with round ends
        body = "".join(
            _moving_lines(poses, links, colour, thickness)
            for links, colour, thickness in (
                (walker.links[walker.amplitudes == 0], _BONE, pen),
                (walker.links[walker.amplitudes != 0], _MUSCLE, pen),
                (dots, _BONE, max(2 * RADIUS, 3 * pen)),
            )
            if len(links)
        )
        box = f"{-width / 2:.1f} {-height * 0.85:.1f} {width:.1f} {height:.1f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" style="background:#f4f8fb">'
            f'<g font-family="sans-serif" font-size="{6 * pen:.1f}" text-anchor="middle" fill="#6b6454">'
            f'<animateTransform attributeName="transform" type="translate" values="{view}" {_CLOCK}/>'
            f"{rock}{marks}{body}</g></svg>"
        )


def _path(points: NDArray[np.float64]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points)


def _moving_lines(poses: NDArray[np.float64], links: NDArray[np.int64], colour: str, thickness: float) -> str:
    frames = ["".join(_path(pose[link]) for link in links) for pose in poses]
    return (
        f'<path d="{frames[0]}" fill="none" stroke="{colour}" stroke-width="{thickness:.2f}" '
        f'stroke-linecap="round"><animate attributeName="d" values="{";".join(frames)}" {_CLOCK}/></path>'
    )
