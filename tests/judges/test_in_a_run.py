"""A scorer's calls to models keep the guarantees."""

import threading
import time

import pytest

import ulmus
from tests.services import chat
from tests.stand_ins import Reader


def judged(text):
    return ulmus.Score(sum(ulmus.Judge().logprobs([(text, "1"), (text, "2")])))


def run(out="run", scorer=judged, **settings):
    defaults = {"language": "text", "operator": "jitter", "budget": 12, "progress": False}
    return ulmus.evolve(scorer, ["1.5 and 2.25"], out=out, **defaults | settings)


def evaluations(result):
    return 1 + result.progress.valid + result.summary()["confirmation"]["evaluations"]


def test_each_call_is_counted_under_its_role():
    result = run(judge=(judge := Reader()))
    assert result.summary()["model_calls"] == len(judge.asked) == 2 * evaluations(result)
    assert {(row["operator"], row["model"]) for row in result.summary()["yield"]} == {
        ("jitter", None),
        ("judge", "reader"),
    }


def test_after_an_outage_no_reply_is_asked_for_again():
    def twice(text):
        return judged(text).fitness + judged(text).fitness

    before, after, unbroken = Reader(fail_after=10), Reader(), Reader()
    with pytest.raises(ulmus.UlmusError, match="judge is down"):
        run(scorer=twice, judge=before, workers=1)
    assert run(scorer=twice, judge=after).digest == run("whole", twice, judge=unbroken).digest
    assert len(before.asked) + len(after.asked) == len(unbroken.asked)


def test_a_replay_needs_no_judge():
    assert run(judge=Reader()).digest == run("again", replay="run", operator=None, budget=None).digest


def test_another_judge_is_refused_on_a_resume():
    run(judge=Reader())
    with pytest.raises(ulmus.UlmusError, match="judge = reader, not other"):
        run(judge=Reader("other"), budget=20)


def test_waiting_for_a_judge_is_not_the_candidates_time():
    def score(program):
        return judged("a").fitness + program.call("f")

    settings = {"judge": Reader(delay=1.0), "timeout": 0.7, "operator": "jitter", "budget": 0}
    assert ulmus.evolve(score, ["def f(): return 3"], **settings).best.fitness == 1


def rated(text):
    return ulmus.Judge().rate(text, "How good is it?")


@pytest.mark.parametrize(
    ("said", "finish", "mark"),
    [
        ("```text\n7\nIt has 2 faults.\n```", "stop", 7),
        ("7\nIt has 2 fau", "length", 7),
        ("It has 2 faults, and so I would give", "length", None),
    ],
)
def test_a_verdict_is_read_from_a_fence_but_not_from_half_a_sentence(service, said, finish, mark):
    service.usual = chat(said, finish=finish)
    settings = {"scorer": rated, "judge": f"openai:j@{service.url}", "budget": 0}
    if mark:
        assert run(**settings).best.fitness == mark
    else:
        with pytest.raises(ulmus.UlmusError, match="cut off"):
            run(**settings)


def test_a_hosted_judge_stays_within_the_cap_and_the_run_carries_on(service):
    service.usual = chat("I would give it 7/10.")
    settings = {
        "judge": {"name": "openai:j", "max_tokens": 50},
        "api_base": service.url,
        "price": (1000, 1000),
    }
    stopped = run(scorer=rated, budget_dollars=1.0, **settings).summary()
    assert stopped["ended_by"] == "budget_dollars"
    assert 0.4 < stopped["spend"]["dollars"] == pytest.approx(0.12 * len(service.calls))
    assert stopped["spend"]["dollars"] <= 1.0
    result = run(scorer=rated, budget_dollars="none", **settings)
    assert (result.progress.evaluated, result.best.fitness) == (12, 7)
    assert len(service.calls) == evaluations(result)
    with pytest.raises(ulmus.UlmusError, match="too low to score the seeds"):
        run("poor", rated, budget_dollars=0.01, **settings)


def test_the_judge_is_the_runs_model_unless_another_is_named(service):
    service.usual = lambda call: chat(
        "8" if "How good" in call.text else f"```\nText {len(service.calls)}\n```"
    )
    result = run(scorer=rated, model=f"openai:m@{service.url}", operator="rewrite", budget=2)
    assert {call.body["model"] for call in service.calls} == {"m"}
    assert (result.summary()["settings"]["judge"], result.summary()["model_calls"]) == ("openai:m", 6)


@pytest.mark.parametrize(
    ("said", "mark"),
    [("9", 9), ("<think>3?</think>On a scale of 1 to 10: **4.5** out of 10", 4.5), ("10/10", 10)],
)
def test_a_mark_is_read_from_a_chat(service, said, mark):
    service.usual = chat(said)
    assert ulmus.Judge(f"openai:j@{service.url}").rate("text", "Good?") == mark


def test_a_choice_is_read_from_a_chat_and_none_fails_the_candidate(service):
    judge = ulmus.Judge(f"openai:j@{service.url}")
    service.script = [chat("Surely: Very Dark."), chat("Darkness"), chat("Eleven: 11")]
    assert judge.choose("text", "Tone?", ["dark", "very dark"]) == {"dark": 0, "very dark": 1}
    with pytest.raises(ulmus.CandidateError, match="none of the options"):
        judge.choose("text", "Tone?", ["dark", "light"])
    with pytest.raises(ulmus.CandidateError, match="no number"):
        judge.rate("text", "Good?")


def test_a_model_with_no_log_probabilities_is_refused_before_anything_is_spent(service):
    with pytest.raises(ulmus.UlmusError, match="openai:j gives no log-probabilities"):
        run(judge=f"openai:j@{service.url}")
    assert not service.calls


def test_hosted_models_classify_and_embed(service):
    embedding = 200, {"data": [{"embedding": [0.5, -1]}], "usage": {"prompt_tokens": 3}}
    service.usual = lambda call: embedding if call.path.endswith("/embeddings") else chat("Spam")

    def score(text):
        spam = ulmus.Classifier("openai:c", ["spam", "ham"])(text)["spam"]
        return ulmus.Score(spam, embedding=ulmus.Embedder("openai:e")(text))

    best = run(scorer=score, api_base=service.url, budget=0, cells=2).best
    assert (best.fitness, best.embedding) == (1, (0.5, -1))
    assert service.calls[1].body == {"model": "e", "input": "1.5 and 2.25", "encoding_format": "float"}
    with pytest.raises(ulmus.UlmusError, match="gives no embeddings"):
        ulmus.Embedder("anthropic:x")("text")


def test_a_call_that_could_not_be_logged_is_refused():
    errors = []

    def elsewhere():
        try:
            judged("text")
        except ulmus.UlmusError as error:
            errors.append(str(error))

    def score(text):
        (thread := threading.Thread(target=elsewhere)).start()
        thread.join()
        return 1

    run(scorer=score, budget=0)
    assert "not on a scorer's own thread" in errors[0]


def held(seed, best):
    return {"seed": seed, "seed_id": 0, "best": best, "feedback": {"seed": "", "best": ""}, "unverified": ""}


def test_the_held_out_score_is_of_the_seed_and_the_best_and_steers_nothing():
    seen = []

    def held_out(text):
        seen.append(text)
        return -float(text.split()[0])

    def first(text):
        return float(text.split()[0])

    result = run(scorer=first, held_out=held_out)
    assert result.summary()["held_out"] == held(-1.5, -result.best.fitness)
    run(scorer=first, held_out=held_out)
    assert sorted(seen) == sorted(["1.5 and 2.25", result.best.genome])
    longer = run(scorer=first, held_out=held_out, budget=60)
    assert longer.summary()["held_out"]["best"] == -longer.best.fitness < -result.best.fitness
    assert longer.digest == run("plain", first, budget=60).digest
    mended = run(scorer=first, held_out=lambda text: 3, budget=60)
    assert (mended.summary()["held_out"], mended.digest) == (held(3, 3), longer.digest)


@pytest.mark.parametrize(
    ("said", "mark"), [("This 3-line haiku deserves an 8.", 8), ("Lines 1 and 2 drag.\n6", 6)]
)
def test_other_numbers_are_not_taken_for_the_mark(service, said, mark):
    service.script = [chat(said), chat("Not a sonnet; a haiku.")]
    judge = ulmus.Judge(f"openai:j@{service.url}")
    assert judge.rate("text", "Good?") == mark
    with pytest.raises(ulmus.CandidateError, match="or several"):
        judge.choose("text", "Which?", ["sonnet", "haiku"])


def test_a_seed_that_the_judge_failed_is_put_to_it_again(service):
    service.script, service.usual = [chat("")], chat("7")
    with pytest.raises(ulmus.UlmusError, match="Seed 0 failed"):
        run(scorer=rated, judge=f"openai:j@{service.url}")
    assert run(scorer=rated, judge=f"openai:j@{service.url}").best.fitness == 7


def slowly(call):
    time.sleep(0.1)
    return chat("7" if "How good" in call.text else f"```\nText {call.body['seed']}\n```")


def test_a_run_under_two_caps_ends_in_time_with_its_held_out_score_and_every_reply(service):
    service.usual, model = slowly, {"name": f"openai:m@{service.url}", "max_tokens": 100}
    settings = {"model": model, "judge": model, "operator": "rewrite", "budget": 1000, "held_out": rated}
    timed = run(scorer=rated, budget_time=1, budget_tokens=6000, **settings).summary()
    assert (timed["held_out"], timed["model_calls"]) == (held(7, 7), len(service.calls))
    assert "timeout" not in {one.status for one in ulmus.open_run("run").individuals()}


def test_money_is_kept_for_the_held_out_score(service):
    def score(text):
        return float(text.split()[0]) + rated(text)

    def held_out(text):
        return len(ulmus.Judge().answer([text] * 5))

    service.usual, judge = chat("7"), {"name": f"openai:j@{service.url}", "max_tokens": 10}
    summary = run(scorer=score, held_out=held_out, judge=judge, budget=500, budget_tokens=5000).summary()
    assert (summary["ended_by"], summary["held_out"]) == ("budget_tokens", held(5, 5))
    assert summary["best"]["id"] > 0 and 120 * len(service.calls) <= 5000


def test_a_model_that_has_judged_the_seeds_stays_the_judge(service):
    service.usual = chat("7")
    run(scorer=rated, model=f"openai:m@{service.url}", budget=0)
    run(scorer=rated, model=f"openai:other@{service.url}")
    assert len(service.calls) > 2 and {call.body["model"] for call in service.calls} == {"m"}
