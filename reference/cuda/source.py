"""The CUDA source of the decoders. Layouts and tables are written out from the reference's own records.

The source includes no header, so NVRTC and a host compiler both take it as it is.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from math import gcd

import numpy as np

from tensorproof.reference.declares import PRECISIONS
from tensorproof.reference.dtypes.blocks.codebooks import codebook
from tensorproof.reference.dtypes.blocks.four_bit import DOUBLED_F4, NON_LINEAR
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS

THREADS = 256
# How many 16-byte stores each thread makes.
STORES = 4
STORE_BYTES = 16
OPTIONS = ("--std=c++17",)

_BLOCKS = tuple(dtype for dtype in DTYPES.values() if dtype.is_block)
DECODED = (*SMALL_FLOATS, *_BLOCKS)
# To 16-bit outputs, some versions of NVRTC spill a register or two of these to fit in more threads.
_SPILLING = ("Q3_K", "IQ1_M", "IQ2_XXS", "IQ2_S", "IQ3_XXS", "IQ3_S")
_ROOMY_REGISTERS = 48


def kernel_name(dtype: DType, output: str) -> str:
    return f"decode_{dtype.name}_to_{output}"


def grid_size(count: int, item: int) -> int:
    """The thread blocks that make `count` elements of `item` bytes."""
    return -(-count * item // (THREADS * STORES * STORE_BYTES))


def input_alignment(dtype: DType) -> int:
    """The widest load that the kernel makes. Every block of an aligned array is aligned."""
    return gcd(dtype.bits // 8, 4) if dtype.is_block else gcd(dtype.bits // 2, 8)


def decoder_source(dtypes: Iterable[DType]) -> str:
    """A kernel from each dtype to each output. They take (data, out, count of elements)."""
    kernels = [
        f'extern "C" __global__ void __launch_bounds__({_bounds(dtype, output)})'
        f" {kernel_name(dtype, output)}(const u8* __restrict__ data, Vector* __restrict__ out, u64 count)"
        f" {{ decode_tile<{dtype.name}, To{output}>(data, out, count); }}"
        for dtype in dtypes
        for output in PRECISIONS
    ]
    return "\n".join([_shared_source(), *kernels, ""])


def packaged(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _bounds(dtype: DType, output: str) -> str:
    """Naming how many thread blocks share a multiprocessor's 64 Ki registers settles each thread's part."""
    if dtype.name in _SPILLING and output != "F32":
        return f"THREADS, {2**16 // (_ROOMY_REGISTERS * THREADS)}"
    return "THREADS"


@cache
def _shared_source() -> str:
    return "\n".join(
        [
            *map(packaged, ("arithmetic.cuh", "bits.cuh", "floats.cuh")),
            f"constexpr u32 THREADS = {THREADS}, STORES = {STORES};",
            *map(_small_float, SMALL_FLOATS),
            *map(_layout, _BLOCKS),
            _levels("NON_LINEAR", NON_LINEAR),
            _levels("DOUBLED_F4", DOUBLED_F4),
            *map(_codebook, ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S")),
            *map(packaged, ("formulas.cuh", "kernel.cuh")),
        ]
    )


def _small_float(dtype: DType) -> str:
    floats = dtype.floats
    assert floats
    fields = f"{floats.exponent_bits}, {floats.fraction_bits}, {floats.bias}, {floats.specials.upper()}"
    return f"typedef SmallFloat<{dtype.bits}, {fields}> {dtype.name};"


def _layout(dtype: DType) -> str:
    fields = [
        f"    DEVICE Field<{gcd(input_alignment(dtype), it.offset)}> {it.name}() const"
        f" {{ return {{at + {it.offset}}}; }}"
        for it in dtype.layout
    ]
    sizes = f"    static constexpr u32 ELEMENTS = {dtype.elements}, BYTES = {dtype.bits // 8};"
    return "\n".join([f"struct {dtype.name} {{", sizes, "    const u8* at;", *fields, "};"])


def _levels(name: str, table: Sequence[int]) -> str:
    return f"typedef Levels<{', '.join(map(hex, np.array(table, np.int8).view('<u4')))}> {name};"


def _codebook(name: str) -> str:
    rows = codebook(name) + np.int8(name == "IQ1_S")
    words = rows.view(f"<u{rows.shape[1]}").ravel().tolist()
    return f"static __device__ const u{8 * rows.shape[1]} {name}_ROWS[] = {{{','.join(map(hex, words))}}};"
