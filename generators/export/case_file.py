"""One input of a case on disk, with what a test may expect of it."""

import sys
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.generators.builders.gguf import QUANTIZED, GgufFile
from tensorproof.generators.builders.image import NOTHING_SETTLED, Expected
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import Case, FileCase, Sample, Verdict
from tensorproof.generators.decode.samples import DecodeCase, Rows, strides_of
from tensorproof.generators.packed import PackedLayer, write_checkpoint
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.packed import Layer, read_layer
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.tensors import Tensor

# Python 3.11 cannot subclass Path itself.
if sys.platform == "win32":
    from pathlib import WindowsPath as NativePath
else:
    from pathlib import PosixPath as NativePath

# As in the suite's own buffers: the boundary on which an array starts.
_BOUNDARY = 256
# As a float this is huge but finite, so reading between the rows shows.
_FILLER = 0x7B


class CaseFile(NativePath):
    """The path to give a loader, with what the suite expects of that input.

    A path derived from it, such as its `parent`, has none of these attributes.
    """

    id: str
    # It tells apart the inputs of one case.
    label: str
    # As in the corpus: "accept", "accept (optional)", "reject", "reject (strict)" or "either".
    verdict: str
    # A container's `.tensors` and `.metadata`, or None if it is invalid. Otherwise the decoded array.
    expected: Any
    # The ways in which a sound decoder may differ from `expected`; docs/fixtures.md explains each word.
    caveats: frozenset[str]

    # Only in a decode case: the arguments of `dequantize`.
    dtype: str
    data: Array

    # Only in a packed case: the arguments of `dequantize_packed`.
    tensors: dict[str, Array]
    config: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the attributes in a pickle or a copy, where Path would keep only the text."""
        return type(self), (str(self),), vars(self)


def write_container(case: FileCase, sample: Sample, folder: Path) -> CaseFile:
    name = f"model.{case.extension}"
    tree = sample.data if isinstance(sample.data, Tree) else Tree({name: sample.data}, name)
    file = _case_file(tree.write(folder), case, sample.label)
    # Cases share their tensors, and a test may change what it gets.
    file.expected = deepcopy(_settled_contents(case, sample.expected))
    return file


def write_rows(case: DecodeCase, rows: Rows, folder: Path) -> CaseFile:
    dtype, values = case.dtype, dequantize(case.dtype.name, rows.array)
    tensor = Tensor(dtype.name, values.shape, rows.array.tobytes())
    if dtype.is_block:
        path, image = folder / "model.gguf", GgufFile([("weight", tensor)]).with_keys(QUANTIZED).build()
    else:
        path, image = folder / "model.safetensors", SafetensorsFile({"weight": tensor}).build()
    path.write_bytes(image)
    file = _case_file(path, case, rows.label)
    file.dtype, file.data, file.expected = dtype.name, _laid_out(rows), values
    file.caveats = frozenset(_decode_caveats(dtype, rows.array))
    return file


def write_layer(case: PackedCase, given: PackedLayer, folder: Path) -> CaseFile:
    write_checkpoint(folder, {"layer": given})
    as_gguf, layer = folder / "model.gguf", read_layer(given.tensors, given.config)
    file = _case_file(as_gguf if as_gguf.exists() else folder, case, given.label)
    file.tensors = {name: as_array(tensor).copy() for name, tensor in given.tensors.items()}
    file.config, file.expected = deepcopy(dict(given.config)), layer.decode()
    file.caveats = frozenset(_packed_caveats(case, layer))
    return file


def _case_file(path: Path, case: Case, label: str) -> CaseFile:
    file = CaseFile(path)
    file.id, file.label, file.verdict, file.caveats = case.id, label, str(case.verdict), frozenset()
    return file


def _settled_contents(case: FileCase, expected: Expected) -> Expected | None:
    """What every reading that the suite lets pass has in common."""
    if case.verdict.is_invalid:
        return None
    if case.warns_only:
        expected = NOTHING_SETTLED
    tensors, metadata = expected.tensors, expected.metadata
    for other in expected.alternatives:
        tensors = {name: tensor for name, tensor in tensors.items() if other.tensors.get(name) == tensor}
        metadata = {key: value for key, value in metadata.items() if other.metadata.get(key) == value}
    partial = expected.partial or bool(expected.alternatives)
    return Expected(tensors, metadata, partial=partial, more_metadata=partial or expected.more_metadata)


def _laid_out(rows: Rows) -> Array:
    """A copy of the bytes, with the strides and the alignment that the case is about."""
    height, width = rows.array.shape
    strides = strides_of(rows.view.data, rows.array.shape)
    size = max(height * strides[0], width * strides[1])
    memory = np.full(size + _BOUNDARY + rows.view.offset, _FILLER, np.uint8)
    start = -memory.ctypes.data % _BOUNDARY + rows.view.offset
    array: Array = np.ndarray((height, width), np.uint8, memory, start, strides)
    if rows.view.data == "reversed rows":
        array = array[::-1]
    array[...] = rows.array
    return array


def _decode_caveats(dtype: DType, data: Array) -> Iterator[str]:
    if dtype.is_block and not agreed_blocks(dtype, data.reshape(-1, dtype.bits // 8)).all():
        yield "disputed"
    if dtype.bits == 6:
        yield "bit-order"


def _packed_caveats(case: PackedCase, layer: Layer) -> Iterator[str]:
    if case.is_disputed:
        yield "disputed"
    elif case.verdict is Verdict.EITHER and not case.form:
        yield "shape"
    if case.is_unconfirmed:
        yield "unconfirmed"
    if layer.model_type != "F32":
        yield "model-dtype"
    if _order_matters(layer):
        yield "rounding"


def _order_matters(layer: Layer) -> bool:
    """Whether float32 arithmetic can give another weight by taking the same steps in another order."""
    factors = layer.factors(0, range(layer.shape[-2]))
    if factors.bias is not None or factors.global_scale is not None:
        return True
    if factors.scale_divides or factors.scale_offset:
        return True
    # Under 16-bit scales, code * scale and zero * scale are both exact.
    return layer.model_type == "F32" and bool(np.any(factors.zero))
