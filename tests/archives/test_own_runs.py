"""Whole runs with a user's archive or rule of selection."""

from pathlib import Path
from random import Random
from threading import Thread

import pytest

import ulmus
from tests.archives.own import Latest, Ribs, Rings, tournament
from tests.stand_ins import MEASURES, SEED, quickly, read_point, wait_for
from ulmus.core.commands import Command
from ulmus.elites import ledger
from ulmus.elites.view import ElitesView
from ulmus.report.layout import View
from ulmus.run.inbox import Inbox
from ulmus.run.log import Log
from ulmus.run.pictures import archive_picture


def run(out="run", scorer=read_point, **settings):
    usual = {"language": "text", "operator": "jitter", "measures": MEASURES, "budget": 40, "window": 8}
    return ulmus.evolve(scorer, [SEED], out=out, progress=False, **usual | settings)


def ids(individuals):
    return sorted(one.id for one in individuals)


class Closed(ulmus.Archive):
    def add(self, individual):
        return [individual]


def test_the_same_object_resumes_with_a_rule_that_reads_it():
    def parts():
        members = (archive := Rings()).rings
        return {"archive": archive, "selection": lambda elites, rng: rng.choice([*members.values()])}

    whole, used = run("whole", **parts()), parts()
    run(budget=25, **used)
    assert list(run(**used).individuals()) == list(whole.individuals())
    for again in (used, parts()):  # the run is finished, and still fills the archive
        assert ids(run(**again).archive) == ids(again["archive"].rings.values())


def test_a_pause_changes_no_child():
    inbox = Inbox(Path("run"))

    def resume():
        wait_for(lambda: inbox.pause == "paused")
        inbox.post(Command(kind="resume"))

    def pause(child, progress):
        if progress.evaluated == 10:
            inbox.post(Command(kind="pause"))
            person.start()

    person = Thread(target=resume)
    paused = run(archive=Latest(), callbacks=pause)
    person.join()
    assert list(paused.individuals()) == list(run("whole", archive=Latest()).individuals())


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({"archive": Rings(0.5)}, {"archive": Rings(0.6)}, "archive"),
        ({"archive": Rings()}, {}, "archive"),
        ({}, {"archive": Rings()}, "archive"),
        ({"selection": tournament}, {"selection": lambda elites, rng: elites[0]}, "selection"),
    ],
)
def test_a_changed_part_is_refused_and_the_run_is_left_as_it_was(before, after, said):
    summary = run(**before).summary()
    with pytest.raises(ulmus.UlmusError, match=said):
        run(budget=80, **after)
    assert ulmus.open_run("run").summary() == summary


@pytest.mark.slow
def test_a_change_inside_a_librarys_object_is_caught_by_the_log():
    run(archive=Ribs(8, (-10, 10)))
    with pytest.raises(ulmus.UlmusError, match="decides otherwise"):
        run(budget=80, archive=Ribs(3, (-10, 10)))


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"archive": Rings(), "islands": 2}, "islands inside"), ({"selection": 3}, r"function\(elites, rng\)")],
)
def test_a_part_that_cannot_work_is_refused_before_there_is_a_folder(settings, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        run(**settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("minimize", [False, True])
def test_an_empty_archive_breeds_from_the_best_and_reports_it(minimize):
    result = run(archive=Closed(), minimize=minimize, initial=0, window=1, budget=15)
    everyone, best_of = list(result.individuals()), min if minimize else max

    def best(stop):
        return best_of((one for one in everyone[:stop] if one.ok), key=lambda one: one.fitness)

    assert [child.parents for child in everyone[1:]] == [(best(n).id,) for n in range(1, 16)]
    assert (result.best, list(result.archive)) == (best(16), [])
    assert result.best.id and result.report().is_file() and result.plot().axes


def test_where_scores_vary_the_best_is_confirmed_though_the_archive_refuses_it():
    noise = Random(0)

    def scorer(text):
        return read_point(text).fitness + noise.gauss(0, 0.01)

    result = run(scorer=scorer, archive=Closed(), noisy=True, measures={}, budget=12, workers=1)
    assert result.best.confirmed and not result.archive
    assert result.best.fitness == pytest.approx(read_point(result.best.genome).fitness, abs=0.03)


def test_the_page_rebuilds_every_step_from_the_log_alone(monkeypatch):
    monkeypatch.setattr(ledger, "SNAPSHOT_EVERY", 16)
    archive, held, view = Latest(), [], ElitesView()
    run(archive=archive, callbacks=lambda child, progress: held.append(ids(archive.members)))
    monkeypatch.delattr(Latest, "add")
    with Log(Path("run")) as log:
        view.catch_up(log, log.header())
        layouts = [view.layout(log, View(), step) for step in range(1, 41)]
        assert archive_picture(log)
    assert [ids(one for place in layout.places for one in place.elites) for layout in layouts] == held
    assert [] in held


def test_a_picture_that_fails_costs_a_warning_and_cannot_change_the_archive(capsys):
    class Careless(Rings):
        def draw(self, axes):
            self.rings.clear()
            axes.plot(self.missing)

    result = run(archive=(archive := Careless()), budget=5)
    assert ids(archive.rings.values()) == ids(result.archive)
    assert "test_own_runs.py: 'Careless' object has no attribute 'missing'" in capsys.readouterr().err


def test_a_part_that_only_a_task_file_defines_is_not_ignored_in_silence(capsys):
    task = 'seeds, language = ["1"], "text"\ndef score(text): return 1\ndef selection(elites, rng): ...\n'
    Path("task.py").write_text(task)
    ulmus.evolve("task.py", operator="jitter", budget=1)
    assert "task.py defines `selection`, which is not used" in capsys.readouterr().err


def test_a_rule_chooses_all_of_an_operators_parents_on_its_island():
    def ends(elites, rng):
        return [elites[-1], elites[0], elites[0]]

    def between(parents, brief, rng):
        worst, best = parents
        assert worst.fitness <= best.fitness
        return f"return {rng.uniform(-9, 9)}, {rng.uniform(-9, 9)}"

    settings = {"islands": 2, "migration_rate": 0, "initial": 0, "mating": "fitness"}
    everyone = list(run(selection=ends, operator=ulmus.Operator(between, 2), **settings).individuals())
    assert all(everyone[id].island == child.island for child in everyone for id in child.parents if id)
    assert len(set(everyone[-1].parents)) == 2


def test_a_ban_overrules_a_rule():
    def best_two(elites, rng):
        return elites[:2]

    settings = {"selection": best_two, "initial": 0}
    banned = run(budget=24, **settings).best.id
    Inbox(Path("run")).post(Command(kind="ban", parents=(banned,)))
    later = list(run(**settings).individuals())[33:]
    assert later and not any(banned in child.parents for child in later)


def test_a_search_takes_the_parts_too_and_a_replay_needs_only_the_archive():
    parts = {"archive": Latest(), "selection": tournament}
    settings = {"language": "text", "operator": "jitter", "measures": MEASURES, "budget": 40, "window": 8}
    for _ in range(2):
        with ulmus.Search([SEED], out="told", **settings, **parts) as search:
            while candidates := search.ask():
                for candidate in candidates:
                    search.tell(candidate, read_point(candidate.genome))
    digest = run(**parts).digest
    assert ulmus.open_run("told").digest == quickly("again", replay="run", archive=Latest()).digest == digest
