"""From the plain data that a program returns to a walker, or to the reason why it is none."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ulmus.core.errors import CandidateError
from ulmus.physics.walker import AMPLITUDE_SCALE, SCALE, Walker

MAX_JOINTS = 64
MAX_MUSCLES = 320
MAX_COORDINATE = 1000
MAX_AMPLITUDE = 10
MAX_LINKS_ON_A_JOINT = 10
MIN_JOINT_DISTANCE = 0.013636

_Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE, allow_inf_nan=False)]
_Amplitude = Annotated[float, Field(ge=-MAX_AMPLITUDE, le=MAX_AMPLITUDE, allow_inf_nan=False)]
_Phase = Annotated[float, Field(allow_inf_nan=False)]
_FIELDS = {"joints": ("x", "y"), "muscles": ("first joint", "second joint", "amplitude", "phase")}


class Body(BaseModel):
    """A valid walker, in its program's units."""

    joints: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=2, max_length=MAX_JOINTS)
    muscles: list[tuple[int, int, _Amplitude, _Phase]] = Field(max_length=MAX_MUSCLES)

    def neighbours(self) -> list[list[int]]:
        """For each joint, the joint at the far end of each of its links."""
        linked: list[list[int]] = [[] for _ in self.joints]
        for a, b, _, _ in self.muscles:
            linked[a].append(b)
            linked[b].append(a)
        return linked

    def walker(self) -> Walker:
        muscles = np.array(self.muscles)
        return Walker(
            joints=np.array(self.joints) * SCALE,
            links=muscles[:, :2].astype(np.int64),
            amplitudes=muscles[:, 2] * AMPLITUDE_SCALE,
            phases=muscles[:, 3] % 1,
        )


def read_body(data: object) -> Body:
    """Raises `CandidateError` unless the data is a valid walker."""
    try:
        body = Body.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        match first["loc"]:
            case (str(kind), int(index), int(column)):
                where = f"{kind[:-1]} {index}, {_FIELDS[kind][column]}"
            case (str(kind), *_):
                where = kind
            case _:
                raise CandidateError("make_walker() must return wc.get_walker()") from None
        raise CandidateError(f"{where}: {first['msg']}") from None

    if not all(0 <= end < len(body.joints) for muscle in body.muscles for end in muscle[:2]):
        raise CandidateError("a muscle ends on a joint that does not exist")
    body.muscles = [muscle for muscle in body.muscles if muscle[0] != muscle[1]]

    joints = np.array(body.joints)
    gaps = np.linalg.norm(joints[:, None] - joints, axis=2) + np.eye(len(joints))
    if gaps.min() < MIN_JOINT_DISTANCE:
        raise CandidateError("two joints are in the same place")

    neighbours = body.neighbours()
    if max(map(len, neighbours)) > MAX_LINKS_ON_A_JOINT:
        raise CandidateError(f"a joint has more than {MAX_LINKS_ON_A_JOINT} muscles")

    reached = [0]
    for joint in reached:
        reached.extend(set(neighbours[joint]).difference(reached))
    if len(reached) < len(joints):
        raise CandidateError("the joints do not form one connected body")
    return body
