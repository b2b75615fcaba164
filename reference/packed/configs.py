"""Finding a checkpoint's quantization config."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tensorproof.reference.packed.conventions import comfy
from tensorproof.reference.packed.detect import METHODS, convention_of
from tensorproof.reference.packed.given import Config, InvalidLayer, Settings, UnknownPacking, parse_settings
from tensorproof.reference.packed.names import is_narrow_float
from tensorproof.reference.storage.mapped import map_file
from tensorproof.reference.tensors import Checkpoint
from tensorproof.reference.text import brief

# These two hold nothing but the settings. Those of older GPTQ checkpoints have no method.
_GPTQ_FILE, _OWN_FILE = "quantize_config.json", "quantization_config.json"
# A folder of Mistral's may hold the model twice, with this file for the one whose scales have this name.
MISTRAL_FILE, _MISTRAL_SCALE = "params.json", ".qscale_weight"
_HUB_FILES = ("config.json", "hf_quant_config.json", _GPTQ_FILE, _OWN_FILE)
CONFIG_FILES = (*_HUB_FILES, MISTRAL_FILE)
MAX_CONFIG_BYTES = 2**26
# If the first file is wrong about one of these, the tensors do not fit it or do not need it.
_SHOWN_BY_TENSORS = {"bits", "group_size", "desc_act"}
_KEYS = ("quantization", "quantization_config", "compression_config")
# The config of a part of a model lies at most this deep, as in `thinker_config.text_config`.
_MAX_NESTING = 4


def find_config(checkpoint: Checkpoint, folder: Path) -> Config | None:
    """What the file says of itself comes before the files of the folder."""
    metadata, tensors = checkpoint.metadata or {}, checkpoint.tensors
    if metadata.get("config") and "expected" in tensors:
        return parse_settings(metadata["config"], "the metadata 'config'").values
    if own := comfy.own_config(checkpoint):
        return own
    if metadata.get("quantization_config"):
        return parse_settings(metadata["quantization_config"], "the metadata 'quantization_config'").values
    if any(name.endswith(_MISTRAL_SCALE) for name in tensors):
        return _quantization(folder / MISTRAL_FILE) or _hub_config(folder)
    if config := _hub_config(folder):
        return config
    # The original files of gpt-oss have only their names.
    stems = (name.removesuffix(".blocks") for name in tensors if name.endswith("_weight.blocks"))
    if any(f"{stem}.scales" in tensors for stem in stems):
        return {"quant_method": "mxfp4"}
    # Others keep unrelated things in a file of this name.
    return _quantization(folder / MISTRAL_FILE) if any(map(is_narrow_float, tensors.values())) else None


def _hub_config(folder: Path) -> Config | None:
    """ModelOpt and GPTQ spread one config over two files, either of which may have more to say."""
    found = {name: config for name in _HUB_FILES if (config := _quantization(folder / name))}
    if not found:
        return None
    (first_name, first), *others = found.items()
    merged = dict(first)
    if first_name == _GPTQ_FILE and not first.get("quant_method"):
        # Transformers.js describes its ONNX files under the same name.
        return {**first, "quant_method": "gptq"} if first.keys() & {"bits", "w_bit", "wbits"} else None
    method = str(first.get("quant_method")).lower()
    for name, other in others:
        # A model that was converted again may still have the file of its source.
        if method not in METHODS or _method_in(other, name) != method:
            continue
        decisive = set(convention_of(first).members.read) - _SHOWN_BY_TENSORS
        for key, value in other.items():
            if merged.get(key) is None:
                merged[key] = value
            elif key in decisive and value is not None and str(value).lower() != str(merged[key]).lower():
                raise InvalidLayer(
                    f"{first_name} has {key} {brief(merged[key])}, but {name} has {brief(value)}"
                )
    return merged


def _method_in(config: Config, file: str) -> str:
    return str(config.get("quant_method") or ("gptq" if file == _GPTQ_FILE else "modelopt")).lower()


def _quantization(path: Path) -> Config | None:
    if not path.exists():
        return None
    if len(file := map_file(path)) > MAX_CONFIG_BYTES:
        raise InvalidLayer(f"{path} has {len(file):,} bytes; the limit is {MAX_CONFIG_BYTES:,}")
    config = parse_settings(bytes(file), str(path)).values
    if path.name in (_GPTQ_FILE, _OWN_FILE):
        return config
    found = dict(_held_by(config, "", _MAX_NESTING))
    first = next(iter(found), None)
    if first is None:
        return None
    if any(other != found[first] for other in found.values()):
        raise UnknownPacking(
            f"the parts of the model are quantized in several ways: {brief(list(found))} in {path}"
        )
    return Settings(found[first], f"{first} in {path}").values


def _held_by(config: Config, prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    """The settings of the whole model, or else those of its parts, each with its place."""
    if key := next((key for key in _KEYS if config.get(key)), None):
        yield prefix + key, config[key]
        return
    for name, part in config.items() if depth else ():
        if isinstance(part, Mapping) and name.endswith("_config"):
            yield from _held_by(part, f"{prefix}{name}.", depth - 1)
