"""Filming an agent in a user's environment, from the frames that the environment renders."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ulmus.core.scripts import what_was_raised
from ulmus.llm_poet.agents import unpacked
from ulmus.llm_poet.films import Shot
from ulmus.llm_poet.gym.acting import acting
from ulmus.llm_poet.gym.episodes import rewards, seeded_globals
from ulmus.llm_poet.gym.learner import GymLearner

_FRAMES, _PIXELS = 150, 400  # the most in a film, and along a frame's longer side
_SHORTEST, _LONGEST, _LAST = 40, 250, 1000  # milliseconds for which a frame is shown


def shoot(learner: GymLearner, agent: bytes, text: str) -> Shot:
    """Film an episode that had no part in choosing the agent. A first playing gives its length."""
    try:
        episode = _Episode(learner, agent, text)
        if not (steps := episode.length()):
            return Shot()
        frames, pace = episode.frames(steps)
        times = [min(max(round(1000 * pace), _SHORTEST), _LONGEST)] * (len(frames) - 1) + [_LAST]
        film, still = io.BytesIO(), io.BytesIO()
        frames[0].save(
            film, "WEBP", save_all=True, append_images=frames[1:], duration=times, quality=60, method=0
        )
        frames[len(frames) // 2].save(still, "PNG")
    except Exception as error:
        return Shot(problem=what_was_raised(error, short=True))
    return Shot(film.getvalue(), still.getvalue())


@dataclass(frozen=True)
class _Episode:
    learner: GymLearner
    agent: bytes
    text: str

    @property
    def seed(self) -> int:
        return self.learner.fresh_seeds[0]

    def length(self) -> int:
        """The number of its moments, or 0 if the environment does not render."""
        with seeded_globals(self.seed), self.learner.environments.opened(self.text) as environment:
            if environment.render_mode != "rgb_array":
                return 0
            return len(list(rewards(environment, acting(unpacked(self.agent), environment), self.seed)))

    def frames(self, length: int) -> tuple[list[Image.Image], float]:
        """Evenly spaced frames and the last one, and the seconds from one to the next."""
        frames, stride = [], math.ceil(length / _FRAMES)
        with seeded_globals(self.seed), self.learner.environments.opened(self.text) as environment:
            for at, _ in enumerate(
                rewards(environment, acting(unpacked(self.agent), environment), self.seed)
            ):
                if at < length and (at % stride == 0 or at == length - 1):
                    frames.append(_image(environment.render()))
                    frames[-1].thumbnail((_PIXELS, _PIXELS))
            return frames, stride / (environment.metadata.get("render_fps") or 30)


def _image(frame: object) -> Image.Image:
    if (pixels := np.asarray(frame)).dtype.kind not in "iu":
        raise TypeError(f"render() gave {pixels.dtype}, and not whole numbers from 0 to 255")
    return Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
