"""`tensorproof dequantize`, and `--file` on a packed checkpoint."""

import json
import os
import signal
import subprocess
import sys

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file
from scripts.bench_dequantize import MIB, measure, write_model
from support.commands import run
from support.packed_tools import SOUND, altered, dequantized, fullest, judged, then
from support.paths import DATA

from tensorproof import Tensor, reference
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.suites.user_model import packed
from tensorproof.generators.contents import tensor
from tensorproof.generators.packed import PackedLayer, random_layer, write_checkpoint
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed import SCHEMES

UP, DOWN = "model.layers.0.mlp.up_proj", "model.layers.0.mlp.down_proj"
PLAIN = {"model.norm.weight": np.array([1.5, -2], "f2"), "ids": np.arange(3), "step": np.float64(2)}


def checkpoint(folder, scheme="awq-int4", shape=(32, 256), **settings):
    layers = {name: random_layer(scheme, shape, name, **settings) for name in (UP, DOWN)}
    write_checkpoint(folder, layers, PLAIN)
    return layers


def edit_config(folder, change):
    path = folder / "config.json"
    path.write_text(json.dumps(change(json.loads(path.read_bytes()))))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_in_several_chunks(tmp_path, scheme):
    shape = (2, 96, 512) if scheme.startswith(("mxfp4", "mlx", "gguf")) or "experts" in scheme else (288, 512)
    layers = checkpoint(tmp_path, scheme, shape, input_scale=scheme != "mxfp4-gptoss", **fullest(scheme))
    out = dequantized(tmp_path, tmp_path, "--max-memory=1400K")
    leaf = "gate_up_proj" if scheme == "mxfp4-gptoss" else "weight"
    for name, layer in layers.items():
        assert np.array_equal(out.pop(f"{name}.{leaf}"), layer.expected())
    rest = {name: (it.dtype.name, it.tolist()) for name, it in out.items()}
    assert rest == {
        "model.norm.weight": ("float32", [1.5, -2]),
        "ids": ("int64", [0, 1, 2]),
        "step": ("float32", 2),
    }


def test_gguf_against_its_own_library(tmp_path):
    tensors = {name: tensor(name, (3, 40, 512), name) for name in ("Q4_K", "Q8_0", "IQ2_XS", "BF16", "F32")}
    others = {"ids": np.arange(4, dtype="i4"), "none": Tensor("Q4_0", (0, 32), b"")}
    reference.save_gguf(tmp_path / "m.gguf", tensors | others, {"general.architecture": "llama"})
    dequantized(tmp_path / "m.gguf", tmp_path, "--max-memory", "0.5 MiB")
    out = load_file(tmp_path / "out")
    assert (out.pop("ids").tolist(), out.pop("none").shape, out.keys()) == (
        [0, 1, 2, 3],
        (0, 32),
        tensors.keys(),
    )
    for name, stored in tensors.items():
        rows = np.frombuffer(stored.data, np.uint8).reshape(3, 40, -1)
        assert np.array_equal(out[name], gguf.dequantize(rows, gguf.GGMLQuantizationType[name]))


@pytest.mark.parametrize(("word", "dtype"), [("BF16", "BF16"), ("float16", "F16")])
def test_dtype_and_only(tmp_path, word, dtype):
    layers = checkpoint(tmp_path, "nvfp4-ct")
    out = dequantized(tmp_path, tmp_path, "--dtype", word, "--only=*.up_proj.*", "--only=ids")
    assert (out.keys(), out[f"{UP}.weight"].itemsize) == ({f"{UP}.weight", "ids"}, 2)
    assert np.array_equal(out[f"{UP}.weight"].astype("f4"), rounded(layers[UP].expected(), dtype))


def test_overflow_is_reported(tmp_path):
    reference.save_safetensors(tmp_path / "m.safetensors", {"a": np.array([1e5, np.inf, np.nan, 1], "f4")})
    done = run("dequantize", tmp_path / "m.safetensors", tmp_path / "out.safetensors", "--dtype=f16")
    assert "1 value overflowed F16" in done.stderr


def test_a_saved_layer_carries_its_config(tmp_path):
    out = dequantized(DATA / "packed/bnb_nf4.safetensors", tmp_path)
    assert np.array_equal(out["layer.weight"], out["expected"])


def test_a_layer_across_shards(tmp_path):
    layers = checkpoint(tmp_path, "gptq-v1-int4")
    tensors = dict(reference.load_safetensors(tmp_path / "model.safetensors").tensors)
    files = {name: f"model-0000{n % 2 + 1}-of-00002.safetensors" for n, name in enumerate(tensors)}
    for file in set(files.values()):
        reference.save_safetensors(
            tmp_path / file, {name: it for name, it in tensors.items() if files[name] == file}
        )
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert np.array_equal(dequantized(tmp_path, tmp_path / "x")[f"{UP}.weight"], layers[UP].expected())


def _targeted(usual, own):
    groups = {"a": usual["config_groups"]["group_0"], "b": own["config_groups"]["group_0"]}
    return usual | {"config_groups": groups | {"b": groups["b"] | {"targets": ["re:.*down_proj$"]}}}


@pytest.mark.parametrize(
    ("usual", "own", "merge"),
    [
        ("mlx-mxfp4", "mlx-affine-int8", lambda usual, own: usual | {DOWN: {"bits": 8, "group_size": 64}}),
        ("gptq-v2-int4", "gptq-v2-int8", lambda usual, own: usual | {"dynamic": {"+:.*down": {"bits": 8}}}),
        ("nvfp4-modelopt", "mxfp8-modelopt", lambda usual, own: usual | {"quantized_layers": {DOWN: own}}),
        ("ct-int4", "ct-int8", _targeted),
    ],
)
def test_overrides_for_a_module(tmp_path, usual, own, merge):
    layers = {UP: random_layer(usual, (32, 256)), DOWN: random_layer(own, (32, 256))}
    config = merge(layers[UP].config, layers[DOWN].config)
    write_checkpoint(tmp_path, {name: PackedLayer(it.tensors, config) for name, it in layers.items()})
    out = dequantized(tmp_path, tmp_path)
    assert all(np.array_equal(out[f"{name}.weight"], it.expected()) for name, it in layers.items())


def test_other_places_for_the_config_and_the_experts(tmp_path):
    layers = checkpoint(tmp_path, "nvfp4-modelopt")
    (tmp_path / "config.json").write_text('{"model_type": "llama"}', encoding="utf-8-sig")
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    out = dequantized(tmp_path / "model.safetensors", tmp_path)
    assert np.array_equal(out[f"{UP}.weight"], layers[UP].expected())
    for scheme, names in (
        ("fp8-block", ["e.up", "e.up_scale_inv"]),
        ("mxfp4-gptoss", ["e.up.blocks", "e.up.scales"]),
    ):
        stack = random_layer(scheme, (2, 130, 160))
        reference.save_safetensors(
            tmp_path / "model.safetensors", dict(zip(names, stack.tensors.values(), strict=True))
        )
        edit_config(tmp_path, lambda _, config=stack.config: {"text_config": {"quantization_config": config}})
        out = dequantized(tmp_path, tmp_path)
        assert (list(out), np.array_equal(out["e.up"], stack.expected())) == (["e.up"], True)


def test_an_older_gptq_checkpoint_has_its_own_config_file(tmp_path):
    layers = checkpoint(tmp_path, "gptq-v1-int4")
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "group_size": 128, "desc_act": false}')
    assert np.array_equal(dequantized(tmp_path, tmp_path)[f"{UP}.weight"], layers[UP].expected())


def test_mlx_scales_without_their_codes(tmp_path):
    checkpoint(tmp_path, "mlx-affine-int4")
    _drop(f"{UP}.weight")(tmp_path)
    done = run("dequantize", tmp_path, tmp_path / "out")
    assert (done.exit_code, "tensor 'weight' is missing" in done.stderr) == (1, True)


def test_an_invalid_file_is_named_once(tmp_path):
    (tmp_path / "empty.gguf").touch()
    done = run("dequantize", tmp_path / "empty.gguf", tmp_path / "out")
    assert (done.exit_code, done.stderr.count("empty.gguf")) == (1, 1)


def _drop(name):
    def drop(folder):
        tensors = reference.load_safetensors(folder / "model.safetensors").tensors
        reference.save_safetensors(
            folder / "model.safetensors", {k: v for k, v in tensors.items() if k != name}
        )

    return drop


@pytest.mark.parametrize(
    ("damage", "options", "code", "words"),
    [
        (None, ["--max-memory=1K"], 2, "the smallest chunk"),
        (None, ["--max-memory=lots"], 2, "a size such as"),
        (None, ["--dtype=Q4_0"], 2, "F32, F16 or BF16"),
        (None, ["--only=nothing*"], 2, "no tensor matches"),
        (_drop(f"{UP}.weight_scale_inv"), [], 1, "up_proj': tensor 'weight_scale_inv' is missing"),
        (_drop(f"{UP}.weight"), [], 1, "tensor 'weight' is missing"),
        (lambda it: (it / "config.json").unlink(), [], 1, "no config.json"),
        (lambda it: (it / "config.json").write_text("{"), [], 1, "config.json is not JSON"),
        (lambda it: (it / "config.json").write_text("[" * 10**5), [], 1, "config.json is not JSON"),
        (
            lambda it: edit_config(it, lambda _: {"quantization_config": {"quant_method": "x"}}),
            [],
            1,
            "method 'x'",
        ),
        (lambda it: os.truncate(it / "model.safetensors", 5000), [], 1, "rule "),
    ],
)
def test_errors_leave_the_old_output(tmp_path, damage, options, code, words):
    checkpoint(tmp_path / "in", "fp8-block")
    if damage:
        damage(tmp_path / "in")
    (tmp_path / "out").write_text("old")
    done = run("dequantize", tmp_path / "in", tmp_path / "out", *options)
    assert (done.exit_code, words in done.stderr) == (code, True), done.stderr
    assert ((tmp_path / "out").read_text(), sorted(os.listdir(tmp_path))) == ("old", ["in", "out"])


@pytest.mark.parametrize(
    "scheme", ["mlx-affine-int4", "mlx-nvfp4", "mxfp4-gptoss", "bnb-fp4", "gptq-v2-int4"]
)
def test_codes_are_not_passed_off_as_weights_without_a_config(tmp_path, scheme):
    checkpoint(tmp_path, scheme)
    (tmp_path / "config.json").unlink()
    done = run("dequantize", tmp_path, tmp_path / "out")
    assert (done.exit_code, "no config.json" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "symbolic", "hard", "."])
def test_the_input_is_never_overwritten(tmp_path, name):
    checkpoint(tmp_path)
    (tmp_path / "symbolic").symlink_to("model.safetensors")
    (tmp_path / "hard").hardlink_to(tmp_path / "model.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("dequantize", tmp_path, tmp_path / name).exit_code == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


_INTERRUPTED = """
import os, signal, sys
from tensorproof.cli import main
from tensorproof.reference.packed.layer import Layer
signal.signal(signal.SIGINT, signal.default_int_handler)
number, decode, calls = int(sys.argv.pop(1)), Layer.decode, []
Layer.decode = lambda self: (calls and os.kill(os.getpid(), number), calls.append(1), decode(self))[-1]
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(tmp_path, number):
    checkpoint(tmp_path / "in")
    command = [
        sys.executable,
        "-c",
        _INTERRUPTED,
        str(int(number)),
        "dequantize",
        tmp_path / "in",
        tmp_path / "out",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, os.listdir(tmp_path)) == (
        128 + number,
        False,
        ["in"],
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "kind", ["Q8_0", "gptq-v1-int8", "fp8-block", "bnb-int8", "modelopt-experts", "ct-experts", "gguf-scaled"]
)
def test_a_tensor_of_ten_times_the_budget(tmp_path, kind):
    source, tile = write_model(tmp_path, kind, 80)
    growth, _ = measure(source, tmp_path / "out.safetensors", 8)
    assert growth <= 8 * MIB
    values = load_file(tmp_path / "out.safetensors")["a.weight"]
    assert (values.nbytes, (values.reshape(-1, *tile.shape) == tile).all()) == (80 * MIB, True)


def judge_folder(folder, *change):
    case = packed.packed_file_case(folder)
    return judged(altered(*change), [case])[case.id]


def test_file_is_judged_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "CHUNK_BUDGET", 1_000_000)
    checkpoint(tmp_path, "fp8-block", (320, 256))
    assert judge_folder(tmp_path).headline == "2 layers compared"
    finding = judge_folder(tmp_path, *then("out *= 1 + (len(out) == 64)"))
    assert (finding.outcome, finding.evidence["given"]) == (
        "wrong-value",
        "the chunk of [64, 256] from [256, 0]",
    )
    assert finding.evidence["first"].startswith("element [256, 0]")
    assert "_proj.weight' (fp8-block)" in finding.headline


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [("True", "unsupported"), ("config['desc_act']", "refused-valid"), ("len(out) == 160", "refused-valid")],
)
def test_refusing_a_users_layer(tmp_path, condition, outcome):
    checkpoint(tmp_path, "gptq-v1-int4", (160, 256), act_order=True)
    change = then(f"assert not {condition}")
    assert judge_folder(tmp_path, *change).outcome == outcome


def test_file_without_a_right_decoding(tmp_path):
    checkpoint(tmp_path)
    _drop(f"{UP}.qzeros")(tmp_path)
    with pytest.raises(SetupError, match="'qzeros' is missing"):
        packed.packed_file_case(tmp_path)
    reference.save_safetensors(tmp_path / "model.safetensors", PLAIN)
    assert "no layer of that kind" in packed.packed_file_case(tmp_path).refusal
    (tmp_path / "config.json").unlink()
    assert packed.packed_file_case(tmp_path) is None


def test_the_commands_that_a_user_types(project):
    project.write("mylib.py", SOUND.replace(" + is_v1", ""))
    checkpoint(project.path / "model", "gptq-v1-int4")
    cases = project.judge("mylib", "--case=packed.gptq-v1-int4", "--case=packed.gptq-v2-int4/slices")
    assert cases.outcomes == {"packed.gptq-v1-int4": "wrong-value", "packed.gptq-v2-int4/slices": "pass"}
    assert "cause?  the output matches GPTQ v2" in cases.out
    assert (project.path / ".tensorproof/mylib/packed.gptq-v1-int4.safetensors").exists()
    assert project.judge("mylib", "--file=model").outcomes == {"file/model/packed": "wrong-value"}
