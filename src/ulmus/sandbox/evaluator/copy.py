"""The copy of a task's folder that its evaluator works on.

Every folder in it is a real one, and so are the code and the first of the small files. Any other file is a
link to the user's own, which the sandbox lets the evaluator read and not write.
"""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulmus.sandbox.evaluator import model_keys
from ulmus.sandbox.evaluator.contents import Contents, contents_of
from ulmus.sandbox.evaluator.workspace import Workspace
from ulmus.sandbox.limits import MB

_COPIED_FILES, _COPIED_BYTES = 500, 32 * MB  # besides the code, those nearest to the top first
_CROWDED = 1000  # files at the top
_SINGLE_RULES = 100  # each holds a descriptor open, and costs every evaluation some time


@dataclass(frozen=True)
class TaskCopy:
    folder: Path
    place: Path  # where the evaluator takes it to lie
    contents: Contents
    copied: Mapping[str, bytes]  # as they were at the start, for every worker alike
    linked: Sequence[Path]  # files, and folders with nothing private in them, that are read where they lie
    hidden: Collection[str]
    mirrored: Sequence[Path]  # what was granted, to be found by a relative path too

    @classmethod
    def of(
        cls,
        folder: Path,
        keys: Collection[str] = (),
        place: Path | None = None,
        granted: Sequence[str] = (),
        hidden: Collection[str] = (),
    ) -> "TaskCopy":
        """Plan the copy of a folder, with the models' `keys` masked and the `hidden` names left out."""
        contents, keys = contents_of(folder, frozenset(hidden).__contains__), model_keys.known_keys(keys)
        copied = {}
        for name, file in contents.files.items():
            if model_keys.may_hold_keys(name) and file.st_size <= model_keys.LARGEST:
                original = (folder / name).read_bytes()
                if (masked := model_keys.without_keys(name, original, keys)) != original:
                    copied[name] = masked
        linked, wanted = _divided(contents, masked=copied.keys())
        copied |= {name: (folder / name).read_bytes() for name in wanted}
        place = place or folder
        mirrored = [path for grant in sorted(granted) for path in _around(place, Path(grant))]
        return cls(folder, place, contents, copied, [folder / name for name in linked], hidden, mirrored)

    def lay_out(self, workspace: Workspace, *, confined: bool = True) -> None:
        """Write the copy's files and layout to a workspace. Unless `confined`, no writable file is linked."""
        for folder in (workspace.master, *workspace.writable):
            os.makedirs(folder)
        layout: dict[str, list[str] | str | None] = {**self.contents.folders, **self.contents.links}
        for name, file in self.contents.files.items():
            original = f"{self.folder}{os.sep}{name}"
            if name not in self.copied and (confined or not os.access(original, os.W_OK)):
                layout[name] = original
                continue
            layout[name], target = None, Path(workspace.master, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(self.copied[name]) if name in self.copied else shutil.copyfile(
                original, target
            )
            target.chmod(stat.S_IMODE(file.st_mode) | 0o600)
            os.utime(target, ns=(file.st_atime_ns, file.st_mtime_ns))
        for path in self.mirrored:
            if home := next(filter(path.is_relative_to, (self.folder, self.place)), None):
                _add_link(layout, path.relative_to(home), path)
            else:
                _mirror(path, workspace)
        Path(workspace.layout).write_text(json.dumps(layout))


def _divided(contents: Contents, masked: Collection[str]) -> tuple[list[str], list[str]]:
    """Split the files into the paths that the evaluator reads in place, and those that have to be copied."""
    files = contents.files
    copied, rest, count, size = [], [], 0, 0
    for name in sorted(files, key=lambda name: (name.count(os.sep), files[name].st_size)):
        if name in masked:
            continue
        if name.endswith(".py"):  # it finds its neighbours by its own resolved path
            copied.append(name)
        elif count < _COPIED_FILES and size + files[name].st_size <= _COPIED_BYTES:
            copied.append(name)
            count, size = count + 1, size + files[name].st_size
        else:
            rest.append(name)

    private = {os.path.dirname(name) for name in (*contents.left_out, *masked)}
    # A rule also covers what the user adds later, and the top is where a .env file would go.
    private |= {""} if private or sum(os.sep not in name for name in rest) < _CROWDED else set()
    private |= {str(outer) for name in private for outer in Path(name).parents}
    outermost: dict[str, str] = {}  # for each folder with nothing private, the outermost such around it
    for folder in contents.folders:
        if folder not in private:
            outermost[folder] = outermost.get(os.path.dirname(folder), folder)
    rules: dict[str, list[str]] = {}
    for name in rest:
        rules.setdefault(outermost.get(os.path.dirname(name), name), []).append(name)

    def cost_of_copying(rule: str) -> int:
        return sum(files[name].st_size + MB // 8 for name in rules[rule])

    dearest = sorted(rules, key=cost_of_copying, reverse=True)
    large = [rule for rule in dearest[_SINGLE_RULES:] if cost_of_copying(rule) > MB]
    linked = [*dearest[:_SINGLE_RULES], *large]
    return linked, [*copied, *(name for rule in dearest[len(linked) :] for name in rules[rule])]


def _around(place: Path, grant: Path) -> Iterator[Path]:
    """Yield the granted path or, if it holds the task's folder, its parts beside that folder."""
    if not place.is_relative_to(grant):
        yield grant
    elif grant != place:
        for inner in grant.iterdir():
            yield from _around(place, inner)


def _add_link(layout: dict[str, list[str] | str | None], name: Path, target: Path) -> None:
    """Add a link to the layout, for a grant of something in the task's folder that the copy leaves out."""
    parent = ""
    for part in name.parts:
        if not isinstance(names := layout[parent], list):
            return
        inner = os.path.join(parent, part)
        if inner not in layout:
            layout[parent], layout[inner] = [*names, part], str(target) if inner == str(name) else []
        parent = inner


def _mirror(path: Path, workspace: Workspace) -> None:
    """Link a granted path into the workspace, so that relative paths find it. Existing folders are merged."""
    target = Path(workspace.mirrored(str(path)))
    if any(link.is_symlink() for link in (target, *target.parents) if link.is_relative_to(workspace.root)):
        return
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(path)
    elif path.is_dir():
        for inner in path.iterdir():
            _mirror(inner, workspace)
