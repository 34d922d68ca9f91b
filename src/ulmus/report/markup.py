"""The Jinja environment of the HTML templates, and pictures as addresses that a page can embed."""

import io

import jinja2
from matplotlib.figure import Figure

from ulmus.report.digits import written
from ulmus.report.drawing import styled, uri


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ulmus.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = written
    environment.filters["dollars"] = lambda value: (
        "no known price" if value is None else f"${value:,.{4 if 0 < value < 1 else 2}f}"
    )
    environment.filters["png_uri"] = lambda content: uri("image/png", content)
    return environment


@styled()
def png(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160)
    return uri("image/png", picture.getvalue())


def svg(document: str) -> str:
    return uri("image/svg+xml", document.encode())
