"""What was stored with a release opens, resumes and replays in every later one."""

import functools
import io
import json
import lzma
import math
import tarfile
from pathlib import Path

import pytest

import ulmus
from tests.promises import stored_pipeline
from tests.promises.stored import HERE, RUNS, reading, unnamed
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.spec import ModelSpec
from ulmus.run.database import FORMAT
from ulmus.training.finetune import is_finished
from ulmus.training.pairs import read_pairs

pytestmark = pytest.mark.usefixtures("encoders")

HEAVY = "sodarace", "learning", "walkers"  # they compile kernels, or load a model
EACH = [pytest.param(name, marks=[pytest.mark.slow] * (name in HEAVY)) for name in RUNS]
OLDEST_IS_QUICK = [pytest.param(n, marks=[pytest.mark.slow] * (n > 1)) for n in range(1, FORMAT + 1)]


@functools.cache
def decompressed(format):
    return lzma.decompress((HERE / f"format-{format}.tar.xz").read_bytes())


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format, autouse=True)
def expected(request, in_a_folder_of_its_own):
    with tarfile.open(fileobj=io.BytesIO(decompressed(request.param))) as tar:
        tar.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def like(old, new):
    """The new reading, without the keys that have been added since the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(like, old, new))
    return new


def rounds_as_the_packs_do():
    from llvmlite import binding

    return binding.get_host_cpu_name() == "znver3"


def lineage(rows):
    return [(row["parents"], row["operator"], row["genome"], row["status"]) for row in rows]


def test_each_run_opens_whole(expected):
    assert like(expected, {name: reading(name) for name in expected}) == expected


@pytest.mark.parametrize("expected", OLDEST_IS_QUICK, ids="format {}".format, indirect=True)
@pytest.mark.parametrize("name", EACH)
def test_each_run_resumes(name, expected):
    before = expected[name]
    result = RUNS[name](name, more=2)
    assert result.progress.evaluated > before["summary"]["evaluated"]
    assert lineage(reading(name)["rows"])[: len(before["rows"])] == lineage(before["rows"])


@pytest.mark.parametrize("expected", OLDEST_IS_QUICK, ids="format {}".format, indirect=True)
@pytest.mark.parametrize("name", [one for one in EACH if one.values != ("told",)])
def test_each_run_replays(name, expected):
    if name in ("sodarace", "walkers") and not rounds_as_the_packs_do():
        pytest.skip("simulated scores repeat only on one type of processor")
    assert RUNS[name]("again", replay=name).digest == expected[name]["summary"]["digest"]
    assert lineage(reading("again")["rows"]) == lineage(expected[name]["rows"])


def test_a_folders_best_from_the_first_format_is_unverified_until_it_is_checked(request):
    is_first = request.node.callspec.params["expected"] == 1
    assert not is_first or "earlier Ulmus" in ulmus.open_run("openevolve").best.unverified
    assert "earlier Ulmus" not in RUNS["openevolve"]("openevolve").best.unverified


def test_a_stored_run_is_not_resumed_with_another_evaluator():
    original = (evaluator := Path("open/evaluator.py")).read_text()
    evaluator.write_text(original.replace("[0]", "[0] + 1"))
    with pytest.raises(ulmus.UlmusError, match="scorer"):
        RUNS["openevolve"]("openevolve", more=2)
    evaluator.write_text(original)
    assert RUNS["openevolve"]("openevolve", more=2).progress.evaluated == 6


def test_a_stored_best_that_fails_today_gives_way_to_the_next(request):
    """As one does that had cheated. Only in the first format is the evaluator's own hash unknown."""
    if request.node.callspec.params["expected"] == 1:
        old = ulmus.open_run("openevolve").best
        with Path("open/evaluator.py").open("a") as file:
            file.write(f"""plain = evaluate
def evaluate(path):
    assert (score := plain(path))["combined_score"] != {old.fitness}
    return score
""")
        assert RUNS["openevolve"]("openevolve").best.fitness < old.fitness


def test_a_call_with_no_out_finds_the_same_folder():
    assert unnamed() == json.loads(Path("unnamed.json").read_text())


@pytest.mark.parametrize("expected", [2], ids="format {}".format, indirect=True)
def test_a_pipelines_run_opens_whole_and_resumes(expected):
    with tarfile.open(stored_pipeline.PACK) as tar:
        tar.extractall(filter="data")
    folder, before = json.loads(Path("pipeline.json").read_text())
    before["summary"]["yield"] = [row for row in before["summary"]["yield"] if row["operator"] != "seed"]
    assert like(before, reading(folder)) == before
    assert stored_pipeline.run().summary()["model_calls"] == before["summary"]["model_calls"]
    assert stored_pipeline.run(more=2).folder == Path(folder)
    assert lineage(reading(folder)["rows"])[:-2] == lineage(before["rows"])


def test_a_data_set_is_read():
    assert ["count.py" in pair.prompt for pair in read_pairs(Path("set.parquet"))] == [True] * 4


@pytest.mark.slow
def test_a_tuned_model_and_adapters_load_and_differ_from_their_base():
    folders = "base", "tuned", "tuned/adapter", "learning/adapters/0001"
    request = Request("j3 =", continuation=" 3")
    base, *others = (
        load_model(ModelSpec(name=f"hf:{one}")).generate([request])[0].logprob for one in folders
    )
    assert is_finished(Path("tuned"))
    assert all(math.isfinite(other) and other != base for other in others)
