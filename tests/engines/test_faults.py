"""Bad models and short memory give a clear error, and the service stays up."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from app.engines.base import Item, Pool
from app.engines.factory import open_engine
from app.engines.plan import Plan
from app.errors import ComputeFailed, OnepassError
from app.runtime.requests import Branch, Request, arrange
from app.runtime.scheduler import Scheduler
from tests.engines.test_agreement import ENGINES
from tests.support import tiny
from tests.support.server import error_of

ABSENT = "cuda" if torch.mps.is_available() else "mps"


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda tensors: tensors.pop("model.norm.weight"), "model.norm.weight"),
        (lambda tensors: tensors.update({"model.extra.weight": torch.ones(2)}), "model.extra.weight"),
        (lambda tensors: tensors.update({"model.norm.weight": torch.ones(2)}), "model.norm.weight"),
    ],
)
def test_missing_extra_and_misshapen_tensors_are_named(card_of, tiny_folder, tmp_path, engine, change, name):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    change(tensors := safetensors.torch.load_file(folder / "model.safetensors"))
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    with pytest.raises(OnepassError, match=name):
        open_engine(Plan(card_of(folder, "f32", engine), 64, 256, 1))


def test_a_loader_that_fails_without_a_message_is_still_reported(card_of, tiny_folder, monkeypatch):
    def fail(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", fail)
    with pytest.raises(OnepassError, match=r"transformers cannot load .*: NotImplementedError"):
        open_engine(Plan(card_of(tiny_folder, "f32", "torch"), 64, 256, 1))


def test_models_that_cannot_run_say_why_while_another_serves(serve, tiny_folder, tmp_path):
    pickled, coded = (shutil.copytree(tiny_folder, tmp_path / name) for name in ("pickled", "coded"))
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (coded / "config.json").write_text(json.dumps(json.loads((coded / "config.json").read_text()) | own))
    (coded / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    cases = {
        "pickled": ({"source": pickled, "engine": "torch"}, "must be safetensors"),
        "coded": ({"source": coded}, "trust_remote_code"),
        "gguf": ({"source": tiny.FAMILIES / "gemma3/model.gguf", "engine": "torch"}, "GGUF file"),
        "adapter": ({"source": tiny_folder, "adapter": tmp_path / "absent"}, "no adapter at"),
        "large": ({"source": tiny_folder, "device": "cpu", "memory_bytes": 10**5}, "can be had"),
        "absent device": ({"source": tiny_folder, "engine": "llamacpp", "device": ABSENT}, "was asked for"),
    }
    server = serve(models={"good": tiny_folder} | {name: entry | {"lazy": True} for name, (entry, _) in cases.items()})
    for name, (_, words) in cases.items():
        assert words in error_of(server.http.post(f"/v1/models/{name}/load"), 503)["message"], name
    assert server.post("/v1/letter-score", prompt="A")["results"] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("options", "words"), [({"memory_bytes": 10**5}, "raise `memory_bytes`"), ({"device": ABSENT}, "was asked for")]
)
def test_too_little_memory_and_an_absent_device_are_errors(card_of, tiny_folder, engine, options, words):
    with pytest.raises(OnepassError, match=words):
        open_engine(Plan(card_of(tiny_folder, "f32", engine), 64, 256, 1, **{"device": "cpu"} | options))


@pytest.mark.skipif("mlx" not in ENGINES, reason="MLX is not installed")
def test_what_mlx_would_get_wrong_is_refused(card_of, tmp_path):
    windowed = tiny.make_model(tmp_path / "windowed", "gemma2", sliding_window=24, head_dim=16)
    config = tiny.make_model(tmp_path / "tied") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
    for folder, words in ((windowed, "`context` to 24"), (config.parent, "differs from the embeddings")):
        with pytest.raises(OnepassError, match=words):
            open_engine(Plan(card_of(folder, "f32", "mlx"), 64, 256, 1))


def test_a_layer_that_is_not_one_vector_a_token_is_an_error(card_of, tmp_path):
    folder = tiny.make_model(tmp_path / "opt", "opt", word_embed_proj_dim=32, ffn_dim=64)
    engine, _ = open_engine(Plan(card_of(folder, "f32", "torch"), 64, 256, 1))
    with pytest.raises(ComputeFailed, match="hidden states cannot be read"):
        engine.step([Item(engine.new(), np.arange(3, dtype=np.int32), 1, pool=Pool.empty([3], [[2, 3]], 64))])


def test_the_digest_covers_shards_of_any_name(card_of, tmp_path):
    folder = tiny.make_model(tmp_path / "model", shard="200KB")
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace("model-0", "part-0"))
    shards = [
        shard.rename(shard.with_name(shard.name.replace("model-0", "part-0"))) for shard in folder.glob("model-0*")
    ]
    before = [card_of(folder, "f32", engine).digest for engine in ("llamacpp", "torch")]
    safetensors.torch.save_file({k: 2 * v for k, v in safetensors.torch.load_file(shards[0]).items()}, shards[0])
    assert not {card_of(folder, "f32", engine).digest for engine in ("llamacpp", "torch")} & set(before)


def test_running_out_of_memory_fails_one_request(card_of, tiny_folder, tiny_reference, monkeypatch):
    engine, _ = open_engine(Plan(card_of(tiny_folder, "f32", "torch"), 64, 256, 1))
    scheduler, ends, rows, tokens = Scheduler(engine, 1, nullcontext()), [], [], np.arange(9, dtype=np.int32)

    def ask():
        scheduler.submit(Request(arrange([Branch(tokens, 8, lambda _, row: rows.append(row), keep=8)]), ends.append))
        while scheduler.step():
            pass

    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda q, *_, **__: q.new_empty(2**50))
        ask()
    ask()
    assert (ends[0].code, ends[1]) == ("out_of_memory", None)
    np.testing.assert_allclose(rows[0], tiny_reference.logits(tokens, 1), atol=0.001)


def test_no_engine_loads_another_engines_state(card_of, tiny_folder, tmp_path):
    engines = {name: open_engine(Plan(card_of(tiny_folder, "f32", name), 64, 256, 1))[0] for name in ENGINES}
    for name, engine in engines.items():
        engine.step([Item(sequence := engine.new(), np.arange(9, dtype=np.int32))])
        engine.save(sequence, tmp_path / name)
        for other in (other for other in engines.values() if other is not engine):
            with pytest.raises(ComputeFailed):
                other.load(tmp_path / name, 9)
    assert "keys.0" in safetensors.torch.load_file(tmp_path / "torch")
