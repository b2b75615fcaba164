"""The reference's block quantizers, against libggml's and gguf-py's."""

import hashlib
import tracemalloc
from functools import cache

import gguf
import ml_dtypes
import numpy as np
import pytest
from oracles.libggml import ggml_decoder, ggml_quantize

from tensorproof import reference
from tensorproof.generators.contents import stream
from tensorproof.reference.dtypes.blocks.encoders import ENCODERS
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.table import DTYPES

each_type = pytest.mark.parametrize("name", ENCODERS)


def gaussian(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def ties(random):
    """Halves of a step, under a peak that makes each format's step a round number, and their neighbours."""
    blocks = []
    for low, high in ((-8, 8), (-16, 16), (0, 15), (0, 31), (-127, 127), (-1, 1), (-7, 7)):
        halves = random.integers(4 * low, 4 * high + 1, (256, 32)).astype(np.float32) / 4
        nudged = np.nextafter(halves, halves + random.integers(-1, 2, halves.shape).astype(np.float32))
        nudged[:, [3, 20]] = low, high
        blocks += [np.clip(nudged, low, high) * np.float32(size) for size in (1, -1, 0.3)]
    return np.concatenate(blocks)


def below_powers_of_two(exponents):
    """A block for each of the 48 floats under each power, where a float32 logarithm may round up."""
    codes = ((np.array(exponents)[:, None] + 127 << 23) - np.arange(1, 49)).astype(np.uint32)
    return codes.view(np.float32).reshape(-1, 1) * np.linspace(-0.9, 1, 32, dtype=np.float32)


@cache
def samples():
    """Values on which the C code's result is defined."""
    random, normal = np.random.default_rng(1), gaussian(64, 256)
    zeros = np.copysign(np.float32(0), normal)
    sets = {
        "gaussian": normal * 0.02,
        "BF16": (normal * 0.02).astype(ml_dtypes.bfloat16),
        "heavy tails": random.standard_t(2, normal.shape),
        "ties": ties(random),
        "zeros": zeros,
        "sparse": np.where(random.random(normal.shape) < 0.02, normal, zeros),
        "constants": np.repeat(normal[:, 0], 256),
        "one sign": np.concatenate([abs(normal) + 3, -abs(normal)]),
        "sizes": normal * np.logspace(-35, 4, 64)[:, None],
        "below powers of two": below_powers_of_two(range(-110, 16, 3)),
    }
    return {label: values.astype(np.float32).reshape(-1, 256) for label, values in sets.items()}


def vanishing():
    """Values for which a reciprocal overflows, or MXFP4's exponent is negative, and those around them."""
    return (gaussian(256, 256) * np.logspace(-45, -35, 256)[:, None]).astype(np.float32)


def gguf_round_trip(name, values):
    kind = gguf.GGMLQuantizationType[name]
    with np.errstate(all="ignore"):
        return gguf.dequantize(gguf.quantize(values, kind), kind)


def test_every_block_type_that_gguf_py_encodes_is_there():
    def is_encoded(name):
        try:
            return gguf.quantize(gaussian(256), gguf.GGMLQuantizationType[name]).size > 0
        except (KeyError, NotImplementedError):
            return False

    assert {name for name, dtype in DTYPES.items() if dtype.is_block and is_encoded(name)} == set(ENCODERS)
    assert set(ENCODERS) < set(reference.DECLARES["quantize"].dtypes)


@each_type
def test_the_values_are_libggmls(libggml, name):
    decode = ggml_decoder(libggml, name)
    for label, values in {**samples(), "vanishing": vanishing()}.items():
        want = decode(ggml_quantize(libggml, name, values))
        assert np.array_equal(decode(reference.quantize(name, values)), want), label


@each_type
def test_the_bytes_are_libggmls_wherever_c_defines_them(libggml, name):
    for label, values in samples().items():
        assert np.array_equal(reference.quantize(name, values), ggml_quantize(libggml, name, values)), label


@each_type
def test_the_values_are_gguf_pys(name):
    for label, values in {**samples(), "vanishing": vanishing()}.items():
        # NumPy's float32 logarithm is not correctly rounded on every processor.
        if (name, label) == ("MXFP4", "below powers of two"):
            continue
        got = reference.dequantize(name, reference.quantize(name, values))
        assert np.array_equal(got, gguf_round_trip(name, values)), label


def test_mxfp4_reaches_the_largest_float(libggml):
    values = below_powers_of_two([100, 126, 127, 128])
    assert np.array_equal(reference.quantize("MXFP4", values), ggml_quantize(libggml, "MXFP4", values))


@each_type
def test_vanishing_blocks_get_scales_that_every_decoder_reads_alike(name):
    blocks = vanishing().reshape(-1, DTYPES[name].elements)
    peaks = abs(blocks).max(axis=1)
    stored = reference.quantize(name, blocks[(peaks > 0) & (peaks < 2.0**-125)])
    assert len(stored) > 100
    assert agreed_blocks(DTYPES[name], stored).all()


def test_the_bytes_are_pinned():
    words = stream("weights", 2**15).view("<i2").reshape(64, 256)
    values = np.ldexp(words.astype(np.float32), np.linspace(-165, 0, 64).astype(np.int32)[:, None])
    stored = b"".join(reference.quantize(name, values).tobytes() for name in ENCODERS)
    assert hashlib.sha256(stored).hexdigest()[:12] == "e640c86699b8"


@each_type
def test_shape_strides_and_pieces_change_nothing(name):
    values = gaussian(3, 1536, 31).transpose(2, 0, 1)[::-1, :, ::2]
    stored = reference.quantize(name, values)
    assert stored.shape == (31, 3, DTYPES[name].stored_bytes([768]))
    assert np.array_equal(stored, [reference.quantize(name, plane.copy()) for plane in values])
    assert reference.quantize(name, np.empty((0, 256))).shape == (0, DTYPES[name].stored_bytes([256]))


@each_type
@pytest.mark.parametrize("given", [np.float16, ml_dtypes.bfloat16, np.float64, ">f4", np.int8])
def test_other_types_are_taken_as_float32(name, given):
    values = (gaussian(2, 256).astype(np.float64) * 9.1).astype(given)
    values.flags.writeable = False
    assert np.array_equal(reference.quantize(name, values), reference.quantize(name, values.astype("f4")))


@pytest.mark.parametrize("name", ["Q5_1", "TQ1_0", "MXFP4"])
def test_scratch_memory_does_not_grow_with_the_tensor(name):
    values = np.broadcast_to(gaussian(2**11), (2**10, 2**11))
    tracemalloc.start()
    stored = reference.quantize(name, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - stored.nbytes < 2 * 2**20


@each_type
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "has no NaN"), (-np.inf, "has no infinity"), (1e39, r"1e\+39 is too large .* beyond float32")],
)
def test_what_no_block_holds_is_refused(name, value, message):
    values = np.ones((300, 256))
    values[290, 77] = value
    with pytest.raises(ValueError, match=message):
        reference.quantize(name, values)


@pytest.mark.parametrize(
    ("name", "largest", "field"),
    [
        ("Q4_0", 65504 * 8, "scale"),
        ("Q5_0", -65504 * 16, "scale"),
        ("Q4_1", 65504 * 15, "scale"),
        ("Q5_1", -65504, "minimum"),
        ("Q8_0", 65504 * 127, "scale"),
        ("TQ1_0", 65504, "scale"),
        ("TQ2_0", -65504, "scale"),
    ],
)
def test_values_are_taken_until_a_scale_overflows(name, largest, field):
    values = np.zeros(256)
    values[40] = largest
    assert reference.dequantize(name, reference.quantize(name, values))[40] == largest
    with pytest.raises(ValueError, match=f"too large for {name}: it makes its block's F16 {field} overflow"):
        reference.quantize(name, values * 1.001)


def test_a_ragged_row_and_a_type_without_a_quantizer_are_named():
    with pytest.raises(ValueError, match="a row of Q4_0 needs a multiple of 32 values, not 48"):
        reference.quantize("q4_0", np.ones((2, 48)))
    with pytest.raises(NotImplementedError, match=r"Q6_K .* It encodes Q4_0, .*, MXFP4, F64, F32 and"):
        reference.quantize("Q6_K", np.ones(256))


def test_wide_floats_are_stored_little_endian():
    values = np.array([[0.1, -1e300], [np.inf, -0.0]], ">f8").T
    assert reference.quantize("F64", values).tobytes() == values.astype("<f8").tobytes()
    assert reference.quantize("F32", values).view("<f4").tolist() == [[np.float32(0.1), np.inf], [-np.inf, 0]]
