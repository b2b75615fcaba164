"""The reference against live libraries, on layers from their own quantizers; the suite on their decoders."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.packed_tools import PACKED, dequantized, judged

from tensorproof.conformance.arrays.reading import from_array
from tensorproof.generators.packed import random_layer
from tensorproof.reference import dequantize_packed
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.packed.schemes import CT_BITS, MLX_BITS

TYPES = ["float32", "float16", "bfloat16"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def weights(*shape):
    rng = np.random.default_rng(shape)
    return (rng.normal(size=shape) * np.exp(rng.normal(size=(*shape[:-1], 1))) * 0.05).astype(np.float32)


def assert_decodes_to(tensors, config, theirs):
    theirs = as_array(from_array(theirs))
    ours = dequantize_packed({name: from_array(it) for name, it in tensors.items()}, config)
    assert len(np.unique(ours)) > 2
    np.testing.assert_array_equal(ours.astype(theirs.dtype).astype(np.float32), theirs.astype(np.float32))


def adapter(name):
    pytest.importorskip(name)
    return import_module(f"tensorproof.conformance.subjects.adapters.{name}")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("mode", "bits", "group"),
    [
        *(("affine", bits, (32, 64, 128)[bits % 3]) for bits in MLX_BITS),
        *(("mxfp4", 4, 32), ("mxfp8", 8, 32), ("nvfp4", 4, 16)),
    ],
)
def test_mlx(mode, bits, group, dtype):
    mx = pytest.importorskip("mlx.core")
    config = {"group_size": group, "bits": bits, "mode": mode}
    arrays = mx.quantize(mx.array(weights(3, 10, 384)).astype(getattr(mx, dtype)), **config)
    tensors = dict(zip(("weight", "scales", "biases"), arrays, strict=False))
    assert_decodes_to(tensors, config, mx.dequantize(*arrays, **config, dtype=getattr(mx, dtype)))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_bitsandbytes(torch, kind, nested, dtype):
    functional = pytest.importorskip("bitsandbytes.functional")
    for shape, block, storage in (((130, 256), 64, torch.bfloat16), ((7, 33), 128, torch.uint8)):
        values = torch.from_numpy(weights(*shape)).to(getattr(torch, dtype))
        with torch.compiler.set_stance("force_eager"):
            codes, state = functional.quantize_4bit(
                values, blocksize=block, compress_statistics=nested, quant_type=kind, quant_storage=storage
            )
            theirs = functional.dequantize_4bit(codes, state)
        tensors = {"weight": codes} | {
            f"weight.{name}": it for name, it in state.as_dict(packed=True).items()
        }
        assert_decodes_to(tensors, {"quant_method": "bitsandbytes", "bnb_4bit_quant_type": kind}, theirs)
    generated = random_layer(f"bnb-{kind}", (2, 64), double_quant=nested).tensors
    for name in {"weight.quant_map", "weight.nested_quant_map"} & tensors.keys():
        np.testing.assert_array_equal(as_array(generated[name]), tensors[name].numpy())


def _int(bits, **more):
    return {"type": "int", "num_bits": bits, **more}


FP8, FP4 = ({"type": "float", "num_bits": bits} for bits in (8, 4))
GROUPS = {"strategy": "group", "group_size": 32}
COMPRESSED = [
    *(("pack-quantized", _int(bits, symmetric=it, **GROUPS)) for bits in CT_BITS for it in (True, False)),
    *(("pack-quantized", _int(3, symmetric=False, strategy=it)) for it in ("channel", "tensor")),
    *(("int-quantized", _int(8, symmetric=it, strategy="channel")) for it in (True, False)),
    *(("float-quantized", {**FP8, "strategy": it}) for it in ("tensor", "channel")),
    ("float-quantized", {**FP8, "strategy": "block", "block_structure": [16, 64]}),
    ("nvfp4-pack-quantized", {**FP4, "strategy": "tensor_group", "group_size": 16}),
    ("mxfp4-pack-quantized", FP4 | GROUPS),
    ("mxfp8-quantized", FP8 | GROUPS),
]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("label", "settings"), COMPRESSED)
def test_compressed_tensors(torch, label, settings, dtype):
    library = adapter("compressed_tensors")
    scheme = library.QuantizationScheme(targets=["Linear"], weights=settings)
    grid = {"tensor": (1,), "channel": (37, 1), "block": (3, 3)}.get(settings["strategy"])
    grid = grid or (37, 160 // settings["group_size"])
    scale = torch.from_numpy(abs(weights(*grid)) + 2.0**-7).to(getattr(torch, dtype))
    state = {"weight": torch.from_numpy(weights(37, 160) * 8).to(scale.dtype), "weight_scale": scale}
    if not scheme.weights.symmetric:
        half = 2 ** (settings["num_bits"] - 1)
        state["weight_zero_point"] = torch.from_numpy(
            np.random.default_rng(0).integers(-half, half, grid, "i1")
        )
    if "nvfp4" in label:
        state["weight_global_scale"] = torch.tensor([0.37])
    compressor = library.BaseCompressor.get_value_from_registry(label)
    tensors = compressor.compress(state, scheme)
    groups = {"group_0": scheme.model_dump(mode="json")}
    config = {"quant_method": "compressed-tensors", "format": label, "config_groups": groups}
    assert_decodes_to(tensors, config, compressor.decompress(tensors, scheme)["weight"])


def test_awq_as_compressed_tensors_unpacks_it(torch):
    converter = pytest.importorskip("compressed_tensors.entrypoints.convert").AutoAWQConverter
    words = np.random.default_rng(1).integers(-(2**31), 2**31, (99, 5), np.int32)
    codes, zeros, scales = map(torch.from_numpy, (words[:96], words[96:], weights(3, 40).astype("f2")))
    fields, points = converter.reverse_awq_order(*converter.unpack_awq(codes, zeros, 4), 4)
    theirs = ((fields & 15) - (points & 15).repeat_interleave(32, 0)) * scales.repeat_interleave(32, 0)
    config = {"quant_method": "awq", "bits": 4, "group_size": 32}
    assert_decodes_to({"qweight": codes, "qzeros": zeros, "scales": scales}, config, theirs.T)


@pytest.mark.parametrize("algorithm", ["NVFP4", "MXFP8", "MXFP4"])
def test_torchao(torch, algorithm):
    library, values = adapter("torchao").packed, torch.from_numpy(weights(2, 24, 96))
    config = {"quant_method": "modelopt", "quant_algo": algorithm}
    if algorithm == "NVFP4":
        made = library.NVFP4Tensor.to_nvfp4(values[0], per_tensor_scale=values.abs().max() / 2688)
        tensors = {"weight": made.qdata, "weight_scale": made.scale, "weight_scale_2": made.per_tensor_scale}
    else:
        element = torch.float8_e4m3fn if algorithm == "MXFP8" else torch.float4_e2m1fn_x2
        made = import_module("torchao.prototype.mx_formats.mx_tensor").MXTensor.to_mx(values, element, 32)
        tensors = {"weight": made.qdata, "weight_scale": made.scale}
    if algorithm == "MXFP4":
        blocks = made.qdata.view(torch.uint8).reshape(2, 24, 3, 16)
        tensors, config = (
            {"down_proj_blocks": blocks, "down_proj_scales": made.scale},
            {"quant_method": "mxfp4"},
        )
    assert_decodes_to(tensors, config, made.dequantize(torch.float32))


@pytest.mark.parametrize("scale_format", ["float", "ue8m0"])
def test_transformers(torch, scale_format):
    library, fp8 = adapter("transformers"), import_module("transformers.integrations.finegrained_fp8")
    config = import_module("transformers").FineGrainedFP8Config(scale_fmt=scale_format)
    quantizer = type("Quantizer", (), {"quantization_config": config})
    made = fp8.Fp8Quantize(quantizer).convert({"layer.weight": [torch.from_numpy(weights(256, 384))]})
    tensors = {name.removeprefix("layer."): it for name, it in made.items()}
    assert_decodes_to(tensors, config.to_dict(), library.dequantize_packed(tensors, config.to_dict()))


def test_bitsandbytes_eight_bits(torch):
    functional = pytest.importorskip("bitsandbytes.functional")
    codes, largest, _ = functional.int8_vectorwise_quant(torch.from_numpy(weights(24, 96)).half())
    config = import_module("transformers").BitsAndBytesConfig(load_in_8bit=True).to_dict()
    assert_decodes_to(
        {"weight": codes, "SCB": largest}, config, functional.int8_vectorwise_dequant(codes, largest)
    )


def saved(folder, state, config, metadata=None):
    """What `tensorproof dequantize` makes of a library's own state and config."""
    import_module("safetensors.torch").save_file(state, folder / "model.safetensors", metadata)
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return dequantized(folder, folder)


def test_a_bitsandbytes_parameter(torch, tmp_path):
    parametrize, module = pytest.importorskip("bitsandbytes.nn.parametrize"), torch.nn.Module()
    module.gate_up_proj = torch.nn.Parameter(torch.from_numpy(weights(3, 16, 128)))
    config = import_module("transformers").BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    with torch.compiler.set_stance("force_eager"):
        parametrize.replace_parameter_4bit(module, "gate_up_proj", compress_statistics=True)
        theirs = module.gate_up_proj.numpy()
    out = saved(tmp_path, module.state_dict(), config.to_dict())
    assert (list(out), np.array_equal(out["gate_up_proj"], theirs)) == (["gate_up_proj"], True)


@pytest.mark.parametrize("kind", ["Int8", "Float8", "Intx"])
def test_torchao_files(torch, tmp_path, kind):
    library, model = pytest.importorskip("torchao.quantization"), torch.nn.Sequential(torch.nn.Linear(96, 24))
    settings = {"weight_dtype": torch.int4, "granularity": library.PerGroup(32)} if kind == "Intx" else {}
    config = getattr(library, f"{kind}WeightOnlyConfig")(version=2, **settings)
    library.quantize_(model, config)
    support = import_module("torchao.prototype.safetensors.safetensors_support")
    state, metadata = support.flatten_tensor_state_dict(model.state_dict())
    out = saved(tmp_path, state, import_module("transformers").TorchAoConfig(config).to_dict(), metadata)
    assert out.keys() == {"0.weight", "0.bias"}
    np.testing.assert_array_equal(out["0.weight"], model[0].weight.dequantize().numpy())


@pytest.mark.parametrize(
    ("scheme", "name", "settings"),
    [
        ("gptq-v1-int4", "GPTQConfig", {"bits": 4, "dataset": "c4"}),
        ("awq-int4", "AwqConfig", {}),
        ("autoround-gptq-v1", "AutoRoundConfig", {}),
        ("fbgemm-fp8", "FbgemmFp8Config", {}),
        ("mxfp4-gptoss", "Mxfp4Config", {"modules_to_not_convert": ["lm_head"]}),
        ("bnb-fp4", "BitsAndBytesConfig", {"load_in_4bit": True}),
        ("ct-int4", "CompressedTensorsConfig", None),
    ],
)
def test_every_member_that_transformers_writes_is_understood(scheme, name, settings):
    layer = random_layer(scheme, (32, 256))
    config = getattr(pytest.importorskip("transformers"), name)(
        **layer.config if settings is None else settings
    )
    written = json.loads(json.dumps(config.to_dict()))
    np.testing.assert_array_equal(dequantize_packed(layer.tensors, written), layer.expected())


def has_avx512():
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()


RAGGED_FP8 = "[192, 128]", "blocks of 96 x 128"
INVERSE_BLOCK = {"gptqmodel-fp8/block": ("[256, 384]", "it is an inverse")}
INVERSES = {"gptqmodel-fp8/tensor": ("[64, 384]", "it is an inverse"), **INVERSE_BLOCK}
RAGGED_BNB = {
    f"{scheme}/ragged": (shape, "restart at each row")
    for scheme, shape in {"bnb-nf4": "[2, 96]", "bnb-fp4": "[2, 96]", "bnb-experts": "[2, 2, 96]"}.items()
}


@pytest.mark.parametrize(
    ("name", "passes", "faults"),
    [
        ("mlx", 105, {}),
        ("torchao", 65, {}),
        ("compressed_tensors", 170, INVERSE_BLOCK),
        (
            "transformers",
            35,
            {"fp8-block/ragged": RAGGED_FP8, "fp8-block-ue8m0/ragged": RAGGED_FP8, **INVERSES},
        ),
        ("bitsandbytes", 36, RAGGED_BNB),
    ],
)
def test_known_faults_are_found_and_no_others(name, passes, faults):
    module = adapter(name)
    declares = module.DECLARES["dequantize_packed"] if isinstance(module.DECLARES, dict) else module.DECLARES
    found = judged(module.dequantize_packed, [it for it in PACKED if "/large" not in it.id], declares)
    if name == "bitsandbytes" and not has_avx512():
        # The faulty kernel runs only on such processors.
        faults = {case: fault for case, fault in faults.items() if found[case].outcome != "pass"}
    failed = {case: it for case, it in found.items() if it.outcome.fails(pedantic=True) or case in faults}
    assert failed.keys() == faults.keys()
    for case, (shape, words) in faults.items():
        assert (failed[case].evidence["given"], words in failed[case].cause.text) == (shape, True)
    assert sum(it.outcome == "pass" for it in found.values()) >= passes
