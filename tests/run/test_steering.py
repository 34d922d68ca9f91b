"""A person's commands, given through the inbox as `ulmus ui` gives them."""

import signal
import sqlite3
import threading
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest
from pydantic import ValidationError

import ulmus
from tests.llm_poet.jumps import poet
from tests.stand_ins import SEED, Mover, evaluated, evolve, wait_for
from tests.stand_ins import quickly as run
from ulmus.core.commands import Command
from ulmus.core.model import Reply
from ulmus.domains.floorplans.designs import SEEDS, revised
from ulmus.domains.floorplans.plan import read_plan
from ulmus.run.inbox import Inbox
from ulmus.run.log import Log

INBOX = Inbox(Path("run"))
BEST = "def point():\n    return 5.0, -5.0\n"


def command(kind, *parents, **more):
    return INBOX.post(Command(kind=kind, parents=parents, **more))


def at(count, *commands):
    """A callback that gives the commands after so many children."""
    return lambda child, progress: progress.evaluated == count and [give() for give in commands]


def persons(result):
    return [one for one in result.individuals() if one.operator == "person"]


def refusals():
    with Log(Path("run")) as log:
        return [logged_command.refusal for logged_command in log.logged_commands()]


@contextmanager
def in_the_background(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    yield results
    thread.join(60)
    assert results


def test_commanded_children_are_marked_and_the_run_replays():
    model = Mover()
    commands = (
        lambda: command("mutate", 0, instruction="Go {north}."),
        lambda: command("edit", 0, genome=BEST.replace("\n", "\r\n")),
        lambda: command("cross", 0, next(one.id for one in ulmus.open_run("run").archive if one.id)),
        lambda: command("favour", 0),
    )
    result = run(model=model, callbacks=at(20, *commands))
    mutant, edit, cross = persons(result)
    assert (mutant.parents, mutant.instruction, mutant.model) == ((0,), "Go {north}.", "stand-in")
    assert sum("Go {north}." in request.prompt for request in model.asked) == 1
    assert (edit.genome, edit.model, edit) == (BEST, None, result.best)
    assert len(cross.parents) == 2 and result.progress.evaluated == 60
    assert result.digest != run("unsteered").digest
    assert list(run("again", replay="run").individuals()) == list(result.individuals())
    assert list(run("third", replay="again").individuals()) == list(result.individuals())


def test_an_edit_runs_in_the_sandbox_and_may_mend_a_failure():
    Path("secret").write_text("1")
    failed = next(one for one in evolve(budget=30).individuals() if one.status == "error")
    command(
        "edit",
        0,
        genome=f"def point():\n    return float(open({str(Path('secret').absolute())!r}).read()), 0",
    )
    command("edit", failed.id, genome=BEST)
    thief, mended = persons(evolve(budget=30))
    assert thief.status == "error" and "PermissionError" in thief.feedback
    assert (mended.fitness, mended.parents) == (100, (failed.id,))


def test_commands_to_a_finished_run_make_only_their_children_and_lose_no_reply():
    best = run(budget=101).best  # which ends inside a batch
    command("ban", best.id)
    command("mutate", best.id, instruction="Again.")
    result = run(budget=101, model=(model := Mover()))
    assert [one.id for one in persons(result)] == [102] and len(model.asked) == 1
    assert result.summary()["budget"] == 102
    result = run(budget=104, model=(model := Mover()))
    assert model.asked == []
    assert run("again", replay="run").digest == result.digest


def test_a_favoured_parent_has_half_of_the_children_and_a_banned_one_none():
    worst, best = (run().archive[place].id for place in (-1, 0))
    command("favour", worst)
    command("ban", best)
    later = list(run(budget=264, operator=None).individuals())[65:]
    assert 70 < sum(one.parents == (worst,) for one in later) < 130
    assert not any(best in one.parents for one in later)
    command("release", worst)
    assert sum(one.parents == (worst,) for one in list(run(budget=400).individuals())[273:]) < 30


def test_a_run_goes_on_with_every_parent_banned():
    run(budget=0)
    command("ban", 0)
    children = list(run(budget=30).individuals())[1:]
    assert children[0].parents == (0,) and not any(one.parents == (0,) for one in children[12:])


def test_pausing_resuming_and_extending_change_no_child():
    with in_the_background(lambda: run(callbacks=at(20, lambda: command("pause")))) as results:
        wait_for(lambda: INBOX.pause == "paused")
        assert 20 < evaluated("run") < 40
        command("resume")
        command("extend", more=15)
    assert list(results[0].individuals()) == list(run("unbroken", budget=75).individuals())


def test_a_paused_run_makes_commanded_children_and_no_others():
    with in_the_background(lambda: run(callbacks=at(20, lambda: command("pause")))) as results:
        wait_for(lambda: INBOX.pause == "paused")
        before = evaluated("run")
        for count in (1, 2):
            command("mutate", 0)
            wait_for(lambda count=count: evaluated("run") == before + count)
        command("resume")
    assert [one.id for one in persons(results[0])] == [before + 1, before + 2]
    assert run("again", replay="run").digest == results[0].digest


def test_a_command_is_obeyed_after_the_target_and_not_past_a_cap():
    reached = run(target=95).progress.evaluated
    command("edit", 0, genome=BEST)
    result = run()
    assert (result.best.genome, result.progress.evaluated) == (BEST, reached + 1)
    command("mutate", 0)
    result = run(budget_tokens=1, model=(model := Mover()))
    assert (model.asked, result.summary()["ended_by"]) == ([], "budget_tokens")


def test_a_command_survives_an_outage_and_is_taken_once():
    run(budget=8)
    name = command("mutate", 0, instruction="Once.")
    kept = Path("run/inbox", name).read_bytes()
    with pytest.raises(ulmus.UlmusError, match="down"):
        run(budget=8, model=Mover(fail_after=0))
    Path("run/inbox", name).write_bytes(kept)  # as if it had died between logging and removing
    assert [one.instruction for one in persons(run(budget=8))] == ["Once."]
    assert not list(Path("run/inbox").iterdir())


def test_the_same_call_carries_on_an_extension_and_another_budget_replaces_it():
    with pytest.raises(ulmus.UlmusError, match="down"):
        run(model=Mover(fail_after=30), callbacks=at(10, lambda: command("extend", more=40)))
    assert run().progress.evaluated == 100
    command("extend", more=1000)
    assert run(budget=100, budget_tokens=1).summary()["budget"] == 1100
    assert run(budget=110, budget_tokens=10**9).progress.evaluated == 110


def test_a_command_that_cannot_be_obeyed_is_logged_with_the_reason():
    run(model=None, operator="jitter")
    command("edit", 0, genome="return nothing")
    [failed] = persons(run(model=None))
    command("mutate", 10**6)
    command("favour", failed.id)
    command("mutate", 0, instruction="Words.")
    Path("run/inbox/notes.txt").write_text("mine")
    assert persons(run(model=None)) == [failed]
    assert refusals()[1:3] == [
        "The run has no individual 1000000.",
        "Individual 61 is not valid (invalid), so it cannot be a parent.",
    ]
    assert refusals()[3].startswith("This run has no model")
    assert Path("run/inbox/notes.txt").exists()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"kind": "cross", "parents": (1, 1)}, "two different"),
        ({"kind": "pause", "parents": (1,)}, "no individual"),
        ({"kind": "edit", "parents": (1,), "genome": " \n"}, "empty"),
        ({"kind": "extend"}, "how many"),
        ({"kind": "mutate", "parents": (1,), "more": 5}, "takes no"),
        ({"kind": "mutate", "parents": (1,), "instruction": "use sk-" + "A1" * 20}, "key"),
    ],
)
def test_a_malformed_command_is_refused(fields, reason):
    with pytest.raises(ValidationError, match=reason):
        Command(**fields)


def test_an_inbox_that_is_a_link_is_left_alone():
    run(budget=4)
    name = command("extend", more=5)
    Path("run/inbox").rename("elsewhere")
    Path("run/inbox").symlink_to(Path("elsewhere").absolute())
    assert run(budget=4).progress.evaluated == 4 and Path("elsewhere", name).exists()
    with pytest.raises(ulmus.UlmusError, match="is a link"):
        command("pause")


def test_a_search_takes_children_and_refuses_a_pause():
    with ulmus.Search([SEED], out="run", model=Mover(), budget=12) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, 1.0)
            if not Path("run/inbox").exists():
                command("pause")
                command("edit", 0, genome=BEST)
        assert search.done and [one.genome for one in persons(search.result())] == [BEST]
    assert "cannot pause" in refusals()[0]


def test_a_search_makes_children_that_were_commanded_at_its_very_end():
    with ulmus.Search([SEED], out="run", model=Mover(), budget=6) as search:
        while candidates := search.ask():
            if evaluated("run") > 1 and not Path("run/inbox").exists():
                for number in range(5):
                    command("edit", 0, genome=f"{BEST}x = {number}\r\r\n")
            for candidate in candidates:
                search.tell(candidate, 1.0)
        assert search.done and len(persons(search.result())) == 5


def test_words_are_refused_before_the_first_child_of_a_run_with_no_model():
    run(model=None, operator="jitter", budget=0)
    command("mutate", 0, instruction="Words.")
    assert not persons(run(model=None, budget=4)) and refusals()[0].startswith("This run has no model")


def test_opening_from_a_snapshot_gives_what_the_whole_log_does():
    settings = {"model": None, "operator": "jitter", "budget": 1100, "archive": "deep-grid", "depth": 2}
    quick = run(**settings)
    with sqlite3.connect("run/run.sqlite") as db:
        assert db.execute("DELETE FROM snapshots").rowcount == 1
    slow = ulmus.open_run("run")
    assert (quick.archive, quick.digest) == (slow.archive, slow.digest)


def test_poet_admits_an_edit_heeds_stances_and_replays(monkeypatch):
    poet(iterations=10)
    command("edit", 0, genome="500")
    command("mutate", 0)
    command("favour", 0)
    command("cross", 0, 1)
    command("extend", more=30)
    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr("ulmus.llm_poet.algorithm.Poet.round", lambda *_: signal.raise_signal(signal.SIGINT))
        poet(iterations=10)
    result = poet(iterations=10)
    edit, mutant = persons(result)
    assert (edit.genome, edit.ok, edit.data["born"], mutant.parents) == ("500", True, 10, (0,))
    assert result.summary()["iteration"] == 41 and "Only terrains" in refusals()[3]
    later = [one for one in result.individuals() if one.id > mutant.id]
    assert sum(one.parents == (0,) for one in later) > len(later) / 3
    assert poet("again", replay="run", iterations=None).digest == result.digest


def test_a_banned_pair_has_no_children_and_a_paused_poet_trains_only_for_a_command():
    poet(iterations=2)
    command("ban", 0)
    command("pause")
    with in_the_background(lambda: poet(iterations=12)) as results:
        wait_for(lambda: INBOX.pause == "paused")
        command("edit", 0, genome="1")
        wait_for(lambda: evaluated("run") == 1)
        assert ulmus.open_run("run").summary()["iteration"] == 3
        command("resume")
    assert [one.operator for one in results[0].individuals() if one.parents == (0,)] == ["person"]
    assert results[0].progress.evaluated > 1


@pytest.mark.parametrize(
    ("words", "gone", "new"),
    [
        ("Add a bedroom", [], ["bedroom"]),
        ("two more bathrooms, please", [], ["bathroom"] * 2),
        ("three bedrooms and no corridor", ["corridor"], ["bedroom"]),
        ("remove the kitchen and a bedroom", ["bedroom", "kitchen"], []),
        ("make the living room larger", ["living_room"], ["living_room"]),
        ("make it cosy", [], []),
    ],
)
def test_a_plans_rooms_follow_the_words(words, gone, new):
    rooms = read_plan(SEEDS[1]).rooms
    kept, kinds = revised(rooms, words, Random(0))
    assert (sorted(room.kind for room in rooms if room not in kept), kinds) == (gone, new)


def test_a_small_model_revises_a_plan_as_it_is_told():
    class Drafter(Mover):
        small, chats = True, False

        def generate(self, requests, cancel):
            return [Reply(" (20,20)(70,20)(70,70)(20,70)") for _ in requests]

    ulmus.evolve("floorplans", out="run", model=Drafter(), budget=0, progress=False)
    for words in ("add a bedroom", "remove the corridor", "make it cosy"):
        command("mutate", 1, instruction=words)
    more, fewer, cosy = persons(ulmus.evolve("floorplans", out="run", model=Drafter(), progress=False))
    assert more.measures["bedrooms"] == 3 and set(read_plan(SEEDS[1]).rooms) < set(
        read_plan(more.genome).rooms
    )
    assert fewer.ok and "corridor" not in read_plan(fewer.genome).names()
    assert read_plan(cosy.genome).description == "make it cosy"
