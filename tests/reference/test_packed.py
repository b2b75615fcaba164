"""The reference decoder of packed layers, and the generators."""

import hashlib
import json

import numpy as np
import pytest
from support.packed_tools import PACKED, altered, fullest
from support.paths import DATA

from tensorproof import reference
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.packed import pack_weights, random_layer
from tensorproof.reference.packed import SCHEMES, InvalidLayer, read_layer
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.packed.schemes import EDITIONS

VECTORS = sorted((DATA / "packed").glob("*.safetensors"))


def arrays_of(layer):
    return {name: as_array(tensor) for name, tensor in layer.tensors.items()}


def basic(scheme, **settings):
    layer = random_layer(scheme, (256, 384) if "fp8-block" in scheme else (32, 256), **settings)
    return arrays_of(layer), json.loads(json.dumps(layer.config))


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_frozen_vectors(path):
    saved = reference.load_safetensors(path)
    tensors = {name.removeprefix("layer."): tensor for name, tensor in saved.tensors.items()}
    expected = as_array(tensors.pop("expected"))
    values = reference.dequantize_packed(tensors, json.loads(saved.metadata["config"]))
    values = values.swapaxes(1, 2) if "gptoss" in path.stem else values
    # This stack does not show the order of its axes, so it stays as stored.
    values = values.swapaxes(1, 2) if path.stem == "modelopt_experts_fp8" else values
    assert (values.dtype, values.shape) == (np.float32, expected.shape)
    assert (values.astype(expected.dtype) == expected).all()


@pytest.mark.parametrize(
    ("scheme", "word"), [("gptq-v2-int4", 0x76543210), ("awq-int4", 0x75316420), ("ct-int4", 0x76543210)]
)
def test_known_words(scheme, word):
    tensors, config = basic(scheme, asymmetric=False)
    for name, array in tensors.items():
        if name in ("qweight", "weight_packed", "scales", "weight_scale"):
            tensors[name] = np.full_like(array, 1 if "scale" in name else word)
    values = reference.dequantize_packed(tensors, config)
    assert (values[:8, 0] if "awq" in scheme else values[0, :8]).tolist() == list(range(-8, 0))


@pytest.mark.parametrize(("scheme", "word"), [("gptq-v1-int4", 0x77777777), ("gptq-v2-int4", 0x88888888)])
def test_symmetric_zero_words(scheme, word):
    assert (basic(scheme, asymmetric=False)[0]["qzeros"].view("u4") == word).all()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_missing_or_misshapen_tensor_is_named(scheme):
    tensors, config = basic(scheme, **fullest(scheme))
    assert read_layer(tensors, config).scheme == scheme
    for name, array in tensors.items():
        stem = name.removesuffix("_inv")
        broken = [array.astype("c8"), np.concatenate([array.ravel()] * 3), array.reshape(-1)[:0]]
        # A marker of zeros may have any form, or be absent.
        if name == "weight_format":
            continue
        for value in broken:
            with pytest.raises(InvalidLayer, match=stem):
                read_layer(tensors | {name: value}, config)
        with pytest.raises(InvalidLayer, match=stem):
            read_layer({key: it for key, it in tensors.items() if key != name}, config)


@pytest.mark.parametrize("scheme", ["nvfp4-ct", "mxfp4-ct", "quark-mxfp4", "mlx-affine-int4", "awq-int4"])
def test_codes_that_end_inside_a_group_are_named(scheme):
    tensors, config = basic(scheme)
    name = max(tensors, key=lambda it: tensors[it].nbytes)
    cut = np.delete(tensors[name], -1, axis=0 if scheme == "awq-int4" else 1)
    with pytest.raises(InvalidLayer, match=f"{name}' holds .* do not fill the groups"):
        read_layer(tensors | {name: cut}, config)


def paths_in(value, path=()):
    for key, item in value.items():
        yield (*path, key)
        if isinstance(item, dict):
            yield from paths_in(item, (*path, key))


@pytest.mark.parametrize("scheme", [it for it in SCHEMES if it[-1] not in "1235679"])
def test_any_config_value_decodes_or_gets_a_clear_error(scheme):
    tensors, config = basic(scheme)
    for *parents, key in paths_in(config):
        for value in (None, 0, -1, 7, 2**62, 10**30, 1.5, True, "x", [], [0, "a"], [2**62, 1], {}, {"a": []}):
            changed = holder = json.loads(json.dumps(config))
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
            try:
                layer = read_layer(tensors, changed)
            except InvalidLayer:
                continue
            assert layer.factors(0, range(1)).values().shape == (1, layer.shape[-1])


@pytest.mark.parametrize(
    ("scheme", "changes", "words"),
    [
        ("awq-int4", {"quant_method": "hqq"}, "quant_method 'hqq'; it must be one of fp8"),
        ("awq-int4", {"version": "gemv"}, "version 'gemv'"),
        ("awq-int4", {"group_size": 64}, r"'scales' has shape \[2, 32\], but .* 1 x 64 needs \[4, 32\]"),
        ("gptq-v1-int4", {"checkpoint_format": "marlin"}, "checkpoint_format 'marlin'"),
        ("gptq-v1-int4", {"format": "gptq_v2"}, "the same as checkpoint_format"),
        ("gptq-v1-int4", {"bits": 3}, "no whole number of 3-bit codes"),
        ("gptq-v1-int4", {"bits": 8}, "'scales' has shape"),
        ("fp8-block", {"weight_block_size": [32, 32]}, "blocks of 32 x 32"),
        ("fp8-block", {"weight_block_size": None}, "weight_block_size"),
        ("nvfp4-modelopt", {"quant_algo": "W4A8_AWQ"}, "quant_algo 'W4A8_AWQ'"),
        ("ct-int4", {"format": "marlin-24"}, "format 'marlin-24'"),
        ("bnb-nf4", {"bnb_4bit_quant_type": "fp4"}, "bitsandbytes__fp4' is missing"),
        ("bnb-nf4", {"load_in_8bit": True}, "one of load_in_4bit and load_in_8bit"),
        ("mlx-affine-int4", {"mode": "mxfp4", "group_size": 32}, "'scales' is F16"),
    ],
)
def test_config_errors(scheme, changes, words):
    tensors, config = basic(scheme)
    with pytest.raises(InvalidLayer, match=words):
        reference.dequantize_packed(tensors, config | changes)


def test_activation_order_needs_groups_that_exist():
    tensors, config = basic("gptq-v2-int4", act_order=True)
    for shift in (-1, 1):
        with pytest.raises(InvalidLayer, match="'g_idx' holds groups"):
            read_layer(tensors | {"g_idx": tensors["g_idx"] + shift}, config)
    del tensors["g_idx"]
    with pytest.raises(InvalidLayer, match="'g_idx' is missing"):
        read_layer(tensors, config)


def test_old_compressed_tensors_activation_order():
    ordered, shuffled = (basic("ct-int4", asymmetric=True, act_order=it) for it in (False, True))
    fields = read_layer(*ordered).factors(0, range(32))
    columns = shuffled[0]["weight_g_idx"] * 128
    expected = (fields.fields - fields.zero[:, columns]) * fields.scale[:, columns]
    assert np.array_equal(reference.dequantize_packed(*shuffled), expected)


def test_a_layer_takes_the_config_group_that_it_fits():
    layers = [basic(scheme) for scheme in ("ct-int4", "ct-int8", "nvfp4-ct", "fp8-channel-ct")]
    groups = {
        str(n): it["config_groups"]["group_0"] | {"format": it["format"]} for n, (_, it) in enumerate(layers)
    }
    mixed = {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": groups}
    for tensors, config in layers:
        assert np.array_equal(reference.dequantize_packed(tensors, mixed), altered()(tensors, config))
    with pytest.raises(InvalidLayer, match="fit no config group"):
        read_layer(basic("ct-int2")[0], mixed)


@pytest.mark.parametrize("scheme", ["gptq-v1-int3", "awq-int4", "bnb-nf4", "mxfp4-gptoss", "mlx-mxfp8"])
def test_memory_order_and_byte_order_do_not_matter(scheme):
    tensors, config = basic(scheme)
    odd = {name: np.asfortranarray(it.astype(it.dtype.newbyteorder(">"))) for name, it in tensors.items()}
    assert np.array_equal(*(reference.dequantize_packed(it, config) for it in (odd, tensors)))


@pytest.mark.parametrize("scheme", [it for it in SCHEMES if not it.endswith("int1")])
def test_packed_weights_come_back(scheme):
    weights = np.random.default_rng(0).normal(size=(160, 256)).astype(np.float32) * 0.02
    weights[3] = 0
    layer = pack_weights(scheme, weights, **({} if scheme.startswith("ct") else fullest(scheme)))
    error = np.linalg.norm(altered()(arrays_of(layer), layer.config) - weights) / np.linalg.norm(weights)
    assert error < (0.03 if "fp8" in scheme else 2.4 / 2 ** read_layer(layer.tensors, layer.config).bits)


@pytest.mark.parametrize(
    ("scheme", "weights", "words"),
    [
        ("awq-int4", np.ones((7, 128)), "multiples of 8 x 128"),
        ("bnb-nf4", [[np.nan]], "finite"),
        ("gptq", 0, "int4"),
    ],
)
def test_weights_that_cannot_be_packed(scheme, weights, words):
    with pytest.raises(ValueError, match=words):
        pack_weights(scheme, weights)


@pytest.mark.parametrize("scheme", ["gptq-v1-int3", "gptq-v2-int8", "awq-int4", "ct-int5"])
def test_every_zero_point_comes_at_every_place_in_a_word(scheme):
    given = next(CATALOGUE[f"packed.{scheme}/zero-points"].layers())
    layer = read_layer(given.tensors, given.config)
    zeros, places = layer.factors(0, range(layer.shape[0])).zero, 32 // np.gcd(32, layer.bits)
    for place in range(places):
        assert set(zeros[place::places].ravel()) == set(range("v1" in scheme, 2**layer.bits))


def test_generated_bytes_are_pinned():
    """Those of the first release. Raise CORPUS_VERSION with any change here."""
    digest = hashlib.sha256()
    later = ("partial-group", "tall")
    for case in (case for case in PACKED if case.scheme in EDITIONS[0] and case.variant not in later):
        for layer in case.layers() if not case.id.endswith("/large") else ():
            digest.update(json.dumps(layer.config).encode())
            for name, tensor in layer.tensors.items():
                digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode() + tensor.data)
    assert digest.hexdigest()[:16] == "b689bb921167c9d1"
