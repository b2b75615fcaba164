"""A checkpoint as packed layers and plain tensors. What cannot be accounted for is refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorproof.reference.chunking import StoredTensor
from tensorproof.reference.models import read_model
from tensorproof.reference.packed.configs import CONFIG_FILES, find_config
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.conventions import comfy, gguf
from tensorproof.reference.packed.detect import convention_of, read_fitting, unclaimed_error
from tensorproof.reference.packed.given import Config, Fetch, Given, InvalidLayer, UnknownPacking
from tensorproof.reference.packed.grouping import Group, gguf_groups, packed_groups
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.names import foreign_convention
from tensorproof.reference.safetensors.shards import SINGLE
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.storage.parts import Model
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

# In these, a tensor named `scale` is a learned parameter, though llama.cpp applies it as it does any other.
_LEARNED_SCALES = ("gemma4", "talkie")
_ADAPTER = "adapter_model"
_NO_CONFIG = "but no config.json beside them gives the scheme in a quantization_config"


@dataclass(frozen=True)
class StoredLayer:
    """`name` is that of the decoded weight. `tensors` go by the names that `dequantize_packed` takes."""

    group: Group
    tensors: Mapping[str, Tensor]
    # None if the checkpoint has no config.
    convention: Convention | None = None
    configs: Sequence[Config] = ()

    @property
    def name(self) -> str:
        return self.group.name

    def read(self, fetch: Fetch = np.asarray) -> Layer:
        """Raises `InvalidLayer`, naming the layer."""
        try:
            return self._read(fetch)
        except InvalidLayer as error:
            group = self.group
            # The messages call a fused parameter's tensors by the names that the readers know.
            is_renamed = self.convention is not None and group.parameter != "weight"
            place = brief(group.names if is_renamed else group.paths[0] or group.name)
            raise type(error)(f"layer {place}: {error}") from None

    def _read(self, fetch: Fetch) -> Layer:
        if self.convention is None:
            names = self.group.names
            foreign = foreign_convention(names)
            reason = f"as {foreign} packs, which is not covered" if foreign else _NO_CONFIG
            raise UnknownPacking(f"{brief(names)} look packed, {reason}")
        if "weight" in self.tensors and self.tensors.keys() & {"qweight", "weight_packed"}:
            raise InvalidLayer("it is stored both packed and plain")
        layer = read_fitting(Given(self.tensors, fetch), self.convention, self.configs)
        if self.group.strays:
            raise unclaimed_error(self.group.strays, layer)
        return layer


@dataclass(frozen=True)
class PackedCheckpoint:
    """`files` are all that were read."""

    model: Model
    files: tuple[Path, ...]
    layers: tuple[StoredLayer, ...]
    plain: Mapping[str, Tensor]


def read_checkpoint(path: StrPath) -> PackedCheckpoint:
    """Read a folder, or a file with its config.json beside it. Layers are checked only when read."""
    return checkpoint_of(read_model(path), Path(path))


def checkpoint_of(model: Model, path: Path) -> PackedCheckpoint:
    """`path` is the folder, index or file that the model was read from."""
    folder, tensors = _folder_of(path), model.tensors
    files = [*(part.path for part in model.parts), *([model.index] if model.index else [])]
    if model.format == "gguf":
        layers = list(_gguf_layers(model))
    else:
        markers = comfy.markers(model.checkpoint)
        tensors = {name: tensor for name, tensor in tensors.items() if name not in markers}
        layers = _safetensors_layers(model, tensors, path)
        files += [folder / name for name in CONFIG_FILES if (folder / name).exists()]
    packed = {name for layer in layers for name in layer.group.names}
    plain = {name: tensor for name, tensor in tensors.items() if name not in packed}
    if clash := next((layer.name for layer in layers if layer.name in plain), None):
        raise InvalidLayer(f"{brief(clash)} is stored both packed and plain")
    return PackedCheckpoint(model, tuple(files), tuple(layers), plain)


def _is_whole_model(path: Path, model: Model) -> bool:
    """One shard may well have no layer that the folder's config describes."""
    if path.is_dir() or model.index or path.name == SINGLE:
        return True
    return all(other == path for other in path.parent.glob("*.safetensors"))


def _safetensors_layers(model: Model, tensors: Mapping[str, Tensor], path: Path) -> list[StoredLayer]:
    checkpoint = model.checkpoint
    # The config beside an adapter is that of its base model.
    is_adapter = all(part.path.name.startswith(_ADAPTER) for part in model.parts)
    config = None if is_adapter else find_config(checkpoint, _folder_of(path))
    if config is None or (convention := _convention(config, tensors)).packs_no_weights(config):
        return [StoredLayer(group, group.of(tensors)) for group in packed_groups(tensors, ())]
    described = comfy.described(checkpoint, config) if comfy.own_config(checkpoint) else ("",)
    groups = packed_groups(tensors, described)
    if not groups and _is_whole_model(path, model):
        found = f"the config {brief(dict(config))} says that the model is quantized"
        raise UnknownPacking(f"{found}, but no layer of that kind is among {brief(list(tensors))}")
    modules = {*(name.rpartition(".")[0] for name in tensors), *(group.name for group in groups), *tensors}
    configs = convention.overrides(config).for_layers([group.paths for group in groups], modules)
    return [
        StoredLayer(group, group.of(tensors), convention, own)
        for group, own in zip(groups, configs, strict=True)
    ]


def _convention(config: Config, tensors: Mapping[str, Tensor]) -> Convention:
    try:
        return convention_of(config)
    except UnknownPacking as error:
        names = [name for group in packed_groups(tensors, ("",)) for name in group.names]
        raise UnknownPacking(f"{brief(names or list(tensors))} cannot be decoded: {error}") from None


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _gguf_layers(model: Model) -> Iterator[StoredLayer]:
    architecture = model.parts[0].reading.metadata.get("general.architecture")
    for group in gguf_groups(model.tensors, gguf.SCALED_TYPES, gguf.USUALLY_SCALED):
        tensors = group.of(model.tensors)
        if (weight := tensors.get("weight")) is None or weight.dtype not in gguf.SCALED_TYPES:
            raise UnknownPacking(
                f"among {brief(group.names)}, the scale belongs to no weight of a block type"
            )
        if architecture in _LEARNED_SCALES and weight.dtype not in gguf.USUALLY_SCALED and not group.strays:
            continue
        if weight.byteorder != "little":
            raise UnknownPacking(f"{brief(group.names)} are big-endian, and such layers are not covered")
        rows = Tensor("U8", StoredTensor.of(weight).rows.shape, weight.data)
        config = {"quant_method": "gguf", "dtype": weight.dtype}
        yield StoredLayer(group, tensors | {"weight": rows}, gguf.GGUF, [config])
