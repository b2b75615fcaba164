"""ComfyUI's single files, which describe themselves. The config is ours: `comfy`, with a layer's members."""

from collections.abc import Mapping

from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Config, Given, Settings, parse_settings
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, without
from tensorproof.reference.packed.parts import PER_CHANNEL, PER_TENSOR
from tensorproof.reference.packed.scaled import INT8, fp8_by
from tensorproof.reference.tensors import Checkpoint

METADATA_KEY = "_quantization_metadata"
# An empty tensor of this name marks the older files, whose scales are called `scale_weight`.
MARKER = "scaled_fp8"
_OWN_SETTINGS = "comfy_quant"
_METHOD = {"quant_method": "comfy"}
# Its nvfp4 and mxfp8 are left out: they are padded, and the true shape is not stored.
_FORMATS = (MARKER, "float8_e4m3fn", "float8_e5m2", "int8_tensorwise")
_MEMBERS = Members(
    read=("format",), idle=words("full_precision_matrix_mult num_experts"), fixed={"convrot": (False,)}
)


def own_config(checkpoint: Checkpoint) -> Config | None:
    """The config that a file's metadata or tensors amount to."""
    if (text := (checkpoint.metadata or {}).get(METADATA_KEY)) is not None:
        settings = parse_settings(text, f"the metadata {METADATA_KEY!r}")
        Members(read=("layers",), fixed={"format_version": ("1.0",)}).check(settings)
        return {**_METHOD, "layers": _by_module(settings.inner("layers").values, checkpoint)}
    if any(name.rpartition(".")[2] == _OWN_SETTINGS for name in checkpoint.tensors):
        return _METHOD
    return {**_METHOD, "format": MARKER} if markers(checkpoint) else None


def markers(checkpoint: Checkpoint) -> list[str]:
    return [
        name
        for name, tensor in checkpoint.tensors.items()
        if name.rpartition(".")[2] == MARKER and tuple(tensor.shape) in ((0,), (2,))
    ]


def described(checkpoint: Checkpoint, config: Config) -> tuple[str, ...]:
    """The beginnings of the names that a file's own config speaks of. The rest of it may be plain FP8."""
    marks = markers(checkpoint) if config.get("format") == MARKER else checkpoint.tensors
    modules = [
        name.removesuffix(mark) for mark in (MARKER, _OWN_SETTINGS) for name in marks if name.endswith(mark)
    ]
    return (*modules, *(f"{module}." for module in config.get("layers", ())))


def _by_module(layers: Config, checkpoint: Checkpoint) -> Config:
    """The metadata may leave out the first words of the names, such as `model.diffusion_model.`."""
    found = {}
    for module in (name.removesuffix(".weight") for name in checkpoint.tensors if name.endswith(".weight")):
        name = module
        while name and name not in layers:
            name = name.partition(".")[2]
        if name:
            found[module] = layers[name]
    return found


def _overrides(config: Config) -> Overrides:
    usual, layers = without(config, "layers"), Settings(config).inner("layers", {}).values
    by_name = {
        name: [{**usual, **(own if isinstance(own, Mapping) else {"format": own})}]
        for name, own in layers.items()
    }
    return Overrides([usual], by_name)


def _read(given: Given) -> Layer:
    settings = given.config
    if _OWN_SETTINGS in given.arrays:
        own = given.json(_OWN_SETTINGS)
        _MEMBERS.check(own)
        # A chunk goes without that tensor, so the config takes over what it says.
        given.config = settings = Settings({**own.values, **settings.values}, own.where)
    label = settings.choice("format", _FORMATS)
    if label == MARKER:
        return fp8_by(PER_TENSOR).but(scale="scale_weight")(given).as_scheme("comfy-scaled-fp8")
    if label.startswith("float8"):
        return fp8_by(PER_TENSOR)(given).as_scheme("comfy-fp8")
    has_rows = given.array("weight_scale").ndim == given.array("weight").ndim
    return INT8.but(block=PER_CHANNEL if has_rows else PER_TENSOR)(given).as_scheme("comfy-int8")


COMFY = Convention(
    methods=("comfy",), members=_MEMBERS, overrides=_overrides, read=_read, activations=("scale_input",)
)
