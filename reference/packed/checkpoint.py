"""Sorting the tensors of a checkpoint into packed layers and plain tensors."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.mapped import StrPath
from tensorproof.reference.models import read_model
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.packed.configs import CONFIG_FILES, Config, config_for, find_config
from tensorproof.reference.packed.detect import read_layer
from tensorproof.reference.packed.given import InvalidLayer
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.parts import Model
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

# Names that only a packed layer has.
_TELLING = (
    r"qweight|qzeros|weight_(?:packed|scale|scale_inv|scale_2|global_scale|zero_point|shape|g_idx)"
    r"|weight\.(?:absmax|quant_map|nested_absmax|nested_quant_map|quant_state\.bitsandbytes__\w+)"
)
_MEMBER = re.compile(
    rf"(.*\.)?((?P<telling>{_TELLING})|weight|scales|biases|g_idx|input_scale|input_global_scale)", re.DOTALL
)
_EXPERTS = re.compile(r"(.*\.)?([^.]+)[._](?:blocks|scales)", re.DOTALL)
# The tensors whose values `read_layer` looks at.
_INSPECTED = ("g_idx", "weight_shape", "__nf4", "__fp4")


@dataclass(frozen=True)
class StoredLayer:
    """`name` is that of the decoded weight. `tensors` go by their names without the module's."""

    name: str
    module: str
    tensors: Mapping[str, Tensor]
    config: Config | None

    def read(self, fetch: Callable[[Array], Array] = lambda array: array) -> Layer:
        """Raises `InvalidLayer`, naming the layer."""
        try:
            if self.config is None:
                raise InvalidLayer(
                    f"{brief(list(self.tensors))} are packed, but no config.json beside them gives the scheme"
                    " in a quantization_config"
                )
            inspected = {
                name: fetch(as_array(it)) for name, it in self.tensors.items() if name.endswith(_INSPECTED)
            }
            return read_layer({**self.tensors, **inspected}, config_for(self.config, self.module))
        except ValueError as error:
            raise InvalidLayer(f"layer {brief(self.module or self.name)}: {error}") from None


@dataclass(frozen=True)
class PackedCheckpoint:
    """`files` are all that were read. A GGUF model has only plain tensors."""

    model: Model
    files: tuple[Path, ...]
    layers: tuple[StoredLayer, ...]
    plain: Mapping[str, Tensor]


def read_checkpoint(path: StrPath) -> PackedCheckpoint:
    """Read a folder, or a file with its config.json beside it. Layers are checked only when read."""
    path, model = Path(path), read_model(path)
    folder, plain = path if path.is_dir() else path.parent, dict(model.checkpoint.tensors)
    files = [*(part.path for part in model.parts), *([model.index] if model.index else [])]
    if model.format == "gguf":
        return PackedCheckpoint(model, tuple(files), (), plain)
    config = find_config(model, folder)
    layers = [
        StoredLayer(name, module, {short: plain.pop(full) for short, full in members.items()}, config)
        for name, module, members in _groups(model.checkpoint.tensors, config is not None)
    ]
    if clash := next((layer.name for layer in layers if layer.name in plain), None):
        raise InvalidLayer(f"{brief(clash)} is stored both packed and plain")
    files += [folder / name for name in CONFIG_FILES if (folder / name).exists()]
    return PackedCheckpoint(model, tuple(files), tuple(layers), plain)


def _groups(tensors: Mapping[str, Tensor], has_config: bool) -> list[tuple[str, str, dict[str, str]]]:
    """For each layer: the weight's name, the module, and the full name of each member."""
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    packed = set()
    for name in tensors:
        key, short, is_telling = _membership(name, tensors, has_config)
        groups[key][short] = name
        if is_telling:
            packed.add(key)
    for (weight, _), members in groups.items():
        if "weight" in members and members.keys() & {"qweight", "weight_packed"}:
            raise InvalidLayer(f"{brief(weight)} is stored both packed and plain")
    return [(*key, members) for key, members in groups.items() if key in packed]


def _membership(
    name: str, tensors: Mapping[str, Tensor], has_config: bool
) -> tuple[tuple[str, str], str, bool]:
    """The layer that the tensor would belong to, its name there, and whether it marks a packed layer."""
    dtype, is_matrix = tensors[name].dtype, len(tensors[name].shape) > 1
    if (match := _EXPERTS.fullmatch(name)) and dtype in ("U8", "F8_E8M0") and is_matrix:
        prefix, stem = match[1] or "", match[2]
        # MLX has byte scales too, beside a weight.
        if f"{prefix}{stem}.weight" not in tensors:
            return (prefix + stem, prefix[:-1]), name.removeprefix(prefix), True
    if match := _MEMBER.fullmatch(name):
        prefix, short = match[1] or "", match[2]
        is_quantized = has_config or f"{prefix}scales" in tensors
        holds_codes = short == "weight" and is_quantized and dtype.startswith(("F8", "F4", "U", "I8"))
        lacks_codes = (
            short == "biases"
            and has_config
            and f"{prefix}scales" in tensors
            and f"{prefix}weight" not in tensors
        )
        return (f"{prefix}weight", prefix[:-1]), short, bool(match["telling"]) or holds_codes or lacks_codes
    # Fused experts are a parameter of any name, with that name and `_scale_inv` for their scales.
    stem = name.removesuffix("_scale_inv")
    if stem in tensors and f"{stem}_scale_inv" in tensors:
        return (stem, stem), "weight" + name.removeprefix(stem), True
    return (name, name), "weight", has_config and dtype == "F8_E4M3" and is_matrix
