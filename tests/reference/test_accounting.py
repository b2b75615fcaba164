"""Every tensor and every member of a config is accounted for: the result is right, or it is refused."""

import json
import random

import ml_dtypes
import numpy as np
import pytest
from support.commands import run
from support.packed_tools import dequantized, fullest
from support.paths import DATA

from tensorproof import reference
from tensorproof.generators.packed import PackedLayer, random_layer, write_checkpoint
from tensorproof.reference.models import read_model
from tensorproof.reference.packed import SCHEMES, InvalidLayer
from tensorproof.reference.packed.checkpoint import read_checkpoint
from tensorproof.reference.packed.members import words

UP, DOWN = "layers.0.up_proj", "layers.0.down_proj"
SCALE_LIKE = words(
    "scale scales weight_scale weight_scale_2 weight_scale_3 weight_scale_inv weight_global_scale"
    " global_scale scale_weight qscale_weight _weight_scale weight.scale weight.absmax2 zero zeros"
    " weight_zero_point pre_quant_scale weight_quantizer._amax out_scales SCB codebook weight_offset"
)
OTHER_NAMES = ("w", "factor", "renamed", "weight_g", "tensor_7", "inner.data")
FP8 = np.ones((4, 32), ml_dtypes.float8_e4m3fn)
ONE, ROW = np.ones((), "f4"), np.ones(4, "f4")


def changes(layer, rng):
    """Each with its description, and whether it only adds a tensor."""
    tensors = dict(layer.tensors)
    for name, stored in tensors.items():
        rest = {key: value for key, value in tensors.items() if key != name}
        yield f"drop {name}", rest, False
        unused = [other for other in (*sorted(SCALE_LIKE), *OTHER_NAMES) if other not in tensors]
        for other in (f"{name}_x", f"x_{name}", *rng.sample(unused, 3)):
            yield f"rename {name} to {other}", rest | {other: stored}, False
    # With that one, a layer of mlx-nvfp4 is a sound layer of another scheme.
    for name in sorted(SCALE_LIKE - {"global_scale" * (layer.config.get("mode") == "nvfp4")}):
        if name not in tensors:
            shape = rng.choice([(), (1,), (32, 1)])
            yield f"add {name}", tensors | {name: np.full(shape, 3, "f4")}, True


def decoded(folder):
    """None if the checkpoint is refused."""
    try:
        checkpoint = read_checkpoint(folder)
        return {layer.name: layer.read().decode() for layer in checkpoint.layers} | checkpoint.plain
    except InvalidLayer:
        return None


@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "gguf-scaled"])
def test_a_changed_layer_is_right_or_refused(tmp_path, scheme):
    layer = random_layer(scheme, (32, 256), **fullest(scheme))
    write_checkpoint(tmp_path, {UP: layer, DOWN: layer})
    model, expected, right = read_model(tmp_path).checkpoint, layer.expected(), decoded(tmp_path)
    others = {name: stored for name, stored in model.tensors.items() if not name.startswith(UP)}
    for label, tensors, is_added in changes(layer, random.Random(scheme)):
        own = {f"{UP}.{name}": stored for name, stored in tensors.items()}
        reference.save_safetensors(tmp_path / "model.safetensors", others | own, model.metadata)
        if (out := decoded(tmp_path)) is not None:
            assert (is_added, out.keys()) == (False, right.keys()), label
            assert all(np.array_equal(weight, expected) for weight in out.values()), label
        try:
            weight = reference.dequantize_packed(tensors, layer.config)
        except InvalidLayer:
            continue
        assert (is_added, np.array_equal(weight, expected)) == (False, True), label


def test_a_changed_gguf_layer_is_refused(tmp_path):
    write_checkpoint(tmp_path, {UP: random_layer("gguf-scaled", (32, 256))})
    model = read_model(tmp_path).checkpoint
    layer = PackedLayer({name.removeprefix(f"{UP}."): stored for name, stored in model.tensors.items()}, {})
    for label, tensors, _ in changes(layer, random.Random(0)):
        own = {f"{UP}.{name}": stored for name, stored in tensors.items()}
        reference.save_gguf(tmp_path / "model.gguf", own, model.metadata)
        # Either tensor may stand alone in its module, in a sound file.
        if sum("." not in name.removeprefix("weight.") for name in tensors) > 1:
            assert decoded(tmp_path) is None, label


@pytest.mark.parametrize("scheme", SCHEMES)
def test_without_its_config_a_layer_is_right_or_refused(tmp_path, scheme):
    layer = random_layer(scheme, (32, 256))
    reference.save_safetensors(tmp_path / "m.safetensors", {f"{UP}.{k}": v for k, v in layer.tensors.items()})
    done = run("dequantize", tmp_path, tmp_path / "out")
    assert (done.exit_code, "no config.json" in done.stderr, UP in done.stderr) == (1, True, True)


def objects_in(config):
    yield config
    for key, value in config.items():
        # These are idle as a whole, or map names to objects.
        if isinstance(value, dict) and key not in ("granularity", "layer_quant_config"):
            inner = list(objects_in(value))
            yield from inner[1:] if key == "config_groups" else inner


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_unknown_member_is_refused_wherever_it_stands(scheme):
    layer = random_layer(scheme, (32, 256))
    for holder in objects_in(layer.config):
        for value in (True, False, 2, "hadamard", [1]):
            holder["novelty"] = value
            with pytest.raises(InvalidLayer, match="'novelty'"):
                layer.expected()
        holder["novelty"] = None
    assert np.array_equal(layer.expected(), random_layer(scheme, (32, 256)).expected())


@pytest.mark.parametrize(
    ("scheme", "members", "message"),
    [
        ("fp8-block", {"weight_scale_semantics": "direct"}, "weight_scale_semantics 'direct'"),
        ("gptq-v1-int4", {"rotation": "hadamard"}, "'rotation'"),
        ("gptq-v1-int4", {"is_marlin_format": True}, "is_marlin_format"),
        ("gptq-v1-int4", {"pack_dtype": "int16"}, "pack_dtype"),
        ("gptq-v1-int3", {"checkpoint_format": "gptq_p"}, "gptq_p"),
        ("gptq-v1-int4", {"dynamic": {".*": {"checkpoint_format": "gptq_v2"}}}, "keep only the layer's"),
        ("awq-int4", {"backend": "llm-awq"}, "backend"),
        ("ct-int4", {"transform_config": {"config_groups": {"u": {"type": "hadamard"}}}}, "transform_config"),
        ("ct-int4", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
        ("nvfp4-modelopt", {"pre_quant_scale": True}, "pre_quant_scale"),
        ("autoround-gptq-v2", {"act_bits": 4}, "act_bits"),
        ("autoround-gptq-v2", {"packing_format": "auto_round:llm_compressor"}, "llm_compressor"),
        ("quark-mxfp4", {"algo_config": [{"name": "rotation"}]}, "'rotation'"),
        ("mistral-fp8", {"qformat_weight": "int8"}, "qformat_weight"),
        ("deepseek-v4-fp4", {"expert_dtype": "fp8"}, "expert_dtype"),
        ("mlx-affine-int4", {"a.b": {"bits": 8, "group_size": 32}}, "keep only the layer's"),
        ("torchao-int8", {"quant_type": {"default": {"_type": "Int4WeightOnlyConfig"}}}, "Int4WeightOnly"),
    ],
)
def test_members_that_change_the_values(scheme, members, message):
    layer = random_layer(scheme, (32, 256))
    with pytest.raises(InvalidLayer, match=message):
        reference.dequantize_packed(layer.tensors, layer.config | members)


@pytest.mark.parametrize("path", sorted(DATA.glob("packed/refused/*")), ids=lambda path: path.stem)
def test_real_layers_that_only_look_covered(path):
    saved = reference.load_safetensors(path)
    tensors = {name.removeprefix("layer."): stored for name, stored in saved.tensors.items()}
    with pytest.raises(InvalidLayer, match=r"convrot|format|zero_point|dtype 'int4'|pack_method"):
        reference.dequantize_packed(tensors, json.loads(saved.metadata["config"]))


def convert(folder, tensors, config=None):
    reference.save_safetensors(folder / "model.safetensors", tensors)
    if config:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return run("dequantize", folder, folder / "out")


@pytest.mark.parametrize(
    "tensors",
    [
        {"a.weight": FP8, "a.gain": ROW},
        {"a.weight": FP8, "a_scale": ONE},
        {"a.weight": FP8, "a.weight_quantizer._amax": ONE},
        {"a.weight": FP8.view("i1"), "a.weight_scales": ROW},
        {"a.weight": FP8.view("i2"), "a.tables": ROW},
        {"a.weight._data": FP8.view("i1"), "a.weight._scale": ROW},
        {"a.q_weight": FP8.view("i4"), "a.q_invperm": np.arange(4, dtype="i4")},
        {"a.trellis": FP8.view("i2"), "a.suh": ROW},
        {"a.codes": FP8.view("i2"), "a.codebooks": ROW},
        {"a.B": FP8.view("i4"), "a.s": ROW},
        {"a.kernel": FP8, "a.kernel_qscale": ONE},
        {"e.up_proj": FP8[None], "e.up_proj_scale": ONE},
        {"e.w13": FP8[None], "e.dequant": ONE},
        {"a.flat": FP8.ravel().view("u1"), "a.flat_absmax": ROW},
        {"w": FP8, "scale": ONE},
        {"a.weight": FP8.ravel().view("u1"), "a.scales": ROW},
        {"a.weight": FP8.ravel(), "a.scale": ONE},
        {"a.q.weight": FP8, "a.q_scale": ONE},
        {"position_proj": FP8, "position_proj_scale": ONE},
    ],
    ids=" ".join,
)
def test_a_sibling_that_no_scheme_claims(tmp_path, tensors):
    done = convert(tmp_path, tensors)
    assert (done.exit_code, [name for name in tensors if repr(name) not in done.stderr]) == (1, [])


def test_a_convention_that_is_not_covered_is_named_without_its_config(tmp_path):
    assert "HQQ" in convert(tmp_path, {"a.W_q": FP8.view("u1"), "a.scale": ROW}).stderr


ORDINARY = {
    "embeddings.position_ids": np.arange(8)[None],
    "embeddings.layer_scale": ROW,
    "h.0.attn.bias": np.ones((1, 1, 4, 4), "u1"),
    "h.0.attn.masked_bias": ONE,
    "h.0.attn.scale_attn": ONE,
    "bn.weight": ROW,
    "bn.num_batches_tracked": np.array(7),
    "swin.relative_position_index": np.ones((4, 4), "i4"),
    "swin.logit_scale": ROW,
    "gate.weight": np.ones((4, 4), "f4"),
    "gate.tid2eid": np.ones((4, 2), "i4"),
    "router.scale": ROW,
    "act.scales": ROW,
    "a.ids": np.arange(3),
    "attn.norm.scale": np.ones((2, 4), "f4"),
}


def test_plain_fp8_and_ordinary_buffers_convert(tmp_path):
    narrow = {
        **dict.fromkeys(("a.weight", "text_projection", "lstm.weight_ih_l0", "lstm.weight_hh_l0"), FP8),
        **dict.fromkeys(("mha.in_proj_weight", "block.scale_shift_table", "block.modulation"), FP8),
        **dict.fromkeys(("norm.weight", "q_norm.scale", "logit_scale"), FP8[0]),
    }
    wide = dict.fromkeys(("a.bias", "a.e_score_correction_bias", "a_norm.scale", "mha.in_proj_bias"), ROW)
    tensors = ORDINARY | narrow | wide | {"norm.running_mean": ROW, "codes.weight": np.ones((2, 2), "i1")}
    reference.save_safetensors(tmp_path / "model.safetensors", tensors)
    out = dequantized(tmp_path, tmp_path)
    assert {name: array.tolist() for name, array in out.items()} == {
        name: array.tolist() for name, array in tensors.items()
    }


@pytest.mark.parametrize("scheme", ["awq-int4", "fp8-block", "mlx-affine-int4", "bnb-int8"])
def test_ordinary_tensors_beside_packed_layers_stay(tmp_path, scheme):
    plain = ORDINARY | {f"{UP}.bias": ROW, f"{UP}.k_scale": ONE, f"{UP}.lora_A.weight": np.ones((2, 2), "f4")}
    write_checkpoint(tmp_path, {UP: random_layer(scheme, (32, 256))}, plain)
    assert dequantized(tmp_path, tmp_path).keys() == {*plain, f"{UP}.weight"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "gptq", "bits": 4}, "no layer of that kind"),
        ({"quant_method": "new"}, "'new'"),
        ({"n": 4}, "lacks"),
    ],
)
def test_a_config_that_yields_no_layer(tmp_path, config, message):
    done = convert(tmp_path, {"a.weight": np.ones((4, 4), "f4")}, config)
    assert (done.exit_code, message in done.stderr, "'a.weight'" in done.stderr) == (1, True, True)


def test_an_adapter_beside_a_packed_model_needs_no_layer(tmp_path):
    write_checkpoint(tmp_path, {UP: random_layer("awq-int4", (32, 256))})
    reference.save_safetensors(tmp_path / "adapter_model.safetensors", {"lora_A.weight": ROW})
    assert list(dequantized(tmp_path / "adapter_model.safetensors", tmp_path)) == ["lora_A.weight"]


def test_two_files_of_one_config_are_read_together(tmp_path):
    layer = random_layer("gptq-v2-int4", (32, 256))
    silent = {key: value for key, value in layer.config.items() if key != "checkpoint_format"}
    (tmp_path / "quantize_config.json").write_text(json.dumps({"checkpoint_format": "gptq_v2"}))
    write_checkpoint(tmp_path, {UP: PackedLayer(layer.tensors, silent)})
    np.testing.assert_array_equal(dequantized(tmp_path, tmp_path)[f"{UP}.weight"], layer.expected())
    write_checkpoint(tmp_path, {UP: PackedLayer(layer.tensors, silent | {"checkpoint_format": "gptq"})})
    assert "but quantize_config.json has 'gptq_v2'" in run("dequantize", tmp_path, tmp_path / "out").stderr


def test_the_method_may_have_any_letter_case_in_either_file(tmp_path):
    layer = random_layer("gptq-v2-int4", (32, 256))
    silent = {"quant_method": "GPTQ", "bits": 4, "group_size": 128}
    write_checkpoint(tmp_path, {UP: PackedLayer(layer.tensors, silent)})
    (tmp_path / "quantize_config.json").write_text(json.dumps(layer.config | {"quant_method": "Gptq"}))
    np.testing.assert_array_equal(dequantized(tmp_path, tmp_path)[f"{UP}.weight"], layer.expected())


@pytest.mark.parametrize(("key", "is_read"), [("model.gate", True), ("renamed.gate", False)])
def test_an_override_under_another_name_is_followed_or_refused(tmp_path, key, is_read):
    """8 bits in groups of 32 have the shapes of 4 bits in groups of 64."""
    layer = random_layer("mlx-affine-int8", (8, 256), block=(1, 32))
    config = {"bits": 4, "group_size": 64, key: {"bits": 8, "group_size": 32}}
    write_checkpoint(tmp_path, {"language_model.model.gate": PackedLayer(layer.tensors, config)})
    out = decoded(tmp_path)
    assert np.array_equal(*out.values(), layer.expected()) if is_read else out is None


@pytest.mark.parametrize("member", [{"hadamard": {"block": 64}}, {"rotate_proj": True}])
def test_an_unknown_member_does_not_pass_for_an_mlx_override(tmp_path, member):
    layer = random_layer("mlx-affine-int4", (8, 256))
    write_checkpoint(tmp_path, {UP: PackedLayer(layer.tensors, layer.config | member)})
    assert decoded(tmp_path) is None


def test_the_first_pattern_wins(tmp_path):
    layer = random_layer("gptq-v2-int4", (32, 256))
    patterns = {".*up_proj": {"checkpoint_format": "gptq_v2"}, ".*layers": {"checkpoint_format": "gptq"}}
    write_checkpoint(tmp_path, {UP: PackedLayer(layer.tensors, layer.config | {"dynamic": patterns})})
    np.testing.assert_array_equal(decoded(tmp_path)[f"{UP}.weight"], layer.expected())


def test_the_config_of_a_part_of_the_model(tmp_path):
    layer = random_layer("fp8-block", (8, 256))
    write_checkpoint(tmp_path, {UP: layer})
    own = {"quantization_config": layer.config | {"weight_per_tensor": False, "act_per_tensor": False}}
    (tmp_path / "config.json").write_text(json.dumps({"thinker_config": {"llm_config": own}}))
    np.testing.assert_array_equal(decoded(tmp_path)[f"{UP}.weight"], layer.expected())
    other = {"quantization_config": {"quant_method": "awq"}}
    (tmp_path / "config.json").write_text(json.dumps({"llm_config": own, "vision_config": other}))
    assert "in several ways" in run("dequantize", tmp_path, tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("file", "values"),
    [
        ("quantize_config.json", {"per_channel": True, "reduce_range": True}),
        ("params.json", [1]),
        ("hf_quant_config.json", {"quantization": {"quant_algo": None, "kv_cache_quant_algo": "FP8"}}),
        (
            "config.json",
            {
                "quantization_config": {
                    "quant_method": "compressed-tensors",
                    "kv_cache_scheme": {"num_bits": 8},
                }
            },
        ),
    ],
)
def test_files_that_say_nothing_of_the_weights(tmp_path, file, values):
    (tmp_path / file).write_text(json.dumps(values))
    assert convert(tmp_path, {"a.weight": np.ones((4, 4), "f4"), "a.k_scale": ONE}).exit_code == 0


def test_comfys_marker_holds_for_its_own_part_of_a_file(tmp_path):
    scaled = {"te.scaled_fp8": FP8[0, :0], "te.q.weight": FP8, "te.q.scale_weight": 3 * ONE}
    assert convert(tmp_path, scaled | {"unet.q.weight": FP8}).exit_code == 0
    assert {name: it.max() for name, it in dequantized(tmp_path, tmp_path).items()} == {
        "te.q.weight": 3,
        "unet.q.weight": 1,
    }
    assert convert(tmp_path, scaled | {"te.k.weight": FP8}).exit_code == 1
