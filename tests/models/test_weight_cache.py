import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants

import ulmus
from tests.models import tiny
from ulmus.core.model import Request
from ulmus.models import DEFAULT, load_model
from ulmus.models.embedded import opening
from ulmus.models.embedded.native import processor, weight_cache
from ulmus.models.spec import ModelSpec
from ulmus.training.lora import with_adapter

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not processor.HAS_AVX2, reason="8 bits need AVX2")]

SAMPLED, SCORED = Request("def make", max_tokens=30), Request("def make", continuation="_walker():")


@pytest.fixture(autouse=True)
def a_model_and_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    tiny.save("model", "qwen3")


def reply(request=SAMPLED, name="model", warn=pytest.fail, **settings):
    return load_model(ModelSpec(name=f"hf:{name}", **settings), warn).generate([request])[0]


def entries():
    return sorted(path.name.split("-")[1] for path in weight_cache.folder().glob("*/"))


def retrain(folder="model"):
    """The files keep their sizes and times, as after `cp -p`."""
    before, network = os.stat(f"{folder}/model.safetensors"), tiny.network("qwen3")
    network.lm_head.weight *= -1
    network.save_pretrained("new")
    shutil.copyfile("new/model.safetensors", f"{folder}/model.safetensors")
    os.utime(f"{folder}/model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_second_start_reads_no_checkpoint_and_exact_weights_are_packed_only_when_needed(monkeypatch):
    sampled = reply()
    assert entries() == ["int8"]
    scored = reply(SCORED)
    assert entries() == ["exact", "int8"]
    monkeypatch.delattr(opening, "load_checkpoint")
    assert (reply(), reply(SCORED), reply(SCORED, dtype="float32")) == (sampled, scored, scored)


def test_the_default_model_starts_again_without_torch_and_with_the_same_tokenizer():
    code = (
        "import sys; from ulmus.models import *; from ulmus.core.model import Request;"
        f"model = load_model(ModelSpec(name={DEFAULT!r}));"
        "print(model.generate([Request('Count  to 1234, é', chat=True, max_tokens=20)]), model.context);"
        "print(model._vocabulary.tokenizer.backend_tokenizer.to_str(), model._vocabulary.ends);"
        "print('torch' in sys.modules)"
    )
    environment = os.environ | {"HF_ASSETS_CACHE": "assets"}
    (first, with_torch), (second, again) = (
        subprocess.check_output([sys.executable, "-c", code], env=environment).rsplit(None, 1)
        for _ in range(2)
    )
    assert first == second
    assert (with_torch, again) == (b"True", b"False") or opening.detect().device != "cpu"


def test_float32_never_packs_8_bits():
    reply(dtype="float32")
    assert entries() == ["exact"]


def test_changed_weights_are_packed_again_and_replace_the_old_ones():
    before = reply(), reply(SCORED)
    retrain()
    assert reply() != before[0] and entries() == ["int8"]
    assert reply(SCORED) != before[1]


def test_an_adapter_follows_its_base():
    adapted = with_adapter(tiny.network("qwen3"), 2)
    adapted.peft_config["default"].base_model_name_or_path = str(Path("model").resolve())
    adapted.save_pretrained("adapter")
    before = reply(name="adapter")
    assert reply(name="adapter") == before
    retrain()
    assert reply(name="adapter") != before


def test_a_slight_adapter_is_not_lost_in_the_rounding_of_bfloat16():
    tiny.network("qwen3").bfloat16().save_pretrained("model")
    adapted = with_adapter(opening.load_checkpoint("model", "cpu", lambda config: "float32")[0], 2).eval()
    for weight in adapted.parameters():
        weight.data += 0.001 * weight.requires_grad
    adapted.peft_config["default"].base_model_name_or_path = str(Path("model").resolve())
    adapted.save_pretrained("adapter")
    [expected] = tiny.engine(adapted.merge_and_unload()).generate([SCORED])
    assert reply(SCORED, "adapter").logprob == pytest.approx(expected.logprob, abs=2e-5)


def test_a_tokenizer_that_has_gone_since_the_packing_is_named():
    reply()
    os.remove("model/tokenizer.json")
    with pytest.raises(ulmus.UlmusError, match="tokenizer's files are missing"):
        reply()


def test_a_model_is_never_mixed_with_one_that_has_replaced_it():
    model = load_model(ModelSpec(name="hf:model"))
    retrain()
    with pytest.raises(ulmus.UlmusError, match="changed since it was loaded"):
        model.generate([SCORED])


def test_a_download_that_is_finished_as_the_model_loads_is_packed_once(monkeypatch):
    os.rename("model/model.safetensors", "on its way")
    load = opening.load_checkpoint

    def downloading(*arguments):
        if os.path.exists("on its way"):
            os.rename("on its way", "model/model.safetensors")
        return load(*arguments)

    monkeypatch.setattr(opening, "load_checkpoint", downloading)
    model = load_model(ModelSpec(name="hf:model"))
    Path("model/notes.txt").write_text("No part of the model.")
    assert model.generate([SCORED])[0].logprob < 0 and entries() == ["exact", "int8"]


def test_an_adapter_beside_a_config_on_the_hub_is_not_dropped(monkeypatch):
    adapted = with_adapter(tiny.network("qwen3"), 2)
    for weight in adapted.parameters():
        weight.data += 0.3 * weight.requires_grad
    adapted.peft_config["default"].base_model_name_or_path = str(Path("model").resolve())
    adapted.save_pretrained(snapshot := Path("hub/models--some--adapter/snapshots", "0" * 40))
    shutil.copytree("model", snapshot, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
    (refs := snapshot.parents[1] / "refs").mkdir()
    (refs / "main").write_text(snapshot.name)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert reply(name="some/adapter") == reply(name=snapshot) != reply()


def test_the_weights_of_a_deleted_model_go_and_those_of_others_stay():
    for name in ("gone", "other"):
        tiny.save(name, "llama")
        reply(name=name)
    shutil.rmtree("gone")
    (weight_cache.folder() / "draft").mkdir()  # of a process that was killed
    reply()
    assert entries() == ["int8", "int8"]


@pytest.mark.parametrize(("name", "kept"), [("down.npy", 1000), ("gains.npy", 0), ("index.json", 20)])
def test_a_damaged_entry_is_packed_again(name, kept):
    before = reply()
    [file] = weight_cache.folder().glob(f"*/{name}")
    os.truncate(file, kept)
    assert reply() == before and file.stat().st_size > kept


def test_with_a_full_disk_the_model_runs_from_memory_and_leaves_nothing_behind(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    warnings = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        unstored = reply(warn=warnings.append)
    assert "No space left" in warnings[0] and entries() == []
    assert unstored == reply()
