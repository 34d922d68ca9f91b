"""Getting a network and its tokenizer from a folder, the local cache or the Hugging Face Hub."""

import contextlib
import errno
import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import errors as hub
from huggingface_hub import try_to_load_from_cache

from ulmus.core.errors import UlmusError, UsageError, needs_extra
from ulmus.models import FINETUNE

DIFF_MARK = (
    "ulmus_writes_diffs"  # a key in the config of a model that was tuned on diffs, or an adapter's file
)
_DEEPEST = 32  # adapters on adapters


def context_of(network: Any) -> int:
    config = network.config.get_text_config()
    limits = (getattr(config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
    return next((limit for limit in limits if limit and limit > 0), 2**20)


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU and on Apple's GPUs, torch raises a plain RuntimeError for that."""
    says_so = re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(says_so))


def source_folders(name: str, *, within: int = _DEEPEST) -> list[Path]:
    """A model's folder, and for an adapter those of its base. Empty unless all are on this machine."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if not (folder := _folder_of(name)):
            return []
        if not (adapter := folder / "adapter_config.json").is_file():
            return [folder.resolve()]
        base = str(json.loads(adapter.read_bytes())["base_model_name_or_path"])
        if within and (bases := source_folders(base, within=within - 1)):
            return [folder.resolve(), *bases]
    return []


def _folder_of(name: str) -> Path | None:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    config = try_to_load_from_cache(name, "config.json")
    return Path(config).parent if isinstance(config, str) else None


def load_checkpoint(
    name: str, device: str, dtype_for: Callable[[Any], Any], kind: Any = None
) -> tuple[Any, Any]:
    """A model that is already cached needs no network, and does not change under a run.

    Args:
        kind: One of transformers' Auto classes. By default, that for causal language models.
    """
    import torch

    _let_forks_use(torch)
    kind = kind or transformers.AutoModelForCausalLM
    source = os.path.expanduser(name)
    is_folder = Path(source).is_dir()
    if not is_folder and source.startswith((".", os.sep)):
        raise UsageError(f"Unknown model 'hf:{name}': there is no such folder.")
    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(
        lambda factory, args, options: factory(*args, **options | {"disable": True})
    )
    try:
        if Path(source, "adapter_config.json").is_file():
            return _merged(Path(source), device, dtype_for, kind)
        if Path(source, FINETUNE).is_file() and not Path(source, "config.json").exists():
            raise UsageError(f"The fine-tune in {name} is not finished. Run its command again.")
        if not is_folder:
            with contextlib.suppress(OSError, ValueError):
                return _load(source, device, dtype_for, kind, cached=True)
        return _load(source, device, dtype_for, kind, cached=False)
    except UlmusError:
        raise
    except Exception as error:  # the loaders raise many kinds, from several libraries
        if is_out_of_memory(error):
            raise
        wanted = "causal language model" if kind is transformers.AutoModelForCausalLM else "model"
        raise _explain(name, is_folder, error, wanted) from None


@functools.cache
def _let_forks_use(torch: Any) -> None:
    """Once OpenMP's threads have run, a fork that asks for them waits for ever. With one, it does not ask."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _merged(folder: Path, device: str, dtype_for: Callable[[Any], Any], kind: Any) -> tuple[Any, Any]:
    """The model that an adapter names, with the adapter added to its weights."""
    with needs_extra(f"the adapter in {folder}", "train"):
        import peft
    base = str(peft.PeftConfig.from_pretrained(str(folder)).base_model_name_or_path)
    if not (folder / "adapter_model.safetensors").is_file():  # any other form is a pickle
        raise ValueError("it has no adapter_model.safetensors")
    network, tokenizer = load_checkpoint(base, device, dtype_for, kind)
    adapted: Any = peft.PeftModel.from_pretrained(network, folder)
    merged = adapted.merge_and_unload().eval()
    merged.name_or_path = str(folder.resolve())  # which a further adapter then names
    if (folder / DIFF_MARK).exists():
        setattr(merged.config, DIFF_MARK, True)
    return merged, tokenizer


def _load(
    source: str, device: str, dtype_for: Callable[[Any], Any], kind: Any, *, cached: bool
) -> tuple[Any, Any]:
    options: dict[str, Any] = {"local_files_only": cached, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if not tokenizer.encode("def", add_special_tokens=False):
        raise ValueError("its tokenizer's files are missing")
    network: Any = kind.from_pretrained(source, config=config, dtype=dtype_for(config), **options)
    if hasattr(network, "peft_config") and (folder := _folder_of(source)):
        del network  # transformers has put an adapter from the Hub beside the weights, and we need it in them
        return _merged(folder, device, dtype_for, kind)
    return network.to(device).eval(), tokenizer


def _explain(name: str, is_folder: bool, error: BaseException, wanted: str) -> UlmusError:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    detail = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    detail = "its tokenizer's files are missing" if "the backend tokenizer" in detail else detail
    if any(os.strerror(errno.ENOSPC) in str(cause) for cause in causes):
        return UlmusError(
            f"The disk is too full to download {name}. Free some space, or set HF_HOME elsewhere."
        )
    statuses = {cause.response.status_code for cause in causes if isinstance(cause, hub.HfHubHTTPError)}
    if statuses & {401, 403, 404} or any(isinstance(cause, hub.HFValidationError) for cause in causes):
        return UsageError(
            f"Unknown model 'hf:{name}': it is no folder, and the Hugging Face Hub does not offer it. "
            "Check the name; for a gated or private model, set HF_TOKEN."
        )
    if not is_folder and any(
        isinstance(cause, OSError) or "http" in type(cause).__module__ for cause in causes
    ):
        return UlmusError(
            f"The model {name} could not be downloaded: {detail}. Check the connection and run the same "
            "command again, or give a folder that holds the model as hf:FOLDER."
        )
    return UsageError(f"'hf:{name}' cannot be loaded: {detail}. Give a {wanted} that transformers loads.")
