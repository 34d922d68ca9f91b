"""The adapters that a run learns, one from the last, each in a folder that peft and hf:FOLDER load."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from threading import Event
from typing import Any

import peft
import safetensors.torch
import torch
from transformers.pytorch_utils import Conv1D

from ulmus.core.errors import Stopped, UlmusError
from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.hardware import detect
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.training.examples import Collator, Example, loss
from ulmus.training.lora import SCALE, with_adapter

_WEIGHTS, _OPTIMISER = "adapter_model.safetensors", "optimizer.safetensors"
_RANK = 8
_TRAINED = (
    4  # one in so many layers, the last: the others then need no backward pass, and keep no activations
)


class Lessons:
    """Each lesson starts from what the last one stored, so a resumed run takes the same path as any."""

    def __init__(self, name: str, folder: os.PathLike[str], rate: float, seed: int) -> None:
        self._name, self._location, self._rate, self._seed = name, folder, rate, seed
        self._hardware = detect()
        self._network: Any = None

    @property
    def _folder(self) -> Path:
        return Path(self._location)

    def missing(self, version: int) -> range:
        """The lessons to give, in order, before that version is there."""
        if self._path(version).exists():
            return range(0)
        earlier = (one for one in range(version - 1, 0, -1) if (self._path(one) / _OPTIMISER).exists())
        return range(next(earlier, 0) + 1, version + 1)

    def adapter(self, version: int) -> Adapter:
        weights = self._read(version, _WEIGHTS)
        names = (
            found[1]
            for key in weights
            if (found := re.fullmatch(r"base_model\.model\.(.+)\.lora_A\.weight", key))
        )
        key = "base_model.model.{}.lora_{}.weight".format
        return {
            name: (weights[key(name, "A")].float().numpy(), SCALE * weights[key(name, "B")].float().numpy())
            for name in names
        }

    def give(self, version: int, batches: Sequence[Sequence[Example]], cancel: Event) -> None:
        """One step on each batch. Trainer would reseed the random generators that a scorer may be using."""
        network = self._network = self._network or self._load()
        trained = {name: one for name, one in network.named_parameters() if one.requires_grad}
        optimiser = torch.optim.AdamW(trained.values(), self._rate, weight_decay=0)
        self._restore(version - 1, trained, optimiser)
        collate, half = Collator.of(network.get_base_model()), self._hardware.dtype == "bfloat16"
        for batch in batches:
            optimiser.zero_grad()
            scored = sum(example.scored for example in batch)
            for example in batch:
                if cancel.is_set():
                    raise Stopped
                inputs = {name: _on(value, network.device) for name, value in collate([example]).items()}
                labels = inputs.pop("labels")
                with torch.autocast(self._hardware.device, torch.bfloat16, half), _repeatable(network):
                    outputs = network(**inputs)
                loss(outputs, labels, scored).backward()
            if torch.nn.utils.clip_grad_norm_(trained.values(), 1.0).isfinite():
                optimiser.step()
        state = {
            f"{name}/{part}": value
            for name, one in trained.items()
            for part, value in optimiser.state[one].items()
        }
        self._store(version, state)

    def _load(self) -> Any:
        hardware = self._hardware
        on_gpu = hardware.device == "cuda" and hardware.dtype == "bfloat16"
        network, _ = load_checkpoint(
            self._name, hardware.device, lambda _: hardware.dtype if on_gpu else torch.float32
        )
        layers = network.config.get_text_config().num_hidden_layers
        targets = [
            name
            for name, module in network.named_modules()
            if isinstance(module, torch.nn.Linear | Conv1D)
            and (number := re.search(r"\.(\d+)\.", name))
            and int(number[1]) >= layers - max(1, layers // _TRAINED)
        ]
        with torch.random.fork_rng([]):
            adapted = with_adapter(network, _RANK, targets).eval()
        if Path(self._name).expanduser().is_dir():
            adapted.peft_config["default"].base_model_name_or_path = str(
                Path(self._name).expanduser().resolve()
            )
        return adapted

    @torch.no_grad()
    def _restore(self, version: int, trained: dict[str, Any], optimiser: torch.optim.Optimizer) -> None:
        if not version:
            generator = torch.Generator().manual_seed(self._seed % 2**63)
            for name, weight in trained.items():  # as peft starts them, but from the run's seed
                bound = weight.shape[1] ** -0.5 if "lora_A" in name else 0.0
                weight.copy_(torch.empty(weight.shape).uniform_(-bound, bound, generator=generator))
            return
        peft.set_peft_model_state_dict(self._network, self._read(version, _WEIGHTS))
        numbers = {name: number for number, name in enumerate(trained)}
        saved = optimiser.state_dict()
        for key, value in self._read(version, _OPTIMISER).items():
            name, _, part = key.partition("/")
            saved["state"].setdefault(numbers[name], {})[part] = value
        optimiser.load_state_dict(saved)

    def _store(self, version: int, state: dict[str, torch.Tensor]) -> None:
        """Only the latest two keep the optimiser's state, which is twice the size of the adapter."""
        draft, weights = (
            self._folder / ".draft",
            peft.get_peft_model_state_dict(self._network, save_embedding_layers=False),
        )
        try:
            shutil.rmtree(draft, ignore_errors=True)
            self._network.peft_config["default"].save_pretrained(draft)
            for name, tensors in ((_WEIGHTS, weights), (_OPTIMISER, state)):
                with (draft / name).open("wb") as file:
                    file.write(safetensors.torch.save(tensors, {"format": "pt"}))
                    file.flush()
                    os.fsync(file.fileno())
            shutil.rmtree(self._path(version), ignore_errors=True)
            draft.rename(self._path(version))
            (self._path(version - 2) / _OPTIMISER).unlink(missing_ok=True)
        except OSError as error:
            raise UlmusError(
                f"Cannot write in {self._folder}: {error.strerror}. Mend that, then run the same command."
            ) from None

    def _read(self, version: int, name: str) -> dict[str, torch.Tensor]:
        try:
            return safetensors.torch.load((self._path(version) / name).read_bytes())
        except (OSError, safetensors.SafetensorError):
            raise UlmusError(
                f"{self._path(version) / name} cannot be read. Delete its folder, and it is learnt again."
            ) from None

    def _path(self, version: int) -> Path:
        return self._folder / f"{version:04d}"


def _on(value: Any, device: torch.device) -> Any:
    return value.to(device) if isinstance(value, torch.Tensor) else value


@contextlib.contextmanager
def _repeatable(network: Any) -> Iterator[None]:
    """On a GPU, the fused kernels for attention add their gradients in any order."""
    plain = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with plain if network.device.type == "cuda" else contextlib.nullcontext():
        yield
