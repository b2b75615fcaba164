"""compressed-tensors, whose settings lie in `config_groups`."""

from dataclasses import replace

import numpy as np

from tensorproof.reference.packed.floats import MX_BLOCK, PER_CHANNEL, PER_TENSOR, fp4, fp8, nvfp4
from tensorproof.reference.packed.given import EXPONENTS, FLOATS, Given, InvalidLayer, Settings
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.integers import WORDS, groups_shape, with_groups
from tensorproof.reference.packed.parts import OUTPUTS, Block, Layout, codes_part, grid_part
from tensorproof.reference.packed.schemes import CT_BITS
from tensorproof.reference.text import brief

_UNPACKED = ("float-quantized", "int-quantized", "naive-quantized")
_FORMATS = ("pack-quantized", *_UNPACKED, "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized")
_SIGNED_BYTES = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32)


def read_compressed(given: Given) -> GridLayer:
    """A layer comes without its name, so of several groups it takes the one that its tensors fit."""
    groups = Settings(given.config.get("config_groups"), "the config's config_groups")
    layers, errors = {}, {}
    for name, values in groups.values.items():
        try:
            layers[name] = _read_group(given, Settings(values, f"the config group {brief(name)}"))
        except InvalidLayer as error:
            errors[name] = str(error)
    readings = {(it.scheme, *(part.layout for part in it.parts.values())) for it in layers.values()}
    if len(readings) > 1:
        raise InvalidLayer(f"the tensors fit the config groups {brief(list(layers))}; keep only the layer's")
    if not layers:
        reasons = "; ".join(list(dict.fromkeys(errors.values()))[:4]) or "config_groups is empty"
        raise InvalidLayer(reasons if len(errors) == 1 else f"the tensors fit no config group: {reasons}")
    return next(iter(layers.values()))


def _read_group(given: Given, group: Settings) -> GridLayer:
    label = (group if group.get("format") else given.config).choice("format", _FORMATS)
    weights = Settings(group.get("weights"), f"the weights of {group.where}")
    kinds = ("int",) if label in ("pack-quantized", "int-quantized") else ("float",)
    if weights.choice("type", ("int", "float") if label == "naive-quantized" else kinds, kinds[0]) == "int":
        return _packed(given, weights) if label == "pack-quantized" else _unpacked(given, weights)
    bits, width = 4 if "fp4" in label else 8, 16 if "nvfp4" in label else 32
    weights.choice("num_bits", (bits,), bits)
    weights.choice("symmetric", (True,), True)
    if label in _UNPACKED:
        strategy, block = _strategy(weights)
        return fp8(given, f"fp8-{'block' if strategy == 'group' else strategy}-ct", "weight_scale", block)
    weights.choice("group_size", (width,), width)
    if label == "nvfp4-pack-quantized":
        return nvfp4(given, "nvfp4-ct", "weight_packed", "weight_global_scale", divides=True)
    if label == "mxfp4-pack-quantized":
        return fp4(given, "mxfp4-ct", "weight_packed", MX_BLOCK, EXPONENTS)
    return fp8(given, "mxfp8-ct", "weight_scale", MX_BLOCK, EXPONENTS)


def _strategy(weights: Settings) -> tuple[str, Block]:
    size = weights.get("group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    strategy = weights.choice("strategy", ("tensor", "channel", "group", "block"), implied)
    if strategy == "block":
        height, width = weights.sizes("block_structure", (2,))
        return strategy, (height, width)
    if strategy == "group":
        return strategy, (1, weights.group_size())
    return strategy, PER_TENSOR if strategy == "tensor" else PER_CHANNEL


def _is_asymmetric(given: Given, weights: Settings) -> bool:
    is_symmetric = weights.flag("symmetric", True)
    if is_symmetric and np.any(given.arrays.get("weight_zero_point", 0)):
        raise InvalidLayer("the layer has a 'weight_zero_point' that is not 0, but the config says symmetric")
    return not is_symmetric


def _packed(given: Given, weights: Settings) -> GridLayer:
    """Codes and zero points are offset binary, so their offsets cancel."""
    bits, (strategy, block) = weights.choice("num_bits", CT_BITS), _strategy(weights)
    rank = given.array("weight_packed", WORDS, ranks=(2, 3)).ndim
    recorded = given.shaped("weight_shape", ("I64", "I32"), [(rank,)], "the rank of 'weight_packed'")
    shape = Settings({"weight_shape": recorded.tolist()}, "the layer").sizes("weight_shape", (rank,))
    is_reordered = "weight_g_idx" in given.arrays or weights.get("actorder") in ("group", "dynamic", True)
    groups = given.array("weight_scale", FLOATS).shape[-1:] or (1,)
    covered = groups_shape(shape, block[1], groups[0], is_reordered)
    parts = {
        "codes": grid_part(given, "weight_packed", WORDS, Layout(bits=bits), shape),
        "scale": grid_part(given, "weight_scale", FLOATS, Layout(block), covered),
    }
    offset = 2 ** (bits - 1)
    if _is_asymmetric(given, weights) and strategy in ("group", "channel"):
        parts["zero"] = grid_part(given, "weight_zero_point", WORDS, Layout(block, bits, OUTPUTS), covered)
        offset = 0
    elif _is_asymmetric(given, weights):
        parts["zero"] = grid_part(given, "weight_zero_point", ("I8",), Layout(block), covered)
    layer = GridLayer(f"ct-int{bits}", given.config.values, shape, parts=parts, zero_offset=offset)
    layer = replace(layer, records_shape={"weight_shape": recorded.dtype})
    return with_groups(layer, given, "weight_g_idx") if is_reordered else layer


def _unpacked(given: Given, weights: Settings) -> GridLayer:
    """One signed byte a weight."""
    blocks = Layout(_strategy(weights)[1])
    codes, shape = codes_part(given, "weight", ("I8",), Layout(bits=8))
    parts = {"codes": codes, "scale": grid_part(given, "weight_scale", FLOATS, blocks, shape)}
    if _is_asymmetric(given, weights):
        parts["zero"] = grid_part(given, "weight_zero_point", ("I8",), blocks, shape)
    layer = GridLayer("ct-unpacked-int8", given.config.values, shape, parts=parts, table=_SIGNED_BYTES)
    return with_groups(layer, given, "weight_g_idx") if "weight_g_idx" in given.arrays else layer
