"""Pictures as arrays of (row, column, colour), from 0 to 255."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.records import Individual
from ulmus.report.drawing import StaticArtist

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture = NDArray[np.float64]

_MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")


def disc(size: int) -> Picture:
    """The paper's target: at 32 pixels, yellow up to 10 from (16, 16)."""
    inside = np.hypot(*(np.indices((size, size)) - size // 2)) <= radius(size)
    return np.asarray(inside[..., None] * (255.0, 255.0, 0.0))


def radius(size: int) -> int:
    return round(size * 10 / 32)


def read_picture(path: Path, size: int) -> Picture:
    """Upright, on black where it is transparent, and squeezed into the square."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise ValueError(f"it has more than {_MAX_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # converting would clip these
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            small = np.asarray(upright.convert("RGBA").resize((size, size), Image.Resampling.BOX), np.float64)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(
            f"Cannot read the picture {path}: {reason}. Give a file in one of: {', '.join(_FORMATS)}."
        ) from None
    return np.round(small[..., :3] * small[..., 3:] / 255)


def checked(value: object, size: int) -> Picture:
    """What a program returned, clipped to the range of a colour."""
    try:
        picture = np.asarray(value)
    except ValueError:
        raise CandidateError("draw() returned lists of uneven length") from None
    if picture.shape != (size, size, 3) or picture.dtype.kind not in "biuf":
        raise CandidateError(
            f"draw() returned {picture.dtype} of shape {picture.shape}, not {(size, size, 3)}"
        )
    if not np.isfinite(picture).all():
        raise CandidateError("the picture holds numbers that are not finite")
    return picture.astype(np.float64).clip(0, 255)


def distance(one: Picture, other: Picture) -> float:
    return float(np.sqrt(np.square(one - other).sum()))


def packed(picture: Picture) -> str:
    Image.fromarray(picture.round().astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


class PictureArtist(StaticArtist):
    def draw(self, individual: Individual, axes: "Axes") -> None:
        image = Image.open(io.BytesIO(base64.b64decode(individual.data["png"])), formats=["PNG"])
        axes.imshow(np.asarray(image), interpolation="none")
