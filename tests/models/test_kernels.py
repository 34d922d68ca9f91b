"""Our own kernels for a CPU. They take seconds to compile, so all of this is slow."""

import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
import scipy.linalg
import torch

from tests.models import tiny
from tests.stand_ins import ROOT
from ulmus.core.model import Request
from ulmus.domains.sodarace.programs import SEEDS
from ulmus.models.embedded.native import byte_products, processor, quantizing
from ulmus.models.embedded.native.threads import Threads, shared_range, thread_number
from ulmus.models.embedded.pieces import Piece

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not processor.HAS_AVX2, reason="8 bits need AVX2")]

AVX2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma"


@numba.njit(nogil=True)
def _linear(team, x, weights, out, accumulate, rounded):
    byte_products.linear(team, x, len(x), weights, out, accumulate, rounded)


def product(x, matrix, onto=None):
    out = np.empty((len(x), len(matrix)), "f") if onto is None else onto.copy()
    rounded = np.empty(byte_products.rounded_size(*x.shape), np.int32)
    Threads().run(_linear, x, quantizing.pack(matrix), out, onto is not None, rounded)
    return out


def in_q8_0(matrix):
    """As llama.cpp rounds weights and activations."""
    blocks = matrix.reshape(-1, 32)
    units = abs(blocks).max(1, keepdims=True) / 127
    return (np.rint(blocks / units) * units).reshape(matrix.shape)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 13])
def test_products_in_8_bits_are_close_to_exact_ones(rows):
    rng = np.random.default_rng(rows)
    x, matrix, onto = (rng.normal(size=size).astype("f") for size in ((rows, 192), (96, 192), (rows, 96)))
    assert (product(x, matrix) - x @ matrix.T).std() < 0.01 * (x @ matrix.T).std()
    assert (product(x, matrix, onto) == onto + product(x, matrix)).all()


def test_products_of_the_largest_numbers_do_not_overflow():
    signs = np.random.default_rng(0).choice([-1, 1], (32, 64))
    signs[0], signs[1] = 1, -1
    matrix = (signs @ scipy.linalg.hadamard(64) * 127 / 8).astype("f")  # which rounds to ±127 throughout
    assert product(matrix, matrix) == pytest.approx(matrix @ matrix.T, rel=1e-4)


def test_products_of_zeros_are_zero_and_a_nan_spreads():
    x, matrix = np.ones((3, 128), "f"), np.ones((32, 128), "f")
    x[0], x[1, 70], x[2, 3] = 0, np.nan, np.inf
    out = product(x, matrix)
    assert (out[0] == 0).all() and np.isnan(out[1:]).all()


def test_a_huge_activation_costs_less_than_in_q8_0():
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(12, 256)).astype("f"), rng.normal(size=(64, 256)).astype("f")
    x[:, 5] *= 100
    ours, theirs = product(x, matrix), in_q8_0(x) @ in_q8_0(matrix).T
    assert (ours - x @ matrix.T).std() < 0.7 * (theirs - x @ matrix.T).std()


@pytest.mark.parametrize(
    ("architecture", "sharpness"), [("llama+odd-heads", 0), ("llama+odd-heads", 1), ("qwen3+wide-heads", 1)]
)
def test_a_pass_in_8_bits_stays_close_to_transformers(architecture, sharpness):
    network = tiny.network(architecture)
    for layer in network.model.layers:
        layer.self_attn.q_proj.weight *= sharpness
    tokens = tiny.tokenizer().encode(SEEDS[0])[:100] + [7] * 200
    piece = Piece(tokens, np.random.default_rng(0).permutation(len(tokens)))
    rounded = np.stack([*tiny.engine(network).decoder.runner.predict([piece], exact=False)])
    true = network(torch.tensor([tokens])).logits[0].numpy()
    assert 0 < abs(rounded - true).mean() < 0.06 * true.std()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("architecture", ["llama+odd-heads", "qwen3+wide-heads"])
def test_logits_have_the_same_bits_whatever_is_in_the_pass_and_on_any_threads(architecture, exact):
    runner, rng = tiny.engine(tiny.network(architecture)).decoder.runner, np.random.default_rng(0)
    prompt, slots = rng.integers(330, size=70).tolist(), rng.permutation(400)
    ends = [rng.integers(330, size=length).tolist() for length in (1, 1, 2, 3, 5, 1, 60, 1, 17)]
    own = np.split(slots[70:], np.cumsum([len(end) for end in ends]))
    texts = [(prompt + end, np.concatenate([slots[:70], its])) for end, its in zip(ends, own, strict=False)]

    pieces = [Piece(prompt, slots[:70]), *(Piece(tokens[70:], its) for tokens, its in texts)]
    together = np.stack([*runner.predict(pieces, exact)])[70:]
    runner._threads.count = 1
    singly = [
        [next(runner.predict([Piece([token], np.arange(n + 1))], exact)) for n, token in enumerate(tokens)][
            70:
        ]
        for tokens, _ in texts
    ]
    assert (together == np.concatenate(singly)).all()


def test_a_seed_gives_one_text_whatever_the_batch():
    engine = tiny.engine(tiny.network("qwen3"))
    requests = [Request(SEEDS[n % 2][: 90 + n % 3], max_tokens=150, seed=n) for n in range(12)]
    together = engine.generate(requests)
    engine.decoder.drafts = False
    assert together == [engine.generate([request])[0] for request in requests]


@numba.njit(nogil=True)
def _count_up(team, totals, done_by):
    """Each loop reads what other threads wrote in the last."""
    for loop in range(1, len(totals)):
        for task in shared_range(team, totals.shape[1]):
            totals[loop, task] += totals[loop - 1].sum() % 1000 + 1
            done_by[thread_number(team)] += 1


@pytest.mark.parametrize("tasks", [1, 3, 50])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_threads_do_each_task_once_and_after_those_of_the_loop_before(monkeypatch, count, tasks):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
    totals, done_by, expected = np.zeros((5000, tasks), int), np.zeros(count, int), 0
    Threads().run(_count_up, totals, done_by)
    for row in totals[1:]:
        assert (row == (expected := expected * tasks % 1000 + 1)).all()
    assert done_by.sum() == totals[1:].size


def test_a_helper_that_never_starts_holds_nobody_up(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    threads, release, done_by = Threads(), threading.Event(), np.zeros(3, int)
    for _ in range(3):
        threads._helpers.submit(release.wait)
    try:
        threads.run(_count_up, np.zeros((4, 5), int), done_by)
    finally:
        release.set()
    threads._helpers.shutdown()
    assert done_by.tolist() == [15, 0, 0]


def test_no_helper_is_still_writing_after_an_interrupt(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    totals = np.zeros((100_000, 50), int)

    def interrupted(team, *arguments):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        _count_up(team, *arguments)

    with pytest.raises(KeyboardInterrupt):
        Threads().run(interrupted, totals, np.zeros(2, int))
    assert totals[-1].all()


@pytest.mark.parametrize("features", [AVX2, f"{AVX2},+avxvnni"], ids=["AVX2", "AVX-VNNI"])
def test_lesser_processors_get_the_same_products(features):
    if not set(features.split(",")) <= set(numba.core.codegen.get_host_cpu_features().split(",")):
        pytest.skip("This processor cannot run that code")
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(11, 128)).astype("f"), rng.normal(size=(64, 128)).astype("f")
    x[0] = matrix[0] = np.eye(128)[0] - np.eye(128)[65]  # ±127 throughout
    np.savez("given", x, matrix)
    code = f"import numpy as np, {__name__} as t; np.save('got', t.product(*np.load('given.npz').values()))"
    lesser = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features, "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | lesser, check=True)
    assert (np.load("got.npy") == product(x, matrix)).all()
