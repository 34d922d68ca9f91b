import re
from collections import Counter
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from tests.first_turn import FirstTurn
from tests.models import tiny
from ulmus.core.errors import Stopped
from ulmus.core.model import Request, Slot
from ulmus.core.operator import Brief
from ulmus.core.records import Individual, Status
from ulmus.domains.sodarace.programs import SEEDS
from ulmus.models.embedded.form import Cursor
from ulmus.models.embedded.row import Row
from ulmus.operators.rewrite import rewrite

SQUARE = SEEDS[0]
PROMPTS = [SQUARE, SQUARE, SQUARE[:200], SQUARE[:200] + "x", SQUARE[:203] + "yz", SEEDS[1], "d"]
QUICK = ("qwen3+odd-size", "codegen")


@pytest.mark.parametrize(
    "architecture",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in tiny.ARCHITECTURES],
)
def test_greedy_output_and_log_probabilities_equal_transformers_own(architecture):
    network, words = tiny.network(architecture), tiny.tokenizer()
    engine = tiny.engine(network)
    assert tiny.run_by(engine) == tiny.ARCHITECTURES[architecture][0]
    replies = engine.generate([Request(prompt, temperature=0, max_tokens=16) for prompt in PROMPTS])
    assert [reply.text for reply in replies] == [
        tiny.greedy(network, words, prompt, 16) for prompt in PROMPTS
    ]

    before, after = words.encode(SQUARE), words.encode(SEEDS[1][:60])
    logprobs = network(torch.tensor([before + after])).logits[0, len(before) - 1 : -1].log_softmax(-1)
    expected = logprobs[range(len(after)), after].sum().item()
    assert tiny.logprobs(engine, [(SQUARE, SEEDS[1][:60]), (SQUARE, "")]) == pytest.approx(
        [expected, 0], abs=2e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "tolerance"), [("llama", 1e-5), ("qwen3+odd-size", 0.02)])
def test_bfloat16_weights_give_the_same_log_probabilities(architecture, tolerance):
    network, pairs = tiny.network(architecture).bfloat16(), [(SQUARE, SEEDS[1])]
    narrow = tiny.logprobs(tiny.engine(network), pairs)
    assert narrow == pytest.approx(tiny.logprobs(tiny.engine(network.float()), pairs), rel=tolerance)


@pytest.mark.usefixtures("each_runner")
def test_sampling_leaves_no_trace_in_the_log_probabilities():
    engine, pairs = tiny.engine(), [(SQUARE, SEEDS[1])]
    *_, scored = engine.generate([Request(SQUARE, max_tokens=4), Request(SQUARE, continuation=SEEDS[1])])
    assert [scored.logprob] == tiny.logprobs(tiny.engine(in_8_bits=False), pairs)


@pytest.mark.usefixtures("each_runner")
def test_rows_are_fed_as_one_until_they_part_and_give_all_their_slots_back():
    requests = [Request("abab", bias=(("a", 100), ("b", 97)), max_tokens=30, seed=n) for n in range(8)]
    together, alone = (tiny.engine(hardware=replace(tiny.HARDWARE, memory=0), drafts=False) for _ in range(2))
    replies = together.generate(requests)
    assert replies == [alone.generate([request])[0] for request in requests]
    assert len({reply.text for reply in replies}) > 2
    assert together.decoder.tokens_fed < 0.8 * alone.decoder.tokens_fed
    [filling] = together.generate([Request("a" * 960, bias=(("a", 100),), max_tokens=99)])
    assert filling.prompt_tokens + filling.tokens == together.decoder.longest


@pytest.mark.usefixtures("each_runner")
def test_drafts_leave_the_sampling_distribution_unchanged():
    """With three letters, drafts are often right and often wrong, and all 27 texts can be counted."""
    network, words = tiny.network(), tiny.tokenizer()
    letters = {letter: words.encode(letter)[0] for letter in "abc"}
    prompt = [letters[letter] for letter in "abcabcabcab"]
    bias = tuple((letter, 100.0) for letter in letters)
    requests = [
        Request(words.decode(prompt), bias=bias, max_tokens=3, temperature=2, seed=n) for n in range(1500)
    ]
    eager = replace(tiny.HARDWARE, step_cost=10**6)
    drafting, plain = tiny.engine(network, hardware=eager), tiny.engine(network, drafts=False)
    texts = [reply.text for reply in drafting.generate(requests)]
    assert texts == [reply.text for reply in plain.generate(requests)]
    assert drafting.decoder.tokens_fed > 1.2 * plain.decoder.tokens_fed

    chances = {"": 1.0}
    for _ in range(3):
        longer = {}
        for text, chance in chances.items():
            logits = (
                network(torch.tensor([prompt + [letters[letter] for letter in text]])).logits[0, -1].double()
            )
            shares = (logits[list(letters.values())] / 2).softmax(-1).tolist()
            longer |= {text + letter: chance * share for letter, share in zip(letters, shares, strict=True)}
        chances = longer
    counts = Counter(texts)
    assert chisquare([counts[text] for text in chances], [1500 * p for p in chances.values()]).pvalue > 0.001


@pytest.mark.usefixtures("each_runner")
def test_drafts_save_passes_when_the_reply_repeats():
    engine = tiny.engine()
    [reply] = engine.generate([Request("aaaa", bias=(("a", 100),), max_tokens=100)])
    assert reply.text == "a" * 100
    assert engine.decoder.passes < 20


@pytest.mark.usefixtures("each_runner")
def test_drafts_follow_a_form_through_slots_that_repeat_the_prompt():
    request, passes = Request("x=QZ#%;" * 5, form=("x=", Slot("QZ#%"), ";") * 4, max_tokens=60), []
    for engine in (tiny.engine(), tiny.engine(drafts=False)):
        assert engine.generate([request])[0].text == "x=QZ#%;" * 4
        passes.append(engine.decoder.passes)
    assert 3 * passes[0] < passes[1]


@pytest.mark.usefixtures("each_runner")
@pytest.mark.parametrize("slots", [260, pytest.param(4000, marks=pytest.mark.slow)])
def test_a_batch_does_not_depend_on_what_the_cache_holds_or_on_the_room_in_it(slots):
    network = tiny.network(context=260)
    requests = [Request(text, max_tokens=20, seed=n, logprob=n > 3) for n, text in enumerate(PROMPTS * 2)]
    hardware = replace(tiny.HARDWARE, memory=slots * 1024)
    used = tiny.engine(network, hardware=hardware)
    used.generate([Request(prompt, max_tokens=9) for prompt in (*SEEDS, SQUARE[:150])])
    replies = used.generate(requests)
    assert replies == tiny.engine(network, hardware=hardware).generate(requests)  # to the last bit
    assert [reply.text for reply in replies] == [used.generate([request])[0].text for request in requests]


@pytest.mark.usefixtures("each_runner")
def test_a_shared_prefix_is_read_once():
    engine = tiny.engine()
    replies = engine.generate([Request(SQUARE, max_tokens=1, seed=n) for n in range(8)])
    assert engine.decoder.tokens_fed == replies[0].prompt_tokens
    assert len({reply.text for reply in replies}) > 4
    engine.generate([Request(SQUARE, max_tokens=1)])
    assert engine.decoder.tokens_fed <= replies[0].prompt_tokens + tiny.HARDWARE.block


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("architecture", "style"), [("qwen3+odd-size", "spaces"), ("codegen", "bytes"), ("llama", "bytes")]
)
def test_a_reply_follows_its_form(architecture, style):
    mark = "é→" if style == "bytes" else "!"
    form = ("wc.add_joint(", Slot(r"-?\d{1,2}"), ", ", Slot("j1|j10"), f")  {mark}\n    ", Slot("[a-c]{2}"))
    engine = tiny.engine(tiny.network(architecture), style)
    replies = engine.generate([Request("def f():\n    ", form=form, seed=n) for n in range(30)])
    assert all(
        re.fullmatch(rf"wc\.add_joint\(-?\d\d?, j10?\)  {mark}\n    [a-c]{{2}}", r.text) for r in replies
    )
    assert {reply.finish for reply in replies} == {"stop"}
    assert len({reply.text for reply in replies}) > 15


@pytest.mark.usefixtures("each_runner")
@pytest.mark.parametrize("rest", [(), ("  # why\n",), (",", Slot("x"))])
def test_a_line_end_closes_a_slot_whatever_follows_it(rest):
    request = Request("n", form=(" = ", Slot("[0-9]{2,9}"), *rest), bias=(("\n", 99),))
    [reply] = tiny.engine().generate([request])
    after = "".join(getattr(part, "pattern", part) for part in rest)
    assert re.fullmatch(rf" = \d{{2,4}}{after}", reply.text) and reply.finish == "stop"


def test_a_line_end_does_not_repeat_fixed_text_that_the_slot_could_also_hold():
    cursor = Cursor.start(("if ", Slot("[a:]+"), ":  # why"))
    assert [cursor.after(text).past_the_slot().ahead()[0] for text in ("if a", "if a:")] == [
        ":  # why",
        "  # why",
    ]
    assert not cursor.past_the_slot() and not cursor.after("if ").past_the_slot()


@pytest.mark.usefixtures("each_runner")
def test_a_reply_ends_at_a_stop_condition_at_its_limit_or_at_the_end_token():
    engine, request = tiny.engine(), Request(SQUARE, max_tokens=60, bias=(("<end>", -99),))
    [whole] = engine.generate([request])
    assert (whole.finish, whole.tokens) == ("length", 60)
    stopped, ended = engine.generate(
        [replace(request, stop=("[a-z]{2}",)), replace(request, bias=(("<end>", 99),))]
    )
    assert (stopped.text, stopped.finish) == (re.split("[a-z]{2}", whole.text)[0], "stop")
    assert (ended.text, ended.finish) == ("", "stop")


def test_a_prompt_beyond_the_context_loses_its_preamble_and_then_fails_alone():
    engine = tiny.engine(tiny.network("gpt2", context=64))
    long, trimmed = Request(SQUARE * 3, max_tokens=8), Request("def", preamble=SQUARE * 3, max_tokens=8)
    assert "context of 64" in engine.overflow(long)
    assert engine.overflow(trimmed) is None
    replies = engine.generate([long, trimmed, Request("def", max_tokens=500)])
    assert [reply.finish for reply in replies[:2]] == ["too_long", "length"]
    assert replies[2].prompt_tokens + replies[2].tokens <= 64


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("architecture", ["qwen3+odd-size", "codegen", "llama"])
def test_generation_can_be_cancelled_and_the_engine_used_again(architecture):
    engine, cancel, requests = (
        tiny.engine(tiny.network(architecture)),
        Event(),
        [Request(SQUARE, max_tokens=4)],
    )
    before = engine.generate(requests)
    cancel.set()
    with pytest.raises(Stopped):
        engine.generate(requests, cancel)
    assert engine.generate(requests) == before


@pytest.mark.parametrize(
    ("language", "answer", "is_stopped"),
    [
        ("python", "x = 20", True),
        ("python", 'x = """\n```\na\n```\n"""', False),
        ("text", "Use this form:\n```json\n{}\n```\nNo more.", False),
    ],
)
def test_a_chat_model_is_not_stopped_at_a_fence_inside_its_answer(language, answer, is_stopped):
    parent = Individual(id=0, genome="x = 1", status=Status.OK, fitness=0.0)
    question = FirstTurn(rewrite, [parent], Brief(language=language))
    vocabulary = tiny.engine()._vocabulary
    tokens = vocabulary.encode(said := f"```{language}\n{answer}\n```\n\nThat is all.")
    row = Row(question.request, [0], len(tokens), vocabulary)
    row.force(tokens)
    while not row.finish:
        row.take(np.zeros(1))
    assert row.reply().text == (said.removesuffix("\n\nThat is all.") if is_stopped else said)
    assert question.read(row.reply()) == [answer]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("architecture", "batches"),
    [("codegen", 1), ("gpt_oss", 1), ("gemma4_text", 1), ("qwen3_5_text", 1), ("rwkv", 4)],
)
def test_generate_takes_prompts_of_any_length_together_unless_padding_would_show(architecture, batches):
    engine, sizes = tiny.engine(tiny.network(architecture)), []
    requests = [Request(SQUARE[:length], max_tokens=6, seed=length) for length in (9, 40, 40, 90)]
    alone = [engine.generate([request])[0] for request in requests]
    decode = engine.decoder._decode
    engine.decoder._decode = lambda rows, cancel: (sizes.append(len(rows)), decode(rows, cancel))
    assert engine.generate(requests) == alone
    assert len(sizes) == batches


def test_padding_never_pushes_a_row_past_the_context():
    engine = tiny.engine(tiny.network("codegen", context=64))
    requests = [Request("q" * length, max_tokens=99, bias=(("a", 99),)) for length in (2, 25)]
    assert [reply.prompt_tokens + reply.tokens for reply in engine.generate(requests)] == [64, 64]


def test_a_chat_template_that_states_the_date_gives_the_same_prompt_on_any_day(monkeypatch):
    monkeypatch.setattr(tiny.tokenizer("bytes"), "chat_template", '{{ strftime_now("%d %b %Y") }}')
    assert tiny.tokenizer().decode(tiny.engine().prepare(Request("", chat=True))[1]) == "01 Jan 2025"
