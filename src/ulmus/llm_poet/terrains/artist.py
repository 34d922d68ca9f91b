"""Pictures of terrains, and of a robot on one."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ulmus.core.records import Individual
from ulmus.llm_poet.terrains.terrain import HARD, SOFT, Terrain
from ulmus.physics.voxels.world import SIZE, Voxel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ulmus.physics.voxels.lanes import Floats
    from ulmus.physics.voxels.mesh import Mesh

_SKY = "#f4f8fb"
_COLOURS = {
    Voxel.PINNED: "#5d6a70",
    Voxel.SOFT: "#a9d6b8",
    Voxel.RIGID: "#263238",
    Voxel.HORIZONTAL: "#f08a3c",
    Voxel.VERTICAL: "#58a6d6",
}
_FINE = 10  # units of an animation in a voxel
_STILL = 0.05 * SIZE  # a voxel that moves less is drawn at rest
_FRAME = 0.08  # seconds
_VIEW, _PIXELS = (30, 15), 20  # voxels in a frame of video, and pixels in each


class TerrainArtist:
    small_inches = 2.5, 0.5

    def draw(self, individual: Individual, axes: "Axes") -> None:
        from matplotlib.colors import ListedColormap

        cells = Terrain(individual.genome).cells
        colours = ListedColormap([_SKY, _COLOURS[Voxel.SOFT], _COLOURS[Voxel.PINNED]])
        shades = (2 * (cells == HARD) + (cells == SOFT)).T
        axes.imshow(shades, colours, origin="lower", vmin=0, vmax=2, interpolation="nearest")

    def svg(self, individual: Individual) -> str:
        rows = individual.genome.split()
        paths = {HARD: "", SOFT: ""}
        for y, row in enumerate(rows):
            for symbol, run in groupby(enumerate(row), lambda cell: cell[1]):
                if symbol in paths:
                    xs = [x for x, _ in run]
                    paths[symbol] += f"M{xs[0]} {y}h{len(xs)}v1H{xs[0]}z"
        fills = _COLOURS[Voxel.PINNED], _COLOURS[Voxel.SOFT]
        shapes = "".join(
            f'<path d="{path}" fill="{fill}"/>' for path, fill in zip(paths.values(), fills, strict=True)
        )
        return _document(f"0 0 {len(rows[0])} {len(rows)}", f'<g shape-rendering="crispEdges">{shapes}</g>')


def animation(mesh: "Mesh", frames: Sequence["Floats"]) -> str:
    """Animate the frames as an SVG that needs no script, and rests on the last one for a second."""
    poses = np.array([*frames, *[frames[-1]] * round(1 / _FRAME)])
    moves = (np.abs(poses - poses[0]).max(axis=(0, 2)) > _STILL)[mesh.quads].any(axis=1)
    points = np.rint(poses * (_FINE / SIZE, -_FINE / SIZE)).astype(int)
    clock = f'dur="{len(poses) * _FRAME:.2f}s" repeatCount="indefinite"'
    shapes = ""
    for moving in (False, True):
        for kind, colour in _COLOURS.items():
            if len(quads := mesh.quads[(mesh.kinds == kind) & (moves == moving)]):
                paths = [_outline(pose[quads]) for pose in points[: None if moving else 1]]
                motion = f'<animate attributeName="d" values="{";".join(paths)}" {clock}/>' * moving
                edge = f' stroke="{_COLOURS[Voxel.RIGID]}" stroke-width="0.6"' * (kind != Voxel.PINNED)
                shapes += f'<path d="{paths[0]}" fill="{colour}"{edge}>{motion}</path>'
    top = min(points[0, :, 1].min(), points[:, mesh.robot, 1].min()) - _FINE
    return _document(f"0 {top} {points[0, :, 0].max()} {points[0, :, 1].max() + _FINE - top}", shapes)


def snapshot(mesh: "Mesh", pose: "Floats") -> NDArray[np.uint8]:
    """Draw the scene around the robot as red, green and blue pixels."""
    width, height = (side * _PIXELS for side in _VIEW)
    points = (pose - pose[mesh.robot].mean(0)) * (_PIXELS / SIZE, -_PIXELS / SIZE) + (width / 2, height / 2)
    pen = ImageDraw.Draw(image := Image.new("RGB", (width, height), _SKY))
    for quad, kind in zip(points[mesh.quads], mesh.kinds, strict=True):
        if -width < quad[0, 0] < 2 * width:
            pen.polygon(quad.ravel().tolist(), _COLOURS[kind], _COLOURS[Voxel.RIGID])
    return np.array(image)


def _outline(quads: NDArray[np.int64]) -> str:
    return "".join("M{} {} {} {} {} {} {} {}z".format(*quad) for quad in quads.reshape(-1, 8).tolist())


def _document(box: str, shapes: str) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" style="background:{_SKY}">{shapes}</svg>'
