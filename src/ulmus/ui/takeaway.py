"""An individual as a person takes it out of the page: its text, a file, or a repository's patch."""

import io
import zipfile
from dataclasses import dataclass

from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.elites.result import ElitesResult
from ulmus.elites.view import ElitesView
from ulmus.ui.answers import found
from ulmus.ui.watcher import Watcher


@dataclass(frozen=True)
class Takeaway:
    name: str  # of the file
    text: str

    def download(self) -> tuple[str, bytes]:
        """A name and the bytes. A genome of several files is a zip archive of them."""
        if "" in (files := bundle.split(self.text)):
            return self.name, self.text.encode(errors="replace")
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name in filter(bundle.is_name, files):  # the run may be someone else's
                archive.writestr(name, files[name].encode(errors="replace"))
        return f"{self.name.rpartition('.')[0]}.zip", buffer.getvalue()


def takeaway(watcher: Watcher, id: int) -> Takeaway:
    """In a repository, the best's patch is the one that `ulmus export` gives: pruned, with a description."""
    with watcher.opened() as (run_view, log):
        one, now = found(run_view, log, id), run_view.overview
        name = "best" if id == now.best else f"individual-{id}"
        if not (now.in_repository and isinstance(run_view, ElitesView)):
            return Takeaway(name + now.suffix, one.genome)
        if not (patch := run_view.patch(log, one)):
            raise UsageError(f"Individual {id} has the files as they were, so there is no patch.")
    if id == now.best and (result := ElitesResult(watcher.folder)).best and result.best.id == id:
        patch = result.described_patch()
    return Takeaway(f"{name}.patch", patch)
