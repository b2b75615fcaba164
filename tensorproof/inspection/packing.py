"""The true size of a packed checkpoint, whose stored elements are words of codes and scales, not weights."""

import re
from collections import Counter, defaultdict
from math import prod
from typing import Any

from tensorproof.inspection.survey import Survey
from tensorproof.reference.packed.checkpoint import PackedCheckpoint, checkpoint_of
from tensorproof.reference.packed.given import InvalidLayer

# Scales of activations and of the key-value cache.
_NO_PARAMETER = re.compile(
    r"(?:input|output|act|activation|q|k|v|kv|kv_cache|prob)_(?:global_)?(?:scale|scale_ub|zero_point)"
    r"|scale_input|qscale_act|_amax"
)


def packing_of(found: Survey) -> dict[str, Any] | None:
    """The member `packing` of `inspect --json`. None if the model is invalid, or has no packed layer."""
    model = found.model
    if model is None or found.errors:
        return None
    try:
        checkpoint = checkpoint_of(model, found.source.entry)
        return _counts(checkpoint) if checkpoint.layers else None
    except InvalidLayer as error:
        return _not_understood(str(error))
    except OSError as error:
        return _not_understood(f"cannot read {error.filename}: {error.strerror}")


def _not_understood(reason: str) -> dict[str, Any]:
    return {"understood": False, "reason": reason, "parameters": None, "bits_per_weight": None, "schemes": {}}


def _counts(checkpoint: PackedCheckpoint) -> dict[str, Any]:
    schemes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    layouts: defaultdict[str, set[str]] = defaultdict(set)
    for stored in checkpoint.layers:
        layer = stored.read()
        size = sum(len(tensor.data) for tensor in stored.tensors.values())
        schemes[layer.scheme].update(layers=1, parameters=prod(layer.shape), bytes=size)
        layouts[layer.scheme].add(layer.base)
    parameters = sum(counts["parameters"] for counts in schemes.values()) + sum(
        prod(tensor.shape)
        for name, tensor in checkpoint.plain.items()
        if not _NO_PARAMETER.fullmatch(name.rpartition(".")[2])
    )
    size = sum(len(tensor.data) for tensor in checkpoint.model.tensors.values())
    return {
        "understood": True,
        "reason": None,
        "parameters": parameters,
        "bits_per_weight": _bits(size, parameters),
        "schemes": {
            scheme: {
                **counts,
                "bits_per_weight": _bits(counts["bytes"], counts["parameters"]),
                "layouts": sorted(layouts[scheme]),
            }
            for scheme, counts in sorted(schemes.items(), key=lambda item: -item[1]["parameters"])
        },
    }


def _bits(size: int, parameters: int) -> float | None:
    return 8 * size / parameters if parameters else None
