import ml_dtypes
import numpy as np
import pytest

from tensorproof import reference
from tensorproof.generators.contents import random_words, stream
from tensorproof.reference.dtypes.blocks.scales import set_bits
from tensorproof.reference.dtypes.halves import round_to_half

# Every sign, exponent and F16 fraction, with lower bits on a tie, beside it and far from it.
LOW_BITS = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF], np.uint32)
WORDS = (np.arange(2**19, dtype=np.uint32)[:, None] << np.uint32(13) | LOW_BITS).ravel()


@pytest.mark.parametrize(("name", "half"), [("F16", np.float16), ("BF16", ml_dtypes.bfloat16)])
def test_the_codes_are_those_of_the_cast(name, half):
    values = np.concatenate([WORDS, stream("words", 2**20).view(np.uint32)]).view(np.float32)
    round_to_half(values, name, codes := np.empty(len(values), np.uint16))
    with np.errstate(all="ignore"):
        assert np.array_equal(codes, values.astype(half).view(np.uint16))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_f16_out_gets_the_values_of_the_cast(order):
    data = stream("blocks", 2100 * 144).reshape(100, -1)
    reference.dequantize_into("Q4_K", data, out := np.empty((100, 21 * 256), np.float16, order))
    with np.errstate(all="ignore"):
        assert out.tobytes() == reference.dequantize("Q4_K", data).astype(np.float16).tobytes()


@pytest.mark.parametrize(
    "bits", [range(8, 24), range(3, 35), (12, 13, 14, 15, 28, 29), (7, 6, 5, 0, 1, 9, 39)]
)
def test_bits_are_set_as_if_one_at_a_time(bits):
    blocks, codes = stream("blocks", 5 * 64).reshape(64, 5), random_words("codes", 64)
    want = np.unpackbits(blocks, axis=1, bitorder="little")
    want[:, list(bits)] = codes[:, None] >> np.arange(len(bits), dtype=np.uint64) & np.uint64(1)
    set_bits(blocks, tuple(bits), codes)
    assert np.array_equal(np.unpackbits(blocks, axis=1, bitorder="little"), want)
