"""A packed layer of any size, joined from bands that are packed one at a time."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from tensorproof.generators.export.weights import BAND_STEP, bands, bell, picks
from tensorproof.generators.packed import PackedLayer, pack_weights
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.reference.tensors import Streamed, Tensor


def _by_inputs(scheme: str) -> bool:
    """These schemes store the transpose, so their bands are runs of inputs."""
    return recipe_for(scheme).is_a("gptq", "awq")


# Each tensor of a layer asks for every band. This spares a small model the repeats.
@lru_cache(maxsize=24)
def _band(scheme: str, height: int, across: int, label: str) -> PackedLayer:
    weights = bell().take(picks(label, height, across))
    # With the same largest value in each, all bands agree on any scale of the whole tensor.
    weights[-1, -1] = bell().max()
    return pack_weights(scheme, weights.T if _by_inputs(scheme) else weights)


def scheme_config(scheme: str) -> dict[str, Any]:
    """What the scheme adds to config.json."""
    layer = _band(scheme, BAND_STEP, BAND_STEP, "")
    return {layer.config_key: layer.config}


def packed_tensors(scheme: str, shape: tuple[int, ...], label: str) -> dict[str, Streamed]:
    """Both extents must be multiples of `BAND_STEP`."""
    along, across = reversed(shape) if _by_inputs(scheme) else shape
    single, double = (_band(scheme, height, BAND_STEP, "").tensors for height in (BAND_STEP, 2 * BAND_STEP))

    def chunks(name: str) -> Iterator[Any]:
        for start, height in bands(along, across):
            data = _band(scheme, height, across, f"{label} {start}").tensors[name].data
            yield (
                np.frombuffer(data, "<i4") + start // recipe_for(scheme).block[1] if name == "g_idx" else data
            )

    tensors = {}
    for name, tensor in _band(scheme, BAND_STEP, across, "").tensors.items():
        if tuple(single[name].shape) == tuple(double[name].shape):
            tensors[name] = _once_a_layer(name, tensor, shape)
        else:
            first, *rest = tensor.shape
            tensors[name] = Streamed(tensor.dtype, (first * along // BAND_STEP, *rest), chunks(name))
    return tensors


def _once_a_layer(name: str, tensor: Tensor, shape: tuple[int, ...]) -> Streamed:
    """Two schemes record the layer's shape, which is not the band's."""
    if name == "weight_shape":
        return Streamed(tensor.dtype, tensor.shape, [np.array(shape, "<i8")])
    if ".quant_state." in name:
        text = json.dumps(json.loads(bytes(tensor.data)) | {"shape": shape}).encode()
        return Streamed(tensor.dtype, (len(text),), [text])
    return Streamed(tensor.dtype, tensor.shape, [tensor.data])
