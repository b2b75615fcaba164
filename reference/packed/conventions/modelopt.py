"""NVIDIA's ModelOpt."""

from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Config, Given, InvalidLayer, Settings
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, without
from tensorproof.reference.packed.parts import PER_CHANNEL, PER_TENSOR
from tensorproof.reference.packed.scaled import MXFP8, NVFP4, Scaled, fp8_by

_ALGORITHMS = {
    "FP8": fp8_by(PER_TENSOR).but(scheme="fp8-tensor-modelopt"),
    "FP8_PER_CHANNEL_PER_TOKEN": fp8_by(PER_CHANNEL),
    "FP8_PB_WO": fp8_by((128, 128)).but(scheme="fp8-block-modelopt"),
    "MXFP8": MXFP8,
    "NVFP4": NVFP4,
    "W4A16_NVFP4": NVFP4,
}


def _overrides(config: Config) -> Overrides:
    usual, layers = without(config, "quantized_layers"), Settings(config).inner("quantized_layers", {})
    by_name = {name: [{**usual, **layers.inner(name).values}] for name in layers.values}
    is_mixed = by_name and str(config.get("quant_algo")).upper() == "MIXED_PRECISION"
    return Overrides([] if is_mixed else [usual], by_name)


def _packs_no_weights(config: Config) -> bool:
    has_cache = config.get("kv_cache_quant_algo") or config.get("kv_cache_scheme")
    return bool(has_cache) and not config.get("quant_algo") and not config.get("quantized_layers")


def _read(given: Given) -> Layer:
    record = _ALGORITHMS[given.config.choice("quant_algo", _ALGORITHMS)]
    if given.array("weight").ndim != 3:
        return record(given)
    return _for_stack(record, given)(given).as_scheme("modelopt-experts")


def _for_stack(record: Scaled, given: Given) -> Scaled:
    """The fused experts of Llama 4 and gpt-oss are stored inputs first, which the shapes of groups show."""
    codes, scale = given.array("weight"), given.array(record.scale)
    if record.block == PER_CHANNEL and scale.ndim == 2:
        raise InvalidLayer(f"tensor {record.scale!r} does not show along which axis of the stack it lies")
    if record.block == PER_CHANNEL and scale.ndim < 2:
        return _ALGORITHMS["FP8"]
    is_grouped = record.block[0] == 1 and record.block[1] and scale.ndim == 3
    return record.but(transposed=bool(is_grouped) and scale.shape[1] != codes.shape[1])


MODELOPT = Convention(
    methods=("modelopt", "modelopt_fp4", "modelopt_fp8"),
    markers=("quant_algo",),
    members=Members(
        read=("quant_algo",),
        # The algorithm decides the size of a group, and the shapes are held to it.
        idle=words(
            "group_size config_groups kv_cache_quantized_layers kv_cache_schema_version"
            " kv_cache_deployment_supported"
        ),
        fixed={"has_zero_point": (False,), "pre_quant_scale": (False,)},
    ),
    overrides=_overrides,
    read=_read,
    packs_no_weights=_packs_no_weights,
    activations=("output_scale",),
)
