"""Packing codes and scales into a scheme's tensors. The packing shares no code with the reference's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.packed.dialects import config_of, in_dialect
from tensorproof.generators.packed.recipes import BNB_TABLES, Recipe
from tensorproof.reference.codecs.tables import dynamic_table
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES, find_dtype
from tensorproof.reference.packed import Layer, dequantize_packed
from tensorproof.reference.packed.arrays import as_tensor
from tensorproof.reference.tensors import Tensor

NESTED_BLOCK = 256
# The largest E2M1 value times the largest E4M3 value.
NVFP4_RANGE = 6 * 448
# The output that each nibble of an AWQ word holds.
_AWQ_OUTPUTS = [0, 2, 4, 6, 1, 3, 5, 7]


@dataclass(frozen=True)
class PackedLayer:
    """What `dequantize_packed` is given, as plain data: `Tensor`s by their short names, and JSON values."""

    tensors: Mapping[str, Tensor]
    config: Mapping[str, Any]
    label: str = ""

    @classmethod
    def of(cls, layer: Layer, label: str = "") -> "PackedLayer":
        return cls({name: as_tensor(array) for name, array in layer.tensors().items()}, layer.config, label)

    @property
    def config_key(self) -> str:
        """The key of config.json under which `config` goes."""
        return "quantization_config" if "quant_method" in self.config else "quantization"

    def expected(self) -> Array:
        """The float32 weight."""
        return dequantize_packed(self.tensors, self.config)

    def as_file(self) -> bytes:
        """A safetensors file of the tensors under `layer.` and `expected`, with `config` in its metadata."""
        tensors = {f"layer.{name}": tensor for name, tensor in self.tensors.items()}
        tensors["expected"] = as_tensor(self.expected())
        by_width = dict(sorted(tensors.items(), key=lambda item: -find_dtype(item[1].dtype).bits))
        return bytes(SafetensorsFile(by_width, {"config": json.dumps(self.config)}).build())


@dataclass(frozen=True)
class Numbers:
    """Unpacked contents. `fields` are unsigned, in the weight's shape; the others lie on the recipe's grid.

    `scales` and `biases` are float32 values that their type holds. `zeros` are the fields that stand
    for 0. `nested` has the codes, scales and offset of doubly quantized scales. An array of global scales
    has one for each expert and projection.
    """

    fields: Array
    scales: Array
    zeros: Array | None = None
    biases: Array | None = None
    global_scale: float | Array = 1.0
    groups: Array | None = None
    nested: tuple[Array, Array, float] | None = None


def pack_fields(fields: Array, bits: int, word: str) -> Array:
    """A low-first stream along the last axis, padded with zeros to whole words."""
    *rows, count = fields.shape
    # Eight fields fill `bits` bytes, and four such runs fill whole words.
    runs = np.pad(fields.astype(np.uint8), [*[(0, 0)] * len(rows), (0, -count % 32)]).reshape(*rows, -1, 8)
    numbers = np.zeros(runs.shape[:-1], "<u8")
    for place in range(8):
        numbers |= (runs[..., place] & 2**bits - 1).astype("<u8") << np.uint64(place * bits)
    stream = numbers[..., None].view(np.uint8)[..., :bits].reshape(*rows, -1)
    return np.ascontiguousarray(stream).view(numpy_type(word))[..., : -(-count * bits // DTYPES[word].bits)]


def assemble(recipe: Recipe, numbers: Numbers, label: str = "") -> PackedLayer:
    if recipe.is_a("bnb"):
        arrays = _bitsandbytes(recipe, numbers)
    elif recipe.is_a("gptq", "awq"):
        arrays = _transposed(recipe, numbers)
    elif recipe.is_a("mlx"):
        arrays = {
            "weight": pack_fields(numbers.fields, recipe.bits, "U32"),
            "scales": _scales(recipe, numbers),
        }
        if numbers.biases is not None:
            arrays["biases"] = numbers.biases.astype(numpy_type(recipe.scale_type))
        if recipe.has_global_scale:
            arrays["global_scale"] = _global_scales(recipe, numbers)[..., 0] * np.float32(NVFP4_RANGE)
    elif recipe.is_a("ct"):
        arrays = _compressed_integers(recipe, numbers)
    else:
        arrays = _four_bit_floats(recipe, numbers) if recipe.bits == 4 else _fp8(recipe, numbers)
    if recipe.input_scale:
        name = "input_global_scale" if recipe.base == "nvfp4-ct" else "input_scale"
        arrays[name] = np.full((1,) if recipe.base.endswith("ct") else (), 0.3, np.float32)
    tensors = {name: as_tensor(np.asarray(array)) for name, array in in_dialect(recipe, arrays).items()}
    return PackedLayer(tensors, config_of(recipe), label)


def _global_scales(recipe: Recipe, numbers: Numbers) -> Array:
    """With a last axis of projections."""
    *stack, outputs, _ = numbers.fields.shape
    shape = (*stack, recipe.runs(outputs)) if recipe.fused else (1,)
    return np.broadcast_to(np.asarray(numbers.global_scale, np.float32), shape)


def _scales(recipe: Recipe, numbers: Numbers) -> Array:
    if recipe.scale_storage == "U8":
        return numbers.scales.astype(numpy_type(recipe.scale_type)).view(np.uint8)
    return numbers.scales.astype(numpy_type(recipe.scale_storage or recipe.scale_type))


def _fp8(recipe: Recipe, numbers: Numbers) -> dict[str, Array]:
    scales, name = _scales(recipe, numbers), "weight_scale"
    if recipe.is_a("fp8-tensor"):
        scales = scales[..., 0] if recipe.base.endswith("ct") else scales[..., 0, 0]
    elif recipe.base == "fp8-block-modelopt":
        scales = scales[..., None, :, None]
    elif not recipe.base.endswith(("ct", "modelopt")):
        name = "weight_scale_inv"
    return {"weight": numbers.fields.view(numpy_type(str(recipe.code_type))), name: scales}


def _four_bit_floats(recipe: Recipe, numbers: Numbers) -> dict[str, Array]:
    codes, scales = pack_fields(numbers.fields, 4, "U8"), _scales(recipe, numbers)
    wide = _global_scales(recipe, numbers)
    if recipe.base == "mxfp4-gptoss":
        return {f"{recipe.stem}blocks": codes.reshape(*scales.shape, 16), f"{recipe.stem}scales": scales}
    if recipe.base == "nvfp4-modelopt":
        return {"weight": codes, "weight_scale": scales, "weight_scale_2": wide[..., 0]}
    arrays = {"weight_packed": codes, "weight_scale": scales}
    return arrays | ({"weight_global_scale": wide} if recipe.is_a("nvfp4") else {})


def _transposed(recipe: Recipe, numbers: Numbers) -> dict[str, Array]:
    assert numbers.zeros is not None
    fields, zeros, arrays = numbers.fields, numbers.zeros, {"scales": _scales(recipe, numbers).T}
    if recipe.is_a("awq"):
        order = (8 * np.arange(len(fields) // 8)[:, None] + _AWQ_OUTPUTS).ravel()
        words = {"qweight": fields[order], "qzeros": zeros[order]}
        return {name: pack_fields(it.T, 4, "I32") for name, it in words.items()} | arrays
    groups = np.arange(fields.shape[1]) // (recipe.block[1] or fields.shape[1])
    return arrays | {
        "qweight": pack_fields(fields, recipe.bits, "I32").T,
        "qzeros": pack_fields((zeros - recipe.is_a("gptq-v1")).T, recipe.bits, "I32"),
        "g_idx": (groups if numbers.groups is None else numbers.groups).astype(np.int32),
    }


def _compressed_integers(recipe: Recipe, numbers: Numbers) -> dict[str, Array]:
    arrays, zeros = {"weight_scale": _scales(recipe, numbers)}, numbers.zeros
    if numbers.groups is not None:
        arrays["weight_g_idx"] = numbers.groups.astype(np.int32)
    if recipe.is_a("ct-unpacked"):
        if recipe.asymmetric and zeros is not None:
            arrays["weight_zero_point"] = (zeros - 128).astype(np.int8)
        return arrays | {"weight": (numbers.fields ^ 128).view(np.int8)}
    if recipe.asymmetric and zeros is not None:
        arrays["weight_zero_point"] = pack_fields(zeros.swapaxes(-1, -2), recipe.bits, "I32").swapaxes(-1, -2)
    return arrays | {
        "weight_packed": pack_fields(numbers.fields, recipe.bits, "I32"),
        "weight_shape": np.array(numbers.fields.shape, np.int64),
    }


def _bitsandbytes(recipe: Recipe, numbers: Numbers) -> dict[str, Array]:
    table, kind = BNB_TABLES[recipe.base], recipe.base.removeprefix("bnb-")
    fields = np.pad(numbers.fields.ravel(), (0, numbers.fields.size % 2), constant_values=abs(table).argmin())
    codes = (fields[::2] << 4 | fields[1::2]).view(numpy_type(recipe.code_storage or "U8"))
    arrays = {"weight": codes[:, None], "weight.absmax": numbers.scales.ravel(), "weight.quant_map": table}
    state = {
        "quant_type": kind,
        "blocksize": recipe.block[1],
        "dtype": DTYPES[recipe.scale_type].array,
        "shape": numbers.fields.shape,
    }
    if numbers.nested:
        arrays["weight.absmax"], arrays["weight.nested_absmax"], offset = numbers.nested
        arrays["weight.nested_quant_map"] = dynamic_table(8, signed=True)
        state |= {"nested_blocksize": NESTED_BLOCK, "nested_dtype": "float32", "nested_offset": offset}
    text = np.frombuffer(json.dumps(state).encode(), np.uint8)
    return arrays | {f"weight.quant_state.bitsandbytes__{kind}": text}
