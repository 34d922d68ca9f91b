import random
import shutil
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch

import ulmus
from tests.models import tiny
from tests.stand_ins import Mover
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Request, Slot
from ulmus.models import load_model
from ulmus.models.spec import ModelSpec
from ulmus.run.log import Log
from ulmus.training.lessons import Lessons
from ulmus.training.lora import with_adapter

TEXTS = [("def make_walker():\n    wc = walker_creator()\n" * 3, "    j0 = wc.add_joint(0, 0)")]


def score(text):
    return ulmus.Score(len(text), {"start": sum(text.encode()) % 50})


def learn(out="run", **settings):
    defaults = {"model": "hf:base", "learn_every": 6, "budget": 28, "max_tokens": 6, "progress": False}
    task = {"language": "text", "operator": "complete", "measures": {"start": (0, 50, 8)}}
    return ulmus.evolve(score, ["A walker"], out=out, **defaults | task | settings)


def stored(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("adapters/*/*.safetensors")
    }


@pytest.fixture(autouse=True)
def base():
    tiny.save("base")


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("architecture", ["gpt2", "codegen", "llama", "qwen2"])
def test_the_engine_with_an_adapter_is_peft_with_it_and_then_itself_again(architecture):
    engine = tiny.engine(tiny.network(architecture))
    adapted = with_adapter(tiny.network(architecture), 5)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name and "k_proj" not in name:
            torch.nn.init.normal_(weight, std=0.1)
    adapted.save_pretrained("adapters/0001")
    adapter = Lessons("base", Path("adapters"), 1e-3, 0).adapter(1)
    adapter = {name: factors for name, factors in adapter.items() if "k_proj" not in name}
    [plain], [theirs] = (
        tiny.logprobs(engine, TEXTS),
        tiny.logprobs(tiny.engine(adapted.merge_and_unload()), TEXTS),
    )
    [reply] = engine.generate([Request(a, continuation=b) for a, b in TEXTS], adapter=adapter)
    assert reply.logprob == pytest.approx(theirs, abs=1e-3) and abs(theirs - plain) > 0.1
    assert tiny.logprobs(engine, TEXTS) == [plain]


def test_a_run_that_learns_is_the_same_resumed_replayed_or_with_its_adapters_lost(each_runner):
    tiny.save("base")
    whole = learn("whole", workers=1)
    adapters = [one.adapter for one in whole.individuals()]
    assert adapters == sorted(adapters) and set(adapters) == {0, 1, 2, 3}
    assert all(one.adapter * 6 < one.id for one in whole.individuals() if one.parents)
    assert {path.parent.name for path in Path("whole").glob("*/*/optimizer.safetensors")} == {"0002", "0003"}

    for budget in (13, 22, 28):
        resumed = learn("resumed", budget=budget, workers=3)
    assert (resumed.digest, stored("resumed")) == (whole.digest, stored("whole"))

    learn("lost", budget=22)
    Path("lost/adapters/0002/optimizer.safetensors").write_text("cut")
    with pytest.raises(UlmusError, match="Delete its folder"):
        learn("lost")
    shutil.rmtree("lost/adapters/0002")
    assert (learn("lost").digest, stored("lost")) == (whole.digest, stored("whole"))

    shutil.rmtree("base")
    replayed = ulmus.evolve(score, ["A walker"], language="text", replay="whole", out="again", progress=False)
    assert replayed.digest == whole.digest


@pytest.mark.slow
def test_lessons_make_the_replies_that_entered_likelier_and_each_setting_counts():
    state = random.getstate()
    run = learn(learning_rate=1e-2)
    assert random.getstate() == state
    with Log(run.folder) as log:
        successes = log.successes("hf:base", 19, 100)
    entrants = {one.id for one in run.archive if one.parents and one.id < 19}
    assert entrants and entrants <= {one.id for one in successes}
    assert sum(one.gain for one in successes) == pytest.approx(
        list(run.history())[18].qd_score - next(run.history()).qd_score
    )
    best = max(successes, key=lambda one: one.gain)
    before, after = (
        tiny.logprobs(load_model(ModelSpec(name=name)), [(best.request.text, best.reply.text)])[0]
        for name in ("hf:base", "hf:run/adapters/0003")
    )
    assert after > before
    assert peft.PeftConfig.from_pretrained("run/adapters/0003").base_model_name_or_path == str(
        Path("base").resolve()
    )
    assert learn("off", learn_every=None).digest != run.digest and not Path("off/adapters").exists()
    learn("fewer", learning_rate=1e-2, learn_steps=1), learn("slower")
    assert stored("fewer") != stored("run") != stored("slower")


def test_a_lesson_with_no_new_entrant_changes_nothing():
    ulmus.evolve(
        lambda text: ulmus.Score(text == "A walker", {"one": 1}),
        ["A walker"],
        model="hf:base",
        learn_every=4,
        budget=16,
        max_tokens=4,
        out="run",
        language="text",
        operator="complete",
    )
    weights = safetensors.torch.load_file("run/adapters/0002/adapter_model.safetensors")
    assert [bool(weight.any()) for weight in weights.values()] == ["lora_A" in name for name in weights]


@pytest.mark.parametrize("style", ["bytes", "spaces"])
def test_a_transcript_of_a_form_spells_the_prompt_and_the_reply(style):
    engine = tiny.engine(style=style)
    request = Request(
        "j0 = wc.", form=("add_joint(", Slot(r"\d"), ", x)\n    wc.add_joint(", Slot(r"\d"), ")")
    )
    [reply] = engine.generate([request])
    tokens, start, forced = engine.transcript(request, reply)
    assert tiny.tokenizer(style).decode(tokens) == request.prompt + reply.text
    assert tokens[:start] == engine.prepare(request)[1]
    chosen = [token for position, token in enumerate(tokens) if position >= start and position not in forced]
    assert {*filter(str.isdigit, reply.text)} <= {*tiny.tokenizer(style).decode(chosen)}
    assert len(chosen) < len(tokens) - start


@pytest.mark.parametrize("settings", [{"model": Mover()}, {"operator": "jitter"}])
def test_learning_needs_an_embedded_model(settings):
    with pytest.raises(UsageError, match="Only a model that runs here can learn"):
        learn(**settings)
