"""The decode, packed and codec vectors: raw inputs, and what the reference makes of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice

import numpy as np

from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.codecs.edges import edges
from tensorproof.generators.contents import ordinary_blocks
from tensorproof.generators.decode.samples import DecodeCase, Rows
from tensorproof.generators.export.entries import NEEDS_FULL, Entry
from tensorproof.generators.export.store import Record, Store
from tensorproof.generators.packed import PackedLayer, random_layer
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.generators.packed.samples import with_experts
from tensorproof.reference.codecs import CODECS
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.dtypes.blocks.scales import is_agreed, set_bits
from tensorproof.reference.dtypes.decode import decoded_shape, dequantize
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor

Abridge = Callable[[DecodeCase], Iterable[Rows]]

_RANDOM_ELEMENTS = 2**12
_PACKED_SETTINGS: dict[str, Record] = {
    "": {},
    "act-order": {"act_order": True},
    "double-quant": {"double_quant": True},
}
# Each group of codec inputs goes with the law that it is most likely to break.
_CODEC_LAWS = {
    "codec.basic": ("whole-blocks",),
    "codec.length": ("trailing-zeros", "long"),
    "codec.length.odd": ("odd-lengths",),
    "codec.length.empty": ("empty",),
    "codec.zeros": ("zeros", "zero-blocks"),
    "codec.bound": ("tails", "extremes", "ties", "sweeps", "magnitudes"),
    "codec.subnormal": ("subnormals",),
    "codec.largest": ("largest",),
}
_CODEC_INPUTS, _CODEC_VALUES = 2, 600


def _variant(case_id: str) -> str:
    return case_id.partition("/")[2]


def decode_entries(full: bool) -> Iterator[Entry]:
    for case in CATALOGUE.values():
        if isinstance(case, DecodeCase) and not case.only:
            variant = _variant(case.id)
            is_whole = full or variant in ("", "codebook") or (variant == "codes" and case.dtype.bits < 16)
            make = _whole if is_whole else _abridged(case, variant)
            yield Entry(
                case,
                partial(_write_decodes, case, make or _whole),
                partial(set, [case.dtype.name]),
                {"abridged": make is not _whole},
                None if make else NEEDS_FULL,
            )


def _whole(case: DecodeCase) -> Iterable[Rows]:
    return case.make(case.dtype)


def _abridged(case: DecodeCase, variant: str) -> Abridge | None:
    if variant == "codes" and not case.dtype.is_block:
        return _boundary_codes if case.dtype.bits == 16 else _whole
    return {"random": _first_rows, "scales": _boundary_scales}.get(variant)


def _first_rows(case: DecodeCase) -> Iterator[Rows]:
    for rows in _whole(case):
        yield replace(
            rows, array=rows.array[: -(-_RANDOM_ELEMENTS // decoded_shape(case.dtype, rows.array)[1])]
        )


def _boundaries(dtype: DType) -> list[int]:
    """The first, second and last code of the binades at the ends and in the middle, in both signs."""
    unit = 2 ** (dtype.floats.fraction_bits if dtype.floats else 8)
    top = 2 ** (dtype.bits - (not dtype.floats or dtype.floats.signed)) // unit
    binades = (0, 1, 2, 3, top // 2 - 1, top - 5, top - 2, top - 1)
    magnitudes = {binade * unit + step % unit for binade in binades for step in (0, 1, -1)}
    return sorted({sign | code for sign in (0, top * unit % 2**dtype.bits) for code in magnitudes})


def _boundary_codes(case: DecodeCase) -> Iterator[Rows]:
    yield Rows("boundary codes", np.array([_boundaries(case.dtype)], "<u2").view(np.uint8))


def _boundary_scales(case: DecodeCase) -> Iterator[Rows]:
    """As in the whole sweep, the other scales are 0, so that none can hide the one that varies."""
    scales = [scale for scale in case.dtype.scales if not scale.field.startswith("cached")]
    for scale in scales:
        codes = np.array(_boundaries(DTYPES[scale.dtype]))
        codes = codes[is_agreed(scale.dtype, codes)]
        blocks = ordinary_blocks(case.dtype, len(codes), f"{case.dtype.name} boundaries")
        for other in scales:
            set_bits(blocks, other.bits, codes * (other is scale))
        yield Rows(f"boundary values of {scale.field}", blocks)


def _write_decodes(case: DecodeCase, make: Abridge, store: Store) -> Iterator[Record]:
    dtype = case.dtype
    for rows in make(case):
        values = dequantize(dtype.name, rows.array)
        yield {
            "label": rows.label,
            "input": store.tensor(Tensor(dtype.name, values.shape, rows.array)),
            "values": store.computed(values) if dtype.is_block else store.array(values),
        }


def packed_entries(full: bool) -> Iterator[Entry]:
    for case in CATALOGUE.values():
        if isinstance(case, PackedCase):
            omitted = None if full or _variant(case.id) in _PACKED_SETTINGS else NEEDS_FULL
            details = {"scheme": case.scheme, "abridged": not full}
            yield Entry(case, partial(_write_layers, case, full), details=details, omitted=omitted)


def _small_layer(case: PackedCase) -> PackedLayer:
    """Two blocks or groups each way."""
    recipe = recipe_for(case.scheme)
    sides = (32 if recipe.is_a("gptq") else 16, 2 * (recipe.row_step or recipe.block[1]) or 64)
    shape = with_experts(recipe, (130, 136) if recipe.is_a("fp8-block") else sides)
    return random_layer(case.scheme, shape, str(list(shape)), **_PACKED_SETTINGS[_variant(case.id)])


def _write_layers(case: PackedCase, full: bool, store: Store) -> Iterator[Record]:
    for layer in case.layers() if full else [_small_layer(case)]:
        yield {
            "label": layer.label,
            "config": dict(layer.config),
            "tensors": {name: store.tensor(tensor) for name, tensor in layer.tensors.items()},
            "values": store.computed(layer.expected()),
        }


def codec_entries(full: bool) -> Iterator[Entry]:
    for name, codec in CODECS.items():
        claims = {it: getattr(codec, it) for it in ("block", "signed", "bound", "bound_kind", "floor")}
        for rule, groups in () if codec.stochastic else _CODEC_LAWS.items():
            law = CATALOGUE[rule]
            case = replace(law, id=f"{rule}/{name}", twin=law.twin and f"{law.twin}/{name}")
            details = {"codec": {"name": name, **claims}, "abridged": not full}
            yield Entry(case, partial(_write_states, groups, codec, full), details=details)


def _write_states(groups: tuple[str, ...], codec: Codec, full: bool, store: Store) -> Iterator[Record]:
    for _, inputs in groupby(edges(codec.block, groups), key=lambda edge: edge.group):
        short = islice((edge for edge in inputs if edge.values.size <= _CODEC_VALUES), _CODEC_INPUTS)
        for edge in inputs if full else short:
            values = edge.values if codec.signed else np.abs(edge.values)
            state = codec.encode(values)
            yield {
                "label": edge.label,
                "input": store.array(values),
                "state": {name: store.computed(array) for name, array in state.items()},
                "values": store.computed(codec.decode(state)),
            }
