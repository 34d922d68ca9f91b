"""A fine-tune's folder, from its settings through its checkpoints to a model that loads as hf:FOLDER."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ulmus import models
from ulmus.core.errors import Announce, UlmusError, UsageError, needs_extra, unknown
from ulmus.models.spec import ModelSpec
from ulmus.run.folder import locked
from ulmus.run.output_files import drafted, explained
from ulmus.run.settings import validate
from ulmus.training.pairs import holds_diffs, read_pairs
from ulmus.training.recipe import FULL_RATE, PRESETS, Recipe

_FORMAT = 1


class Record(BaseModel):
    format: int = _FORMAT
    recipe: Recipe
    data: str = ""  # a hash of the rows that fit
    rows: dict[str, int] = {}
    held_out_loss: dict[int, float] = {}  # by step
    finished: bool = False


def finetune(
    data: Path, out: Path, given: Mapping[str, Any], announce: Announce, watch: Callable[..., None]
) -> Record | None:
    """Start or resume a fine-tune. Of several processes, only the first gives a record.

    `watch` gets each step and the number of steps.
    """
    is_first = os.environ.get("RANK", "0") == "0"
    with locked(out, models.FINETUNE, "fine-tune") if is_first else contextlib.nullcontext():
        stored = _stored(out)
        recipe = _recipe(given, stored, out)
        next(read_pairs(data), None)  # a wrong file is refused before the model loads
        with needs_extra("fine-tuning", "train"):
            from ulmus.training.tuning import Tuning
        announce(f"Loading {recipe.model}")
        tuning = Tuning(recipe, read_pairs(data), announce)
        corpus = tuning.corpus
        rows = {"read": corpus.read, "train": len(corpus.train), "test": len(corpus.test)}
        record = Record(recipe=recipe, data=corpus.digest, rows=rows)
        if stored and stored.data != record.data:
            raise UsageError(f"The fine-tune in {out} began on other data. Give that, or another --out.")
        if stored and stored.finished:
            announce(f"The fine-tune in {out} is finished already")
            return stored if is_first else None
        if is_first:
            _store(record, out)
        announce(f"{'Resuming' if stored else 'Training'} on {len(corpus.train):,} of {corpus.read:,} rows")
        losses = tuning.run(out / "checkpoints", lambda step: watch(step, recipe.steps))
        if not is_first:
            return None
        announce(f"Saving the model in {out}")
        tuning.publish(out, writes_diffs=holds_diffs(data))
        _store(record := record.model_copy(update={"held_out_loss": losses, "finished": True}), out)
        shutil.rmtree(out / "checkpoints")
        return record


def is_finished(out: Path) -> bool:
    return bool((record := _stored(out)) and record.finished)


def _recipe(given: Mapping[str, Any], stored: Record | None, out: Path) -> Recipe:
    """The recipe from the given settings. What is left out is as it was when the fine-tune began."""
    given = {name: value for name, value in given.items() if value is not None}
    if (preset := given.pop("preset", "short").strip().lower()) not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    given = PRESETS[preset] | given
    if "model" in given:
        if ":" not in (name := validate(ModelSpec, {"name": given["model"]}).name):
            raise UsageError(f"Unknown model {name!r}. Write hf:{name}.")
        models.check_name(name)
        if not name.startswith("hf:"):
            raise UsageError(f"Only a model that runs here can be tuned, and {name} is hosted. Give hf:NAME.")
        folder = Path(name.removeprefix("hf:")).expanduser()
        given["model"] = f"hf:{folder.resolve()}" if folder.is_dir() else name
    defaults = {"model": models.DEFAULT} | ({"learning_rate": FULL_RATE} if given.get("full") else {})
    recipe = validate(Recipe, (dict(stored.recipe) if stored else defaults) | given)
    if recipe.full and "rank" in given:
        raise UsageError("--rank is that of an adapter, and a full fine-tune has none.")
    for name, value in stored.recipe if stored else ():
        if getattr(recipe, name) != value:
            raise UsageError(
                f"The fine-tune in {out} has {name} = {value}, not {getattr(recipe, name)}. Leave that "
                "setting out to resume, or give another --out. To tune a finished model further, give it as "
                "--model."
            )
    return recipe


def _stored(out: Path) -> Record | None:
    """The folder's record, or None until there is a checkpoint, since anything may change before that."""
    if not (out / models.FINETUNE).exists():
        return None
    with contextlib.suppress(ValidationError):
        if (record := Record.model_validate_json((out / models.FINETUNE).read_bytes())).format <= _FORMAT:
            return record if record.finished or any(out.glob("checkpoints/*/")) else None
    raise UlmusError(
        f"{out / models.FINETUNE} is damaged, or from a newer Ulmus. Upgrade, or give another --out."
    )


def _store(record: Record, out: Path) -> None:
    with explained(path := out / models.FINETUNE), drafted(path) as file:
        file.write(record.model_dump_json(indent=2).encode())
