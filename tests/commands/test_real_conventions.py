"""`tensorproof dequantize` on checkpoints in the conventions that people download."""

import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from support.commands import run
from support.packed_tools import altered, dequantized, judged
from support.paths import DATA

from tensorproof import Declares, Tensor, reference
from tensorproof.conformance.suites.user_model.packed import packed_file_case
from tensorproof.generators.contents import tensor
from tensorproof.generators.packed import PackedLayer, random_layer, write_checkpoint
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.packed.schemes import EDITIONS, schemes_named

SAMPLES = DATA / "checkpoints"
UP = "model.layers.0.mlp.up_proj"
GAUSSIAN = {
    "gptqmodel-fp8": (f"{UP}.weight", (256, 256)),
    "mistral-fp8": ("layers.0.attention.wq.weight", (256, 256)),
    "torchao-int8": ("0.weight", (256, 256)),
    "bnb-fused-experts": ("model.layers.0.mlp.experts.gate_up_proj", (2, 256, 256)),
    "fbgemm-fp8": (f"{UP}.weight", (256, 256)),
}
# The shape and the largest magnitude of each tensor.
KNOWN = {
    "comfy-scaled-fp8": {"blocks.0.q.weight": ((16, 32), 0.448)},
    "single-file-fp8": {"b.0.to_k.weight": ((16, 32), 0.448)},
    "gguf-nvfp4-scale": {"blk.0.ffn_up.weight": ((1, 64), 0.1)},
    "mxfp8-partial-group": {"fc2.weight": ((2, 4304), 0.5)},
    "deepseek-v4": {
        "layers.0.attn.wo_b.weight": ((256, 128), 0.21875),
        "layers.0.ffn.experts.0.w1.weight": ((8, 64), 2**-6),
    },
}
AS_MLX = ("mlx-1bit", "mlx-nvfp4-global-scale")
REFUSED = {
    "hqq": ["quant_method 'hqq'", f"{UP}.W_q"],
    "gguf-fork-type": ["120 tensors have the unknown tensor type 156"],
}


def stored(name):
    tensors = reference.load_safetensors_dir(SAMPLES / name).tensors
    return {name.rpartition(".")[2]: as_array(tensor) for name, tensor in tensors.items()}


def test_every_sample_has_a_test():
    tested = {*GAUSSIAN, *KNOWN, *AS_MLX, *REFUSED, "gptoss-original", "nvfp4-nan-scale"}
    assert {path.name for path in SAMPLES.iterdir() if path.is_dir()} == tested


def test_gaussian_weights(tmp_path):
    weights = []
    for sample, (name, shape) in GAUSSIAN.items():
        out = dequantized(SAMPLES / sample, tmp_path)
        assert {key: array.shape for key, array in out.items()} == {name: shape}
        assert out[name].std() == pytest.approx(0.02, rel=0.01)
        weights.append(out[name].reshape(-1, 256, 256)[0].ravel())
    # All were quantized from one matrix, so a wrong order would show.
    assert np.corrcoef(weights).min() > 0.99


@pytest.mark.parametrize("sample", KNOWN)
def test_known_values(tmp_path, sample):
    out = dequantized(SAMPLES / sample, tmp_path)
    expected = {name: (shape, pytest.approx(largest)) for name, (shape, largest) in KNOWN[sample].items()}
    assert {name: (array.shape, abs(array).max()) for name, array in out.items()} == expected


@pytest.mark.parametrize("sample", AS_MLX)
def test_as_mlx_decodes(tmp_path, sample):
    pytest.importorskip("mlx.core")
    from tensorproof.conformance.subjects.adapters.mlx import dequantize_packed

    config = json.loads((SAMPLES / sample / "config.json").read_bytes())["quantization"]
    (ours,) = dequantized(SAMPLES / sample, tmp_path).values()
    np.testing.assert_array_equal(ours, np.array(dequantize_packed(stored(sample), config)))


def test_the_original_gpt_oss(tmp_path):
    theirs = altered()(stored("gptoss-original"), {"quant_method": "mxfp4"})
    out = dequantized(SAMPLES / "gptoss-original", tmp_path)
    assert list(out) == ["block.0.mlp.mlp1_weight"]
    np.testing.assert_array_equal(out["block.0.mlp.mlp1_weight"], theirs)


@pytest.mark.parametrize("sample", REFUSED)
def test_refused(tmp_path, sample):
    done = run("dequantize", SAMPLES / sample, tmp_path / "out")
    assert (done.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert [done.stderr.count(words) for words in REFUSED[sample]] == [1] * len(REFUSED[sample])


def test_a_nan_scale_is_named(tmp_path):
    done = run("dequantize", SAMPLES / "nvfp4-nan-scale", tmp_path / "out")
    assert done.exit_code == 0
    assert "16 values decoded to NaN or infinity: 16 in 'layers.0.o_proj.weight'" in done.stderr


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_plain_tensors_that_are_not_finite_are_named(tmp_path, dtype):
    values = {"a": np.array([np.inf, 1], "f4"), "b": np.array([np.nan] * 2, "f2"), "fine": np.ones(2, "f4")}
    reference.save_safetensors(tmp_path / "model.safetensors", values)
    done = run("dequantize", tmp_path, tmp_path / "out", f"--dtype={dtype}")
    assert "Warning: 3 values decoded to NaN or infinity: 1 in 'a', 2 in 'b'.\n" in done.stderr
    assert "Warning" not in run("dequantize", tmp_path, tmp_path / "out", "--only=fine").stderr


@pytest.mark.parametrize("sample", [*GAUSSIAN, *KNOWN, *AS_MLX, "gptoss-original"])
def test_file_judges_by_the_same_values(sample):
    case = packed_file_case(SAMPLES / sample)
    sound, lazy = altered(), lambda *layer: np.zeros_like(altered()(*layer))
    assert [judged(hook, [case])[case.id].outcome for hook in (sound, lazy)] == ["pass", "wrong-value"]


@pytest.mark.parametrize(
    "sample", [*GAUSSIAN, *AS_MLX, "deepseek-v4", "comfy-scaled-fp8", "gguf-nvfp4-scale"]
)
def test_file_forces_no_later_convention_on_an_older_declaration(sample):
    case, older = packed_file_case(SAMPLES / sample), Declares(schemes=EDITIONS[0])
    assert judged(lambda *_: np.zeros(1), [case], older)[case.id].outcome == "unsupported"


def test_a_name_keeps_standing_for_the_same_schemes():
    beginnings = {scheme.rsplit("-", cut)[0] for scheme in EDITIONS[0] for cut in range(3)}
    assert schemes_named(beginnings) == list(EDITIONS[0])
    assert schemes_named(["comfy"]) == ["comfy-scaled-fp8", "comfy-fp8", "comfy-int8"]


def test_file_refuses_what_is_not_understood(project):
    done = project.judge("reference", f"--file={SAMPLES / 'hqq'}")
    assert (done.code, "quant_method 'hqq'" in done.out) == (1, True)
    assert project.judge("reference", f"--file={SAMPLES / 'hqq'}", "-k", "not packed").code == 0


@pytest.mark.parametrize(
    ("scheme", "form", "names"),
    [
        ("modelopt-experts", "", ["", "_weight_scale", "_weight_scale_2"]),
        ("modelopt-experts", "fp8", ["", "_weight_scale"]),
        ("ct-experts", "", [".weight_packed", ".weight_scale", ".weight_global_scale"]),
        ("ct-experts", "int4", ["_scale", "_packed", "_shape"]),
        ("ct-experts", "fp8", ["", "_scale"]),
    ],
)
def test_fused_experts_under_their_own_names(tmp_path, scheme, form, names):
    layers = {
        name: random_layer(scheme, (3, 64, 128), name, form=form) for name in ("gate_up_proj", "down_proj")
    }
    tensors = {
        f"mlp.experts.{name}{ending}": stored
        for name, layer in layers.items()
        for ending, stored in zip(names, layer.tensors.values(), strict=True)
    }
    bias = {"mlp.experts.down_proj_bias": np.ones((3, 64), "f4")}
    write_checkpoint(tmp_path, layers)
    reference.save_safetensors(tmp_path / "model.safetensors", tensors | bias)
    out, leaf = dequantized(tmp_path, tmp_path), ".weight" * names[0].startswith(".")
    assert out.keys() == {*bias, *(f"mlp.experts.{name}{leaf}" for name in layers)}
    for name, layer in layers.items():
        arrays = {short: as_array(stored) for short, stored in layer.tensors.items()}
        np.testing.assert_array_equal(out[f"mlp.experts.{name}{leaf}"], altered()(arrays, layer.config))


def test_a_square_stack_is_held_to_the_axes_of_its_neighbour(tmp_path):
    square, wide = (random_layer("ct-experts", (2, rows, 32), form="fp8") for rows in (32, 64))
    codes, scales = (as_array(stored) for stored in wide.tensors.values())
    tensors = {"e.up": codes.swapaxes(1, 2), "e.up_scale": scales}
    tensors |= dict(zip(("e.down", "e.down_scale"), square.tensors.values(), strict=True))
    write_checkpoint(tmp_path, {"e": square})
    reference.save_safetensors(tmp_path / "model.safetensors", tensors)
    assert run("dequantize", tmp_path, tmp_path / "out", "--only=e.down").exit_code == 1


def save_gguf(folder, architecture, tensors):
    reference.save_gguf(folder / "model.gguf", tensors, {"general.architecture": architecture})


@pytest.mark.parametrize("dtype", ["Q4_K", "Q8_0", "TQ2_0"])
def test_any_block_type_takes_its_scale(tmp_path, dtype):
    weight, scales = tensor(dtype, (3, 5, 256), "w"), np.array([0.5, 3, 0.01], "f4")
    save_gguf(tmp_path, "llama", {"e.weight": weight, "e.scale": scales, "e.input_scale": scales})
    rows = np.frombuffer(weight.data, np.uint8).reshape(3, 5, -1)
    out = dequantized(tmp_path, tmp_path)
    assert list(out) == ["e.weight"]
    theirs = gguf.dequantize(rows, gguf.GGMLQuantizationType[dtype]) * scales[:, None, None]
    np.testing.assert_array_equal(out["e.weight"], theirs)


def test_learned_gguf_scales_stay_parameters(tmp_path):
    tensors = {
        "blk.0.ffn_gate_inp.weight": np.ones((3, 32), "f4"),
        "blk.0.ffn_gate_inp.scale": np.full(32, 2, "f4"),
        "blk.0.ffn_down_exps.weight": tensor("Q8_0", (3, 2, 32), "w"),
        "blk.0.ffn_down_exps.scale": np.full(3, 2, "f4"),
    }
    save_gguf(tmp_path, "gemma4", tensors)
    assert dequantized(tmp_path, tmp_path).keys() == tensors.keys()


@pytest.mark.parametrize(("name", "size"), [("w.scale", 2), ("w.scale_2", 1), ("w.weight.scale", 1)])
def test_a_gguf_scale_that_does_not_fit_is_refused(tmp_path, name, size):
    save_gguf(tmp_path, "llama", {"w.weight": tensor("NVFP4", (2, 64), "w"), name: np.ones(size, "f4")})
    done = run("dequantize", tmp_path, tmp_path / "out")
    assert (done.exit_code, "scale" in done.stderr) == (1, True)


def test_comfy_names_a_layer_without_the_models_prefix(tmp_path):
    layer, name = random_layer("comfy-int8", (8, 32)), "model.diffusion_model.q"
    tensors = {f"{name}.{short}": stored for short, stored in layer.tensors.items()}

    def describe(**members):
        text = json.dumps(
            {"format_version": "1.0", "layers": {"q": {"format": "int8_tensorwise", **members}}}
        )
        reference.save_safetensors(tmp_path / "m.safetensors", tensors, {"_quantization_metadata": text})

    describe()
    np.testing.assert_array_equal(dequantized(tmp_path, tmp_path)[f"{name}.weight"], layer.expected())
    describe(params={"convrot": True})
    assert "'params'" in run("dequantize", tmp_path, tmp_path / "out").stderr


def test_each_copy_of_a_mistral_model_takes_its_own_config(tmp_path):
    own, hub = random_layer("mistral-fp8", (8, 32)), random_layer("fp8-block", (130, 32))
    write_checkpoint(tmp_path, {"wq": own})
    (tmp_path / "model.safetensors").rename(tmp_path / "consolidated.safetensors")
    write_checkpoint(tmp_path, {"q_proj": hub})
    for file, layer in (("consolidated.safetensors", own), ("model.safetensors", hub)):
        (weight,) = dequantized(tmp_path / file, tmp_path).values()
        np.testing.assert_array_equal(weight, layer.expected())


def _quark_override(usual, own):
    return usual | {"layer_quant_config": {"*down*": own["global_quant_config"]}}


def _torchao_override(usual, own):
    modules = {"_default": usual["quant_type"]["default"], "re:.*down": own["quant_type"]["default"]}
    return usual | {"quant_type": {"default": {"_type": "FqnToConfig", "_data": {"fqn_to_config": modules}}}}


@pytest.mark.parametrize(
    ("usual", "own", "form", "merge"),
    [
        ("quark-mxfp4", "quark-fp8", "channel", _quark_override),
        ("torchao-int8", "torchao-fp8", "", _torchao_override),
        *(
            (
                "autoround-gptq-v1",
                "autoround-gptq-v1",
                "int8",
                lambda usual, _, key=key: usual | {"extra_config": {key: {"bits": 8}}},
            )
            for key in ("mlp.down", ".*do[w]n")
        ),
    ],
)
def test_overrides_for_a_module(tmp_path, usual, own, form, merge):
    layers = {"mlp.up": random_layer(usual, (32, 256)), "mlp.down": random_layer(own, (32, 256), form=form)}
    config = merge(*(layer.config for layer in layers.values()))
    write_checkpoint(tmp_path, {name: PackedLayer(layer.tensors, config) for name, layer in layers.items()})
    out = dequantized(tmp_path, tmp_path)
    for name, layer in layers.items():
        np.testing.assert_array_equal(out[f"{name}.weight"], layer.expected())
        np.testing.assert_array_equal(reference.dequantize_packed(layer.tensors, config), layer.expected())


def test_deepseeks_converter_stores_pairs_of_f4():
    layer = random_layer("deepseek-v4-fp4", (4, 64))
    tensors = {**layer.tensors, "weight": Tensor("F4", (4, 64), layer.tensors["weight"].data)}
    np.testing.assert_array_equal(reference.dequantize_packed(tensors, layer.config), layer.expected())
    assert as_array(layer.tensors["scale"]).dtype == ml_dtypes.float8_e8m0fnu
