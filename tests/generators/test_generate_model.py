import hashlib
import json
import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from oracles.llama_runs import PROMPT, llama_cpp, llama_cpp_logits
from support.commands import inspected, run, validated

from tensorproof import reference
from tensorproof.fixtures import tensor_of, write_model
from tensorproof.generators.export import model, packing, weights
from tensorproof.generators.export.plans import weight_dtypes
from tensorproof.reference.dtypes.blocks.encoders import ENCODERS
from tensorproof.reference.dtypes.blocks.terms import Fields
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.models import read_model
from tensorproof.reference.packed import SCHEMES

SMALL = {"layers": 1, "vocab": 288}


def values_of(tensor):
    return reference.dequantize(tensor.dtype, tensor.data).reshape(tensor.shape)


def assert_sane(values):
    assert 0.017 < values.std() < 0.024
    assert abs(values.mean()) < 0.001
    assert len(set(map(bytes, values))) == len(values)


def transformers_logits(folder):
    transformers = pytest.importorskip("transformers")
    loaded, report = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    return tokens.input_ids[0].tolist(), loaded(**tokens).logits[0, -1].float().detach().numpy()


def test_transformers_and_llama_cpp_run_the_same_model(tmp_path, llama_quantize):
    tokens, want = transformers_logits(write_model(tmp_path / "hf", shards=3))
    same_tokens, got = llama_cpp_logits(llama_quantize, write_model(tmp_path / "m.gguf", shards=2))
    assert (same_tokens, len(tokens), 0.1 < want.std() < 1) == (tokens, 13, True)
    # llama.cpp keeps keys and values in half precision.
    np.testing.assert_allclose(got, want, atol=5e-3)


def test_llama_cpp_runs_a_quantized_model(tmp_path, llama_quantize):
    _, logits = llama_cpp_logits(llama_quantize, write_model(tmp_path / "m.gguf", dtype="Q4_K"))
    assert 0.1 < logits.std() < 1


@pytest.mark.parametrize("dtype", [*ENCODERS, "MOSTLY_Q8_0", "BF16"])
def test_a_quantized_model_holds_the_weights_of_its_float_twin(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(weights, "_BAND_ELEMENTS", 2**15)
    twin = read_model(write_model(tmp_path / "f32.gguf", seed=3, **SMALL)).tensors
    path = write_model(tmp_path / "m.gguf", dtype=dtype, seed=3, quantize=True, shards=2, **SMALL)
    assert read_model(path).tensors == {
        name: tensor if "norm" in name else tensor_of(dtype.removeprefix("MOSTLY_"), tensor)
        for name, tensor in twin.items()
    }


def test_a_quantized_model_is_what_llama_quantize_makes_of_its_twin(tmp_path, llama_quantize):
    twin, theirs, ours = write_model(tmp_path / "f32.gguf"), tmp_path / "theirs.gguf", tmp_path / "ours.gguf"
    llama_cpp(llama_quantize, "llama-quantize", "--pure", twin, theirs, "Q4_0", 1)
    assert run("generate", "model", ours, "--dtype", "Q4_0", "--quantize").exit_code == 0
    assert read_model(ours).tensors == read_model(theirs).tensors


def test_transformers_runs_a_packed_model(tmp_path):
    pytest.importorskip("compressed_tensors")
    want = transformers_logits(write_model(tmp_path / "a", scheme="ct-int8", **SMALL))[1]
    got = transformers_logits(write_model(tmp_path / "b", scheme="ct-int4", shards=2, **SMALL))[1]
    assert 0.9 < np.corrcoef(want, got)[0, 1] < 0.9999


@pytest.mark.parametrize(
    ("format", "dtype"),
    [(format, it.name) for format in ("gguf", "safetensors") for it in weight_dtypes(format)],
)
def test_weights_are_sane_in_every_dtype(tmp_path, format, dtype):
    path = write_model(tmp_path, format=format, dtype=dtype, **SMALL)
    verdict = validated(path, "--data")
    assert verdict["errors"] == verdict["warnings"] == []
    for name, tensor in read_model(path).tensors.items():
        if "norm" in name:
            assert 0.85 < values_of(tensor).min() < values_of(tensor).max() < 1.15
        elif re.search("embd|embed|q_proj|attn_q", name):
            assert tensor.dtype == dtype
            assert_sane(values_of(tensor))


@pytest.mark.parametrize("dtype", ["Q8_1", "Q8_K"])
def test_cached_sums_are_those_of_the_codes(tmp_path, dtype):
    data = read_model(write_model(tmp_path, dtype=dtype, **SMALL)).tensors["output.weight"].data
    blocks = np.frombuffer(data, np.uint8).reshape(-1, DTYPES[dtype].bits // 8)
    fields, sums = Fields(DTYPES[dtype], blocks), reference.dequantize(dtype, blocks).sum(axis=1)
    cached = (
        fields.cached_sum[:, 0] if dtype == "Q8_1" else fields.cached_sums.sum(axis=1) * fields.scale[:, 0]
    )
    np.testing.assert_allclose(cached, sums, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    "scheme", [it for it in SCHEMES if not re.search("gptoss|experts|comfy|mistral|gguf", it)]
)
def test_bands_join_into_the_layer_that_packing_it_whole_gives(monkeypatch, scheme):
    monkeypatch.setattr(weights, "_BAND_ELEMENTS", 2**16)
    is_transposed = scheme.startswith(("gptq-", "awq", "autoround", "quark-uint4"))
    parts = [
        weights.bell().take(weights.picks(f"w {start}", rows, 256)) for start, rows in ((0, 256), (256, 128))
    ]
    for part in parts:
        part[-1, -1] = weights.bell().max()
    whole = np.vstack(parts).T if is_transposed else np.vstack(parts)
    joined = packing.packed_tensors(scheme, whole.shape, "w")
    assert {name: (it.dtype, it.shape, b"".join(map(bytes, it.chunks))) for name, it in joined.items()} == {
        name: (it.dtype, tuple(it.shape), bytes(it.data))
        for name, it in packing.pack_weights(scheme, whole).tensors.items()
    }


@pytest.mark.parametrize("scheme", ["gptq-v1-int4", "bnb-nf4", "nvfp4-modelopt", "mlx-affine-int4"])
def test_a_packed_checkpoint_decodes_under_its_own_config(tmp_path, scheme):
    tensors = reference.load_safetensors_dir(write_model(tmp_path, scheme=scheme, shards=3, **SMALL)).tensors
    config = json.loads((tmp_path / "config.json").read_text())
    prefix = "model.layers.0.mlp.down_proj."
    layer = {name.removeprefix(prefix): it for name, it in tensors.items() if name.startswith(prefix)}
    values = reference.dequantize_packed(layer, config.get("quantization") or config["quantization_config"])
    assert values.shape == (config["hidden_size"], config["intermediate_size"])
    assert_sane(values)
    assert validated(tmp_path, "--data")["warnings"] == []


@pytest.mark.parametrize("shards", [2, 5, 12])
@pytest.mark.parametrize("format", ["safetensors", "gguf"])
def test_shards_hold_the_same_tensors(tmp_path, format, shards):
    whole, split = (
        read_model(write_model(tmp_path / str(count), format=format, hidden=32, shards=count, **SMALL))
        for count in (1, shards)
    )
    assert (split.tensors == whole.tensors, len(split.parts), split.disputed) == (True, shards, {})
    assert all(part.reading.tensors for part in split.parts)


@pytest.mark.parametrize(
    ("size", "dtype", "field", "want"),
    [
        ("100K", "F16", "elements", 1e5),
        ("3.5m", "Q8_0", "elements", 3.5e6),
        ("2 MiB", "Q4_K", "bytes", 2**21),
        ("3M", "Q4_K_M", "elements", 3e6),
        ("9MB", "Q3_K_M", "bytes", 9e6),
    ],
)
def test_the_size_is_met(tmp_path, size, dtype, field, want):
    assert run("generate", "model", tmp_path, "--size", size, "--dtype", dtype).exit_code == 0
    assert 0.97 * want < inspected(tmp_path)["totals"][field] <= want


@pytest.mark.parametrize("options", [{"dtype": "F32"}, {"dtype": "Q8_0"}])
def test_no_tensor_is_ever_whole_in_memory(tmp_path, options):
    tracemalloc.start()
    path = write_model(tmp_path, layers=1, hidden=2048, vocab=288, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < max(len(it.data) for it in read_model(path).tensors.values()) / 2


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"dtype": "BF16", "shards": 2}, "e86509da12b1"),
        ({"dtype": "Q4_K", "seed": 1}, "e2086df18f30"),
        ({"scheme": "awq-int4"}, "2d1da3e3352e"),
    ],
)
def test_the_bytes_are_pinned(tmp_path, options, want):
    write_model(tmp_path, **options, **SMALL)
    assert hashlib.sha256(b"".join(map(Path.read_bytes, sorted(tmp_path.iterdir())))).hexdigest()[:12] == want


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m --dtype Q4K", "Did you mean Q4_K"),
        ("m --dtype Q4KM", "Did you mean Q4_K_M"),
        ("m --dtype q4_k_m --format safetensors", "Q4_K_M is a mix"),
        ("m --dtype Q4_K_M --scheme awq-int4", "only GGUF holds"),
        ("m.safetensors --dtype Q4_K_M", "only GGUF holds"),
        ("m --dtype q4_k_m --hidden 48", "for Q4_K_M, hidden must be a multiple of 32"),
        ("m --dtype Q4_K_M --size 100K", "must be from"),
        ("m --dtype MXFP4_MOE", "experts"),
        ("m --dtype Q4_K --quantize", "no quantizer for Q4_K; choose from Q4_0"),
        ("m --dtype MOSTLY_Q4_0 --quantize", "no quantizer for Q6_K, which MOSTLY_Q4_0 uses"),
        ("m --scheme awq-int4 --quantize", "not a scheme"),
        ("m --dtype I32", "cannot be I32"),
        ("m --dtype Q4_0 --format safetensors", "cannot be Q4_0"),
        ("m --dtype Q4_K --hidden 64", "multiple of 256"),
        ("m --format onnx", "one of safetensors"),
        ("m --format packed", "needs a scheme"),
        ("m --scheme gptq", "several schemes"),
        ("m --scheme mxfp4-gptoss", "experts"),
        ("m.gguf --format safetensors", "name a folder"),
        ("m.safetensors --shards 2", "name a folder"),
        ("m --shards 0", "from 1"),
        ("m --shards 22", "21 weights"),
        ("m --layers -1", "from 1 to 1,024"),
        ("m --size 7Q", "no size"),
        ("m --size 12", "must be from"),
        ("m --size 9999T", "must be from"),
        ("m --size 1M --layers 2", "not both"),
        ("a/b/m --size 3T", "are free"),
    ],
)
def test_wrong_calls_exit_2_and_write_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = run("generate", "model", *arguments.split())
    assert (done.exit_code, message in done.stderr, os.listdir()) == (2, True, [])


@pytest.mark.parametrize(
    "command", [["model", "."], ["corpus", "."], ["model", "m.gguf"], ["model", "m.gguf/x"]]
)
def test_nothing_of_the_users_is_replaced(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("m.gguf").write_text("mine")
    assert run("generate", *command).exit_code == 2
    assert (os.listdir(), Path("m.gguf").read_text()) == (["m.gguf"], "mine")


def test_an_interrupt_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / ".gitkeep").touch()
    monkeypatch.setattr(model, "tokenizer_files", interrupt)
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(KeyboardInterrupt):
            write_model(folder, hidden=32, shards=2)
        assert os.listdir(tmp_path) == [".gitkeep"]
