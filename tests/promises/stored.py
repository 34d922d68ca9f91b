"""What users store, one of each kind. `python -m tests.promises.stored` packs them, in the present format.

A pack holds its tasks' files too. Once it is released, it is never made again, and neither are the calls
below changed: they stand for users' programs.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path
from random import Random
from unittest import mock

import ulmus
from tests.stand_ins import with_readers
from ulmus import models
from ulmus.core.commands import Command
from ulmus.elites import ledger
from ulmus.run.database import FORMAT
from ulmus.run.inbox import Inbox

HERE = Path(__file__).parent
PROGRAM = "# EVOLVE-BLOCK-START\ndef point():\n    return 1.0, 2.0\n# EVOLVE-BLOCK-END\n"
FILES = {
    "task.py": f"""import ulmus
seeds = [{PROGRAM!r}]
measures = dict(x=(-10, 10, 8), y=(-10, 10, 8))
def score(program):
    x, y = program.call("point")
    return ulmus.Score(-abs(x - 5) - abs(y + 5), dict(x=x, y=y), f"x is {{x}}", [x], cases=[x, y])
def held_out(program):
    return program.call("point")[0]
""",
    "text.py": """import ulmus
seeds, language, measures = ["A walker"], "text", dict(start=(0, 50, 8))
def score(text):
    return ulmus.Score(len(text), dict(start=sum(text.encode()) % 50))
""",
    "open/initial_program.py": PROGRAM,
    "open/evaluator.py": """import runpy
def evaluate(path):
    return {"combined_score": runpy.run_path(path)["point"]()[0]}
""",
    "open/config.yaml": "max_iterations: 5\n",
    "shinka/initial.py": PROGRAM,
    "shinka/evaluate.py": """import sys
from shinka.core import run_shinka_eval
run_shinka_eval(sys.argv[2], sys.argv[4], "point", 1, lambda n: {}, lambda all: {"combined_score": all[0][0]})
""",
    "pairs.jsonl": "".join(
        json.dumps({"prompt": f"j{n} =", "completion": f" {n}"}) + "\n" for n in range(40)
    ),
}


def mover(prompt, seed):
    x, y = (round(Random(seed + n).uniform(-9, 9), 2) for n in range(2))
    return f"```python\ndef point():\n    return {x}, {y}\n```" if seed % 5 else "I would rather not."


def poet(prompt, seed, temperature):
    """As a writer, and at no temperature as a judge."""
    return f"```\nSnow on the elm,\n{seed % 100} flakes.\n```" if temperature else "7, a dark haiku"


def bar(height, rng):
    return f"{float(height) + rng.uniform(-2, 6):.2f}"


class Jumper:
    def train(self, agent, height, seed):
        return {"reach": (float(agent["reach"]) if agent else 0.0) + Random(seed).random()}

    def score(self, agent, height):
        return float(agent["reach"]) - float(height)


def evolving(task, length, **settings):
    def run(out, more=0, replay=None):
        given = {"replay": replay} if replay else settings | {"budget": length + more}
        return ulmus.evolve(task, out=out, progress=False, workers=1, **given)

    return run


def coevolving(length, own, **settings):
    def run(out, more=0, replay=None):
        given = {"replay": replay} if replay else settings | {"iterations": length + more}
        return ulmus.poet(out=out, progress=False, workers=1, **own, **given)

    return run


def told(out, more=0):
    with ulmus.Search(["1.5"], out=out, language="text", operator="jitter", budget=6 + more) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, float(candidate.genome))
        return search.result()


def steer(child, progress):
    if progress.evaluated == 3:
        for command in (
            Command(kind="favour", parents=(0,)),
            Command(kind="mutate", parents=(0,), instruction="Up"),
        ):
            Inbox(Path("steered")).post(command)


def cut_short(child, progress):
    return progress.evaluated == 3


BREEDING = {"transfer_every": 2, "reproduce_every": 2, "children": 2}
JUMPING = {"generator": bar, "learner": Jumper(), "seeds": ["0"]}
WALKING = {"updates": 1, "width": 24, "ready": -9, "criterion": (-9, 9), "robot": [[3, 3, 3], [4, 0, 4]]}
RUNS = {
    "steered": evolving("task.py", 20, model=mover, islands=2, selection="pareto", callbacks=steer),
    "unfinished": evolving("task.py", 9, model=mover, operator=["rewrite", "crossover"], callbacks=cut_short),
    "deep-grid": evolving("task.py", 10, operator="jitter", archive="deep-grid"),
    "cvt": evolving("task.py", 10, operator="jitter", archive="cvt", cells=16),
    "population": evolving("task.py", 10, operator="jitter", archive="population", population=4),
    "openevolve": evolving("open", 4, model=mover),
    "shinkaevolve": evolving("shinka", 4, model=mover),
    "told": told,
    "sodarace": evolving("sodarace", 4, model="hf:base", operator=["guided", "span"]),
    "images": evolving("images", 4, operator="random"),
    "prompts": evolving("prompts", 3, model=poet, sample=3, hold_out=0.02),
    "puzzles": evolving("puzzles", 3, operator="jitter", cells=8),
    "puzzle-pairs": evolving("puzzle-pairs", 3, operator="jitter", cells=8),
    "floorplans": evolving("floorplans", 4, operator="random"),
    "poems": evolving("poems", 3, model=poet),
    "sentiment": evolving("sentiment", 3, model=poet),
    "learning": evolving("text.py", 14, model="hf:base", operator="complete", max_tokens=4, learn_every=4),
    "poet": coevolving(10, JUMPING, criterion=(-3, 0), **BREEDING),
    "walkers": coevolving(2, {}, generator="cppn", **BREEDING, **WALKING),
}


def unnamed():
    """The folders of calls that name none."""
    plans, judge = ulmus.domains.Floorplans(), ulmus.Judge()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        given = {"budget": 0, "progress": False}
        results = (
            ulmus.evolve(plans, **given),
            ulmus.evolve(lambda text: len([text, plans, judge]), ["1"], language="text", **given),
            ulmus.poet(**JUMPING, criterion=(-3, 0), iterations=1, workers=1, progress=False),
        )
    return [result.folder.name for result in results]


def reading(folder):
    """All that a user can get out of a run."""
    result = ulmus.open_run(folder)
    result.export(rows := Path("rows.jsonl"))
    individuals = list(map(json.loads, rows.read_text().splitlines()))
    rows.unlink()
    history = list(map(vars, result.history()))
    return json.loads(json.dumps({"summary": result.summary(), "rows": individuals, "history": history}))


def fill():
    import torch

    from tests.models import tiny
    from tests.training.repositories import built, counting
    from ulmus.training.finetune import finetune

    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    tiny.network("llama+least", context=4096).to(torch.bfloat16).save_pretrained("base")
    tiny.tokenizer().save_pretrained("base")
    for name, run in RUNS.items():
        run(name)
    Path("expected.json").write_text(json.dumps({name: reading(name) for name in RUNS}))
    Path("unnamed.json").write_text(json.dumps(unnamed()))
    with tempfile.TemporaryDirectory() as scratch:
        built(counting(Path(scratch, "repo"), 4))
    recipe = {"model": "hf:base", "steps": 2, "batch": 2, "rank": 2}
    finetune(Path("pairs.jsonl"), Path("tuned"), recipe, print, lambda step, total: None)


def pack(to):
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        mock.patch.object(models, "load_model", with_readers(models.load_model)),
        mock.patch.object(ledger, "SNAPSHOT_EVERY", 8),
    ):
        fill()
        with tarfile.open(to, "w:xz") as tar:
            for path in sorted(path for path in Path().rglob("*") if path.is_file()):
                if path.suffix in (".json", ".md"):  # an adapter names its base by the whole path
                    path.write_text(path.read_text().replace(f"{scratch}/", ""))
                assert scratch.encode() not in path.read_bytes(), path
                tar.add(path)


if __name__ == "__main__":
    pack(HERE / f"format-{FORMAT}.tar.xz")
