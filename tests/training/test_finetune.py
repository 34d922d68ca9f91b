import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from tests.models import tiny
from tests.stand_ins import ROOT, cli, evolve, free_port, wait_for
from tests.training.repositories import built, counting
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Request
from ulmus.edits.commits import departures
from ulmus.models import load_model
from ulmus.models.embedded import hardware
from ulmus.models.spec import ModelSpec
from ulmus.training import trainer, tuning
from ulmus.training.corpus import Corpus
from ulmus.training.examples import Collator, encode, loss
from ulmus.training.finetune import finetune
from ulmus.training.pairs import TextPair, read_pairs
from ulmus.training.recipe import Recipe

PAIRS = [{"prompt": f"j{n} =", "completion": f" wc.add_joint({n % 3})\n"} for n in range(40)]
QUICK = {"model": "hf:base", "steps": 4, "batch": 4}


@pytest.fixture(autouse=True)
def base_and_pairs(monkeypatch):
    tiny.save("base")
    Path("pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in PAIRS))


def tuned(data="pairs.jsonl", out="out", watch=lambda step, total: None, **settings):
    return finetune(Path(data), Path(out), QUICK | settings, lambda line: None, watch)


def weights(folder):
    return safetensors.torch.load_file(f"{folder}/model.safetensors")


def same(one, other, tolerance=0.0):
    return all(torch.allclose(a, weights(other)[name], 0, tolerance) for name, a in weights(one).items())


def test_only_the_tag_and_the_diff_are_scored():
    [row], _ = built(counting("repo", 1))
    [pair] = read_pairs(Path("set.parquet"))
    [example] = encode([pair], words := tiny.tokenizer())
    assert (
        words.decode(example.tokens[: example.start]) == f"<NME> count.py\n<BEF> \n<MSG> {row['message']}\n"
    )
    assert words.decode(example.tokens[example.start :]) == f"<DFF> {row['diff'].split('.py', 2)[2][1:]}<end>"


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "codegen"])
def test_the_loss_of_a_padded_batch_is_transformers_own_on_each_row(architecture):
    network, words = tiny.network(architecture), tiny.tokenizer()
    examples = encode(
        [TextPair("def make_wal", "ker():"), TextPair("j0 = wc.add_joint(", "0, 0)\nj1")], words
    )
    assert examples[0].tokens[: examples[0].start].tolist() == words.encode("def make_wal")
    inputs = Collator.of(network)(examples)
    labels, theirs, counts = inputs.pop("labels"), 0, [len(one.tokens) - one.start for one in examples]
    for one, count in zip(examples, counts, strict=True):
        tokens = torch.tensor(one.tokens)[None]
        theirs += (
            count
            * network(tokens, labels=tokens.where(torch.arange(len(one.tokens)) >= one.start, -100)).loss
        )
    assert loss(network(**inputs), labels).item() == pytest.approx(theirs.item() / sum(counts), rel=1e-5)


@pytest.mark.parametrize(
    "marked",
    [
        "@@ -1 +1 @@\n-a = 1\n+a = |2\n@@ -5 +5 @@\n b\n-c\r\n-d\n+c\r\n+|e\n",
        "@@ -1 +1 @@\n-a < b\n\\ No newline at end of file\n+a <|= b\n",
        "@@ -1,2 +1,2 @@\n-only removed\n a\n+only added\n",
    ],
)
def test_new_lines_depart_from_the_old_at_their_first_difference(marked):
    hunks = marked.replace("|", "")
    for offset in reversed(departures(hunks)):
        hunks = f"{hunks[:offset]}|{hunks[offset:]}"
    assert hunks == marked


def test_a_stressed_token_counts_several_times_but_not_in_the_held_out_loss():
    network, words = tiny.network(), tiny.tokenizer()
    pairs = [TextPair("j0 =", " 7 + 8", held_out=side, stressed=[1]) for side in (False, True)]
    corpus = Corpus(pairs, words, 64, print)
    example, held_out = corpus.schedule(1, 1, 0)[0], corpus.held_out()[0]
    [at] = example.stressed
    assert "7" in words.decode(example.tokens[at]) and not held_out.stressed
    inputs = Collator.of(network, 5)([example])
    labels, tokens = inputs.pop("labels"), torch.tensor(example.tokens)
    nats = torch.nn.functional.cross_entropy(
        network(tokens[None]).logits[0, :-1], tokens[1:], reduction="none"
    )
    expected = (nats[example.start - 1 :].sum() + 4 * nats[at - 1]) / (example.scored + 4)
    assert loss(network(**inputs), labels).item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_weight_of_edits_reaches_the_training():
    built(counting("repo", 4))
    for weight in (1, 5):
        tuned("set.parquet", f"out{weight}", steps=2, edit_weight=weight)
    assert not same("out1", "out5")


@pytest.mark.slow
def test_a_model_learns_pairs_and_writes_them_on_the_fast_engine(monkeypatch):
    monkeypatch.setattr(tiny, "USUAL", "llama")
    tiny.save("base")
    Path("same.csv").write_text("Prompt;Completion\n" + "".join(f"j{n} =;wc\n" for n in range(40)))
    record = tuned("same.csv", steps=30, full=True, learning_rate=1e-2)
    assert record.rows == {"read": 40, "train": 38, "test": 2}
    assert record.held_out_loss[30] < record.held_out_loss[0] / 10
    model = load_model(ModelSpec(name="hf:out"))
    [reply] = model.generate([Request("j7 =", temperature=0)])
    assert (reply.text, reply.finish, tiny.run_by(model)) == ("wc", "stop", "NativeRunner")
    assert not model.writes_diffs and not Path("out/checkpoints").exists()


@pytest.mark.slow
def test_a_model_tuned_on_diffs_writes_them_unaided_and_its_adapter_loads_too(monkeypatch):
    monkeypatch.setattr(hardware.processor, "HAS_BFLOAT16", False)  # which would round the merge
    built(counting("repo", 4))
    tuned("set.parquet", steps=2, rank=4)
    assert not same("base", "out")
    merged, adapter = (load_model(ModelSpec(name=f"hf:{name}")) for name in ("out", "out/adapter"))
    assert adapter.writes_diffs
    assert tiny.logprobs(merged, [("def", " make")]) == tiny.logprobs(adapter, [("def", " make")])
    assert (
        safetensors.torch.load_file("out/adapter/adapter_model.safetensors").popitem()[1].shape.count(4) == 1
    )
    asked, generate = [], merged.generate
    merged.generate = lambda requests, cancel: asked.extend(requests) or generate(requests, cancel)
    assert evolve(model=merged, budget=1, max_tokens=4).summary()["settings"]["operator"] == ["diff"]
    assert asked[0].prompt.endswith("<DFF>") and not asked[0].form


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])  # the second has dropout
@pytest.mark.slow
def test_an_interrupted_fine_tune_ends_with_the_same_weights(architecture):
    def interrupt(step, total):
        if step.number == 3:
            raise KeyboardInterrupt

    tiny.save("base", architecture)
    whole = tuned(out="whole")
    with pytest.raises(KeyboardInterrupt):
        tuned(watch=interrupt)
    Path("out/checkpoints/checkpoint-3").mkdir()  # as a kill leaves one
    with pytest.raises(UsageError, match="not finished"):
        load_model(ModelSpec(name="hf:out"))
    with pytest.raises(UsageError, match="has batch = 4, not 2"):
        tuned(batch=2)
    steps = []
    resumed = finetune(
        Path("pairs.jsonl"), Path("out"), {}, print, lambda step, total: steps.append(step.number)
    )
    assert (min(steps), resumed) == (3, whole) and same("whole", "out")
    assert tuned(watch=interrupt) == whole
    Path("pairs.jsonl").write_text(json.dumps(PAIRS[0]))
    with pytest.raises(UsageError, match="began on other data"):
        tuned()


def test_the_papers_preset_and_the_flags_reach_the_trainer(monkeypatch):
    class Seen(Exception):
        pass

    def train(self, **unused):
        raise Seen(self.args, self.model)

    monkeypatch.setattr("transformers.Trainer.train", train)
    with pytest.raises(Seen) as seen:
        tuned(preset="paper", steps=None, batch=None, seed=7)
    given, network = seen.value.args
    assert (given.learning_rate, given.weight_decay, given.warmup_steps, given.max_steps) == (
        1e-5,
        2e-2,
        895,
        5572,
    )
    assert (given.per_device_train_batch_size * given.gradient_accumulation_steps, given.seed) == (256, 7)
    assert all(one.requires_grad for one in network.parameters())


@pytest.mark.slow
def test_rows_too_long_for_memory_go_one_at_a_time_and_are_computed_twice(monkeypatch):
    def passes(out):
        sizes = []
        with torch.nn.modules.module.register_module_forward_pre_hook(
            lambda layer, inputs: (
                sizes.append(len(inputs[0])) if "MLP" in type(layer).__name__ and layer.training else None
            )
        ):
            tuned(out=out, steps=1)
        return sizes

    assert passes("roomy") == [4] * 2
    monkeypatch.setattr(trainer, "_CPU_PASS", 1)
    assert passes("tight") == [1] * 2 * 4 * 2


def test_a_full_disk_is_one_message(monkeypatch):
    save = torch.save
    monkeypatch.setattr(torch, "save", lambda thing, path: save(thing, "/dev/full"))
    with pytest.raises(UlmusError, match="If the disk is full"):
        tuned()


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("pairs.jsonl", {"context": 4}, "None of the 40 rows .* fits a context of 4"),
        ("pairs.jsonl", {"model": "openai:m"}, "is hosted"),
        ("pairs.jsonl", {"model": "base"}, "Write hf:base"),
        ("pairs.jsonl", {"steps": 0}, "steps cannot be 0"),
        ("pairs.jsonl", {"preset": "papr"}, "Did you mean 'paper'"),
        ("pairs.jsonl", {"full": True, "rank": 4}, "has none"),
        ("pairs.jsonl", {"out": "base"}, "not a fine-tune, and is not empty"),
        ("absent.parquet", {}, "No such file"),
        ("cut.parquet", {}, "not a whole Parquet file"),
        ("chat.jsonl", {}, "no column 'prompt'. The columns are: messages"),
        ("split.csv", {}, "Write train or test"),
        ("half.jsonl", {}, "half of a character"),
        ("base", {}, "is a folder"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_folder_free(data, settings, message):
    Path("cut.parquet").write_bytes(b"PAR1")
    Path("half.jsonl").write_text(json.dumps({"prompt": "a", "completion": "\ud83d"}))
    Path("chat.jsonl").write_text('{"messages": [1]}')
    Path("split.csv").write_text("prompt,completion,split\na,b,tset\n")
    with pytest.raises(UsageError, match=message):
        tuned(data, **settings)
    assert not list(Path("out").glob("[!.]*"))


def test_a_loss_that_is_not_finite_stops_it():
    network = tiny.network()
    network.model.norm.weight[0] = torch.nan
    network.save_pretrained("base")
    with pytest.raises(UlmusError, match="loss is nan at step 1"):
        tuned()


@pytest.mark.slow
def test_a_kill_or_two_processes_give_the_weights_of_one_unbroken_process():
    flags = ["finetune", "pairs.jsonl", "--model", "hf:base", "--steps", "200", "--learning-rate", "1e-4"]
    assert "held-out loss" in cli(*flags, "--out", "whole", check=True).stdout
    with subprocess.Popen([sys.executable, "-m", "ulmus", *flags, "--out", "killed"]) as process:
        wait_for(lambda: any(Path().glob("killed/checkpoints/*/whole")))
        process.kill()
    assert not Path("killed/config.json").exists()
    assert "step 0/" not in cli(*flags, "--out", "killed", check=True).stderr
    assert same("whole", "killed")

    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free_port())]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": str(ROOT),
    }
    done = subprocess.run(
        [*launch, "-m", "ulmus", *flags, "--out", "two"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.count("held-out loss") == 1, done.stderr
    assert same("whole", "two", 2e-3) and not same("base", "two", 2e-3)


def test_narrow_weights_leave_the_positions_exact(monkeypatch):
    monkeypatch.setattr(tuning, "detect", lambda: replace(hardware.cpu(), dtype="bfloat16"))
    network = tuning.Tuning(Recipe(model="hf:base"), read_pairs(Path("pairs.jsonl")), print)._network
    assert (network.dtype, network.model.rotary_emb.inv_freq.dtype) == (torch.bfloat16, torch.float32)
