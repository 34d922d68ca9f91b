"""Discs that do not turn, joined by soft springs, on a polyline: Box2D's method for just that case.

Each step applies gravity, solves springs and contacts by warm-started sequential impulses (Catto 2005),
moves the discs, and takes them out of the ground. All discs weigh the same, so impulses are kept as
changes of velocity and the mass drops out.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import needs_extra

with needs_extra("the Sodarace simulator", "simulators"):
    from numba import njit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Without the runtime, these count no references to the arrays that they are given.
_NO_RUNTIME: dict[str, Any] = {"_nrt": False}
_F = TypeVar("_F", bound=Callable[..., object])


def _inlined(function: _F) -> _F:
    return cast(
        _F, njit(function, forceinline=True, error_model="numpy", fastmath={"contract"}, **_NO_RUNTIME)
    )


# The world, as in OpenELM.
STEP = 1 / 60
GRAVITY = 25.0
RADIUS = 1.948052
DAMPING = 1.1
FRICTION = 0.4472
RESTITUTION = 0.1
SPRING_HERTZ = 3.0
SPRING_DAMPING = 0.3
MUSCLE_RATE = 3.0  # radians a second

# Box2D's tolerances.
_SLOP = 0.005
_REACH = RADIUS + 2 * _SLOP  # an edge has a skin
_TOP_SPEED = 2.0 / STEP
_BOUNCE_SPEED = 1.0
_MAX_CORRECTION = 0.2

# Soft springs and a warm start converge in fewer sweeps than the 10 that Box2D is given.
_SWEEPS = 4
_POSITION_SWEEPS = 10
_SIGHT = 8.0  # segments farther to one side than this are not looked at

_OMEGA = 2 * math.pi * SPRING_HERTZ
_SOFTNESS = 2 / (STEP * _OMEGA * (2 * SPRING_DAMPING + STEP * _OMEGA))
_PULL = _OMEGA / (2 * SPRING_DAMPING + STEP * _OMEGA)  # closing speed for each unit of stretch
_SHARE = 1 / (2 + _SOFTNESS)
_COS, _SIN = math.cos(MUSCLE_RATE * STEP), math.sin(MUSCLE_RATE * STEP)

# Columns of the tables of discs, springs and contacts.
_X, _Y, _VX, _VY = range(4)
_UX, _UY, _BIAS, _TENSION = range(4)
_NX, _NY, _OFFSET, _BOUNCE, _PUSH, _RUB = range(6)


@_inlined
def _nearest(line: Floats, at: int, side: float, x: float, y: float) -> tuple[int, float, float, float]:
    """The segment under the point, and the normal and distance to the line. `side` is -1 for a ceiling."""
    last = len(line) - 2
    if last == 0 and line[0, 1] == line[1, 1]:  # level from end to end
        return 0, 0.0, side, side * (y - line[0, 1])
    while at > 0 and x < line[at, 0]:
        at -= 1
    while at < last and x > line[at + 1, 0]:
        at += 1
    best, nx, ny = math.inf, 0.0, side
    for k in range(max(at - 1, 0), min(at + 1, last) + 1):
        if not line[k, 0] - _SIGHT < x < line[k + 1, 0] + _SIGHT:
            continue
        ex, ey = line[k + 1, 0] - line[k, 0], line[k + 1, 1] - line[k, 1]
        dx, dy = x - line[k, 0], y - line[k, 1]
        along = min(max((dx * ex + dy * ey) / (ex * ex + ey * ey), 0.0), 1.0)
        dx, dy = dx - along * ex, dy - along * ey
        squared = dx * dx + dy * dy
        if 0.0 < squared < best:
            best, nx, ny = squared, dx, dy
    gap = math.sqrt(best)
    return at, nx / gap, ny / gap, gap


@_inlined
def _kick(discs: Floats, i: int, nx: float, ny: float, push: float, rub: float) -> None:
    discs[i, _VX] += push * nx + rub * ny
    discs[i, _VY] += push * ny - rub * nx


@_inlined
def _solve_contact(discs: Floats, i: int, contacts: Floats, c: int) -> None:
    nx, ny = contacts[c, _NX], contacts[c, _NY]
    sliding = discs[i, _VX] * ny - discs[i, _VY] * nx
    leaving = discs[i, _VX] * nx + discs[i, _VY] * ny
    grip = FRICTION * contacts[c, _PUSH]
    rub = min(max(contacts[c, _RUB] - sliding, -grip), grip)
    push = max(contacts[c, _PUSH] - leaving + contacts[c, _BOUNCE], 0.0)
    _kick(discs, i, nx, ny, push - contacts[c, _PUSH], rub - contacts[c, _RUB])
    contacts[c, _PUSH], contacts[c, _RUB] = push, rub


@_inlined
def _pull(discs: Floats, a: int, b: int, x: float, y: float) -> None:
    discs[a, _VX] -= x
    discs[a, _VY] -= y
    discs[b, _VX] += x
    discs[b, _VY] += y


@_inlined
def _land(discs: Floats, i: int, nx: float, ny: float, start: float, end: float) -> None:
    """Replay the step of a disc that sank into a surface: stop it at the impact, and go on from there.

    `start` and `end` are its distances from the surface before and after the step.
    """
    contact = _REACH - 3 * _SLOP
    rest = STEP if start <= contact else STEP * (contact - end) / (start - end)
    depth = _REACH - _SLOP - min(start, contact)
    lift = depth * (1 - 0.25**2)  # two sweeps that each take out three quarters
    discs[i, _X] += lift * nx - rest * discs[i, _VX]
    discs[i, _Y] += lift * ny - rest * discs[i, _VY]
    closing = max(0.0, -(discs[i, _VX] * nx + discs[i, _VY] * ny))
    push = closing * (1 + RESTITUTION) if closing > _BOUNCE_SPEED else closing
    sliding = discs[i, _VX] * ny - discs[i, _VY] * nx
    _kick(discs, i, nx, ny, push, min(max(-sliding, -FRICTION * push), FRICTION * push))
    discs[i, _X] += rest * discs[i, _VX]
    discs[i, _Y] += rest * discs[i, _VY]


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def simulate(
    pose: Floats,
    links: Ints,
    lengths: Floats,
    strokes: Floats,
    phases: Floats,
    floor: Floats,
    ceiling: Floats,
    settle: int,
    every: int,
    frames: int,
) -> Floats:
    """Positions after `settle` passive steps, and then after each `every` steps with the muscles running."""
    n, m = len(pose), len(links)
    ends = links.astype(np.uint32)  # unsigned indices need no test for a negative value
    discs = np.zeros((n, 4))
    discs[:, :2] = pose
    springs = np.zeros((m, 4))
    swing_cos, swing_sin = strokes * np.cos(phases), strokes * np.sin(phases)
    # Contact c is between disc c % n and the floor, or the ceiling if c >= n.
    contacts = np.zeros((2 * n if len(ceiling) else n, 6))
    segments = np.zeros(len(contacts), np.int64)
    clearance = np.zeros(2 * n)  # how far the disc can move before a surface is worth looking for
    touching = np.zeros(len(contacts), np.uint32)
    near = np.zeros(len(contacts), np.uint32)
    gaps = np.zeros(len(contacts))
    poses = np.empty((frames + 1, n, 2))
    frame = 0
    cos = sin = 0.0  # of the muscles' angle

    for step in range(settle + every * frames):
        for i in range(n):
            discs[i, _VX] *= 1 - STEP * DAMPING
            discs[i, _VY] = (discs[i, _VY] - STEP * GRAVITY) * (1 - STEP * DAMPING)

        touches = nears = 0
        for c in range(len(contacts)):
            if clearance[c] > 0.0:
                continue
            i = c if c < n else c - n
            x, y = discs[i, _X], discs[i, _Y]
            if c < n:
                segments[c], nx, ny, gap = _nearest(floor, segments[c], 1.0, x, y)
            else:
                segments[c], nx, ny, gap = _nearest(ceiling, segments[c], -1.0, x, y)
            clearance[c] = min(gap, _SIGHT) - _REACH - _TOP_SPEED * STEP
            contacts[c, _NX], contacts[c, _NY], contacts[c, _OFFSET] = nx, ny, x * nx + y * ny - gap
            near[nears], gaps[c] = c, gap
            nears += 1
            if gap > _REACH:
                contacts[c, _PUSH] = contacts[c, _RUB] = 0.0
                continue
            touching[touches] = c
            touches += 1
            closing = -(discs[i, _VX] * nx + discs[i, _VY] * ny)
            contacts[c, _BOUNCE] = RESTITUTION * closing if closing > _BOUNCE_SPEED else 0.0
            _kick(discs, i, nx, ny, contacts[c, _PUSH], contacts[c, _RUB])

        # Until the muscles start, both are zero and stay so.
        cos, sin = (1.0, 0.0) if step == settle else (cos * _COS - sin * _SIN, sin * _COS + cos * _SIN)
        for k in range(m):
            a, b = ends[k, 0], ends[k, 1]
            dx, dy = discs[b, _X] - discs[a, _X], discs[b, _Y] - discs[a, _Y]
            length = math.sqrt(dx * dx + dy * dy)
            scale = 1 / length if length > _SLOP else 0.0
            ux, uy = dx * scale, dy * scale
            springs[k, _UX], springs[k, _UY] = ux, uy
            springs[k, _BIAS] = _PULL * (length - lengths[k] - swing_cos[k] * cos + swing_sin[k] * sin)
            _pull(discs, a, b, springs[k, _TENSION] * ux, springs[k, _TENSION] * uy)

        for _ in range(_SWEEPS):
            for k in range(m):
                a, b = ends[k, 0], ends[k, 1]
                ux, uy = springs[k, _UX], springs[k, _UY]
                parting = ux * (discs[b, _VX] - discs[a, _VX]) + uy * (discs[b, _VY] - discs[a, _VY])
                change = -_SHARE * (parting + (springs[k, _BIAS] + _SOFTNESS * springs[k, _TENSION]))
                springs[k, _TENSION] += change
                _pull(discs, a, b, change * ux, change * uy)
            for t in range(touches):
                c = touching[t]
                _solve_contact(discs, c if c < n else c - n, contacts, c)

        for i in range(n):
            speed = abs(discs[i, _VX]) + abs(discs[i, _VY])  # never less than the true speed
            if speed > _TOP_SPEED:
                brake = min(1.0, _TOP_SPEED / math.hypot(discs[i, _VX], discs[i, _VY]))
                discs[i, _VX] *= brake
                discs[i, _VY] *= brake
            discs[i, _X] += STEP * discs[i, _VX]
            discs[i, _Y] += STEP * discs[i, _VY]
            clearance[i] -= STEP * speed
            clearance[n + i] -= STEP * speed

        for _ in range(_POSITION_SWEEPS):
            deepest = 0.0
            for t in range(touches):
                c = touching[t]
                i, nx, ny = c if c < n else c - n, contacts[c, _NX], contacts[c, _NY]
                depth = _REACH - (discs[i, _X] * nx + discs[i, _Y] * ny - contacts[c, _OFFSET])
                deepest = max(deepest, depth)
                lift = min(max(0.2 * (depth - _SLOP), 0.0), _MAX_CORRECTION)
                discs[i, _X] += lift * nx
                discs[i, _Y] += lift * ny
            if deepest <= 3 * _SLOP:
                break

        for t in range(nears):
            c = near[t]
            i, nx, ny = c if c < n else c - n, contacts[c, _NX], contacts[c, _NY]
            gap = discs[i, _X] * nx + discs[i, _Y] * ny - contacts[c, _OFFSET]
            if gap < _REACH - 3 * _SLOP:
                _land(discs, i, nx, ny, gaps[c], gap)

        if step + 1 == settle + frame * every:
            poses[frame] = discs[:, :2]
            frame += 1
    return poses
