"""Finding every place where one text stands in another, in linear time however much the two repeat."""

from collections.abc import Iterator


def occurrences(sought: str, text: str) -> Iterator[int]:
    """The offsets, in order, overlapping ones included."""
    at = text.find(sought)
    while at >= 0:
        yield at
        last, at = at, text.find(sought, at + 1)
        # If two overlap by half, the sought text repeats with that period. So one more period makes the next.
        if 0 < 2 * (period := at - last) <= len(sought):
            ending = sought[-period:]
            while text.startswith(ending, at + len(sought)):
                yield at
                at += period
