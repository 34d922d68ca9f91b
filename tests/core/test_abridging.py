import re

from hypothesis import given
from hypothesis import strategies as st

from ulmus.core.abridging import abridged
from ulmus.tasks.scoring import as_feedback

MARK = re.compile(r" \[\.\.\. ([\d,]+) characters left out \.\.\.\] ")


@given(st.lists(st.text("abc", min_size=1, max_size=12), max_size=200), st.integers(100, 400))
def test_a_long_text_is_cut_between_words_and_says_how_much_is_missing(words, length):
    text = " ".join(words)
    short = abridged(text, length)
    if len(text) <= length:
        assert short == text
        return
    start, count, end = MARK.split(short)
    assert len(short) <= length
    assert text.startswith(start + " ") and text.endswith(" " + end)
    assert int(count.replace(",", "")) == len(text) - len(start) - len(end)


def test_long_feedback_keeps_its_verdict_at_the_end():
    text = "A line of the log. " * 10_000 + "The answer was 7."
    start, count, end = MARK.split(short := as_feedback(text))
    assert len(short) <= 4000 and end.endswith("The answer was 7.")
    assert int(count.replace(",", "")) == len(text) - len(start) - len(end)
