"""What the engine decides on a GPU, with the GPU's answers made up."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from tests.models import tiny
from ulmus.core.model import Request
from ulmus.models.embedded import hardware, torch_runner
from ulmus.models.embedded.pieces import Piece, PoolShape, flatten, groups

GB = 2**30


@pytest.fixture
def machine(monkeypatch):
    def detected(cuda=0, mps=False, bf16=False, memory=16 * GB):
        card = SimpleNamespace(major=cuda, name="a card", total_memory=memory)
        monkeypatch.setattr(hardware, "GPU_DEVICES", ["/dev/nul"])
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: memory)
        monkeypatch.setattr(hardware.processor, "HAS_BFLOAT16", bf16)
        return hardware.detect()

    return detected


@pytest.mark.parametrize(
    ("found", "model", "saved_as", "expected"),
    [
        ({"cuda": 9}, "llama", "float16", ("cuda", "bfloat16")),
        ({"cuda": 7}, "llama", "bfloat16", ("cuda", "float16")),
        ({"cuda": 7}, "gemma3", "bfloat16", ("cuda", "bfloat16")),
        ({"cuda": 7}, "gemma3_text", "bfloat16", ("cuda", "bfloat16")),
        ({"mps": True}, "llama", "float16", ("mps", "float16")),
        ({"mps": True}, "qwen3", "bfloat16", ("mps", "bfloat16")),
        ({"bf16": True}, "gpt2", "float32", ("cpu", "bfloat16")),
        ({}, "gemma3", "bfloat16", ("cpu", "float32")),
    ],
)
def test_device_and_number_type_follow_the_hardware_and_the_model(machine, found, model, saved_as, expected):
    chosen = machine(**found).suited_to(transformers.AutoConfig.for_model(model, dtype=saved_as))
    assert (chosen.device, chosen.dtype) == expected


@pytest.mark.parametrize(
    ("card", "weights", "shape", "least"),
    [
        (15.8e9, 14.5e9, PoolShape(32, 8, 128, 8192), 2800),  # Mistral 7B on a T4
        (17.1e9, 15.2e9, PoolShape(28, 4, 128, 8192), 8192),  # Qwen2.5 7B on a full 16 GB
        (15.8e9, 13.5e9, PoolShape(32, 32, 128, 4096), 1600),  # Llama 2 7B, whose heads share no keys
        (85e9, 16.4e9, PoolShape(36, 8, 128, 8192), 100_000),  # Qwen3 8B on an H100
    ],
)
def test_keys_and_values_leave_room_beside_the_weights(machine, card, weights, shape, least):
    slots = machine(cuda=7, memory=int(card)).slots(shape, 2, int(weights))
    assert slots >= least
    assert slots * 4 * shape.layers * shape.heads * shape.channels <= (card - weights - GB / 2) / 2


def test_a_card_that_the_weights_fill_is_out_of_memory():
    network = tiny.network()
    with pytest.raises(MemoryError):
        tiny.engine(network, hardware=replace(tiny.HARDWARE, total_memory=network.get_memory_footprint()))


@pytest.mark.parametrize("architecture", [tiny.USUAL, "qwen3_5_text"])
def test_attention_never_goes_to_cudnn(monkeypatch, architecture):
    attend, allowed = torch.nn.functional.scaled_dot_product_attention, []

    def watched(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    tiny.engine(tiny.network(architecture)).generate([Request("def f", max_tokens=2)])
    assert set(allowed) == {False} and torch.backends.cuda.cudnn_sdp_enabled()


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 4), st.integers(1, 12)), min_size=1, max_size=8),
    st.sampled_from([None, 5]),
)
def test_the_mask_lets_each_token_see_its_own_text_in_order(rows, window):
    pieces, slots, used = [], np.arange(0), 0
    for shared, own, new in rows:
        slots = np.concatenate([slots[:shared], np.arange(used, used := used + own + new)])
        pieces.append(Piece([0] * new, slots))
    _, positions, own_slots = map(torch.from_numpy, flatten(pieces))
    views = torch_runner._Pass(torch.empty(0), own_slots, positions, list(groups(pieces, 8))).views(window, 2)
    seen = [columns[row == 0].tolist() for columns, mask in views for row in mask[1::2]]
    ends = ((piece, len(piece.slots) - n) for piece in pieces for n in reversed(range(len(piece.tokens))))
    assert seen == [piece.slots[:end][-(window or end) :].tolist() for piece, end in ends]


def test_a_pass_needs_nothing_from_the_cpu_but_its_inputs():
    """Torch's `meta` device has no numbers, and like a GPU it refuses a tensor that was left on the CPU."""
    runner = torch_runner.TorchRunner(tiny.network("gemma3_text").to("meta"), tiny.HARDWARE)
    assert runner._hidden([Piece(range(40), np.arange(40))]).device.type == "meta"
