"""What the site takes from outside `docs`: the README, the changelog, the examples and `--help`."""

from pathlib import Path
from typing import Any

import typer.cli
import typer.main
from mkdocs.structure.files import File, Files

from ulmus.cli.commands import app

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    changes = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changes.replace("](README.md", "](index.md")))
    for path in (ROOT / "examples").rglob("*.*"):
        if "__pycache__" not in path.parts:
            files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **unused: object) -> str:
    if "<!-- flags -->" in markdown:
        root = typer.main.get_command(app)
        pages = (
            typer.cli.get_docs_for_click(obj=one, ctx=typer.Context(one), indent=1, call_prefix="ulmus")
            for one in root.commands.values()
        )
        markdown = markdown.replace("<!-- flags -->", "\n".join(pages))
    return markdown.replace("](../examples/", "](examples/")
