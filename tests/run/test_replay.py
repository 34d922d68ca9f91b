"""A replay writes only in a folder that is new, or that holds the start of the same replay."""

import pytest

import ulmus


def run(out, **settings):
    return ulmus.evolve(lambda text: len(text), ["a"], language="text", out=out, progress=False, **settings)


def saying(*texts):
    """The settings of a run whose model gives these children."""
    replies = iter(texts)
    model = {"model": lambda prompt: f"```\n{next(replies)}\n```", "operator": "rewrite"}
    return model | {"budget": len(texts), "window": 1}


def test_a_replay_carries_on_in_its_own_folder():
    original = run("run", **saying("bb", "ccc"))
    assert run("again", replay="run", budget=1).progress.evaluated == 1
    assert run("again", replay="run").digest == original.digest


@pytest.mark.parametrize("other", [{"budget": 0, "seed": 1}, {"budget": 1}], ids=["seeds only", "paid for"])
def test_a_replay_leaves_another_run_alone(other):
    run("run", **saying("bb", "ccc"))
    before = run("other", **saying("bb") | other).summary()
    with pytest.raises(ulmus.UlmusError, match="holds another run"):
        run("other", replay="run")
    assert ulmus.open_run("other").summary() == before


def test_the_replay_of_a_run_with_the_same_last_child_is_not_taken_for_this_one():
    run("one", **saying("bb", "cccc"))
    run("two", **saying("ddd", "cccc"))
    run("again", replay="one")
    with pytest.raises(ulmus.UlmusError, match="holds another run"):
        run("again", replay="two")
