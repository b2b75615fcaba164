"""A page for each family of dtypes, with layouts and worked examples."""

import inspect
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from markup import boxes, table

from tensorproof.generators.contents import ordinary_blocks, tensor
from tensorproof.generators.decode.blocks import single_flips
from tensorproof.reference import dequantize
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.decode import smallest_unit
from tensorproof.reference.dtypes.plain import unpack_codes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

_TITLES = {
    "simple": "One-scale block types",
    "k_quants": "K-quants",
    "vector": "Codebook types",
    "four_bit": "Four-bit types with uneven levels",
    "ternary": "Ternary types",
}
_SPECIALS = {
    "ieee": "The top exponent is infinity if the fraction is 0, and otherwise NaN.",
    "fn": "There is no infinity. The code with every exponent and fraction bit set is NaN.",
    "fnuz": "There is no infinity and no -0. The code with only the sign bit set is NaN.",
    "none": "Every code is a number.",
}
_BLOCK_RULE = """Each value is `(scale * group_scale) * code + offset`, exact and then rounded once to float32. Numbers are
little-endian, and bit 0 is the least significant. Blocks run along a tensor's last axis, with no padding.
The formulas are the reference's own source; [the index](README.md#reading-the-formulas) explains their helpers.
"""
_HELPERS = """## Reading the formulas

`block.NAME` is that field of the layout. A formula returns `Terms(scale, codes, group_scales, offset, rows)`, in
which a term with fewer entries than `codes` is shared by equal runs of elements.

| Helper | Gives |
| --- | --- |
| `unpack(bytes, bits, run=1)` | The fields of `bits` bits, from the low bits up. Each `run` bytes give `run` elements from their lowest fields, then `run` from the next, and so on |
| `interleave(planes, run)` | `run` elements from each plane in turn |
| `split_words(words, bits, count)` | The lowest `count` fields of `bits` bits in each word |
| `levels(table, nibbles)` | `table[nibble]` for each nibble |
| `lookup(table, indices)` | The table's rows, one after another |
| `signs(bytes)` | Eight factors a byte: -1 for a set bit, otherwise +1 |
| `even_signs(fields)` | Eight factors for each 7 bits; the eighth makes the count of negatives even |
| `codebook(name)` | The rows of a table in [codebooks.json](../../reference/dtypes/blocks/codebooks.json), which has their origin, licence and checksums |
"""


def dtype_pages() -> dict[str, list[str]]:
    pages = {"dtypes/README.md": list(_index())}
    for dtype in DTYPES.values():
        if dtype.floats or dtype.is_block:
            page = pages.setdefault(f"dtypes/{_page(dtype)}", list(_heading(dtype)))
            page += _block(dtype) if dtype.is_block else _float(dtype)
    return pages


def _family(dtype: DType) -> str:
    return dtype.formula.__module__.rpartition(".")[2] if dtype.is_block else "floats"


def _page(dtype: DType) -> str:
    return f"{_family(dtype).replace('_', '-')}.md"


def _index() -> Iterator[str]:
    yield f"# The {len(DTYPES)} dtypes\n"
    yield "Integers are little-endian two's complement. BOOL is a byte of 0 or 1, and C64 two F32s, the real part first.\n"
    yield from table(
        ("Dtype", "In safetensors", "ggml id", "Bits an element"),
        (
            (
                f"[{it.name}]({_page(it)}#{it.name.lower()})" if it.floats or it.is_block else it.name,
                "" if it.is_block else "yes",
                "" if it.ggml_id is None else it.ggml_id,
                f"{it.bits / it.elements:g}",
            )
            for it in DTYPES.values()
        ),
    )
    yield _HELPERS


def _heading(dtype: DType) -> Iterator[str]:
    if dtype.is_block:
        module = inspect.getmodule(dtype.formula)
        yield from (
            f"# {_TITLES.get(_family(dtype), _family(dtype))}\n",
            f"{inspect.getdoc(module)}\n",
            _BLOCK_RULE,
        )
        source = inspect.getsource(module).split("\n\n\n")
        if (
            shared := [part for part in source[1:] if not part.startswith("@block_format")]
            + source[0].split("\n\n")[3:]
        ):
            yield from ("They share:\n", "```python", "\n\n\n".join(map(str.strip, shared)), "```\n")
    else:
        yield "# Floats\n"
        yield "With an exponent field E above 0, a code is `(-1)^sign * (1 + fraction / 2^m) * 2^(E - bias)`, for m fraction"
        yield "bits. With E = 0 it is `(-1)^sign * (fraction / 2^m) * 2^(1 - bias)`. F8_E8M0 is always `2^(E - bias)`.\n"
        yield "Elements narrower than a byte are packed from the least significant bit. That is torch's order for F4. For F6"
        yield "the format leaves it open, so the other order is only advisory.\n"


def _float(dtype: DType) -> Iterator[str]:
    floats = dtype.floats
    widths = {"sign": int(floats.signed), "exponent": floats.exponent_bits, "fraction": floats.fraction_bits}
    data = np.frombuffer(tensor(dtype.name, (smallest_unit(dtype)[1],), "docs").data, np.uint8)
    code, top, cells, parts = int(unpack_codes(dtype, data)[0]), dtype.bits, [], []
    for name, width in widths.items():
        if width:
            cells.append((f"bit {top - 1}", name, f"{width} bit{'s' * (width > 1)}"))
            top -= width
            parts.append(f"{name} {code >> top & 2**width - 1:,}")
    yield from (
        f"## {dtype.name}\n",
        f"The bias is {floats.bias}. {_SPECIALS[floats.specials]}\n",
        *boxes(cells),
    )
    yield f"The code {code:#x} has {', '.join(parts)}, and is {dequantize(dtype.name, data)[0]!s}.\n"


def _block(dtype: DType) -> Iterator[str]:
    size, source = dtype.bits // 8, inspect.getsource(dtype.formula)
    body = source[source.index('"""\n', source.index('"""') + 3) + 4 :]
    yield from (f"## {dtype.name}\n", f"Type {dtype.ggml_id}: {dtype.elements} elements in {size} bytes.")
    yield f"{inspect.getdoc(dtype.formula)}\n"
    yield from boxes([(f"byte {it.offset}", it.name, f"{it.count} x {it.word.name}") for it in dtype.layout])
    yield from ("```python", inspect.cleandoc(f"\n{body}"), "```\n", "A worked block:\n", "```text")
    block = ordinary_blocks(dtype, 1, "docs")[0]
    for field in dtype.layout:
        for start in range(field.offset, field.end, 32):
            label = field.name if start == field.offset else ""
            yield f"{label:<16} {start:>3}: {block[start : min(start + 32, field.end)].tobytes().hex(' ')}"
    yield "```\n"
    yield from _worked(dtype, block)


def _worked(dtype: DType, block: np.ndarray) -> list[str]:
    terms = terms_of(dtype, np.vstack([block, single_flips(block)]))
    columns = {"Scale": terms.scale, "Group scale": terms.group_scales, "Codebook row": terms.rows}
    columns = {
        name: it
        for name, it in (columns | {"Code": terms.codes, "Offset": terms.offset}).items()
        if it is not None
    }
    values, rows = dequantize(dtype.name, block), []
    for element in (0, 1, dtype.elements // 2 + 1, dtype.elements - 1):
        shared = {name: it[:, element * it.shape[1] // dtype.elements] for name, it in columns.items()}
        source = shared.get("Codebook row", shared["Code"])
        rows.append(
            [element, *(str(it[0]) for it in shared.values()), str(values[element]), _bytes_behind(source)]
        )
    return table(
        ["Element", *columns, "Value", f"Bytes that hold the {'row' if terms.rows is not None else 'code'}"],
        rows,
    )


def _bytes_behind(term: np.ndarray) -> str:
    """`term` is that of the block, then of the block with each bit flipped."""
    return ", ".join(str(byte) for byte, _ in groupby(np.flatnonzero(term[1:] != term[0]) // 8))
