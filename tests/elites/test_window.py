from hypothesis import given
from hypothesis import strategies as st

from ulmus.elites.window import Window


@given(st.integers(1, 300), st.integers(1, 64))
def test_cohorts_tile_the_jobs_and_stay_inside_the_window(limit, batch):
    window = Window(limit, batch)
    cohort, seen = window.cohort(0), 0
    while cohort.start < 600:
        assert all(window.cohort(job) == cohort for job in range(cohort.start, cohort.stop))
        assert seen <= cohort.sees <= cohort.start
        assert cohort.stop - cohort.sees <= limit
        assert cohort.stop - cohort.start <= batch
        following = window.cohort(cohort.stop)
        assert following.start == cohort.stop
        cohort, seen = following, cohort.sees


def test_the_window_starts_small_and_grows_to_its_limit():
    window = Window(64, batch=32)
    assert window.width(0) == 4
    late = window.cohort(1000)
    assert (late.stop - late.start, late.stop - late.sees) == (32, 64)
