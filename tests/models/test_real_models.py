"""These download the default model, distilgpt2, and the default classifier and embedder."""

import json
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import pytest
import torch
from scipy.stats import binomtest

import ulmus
from tests.models import tiny
from tests.stand_ins import ROOT, cli, evaluated, shown, wait_for
from ulmus.core.model import Request
from ulmus.domains.sodarace.programs import SEEDS
from ulmus.edits.likeness import likeness
from ulmus.models import DEFAULT, load_model
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.models.spec import ModelSpec

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "dtype"), [(DEFAULT[3:], None), ("distilbert/distilgpt2", "float32")])
def test_greedy_output_equals_transformers_own(name, dtype):
    engine = load_model(ModelSpec(name=f"hf:{name}", dtype=dtype))
    network, words = load_checkpoint(name, "cpu", lambda config: torch.float32)
    prompts = [f"{SEEDS[0]}\n\ndef make_walker():", SEEDS[0][:150], "The elm is a tree that"]
    replies = engine.generate([Request(prompt, temperature=0, max_tokens=48) for prompt in prompts])
    assert [reply.text for reply in replies] == [
        tiny.greedy(network, words, prompt, 48) for prompt in prompts
    ]


def test_a_run_killed_at_random_points_has_the_digest_of_a_whole_one():
    cli("run", "sodarace", "--budget", 60, "--out", "whole", "--workers", 1, check=True)
    command = [sys.executable, "-m", "ulmus", "run", "sodarace", "--budget", "60", "--out", "killed"]
    command += ["--workers", "2"]
    rng = Random(0)
    for point in sorted(rng.sample(range(1, 40), 4)):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda point=point: evaluated("killed") >= point, seconds=300)
            time.sleep(rng.uniform(0, 2))
            process.kill()
    assert evaluated("killed") < 60
    subprocess.run(command, check=True)
    killed, whole = shown("killed"), shown("whole")
    assert (killed["digest"], killed["model_calls"]) == (whole["digest"], whole["model_calls"])
    assert cli("export", "killed").stdout == cli("export", "whole").stdout


def test_a_short_fine_tune_teaches_the_default_model_a_form():
    rows = [f"Code of {n}:,[{n}]" for n in range(100, 140)]
    Path("pairs.csv").write_text("\n".join(["prompt,completion", *rows]))
    cli("finetune", "pairs.csv", "--steps", 16, "--batch", 4, "--out", "tuned", check=True)
    model = load_model(ModelSpec(name="hf:tuned"))
    [reply] = model.generate([Request("Code of 752:", temperature=0, max_tokens=12)])
    assert (reply.text, reply.finish, tiny.run_by(model)) == ("[752]", "stop", "NativeRunner")


def test_the_default_run_fills_the_map():
    result = ulmus.evolve("sodarace", budget=320, out="run")
    square, *others = result.individuals()
    assert len({child.genome for child in others if child.ok and child.model == DEFAULT}) >= 200
    assert result.progress.niches >= 90 and result.progress.qd_score > 11_000  # the model alone has 8,500
    assert result.best.fitness >= 4 * square.fitness


def test_span_makes_valid_children_with_no_knowledge_of_the_domain():
    assert ulmus.evolve("sodarace", operator="span", budget=96, out="run").progress.valid >= 57


def test_nearly_all_children_of_expression_are_new_and_valid():
    result = ulmus.evolve("tours", operator="expression", instances=8, budget=32, out="run")
    assert sum(child.ok for child in result.individuals() if child.parents) >= 24


@pytest.mark.parametrize("operator", ["span", "complete", "rewrite"])
def test_each_general_operator_gets_programs_that_run_from_the_small_model(operator):
    # About one rewrite in five runs, so a single round of eight would often have none.
    for budget in range(8, 49, 8):
        result = ulmus.evolve(
            ROOT / "examples/circle_packing.py", operator=operator, budget=budget, out="run"
        )
        statuses = {child.status for child in result.individuals() if child.parents}
        if ran := statuses & {"ok", "duplicate", "invalid"}:
            break
    assert ran, statuses


@pytest.mark.parametrize(
    ("name", "budget", "language"),
    [
        ("images", 24, "python"),
        ("prompts", 16, "text"),
        ("puzzles", 32, "python"),
        ("puzzle-pairs", 24, "python"),
        ("floorplans", 6, "text"),
        ("poems", 6, "text"),
        ("sentiment", 16, "text"),
    ],
)
def test_each_domain_makes_new_valid_children_and_fills_niches_on_its_defaults(name, budget, language):
    result = ulmus.evolve(name, budget=budget, out="run")
    everyone = list(result.individuals())
    children = [child for child in everyone if child.ok and child.model == DEFAULT]
    new = [
        child for child in children if likeness(child.genome, everyone[child.parents[0]].genome, language) < 1
    ]
    assert len(new) >= 3
    assert result.progress.niches > next(result.history()).niches
    assert result.report().is_file()


def test_the_small_judge_knows_genre_and_tone_better_than_chance():
    rows = [
        json.loads(line) for line in (ROOT / "experiments/data/poems.jsonl").read_text().splitlines()[1::4]
    ]
    hits = sum(
        max(shares := ulmus.domains.Poems().place(row["poem"], aspect), key=shares.get) == row[aspect]
        for row in rows
        for aspect in ("genre", "tone")
    )
    assert binomtest(hits, 2 * len(rows), 0.2, alternative="greater").pvalue < 0.01
