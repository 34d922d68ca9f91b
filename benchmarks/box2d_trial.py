"""The Sodarace trial on Box2D: the simulator's oracle in the tests and its baseline in the benchmark."""

import math

import Box2D
import numpy as np
from numpy.typing import NDArray

from ulmus.physics.terrain import Terrain
from ulmus.physics.walker import Walker

RADIUS = 1.948052


def trial(walker: Walker, terrain: Terrain) -> NDArray[np.float64]:
    """Joint positions before and after the 30 seconds in which the muscles run."""
    world = Box2D.b2World(gravity=(0, -25))
    ground = world.CreateStaticBody()
    for line in terrain.around(0.0, walker.width):
        corners = [tuple(corner) for corner in line.tolist()]
        if corners:
            ground.CreateFixture(shape=Box2D.b2ChainShape(vertices_chain=corners), friction=0.4472)
    disc = Box2D.b2FixtureDef(
        shape=Box2D.b2CircleShape(radius=RADIUS), density=25, friction=0.4472, restitution=0.1, groupIndex=-1
    )
    bodies = [
        world.CreateDynamicBody(
            position=position, fixtures=disc, fixedRotation=True, linearDamping=1.1, allowSleep=False
        )
        for position in (walker.joints - walker.joints.min(axis=0) + (0, RADIUS)).tolist()
    ]
    muscles = []
    for (a, b), amplitude, phase in zip(walker.links, walker.amplitudes, walker.phases, strict=True):
        ends = {"anchorA": bodies[a].position, "anchorB": bodies[b].position}
        link = world.CreateDistanceJoint(
            bodyA=bodies[a], bodyB=bodies[b], frequencyHz=3, dampingRatio=0.3, **ends
        )
        if amplitude:
            stroke = math.copysign(min(abs(amplitude), link.length / 2), amplitude)
            muscles.append((link, link.length, stroke, 2 * math.pi * float(phase)))

    for _ in range(180):
        world.Step(1 / 60, 10, 10)
    start = [tuple(body.position) for body in bodies]
    for step in range(1800):
        for link, length, stroke, phase in muscles:
            link.length = length + stroke * math.cos(step / 20 + phase)
        world.Step(1 / 60, 10, 10)
    return np.array([start, [tuple(body.position) for body in bodies]])
