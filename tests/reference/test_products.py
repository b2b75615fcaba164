"""The reference's products, the exact terms of weights, and the declarations of a product's arithmetic."""

import json
from fractions import Fraction

import gguf
import ml_dtypes
import numpy as np
import pytest
from support.paths import DATA

from tensorproof import Declares, reference
from tensorproof.reference.declares import changed_fields
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import read_layer
from tensorproof.reference.products.arithmetic import Arithmetic, arithmetic_of
from tensorproof.reference.products.weights import BlockWeights, PackedWeights, quantum

BLOCK_TYPES = [dtype for dtype in DTYPES.values() if dtype.is_block]
RANDOM = np.random.default_rng(0)


def q4_0(*shape):
    return gguf.quantize(RANDOM.normal(size=shape).astype("f4"), gguf.GGMLQuantizationType.Q4_0)


def in_fractions(x, weight):
    rows, columns = ([list(map(Fraction, row.tolist())) for row in array] for array in (x, weight))
    return [
        [float(sum(a * b for a, b in zip(row, column, strict=True))) for column in columns] for row in rows
    ]


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_a_product_is_the_exact_sum_of_gguf_s_weights(dtype):
    data, x = q4_0(5, 96), RANDOM.normal(size=(3, 96)).astype(dtype)
    want = in_fractions(x.astype("f8"), gguf.dequantize(data, gguf.GGMLQuantizationType.Q4_0))
    got = reference.linear("q4_0", data)(x)
    assert (got.dtype, got.tolist()) == (np.float32, np.float32(want).tolist())


def test_each_row_takes_its_own_expert():
    data, x, experts = q4_0(3, 4, 32), RANDOM.normal(size=(4, 32)), [2, 0, 2, 1]
    want = [reference.linear("Q4_0", data[expert])(x)[row] for row, expert in enumerate(experts)]
    assert np.array_equal(reference.linear("Q4_0", data)(x, experts), want)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((4, 32), [np.ones((2, 31))], r"shape \(M, 32\)"),
        ((4, 32), [np.ones(32)], r"shape \(M, 32\)"),
        ((4, 32), [np.ones((1, 32), complex)], "real numbers"),
        ((2, 4, 32), [np.ones((2, 32)), [0]], "needs 2 integers"),
        ((2, 4, 32), [np.ones((1, 32)), [0.0]], "needs 1 integers"),
        ((2, 4, 32), [np.ones((1, 32)), [-1]], "no expert -1"),
        ((2, 4, 32), [np.ones((1, 32)), [2]], "no expert 2"),
        ((32,), [], "a real matrix"),
    ],
)
def test_a_product_refuses_what_does_not_fit(shape, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        reference.linear("Q4_0", q4_0(*shape))(*arguments)


@pytest.mark.parametrize("dtype", BLOCK_TYPES, ids=lambda dtype: dtype.name)
def test_the_terms_of_blocks_give_ggml_s_values(dtype):
    vectors = np.load(DATA / "ggml" / "mixed" / f"{dtype.name}.npz")
    blocks = vectors["raw"].reshape(-1, dtype.bits // 8)
    is_agreed = agreed_blocks(dtype, blocks)
    strip = BlockWeights(dtype, blocks[is_agreed]).first_strip
    with np.errstate(over="ignore"):
        assert np.array_equal(np.float32(strip.values), vectors["f32"].reshape(len(blocks), -1)[is_agreed])
    assert (strip.sizes >= np.abs(strip.values)).all()


@pytest.mark.parametrize("path", sorted((DATA / "packed").glob("*.safetensors")), ids=lambda path: path.stem)
def test_the_terms_of_a_layer_give_what_the_decoder_does(path):
    file = reference.load_safetensors(path)
    tensors = {name[6:]: it for name, it in file.tensors.items() if name.startswith("layer.")}
    layer = read_layer(tensors, json.loads(file.metadata["config"]))
    strip, want = PackedWeights(layer).first_strip, layer.decode().reshape(-1, *layer.shape[-2:])[0]
    assert (np.abs(strip.values - want) <= strip.slack + 2**-22 * strip.sizes).all()
    assert (strip.sizes >= np.abs(strip.values)).all()


def test_the_quantum_is_the_largest_common_power_of_two():
    rows = np.array([[0.75, -6, 0], [0, 0, 0], [-(2.0**-40), 3, 0], [48, 80, -16]])
    assert quantum(rows, axis=1).tolist() == [0.25, np.inf, 2.0**-40, 16]
    assert quantum(rows) == 2.0**-40


DECLARED = Declares(
    inputs=["bf16", "F32"],
    compute={"BF16": "BF16", "q4_k": "F16"},
    int8_activations={"Q4_K": 256, "gptq": 128, "gptq-v2": "row"},
    from_batch={"17": {"accumulate": {"Q4_K": "BF16"}}, 9: {"accumulate": "F16", "int8_activations": None}},
)


@pytest.mark.parametrize(
    ("feature", "input_type", "batch", "fields"),
    [
        ("Q4_0", "F32", 8, {}),
        ("Q4_0", "BF16", 8, {"compute": "BF16"}),
        ("Q4_K", "BF16", 8, {"compute": "F16", "int8_activations": 256}),
        ("Q4_K", "F32", 9, {"compute": "F16", "accumulate": "F16"}),
        ("Q4_K", "F32", 17, {"compute": "F16", "accumulate": "BF16"}),
        ("Q4_0", "F32", 17, {"accumulate": "F16"}),
        ("gptq-v1-int4", "F32", 1, {"int8_activations": 128}),
        ("gptq-v2-int4", "F32", 1, {"int8_activations": "row"}),
    ],
)
def test_the_most_particular_declaration_holds(feature, input_type, batch, fields):
    assert arithmetic_of(DECLARED, feature, input_type, batch) == Arithmetic(input_type, **fields)


def test_declarations_survive_json():
    assert Declares(**changed_fields(DECLARED)) == DECLARED


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"inputs": []}, "cannot be empty"),
        ({"inputs": ["Q8_0"]}, "inputs cannot hold 'Q8_0'"),
        ({"accumulate": "I32"}, "accumulate cannot hold 'I32'"),
        ({"int8_activations": True}, "the size of a group"),
        ({"int8_activations": 0}, "the size of a group"),
        ({"fp8_activations": "token"}, "the size of a group"),
        ({"int8_activations": {"Q4_O": 32}}, "Did you mean Q4_"),
        ({"from_batch": [9]}, "maps batch sizes to fields"),
        ({"from_batch": {9: "F16"}}, "maps batch sizes to fields"),
        ({"from_batch": {0: {}}}, "from 1 to 16,384"),
        ({"from_batch": {"nine": {}}}, "from 1 to 16,384"),
        ({"from_batch": {9: {}, "9": {}}}, "9 twice"),
        ({"from_batch": {9: {"acumulate": "F16"}}}, "Did you mean accumulate"),
        ({"from_batch": {9: {"compute": "F8"}}}, "compute cannot hold"),
    ],
)
def test_a_bad_declaration_names_its_cause(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Declares(**fields)
