"""The base classes of artists, which draw individuals, and the functions that they share."""

import base64
import contextlib
import io
import math
import textwrap
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ulmus.core.errors import printable
from ulmus.core.records import Individual
from ulmus.core.task import Artist

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from PIL.Image import Image

GREEN, RED, INK = "#1f7a5a", "#d1402f", "#263238"
MAX_PNG_BYTES, _MAX_PIXELS = 2_000_000, 4_000_000  # of a picture in the log

_LETTER, _LEADING = 0.58, 1.25  # a letter's width and a line's height, in units of the font's size
_SIZES = (13.0, 11.0, 9.0, 7.5, 6.0, 5.0, 4.2)  # points
_PAPER = "#f4f8fb"
_EXCERPT = 500  # characters
_SMALL = 240  # pixels along each side of a square thumbnail
_BROKEN_BELOW = 8  # a text of several lines shrinks this far before its lines are broken


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Set Matplotlib's style, so that evolved text stays text, whatever its dollar signs and alphabet."""
    import matplotlib

    style = {"text.parse_math": False, "font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "ulmus"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


class StaticArtist(ABC):
    """An artist whose large picture does not move."""

    inches = 5.0, 3.2

    @abstractmethod
    def draw(self, individual: Individual, axes: "Axes") -> None: ...

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        self.draw(individual, bare(figure.add_axes((0.03, 0.03, 0.94, 0.94))))

    def svg(self, individual: Individual) -> str:
        from matplotlib.figure import Figure

        with styled():
            self.draw_large(individual, figure := Figure(self.inches, facecolor=_PAPER))
            figure.savefig(document := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
        return document.getvalue()


class TextArtist(StaticArtist):
    """An artist whose small picture is a text, which a browser or a notebook can set for itself."""

    is_code = False

    def words(self, individual: Individual) -> str:
        return individual.genome

    def draw(self, individual: Individual, axes: "Axes") -> None:
        write(self.words(individual), axes, code=self.is_code, largest=6)


class LoggedArtist:
    """An artist that shows the pictures which the user's `draw` left in the log.

    `read` gives the bytes for an individual's id. They are not trusted: a damaged picture is a missing one.
    """

    def __init__(self, read: Callable[[int], bytes | None]) -> None:
        self._read = read

    def image(self, individual: Individual) -> "Image | None":
        return decoded(self._read(individual.id) or b"")

    def thumbnail(self, individual: Individual) -> bytes | None:
        return _encoded(image) if (image := self._small(individual)) else None

    def draw(self, individual: Individual, axes: "Axes") -> None:
        if image := self._small(individual):
            axes.imshow(image)

    def svg(self, individual: Individual) -> str:
        image = self.image(individual)
        width, height = image.size if image else (1, 1)
        content = (
            f'<image width="100%" height="100%" href="{uri("image/png", _encoded(image))}"/>' if image else ""
        )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
            f'height="{height}"><rect width="100%" height="100%" fill="{_PAPER}"/>{content}</svg>'
        )

    def _small(self, individual: Individual) -> "Image | None":
        if image := self.image(individual):
            image.thumbnail((_SMALL, _SMALL))
        return image


def decoded(png: bytes) -> "Image | None":
    """The image, unless the bytes are no PNG, are damaged or are too large."""
    from PIL.PngImagePlugin import PngImageFile

    with contextlib.suppress(Exception):  # Pillow raises many kinds for damaged files
        if (
            len(png) <= MAX_PNG_BYTES
            and math.prod((image := PngImageFile(io.BytesIO(png))).size) <= _MAX_PIXELS
        ):
            return image.convert("RGBA")
    return None


def _encoded(image: "Image") -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def uri(kind: str, content: bytes) -> str:
    """An address that holds the content itself."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def has_picture(artist: Artist | None, individual: Individual) -> bool:
    """Whether the artist has something to show for this individual."""
    if isinstance(artist, LoggedArtist):
        return artist.image(individual) is not None
    return artist is not None and individual.ok


def excerpt(artist: Artist | None, individual: Individual) -> str | None:
    """The text that stands for an individual in the map, if its artist shows texts."""
    return artist.words(individual).strip()[:_EXCERPT] if isinstance(artist, TextArtist) else None


def thumbnail(artist: Artist, individual: Individual) -> bytes:
    """A small PNG of an individual, as the map shows it."""
    from matplotlib.figure import Figure

    with styled():
        inches = getattr(artist, "small_inches", (1.2, 1.2))  # which sets the weight of lines and letters
        figure = Figure(inches, dpi=_SMALL / math.sqrt(math.prod(inches)))
        artist.draw(individual, bare(figure.add_axes((0.02, 0.02, 0.96, 0.96))))
        figure.savefig(
            picture := io.BytesIO(), format="png", transparent=True, pil_kwargs={"compress_level": 1}
        )
    return picture.getvalue()


def bare(axes: "Axes") -> "Axes":
    """Hide the frame and the ticks of an axes, and give it back."""
    axes.set_axis_off()
    axes.set_in_layout(False)
    return axes


def write(text: str, axes: "Axes", *, code: bool = False, largest: float = _SIZES[0]) -> None:
    """Draw a text at the largest size at which it fits. What does not fit at the smallest is cut."""
    axes.apply_aspect(axes.get_position())  # which places an inset
    across, up = (length * 72 / axes.figure.dpi for length in (axes.bbox.width, axes.bbox.height))
    given = printable(text[:4000]).expandtabs().strip("\n").split("\n")
    for size in (size for size in _SIZES if size <= largest):
        columns = max(4, int(across / (size * (0.61 if code else _LETTER))))
        rows = max(1, int(up / (size * _LEADING)))
        lines = [part for line in given for part in textwrap.wrap(line, columns) or [""]]
        if len(lines) <= rows and (size < _BROKEN_BELOW or len(given) in (1, len(lines))):
            break
    if len(lines) > rows:
        lines = [*lines[: rows - 1], lines[rows - 1][: columns - 1] + "…"]
    family = "monospace" if code else "sans-serif"
    shown = "\n".join(lines).replace(" ", "\N{NO-BREAK SPACE}" if code else " ")  # SVG drops indentation
    axes.text(0, 1, shown, size=size, family=family, color=INK, va="top", transform=axes.transAxes)


def bars(shares: dict[str, float], axes: "Axes", title: str) -> None:
    """Draw probabilities as named bars."""
    axes.barh([printable(name[:16]) for name in shares], list(shares.values()), color=GREEN)
    axes.set(xlim=(0, 1), xticks=[], facecolor="white")
    axes.set_title(title, loc="left", size=9, pad=3)
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=8)
    axes.spines[:].set_visible(False)
