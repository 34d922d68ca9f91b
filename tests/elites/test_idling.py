import itertools
import time
from types import SimpleNamespace

import pytest

from tests.stand_ins import evolve, quickly, score
from ulmus.elites import idling


def test_more_workers_than_the_window_holds_is_a_warning_at_once(capsys):
    quickly(workers=16, window=8, budget=12)
    assert capsys.readouterr().err.count("can keep only 8 of the 16 workers busy") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("window", "warns"), [(4, True), (128, False)])
def test_slow_jobs_that_hold_up_a_narrow_window_are_a_warning(window, warns, monkeypatch, capsys):
    def uneven(program):
        time.sleep(0.1 * (sum(program.source.encode()) % 3 == 0))
        return score(program)

    monkeypatch.setattr(idling, "_LONG_ENOUGH", 0.3)
    evolve(scorer=uneven, workers=4, window=window, budget=40, model=None, operator="jitter")
    assert ("A new run with --window 128" in capsys.readouterr().err) == warns


@pytest.mark.parametrize(
    ("window", "load", "count"), [(8, 1, 1), (8, 4, 0), (8, None, 0), (128, 1, 0)], ids=str
)
def test_workers_that_stay_idle_are_one_warning_if_the_window_is_to_blame(window, load, count, monkeypatch):
    monkeypatch.setattr(idling, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    watch = idling.Idling(window, (warnings := []).append)
    for _ in range(60):
        watch.note(load, 4)
    assert len(warnings) == count and all("4 workers idle" in warning for warning in warnings)
