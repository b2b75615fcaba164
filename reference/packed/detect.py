"""From a config to its convention, and from that to a layer in which every tensor is accounted for."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.conventions import CONVENTIONS
from tensorproof.reference.packed.given import Config, Given, InvalidLayer, Settings, UnknownPacking
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.names import is_bystander
from tensorproof.reference.text import brief

METHODS = tuple(dict.fromkeys(method for convention in CONVENTIONS for method in convention.methods))
# In any convention, these scale the activations.
_ACTIVATIONS = ("input_scale", "input_global_scale")
# So many distinct reasons are given when no config fits.
_REASONS = 4


def convention_of(config: Config) -> Convention:
    """Raises `UnknownPacking`."""
    settings = Settings(config)
    if settings.get("quant_method") is None:
        marked = (found for found in CONVENTIONS if config.keys() & found.markers)
        if convention := next(marked, None):
            return convention
    try:
        method = settings.choice("quant_method", METHODS)
    except InvalidLayer as error:
        raise UnknownPacking(str(error)) from None
    named = [convention for convention in CONVENTIONS if method in convention.methods]
    return next((found for found in named if config.keys() & found.distinguishers), named[0])


def read_layer(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Layer:
    """Check a layer without decoding it. Takes what `dequantize_packed` takes; raises `InvalidLayer`."""
    given = Given(tensors)
    if not Settings(config).values and any(str(name).endswith(".blocks") for name in tensors):
        config = {"quant_method": "mxfp4"}
    convention = convention_of(config)
    return read_fitting(given, convention, convention.overrides(config).all)


def read_fitting(given: Given, convention: Convention, configs: Sequence[Config]) -> Layer:
    """Read the layer under the one of these configs that its tensors fit."""
    fitting, reasons = [], []
    for config in configs:
        attempt = given.under(config)
        convention.members.check(attempt.config)
        try:
            fitting.append((convention.read(attempt), attempt.settled))
        except UnknownPacking:
            raise
        except InvalidLayer as error:
            reasons.append(str(error))
    if not fitting:
        listed = "; ".join(list(dict.fromkeys(reasons))[:_REASONS])
        raise InvalidLayer(
            listed if len(reasons) == 1 else f"the tensors fit no config group or override: {listed}"
        )
    if len(readings := {_reading(layer) for layer, _ in fitting}) > 1:
        schemes = sorted(layer.base for layer, _ in fitting)
        found = f"the tensors fit {len(readings)} config groups or overrides, as {brief(schemes)}"
        raise InvalidLayer(f"{found}; keep only the layer's")
    layer, settled = fitting[0]
    claimed = {*layer.tensors(), *settled, *convention.activations, *_ACTIVATIONS}
    if unclaimed := [name for name in given.arrays if name not in claimed and not is_bystander(str(name))]:
        raise unclaimed_error(unclaimed, layer)
    return layer


def unclaimed_error(names: Sequence[str], layer: Layer) -> UnknownPacking:
    return UnknownPacking(
        f"{layer.scheme} has no place for {brief(list(names))}, which may change the values"
    )


def _reading(layer: Layer) -> tuple[object, ...]:
    """What is equal in two layers of the same tensors that decode alike."""
    if not isinstance(layer, GridLayer):
        return layer.base, layer.shape
    blocks = [
        min(side or extent, extent)
        for part in layer.parts.values()
        for side, extent in zip(part.layout.block, layer.shape[-2:], strict=True)
    ]
    return layer.scheme, layer.base, layer.shape, layer.formula, *layer.parts, *blocks


def dequantize_packed(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Array:
    """The float32 weight of one layer: `[outputs, inputs]`, or `[experts, outputs, inputs]`.

    `tensors` maps the layer's names without their prefix to arrays or `Tensor`s. `config` is the
    `quantization_config` of config.json, or for MLX its `quantization`.
    """
    return read_layer(tensors, config).decode()
