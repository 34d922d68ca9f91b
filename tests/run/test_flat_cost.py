"""Guarantee 6, by counting work instead of timing it."""

import gc
import sqlite3
import sys

import pytest

import ulmus
from ulmus.elites import ledger

SETTINGS = {"language": "text", "operator": "jitter", "measures": {"x": (0, 1, 5)}, "progress": False}


def score(text):
    x, y = map(float, text.split()[:2])
    return ulmus.Score(y % 1, {"x": x % 1})


def count_database_steps(monkeypatch):
    steps = [0]
    connect = sqlite3.connect

    def counted(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.set_progress_handler(lambda: steps.__setitem__(0, steps[0] + 1), 10)
        return db

    monkeypatch.setattr(sqlite3, "connect", counted)
    return steps


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("stretch", [200, 1000])
def test_late_children_cost_what_early_ones_did(stretch, monkeypatch):
    steps, calls, marks = count_database_steps(monkeypatch), [0], {}

    def mark(child, progress):
        if progress.evaluated % stretch == 0:
            gc.collect()
            marks[progress.evaluated // stretch] = steps[0], calls[0], sys.getallocatedblocks()

    # The budget ends after the last mark, since what a run frees at its end would hide a leak.
    sys.setprofile(lambda *event: calls.__setitem__(0, calls[0] + 1))
    try:
        ulmus.evolve(
            score, ["0.31 0.47"], budget=5 * stretch + 20, out="run", callbacks=mark, window=8, **SETTINGS
        )
    finally:
        sys.setprofile(None)
    for kind in (0, 1):
        assert marks[5][kind] - marks[4][kind] < 1.25 * (marks[2][kind] - marks[1][kind])
    assert marks[5][2] - marks[2][2] < 2 * stretch  # under one object for each child


def test_opening_and_resuming_do_not_read_the_whole_log(monkeypatch):
    monkeypatch.setattr(ledger, "SNAPSHOT_EVERY", 100)
    steps, costs = count_database_steps(monkeypatch), []
    for budget in (150, 1050):
        ulmus.evolve(score, ["0.31 0.47"], budget=budget, out="run", **SETTINGS)
        before = steps[0]
        ulmus.evolve(score, ["0.31 0.47"], budget=budget + 1, out="run", **SETTINGS)
        costs.append(steps[0] - before)
    assert costs[1] < 2 * costs[0]
