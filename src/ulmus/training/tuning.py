"""One fine-tune: load the network, read the data, train, and write a model that needs no adapter."""

import filecmp
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import safetensors
import torch

from ulmus.core.errors import Announce, UlmusError, UsageError
from ulmus.models.embedded.hardware import detect
from ulmus.models.embedded.loading import DIFF_MARK, context_of, load_checkpoint
from ulmus.training.corpus import Corpus
from ulmus.training.pairs import TextPair
from ulmus.training.recipe import Recipe
from ulmus.training.trainer import Step, train


class Tuning:
    def __init__(self, recipe: Recipe, pairs: Iterable[TextPair], announce: Announce) -> None:
        self._recipe = recipe
        name = recipe.model.removeprefix("hf:")
        self._network, self._tokenizer = load_checkpoint(name, "cpu", lambda config: "auto")
        if self._tokenizer.eos_token_id is None:
            raise UsageError(f"{recipe.model} has no token that ends a text, so it cannot learn to stop.")
        self._stored_as, self._hardware = self._network.dtype, detect().suited_to(self._network.config)
        # Frozen weights are kept in the type that multiplies them, or each step would convert them all.
        is_narrow = self._hardware.device != "mps" and not recipe.full
        for weight in self._network.requires_grad_(True).parameters():  # `to` would round the rotary rates
            weight.data = weight.data.to(getattr(torch, self._hardware.dtype if is_narrow else "float32"))
        self.corpus = Corpus(pairs, self._tokenizer, min(recipe.context, context_of(self._network)), announce)

    def run(self, folder: Path, watch: Callable[[Step], None]) -> dict[int, float]:
        """Gives the held-out losses by step."""
        self._trained = folder / "last"
        try:
            trainer, losses = train(self._network, self.corpus, self._recipe, self._hardware, folder, watch)
            trainer.save_model(str(self._trained))
        except (safetensors.SafetensorError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "inline_container" not in str(
                error
            ):  # torch.save's writer
                raise
            raise _unwritten(folder, error) from None
        del self._network
        return losses

    def publish(self, out: Path, *, writes_diffs: bool) -> None:
        """The weights keep the number type that they came in, so the engine reads them as fast as before."""
        self._tokenizer.save_pretrained(self._trained)
        network, _ = load_checkpoint(str(self._trained), "cpu", lambda config: self._stored_as)
        setattr(network.config, DIFF_MARK, writes_diffs)
        network.config.use_cache = True
        draft = self._trained.with_name("merged")
        try:
            network.save_pretrained(draft)
        except safetensors.SafetensorError as error:
            raise _unwritten(out, error) from None
        self._tokenizer.save_pretrained(draft)
        if not self._recipe.full:
            others = shutil.ignore_patterns("*.bin", "*.md")
            shutil.copytree(self._trained, draft / "adapter", ignore=others, dirs_exist_ok=True)
            if writes_diffs:
                (draft / "adapter" / DIFF_MARK).touch()
        move_in(draft, out)


def move_in(draft: Path, out: Path) -> None:
    """Move a model's files to its folder, unless that would replace something else."""
    moves = {file: out / file.relative_to(draft) for file in draft.rglob("*") if file.is_file()}
    for file, place in moves.items():
        if place.exists() and not filecmp.cmp(file, place, shallow=False):
            raise UsageError(f"The model would replace {place}. Move that away, and run the same command.")
    for file in sorted(moves, key=lambda file: file.name == "config.json"):  # that makes it a model
        moves[file].parent.mkdir(parents=True, exist_ok=True)
        file.replace(moves[file])


def _unwritten(folder: Path, error: Exception) -> UlmusError:
    return UlmusError(
        f"Cannot use {folder}: {error!s:.200}. If the disk is full, free it and run the same command."
    )
