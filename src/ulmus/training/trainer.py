"""Fine-tuning with transformers' Trainer, which also spreads the work under `accelerate launch`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from peft.helpers import disable_input_dtype_casting

from ulmus.core.errors import UlmusError, UsageError
from ulmus.models.embedded.hardware import Hardware
from ulmus.training.corpus import Corpus
from ulmus.training.examples import Collator, loss
from ulmus.training.lora import with_adapter
from ulmus.training.recipe import Recipe

_WHOLE = "whole"  # a file that is made in a checkpoint once all of it is written
_EVALUATIONS = 4
# Tokens in one pass, times the network's layers and width. The 135M model's 1,280 tokens take about 4 GB.
_CPU_PASS = 1280 * 30 * 576
_SHORT = 256  # tokens, up to which the fused attention is the slower on a CPU in bfloat16
_BYTES_EACH = 150  # on a GPU, in half precision and with room to spare


@dataclass(frozen=True)
class Step:
    number: int
    loss: float | None = None
    held_out_loss: float | None = None


def train(
    network: Any,
    corpus: Corpus,
    recipe: Recipe,
    hardware: Hardware,
    folder: Path,
    watch: Callable[[Step], None],
) -> tuple[Any, dict[int, float]]:
    """From the last checkpoint in the folder, if there is one. Gives the trainer, and held-out losses."""
    transformers.set_seed(recipe.seed)
    collator, resumed = Collator.of(network, recipe.edit_weight), _last_checkpoint(folder)
    arguments = _arguments(network, corpus, recipe, hardware, folder, fresh=not resumed)
    if arguments.use_cpu and arguments.bf16 and corpus.lengths.max() <= _SHORT:
        network.set_attn_implementation("eager")
    trainer = transformers.Trainer(
        network if recipe.full else with_adapter(network, recipe.rank),
        arguments,
        data_collator=collator,
        train_dataset=corpus.schedule(recipe.steps, recipe.batch, recipe.seed),
        eval_dataset=corpus.held_out() or None,
        compute_loss_func=loss,
        callbacks=[_Watcher(watch)],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    try:
        with disable_input_dtype_casting(network):  # to float32, which mixed precision would only undo
            trainer.train(resume_from_checkpoint=resumed)
    except torch.OutOfMemoryError:
        raise UlmusError(
            "The device ran out of memory. Free it, or start again in another --out with a smaller --context."
        ) from None
    losses = {
        int(entry["step"]): entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry
    }
    if corpus.held_out() and recipe.steps not in losses:
        losses[recipe.steps] = trainer.evaluate()["eval_loss"]
    return trainer, losses


def _arguments(
    network: Any, corpus: Corpus, recipe: Recipe, hardware: Hardware, folder: Path, *, fresh: bool
) -> Any:
    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=recipe.steps,
        learning_rate=recipe.learning_rate,
        warmup_steps=round(recipe.warmup * recipe.steps),
        weight_decay=recipe.weight_decay,
        seed=recipe.seed,
        train_sampling_strategy="sequential",
        use_cpu=hardware.device == "cpu",
        bf16=hardware.dtype == "bfloat16" and hardware.device != "mps",
        fp16=hardware.dtype == "float16" and hardware.device == "cuda",
        dataloader_pin_memory=hardware.device == "cuda",
        eval_strategy="steps" if corpus.held_out() else "no",
        eval_on_start=fresh and bool(corpus.held_out()),
        eval_steps=min(500, -(-recipe.steps // _EVALUATIONS)),
        per_device_eval_batch_size=1,
        prediction_loss_only=True,
        save_steps=min(100, -(-recipe.steps // 20)),
        save_total_limit=2,
        logging_steps=1,
        logging_nan_inf_filter=False,
        label_names=["labels"],
        remove_unused_columns=False,
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        log_level="error",
        report_to="none",
    )
    if arguments.n_gpu > 1:
        raise UsageError(
            "There are several GPUs. Start with `accelerate launch -m ulmus finetune`, or choose one with "
            "CUDA_VISIBLE_DEVICES."
        )
    share, uneven = divmod(recipe.batch, arguments.world_size)
    if uneven:
        raise UsageError(
            f"{arguments.world_size} processes cannot share --batch {recipe.batch}. Give a multiple."
        )
    config = network.config.get_text_config()
    room = hardware.memory // _BYTES_EACH if hardware.device == "cuda" else _CPU_PASS
    fit = room // (config.num_hidden_layers * config.hidden_size * int(corpus.lengths.max()))
    rows = max(rows for rows in range(1, share + 1) if share % rows == 0 and rows <= max(1, fit))
    arguments.per_device_train_batch_size, arguments.gradient_accumulation_steps = rows, share // rows
    arguments.activation_checkpointing = not fit and network.supports_gradient_checkpointing
    return arguments


def _last_checkpoint(folder: Path) -> str | None:
    marks = sorted(
        folder.glob(f"checkpoint-*/{_WHOLE}"), key=lambda mark: int(mark.parent.name.split("-")[1])
    )
    return str(marks[-1].parent) if marks else None


class _Watcher(transformers.TrainerCallback):
    def __init__(self, watch: Callable[[Step], None]) -> None:
        self._watch = watch

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        step = Step(state.global_step, given["logs"].get("loss"), given["logs"].get("eval_loss"))
        if not math.isfinite(step.loss or 0):
            raise UlmusError(
                f"The loss is {step.loss} at step {step.number}. Lower --learning-rate, in a new --out."
            )
        if step != Step(step.number):
            self._watch(step)

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        args.distributed_state.wait_for_everyone()
        Path(args.output_dir, f"checkpoint-{state.global_step}", _WHOLE).touch()
