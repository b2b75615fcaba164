"""Finding a checkpoint's quantization config."""

from collections.abc import Mapping
from pathlib import Path

from tensorproof.reference.mapped import map_file
from tensorproof.reference.packed.conventions import comfy
from tensorproof.reference.packed.detect import METHODS, convention_of
from tensorproof.reference.packed.given import Config, InvalidLayer, Settings, parse_settings
from tensorproof.reference.tensors import Checkpoint
from tensorproof.reference.text import brief

# Older GPTQ checkpoints have their settings, without a method, in a file of their own.
_GPTQ_FILE = "quantize_config.json"
# A folder of Mistral's may hold the model twice, with this file for the one whose scales have this name.
MISTRAL_FILE, _MISTRAL_SCALE = "params.json", ".qscale_weight"
_HUB_FILES = ("config.json", "hf_quant_config.json", _GPTQ_FILE)
CONFIG_FILES = (*_HUB_FILES, MISTRAL_FILE)
MAX_CONFIG_BYTES = 2**26


def find_config(checkpoint: Checkpoint, folder: Path) -> Config | None:
    """What the file says of itself comes before the files of the folder."""
    saved = (checkpoint.metadata or {}).get("config")
    if saved and "expected" in checkpoint.tensors:
        return parse_settings(saved, "the metadata 'config'").values
    if own := comfy.own_config(checkpoint):
        return own
    if any(name.endswith(_MISTRAL_SCALE) for name in checkpoint.tensors):
        return _quantization(folder / MISTRAL_FILE) or _hub_config(folder)
    if config := _hub_config(folder) or _quantization(folder / MISTRAL_FILE):
        return config
    # The original files of gpt-oss have only their names.
    stems = (name.removesuffix(".blocks") for name in checkpoint.tensors if name.endswith("_weight.blocks"))
    return (
        {"quant_method": "mxfp4"} if any(f"{stem}.scales" in checkpoint.tensors for stem in stems) else None
    )


def _hub_config(folder: Path) -> Config | None:
    """ModelOpt and GPTQ spread one config over two files, either of which may have more to say."""
    found = {name: config for name in _HUB_FILES if (config := _quantization(folder / name))}
    if not found:
        return None
    if next(iter(found)) == _GPTQ_FILE and not found[_GPTQ_FILE].get("quant_method"):
        return {**found[_GPTQ_FILE], "quant_method": "gptq"}
    (first_name, first), *others = found.items()
    merged = dict(first)
    for name, other in others:
        # A model that was converted again may still have the file of its source.
        if not _is_same_convention(first, other, name):
            continue
        decisive = convention_of(first).members.read
        for key, value in other.items():
            if merged.get(key) is None:
                merged[key] = value
            elif key in decisive and value is not None and str(value).lower() != str(merged[key]).lower():
                raise InvalidLayer(
                    f"{first_name} has {key} {brief(merged[key])}, but {name} has {brief(value)}"
                )
    return merged


def _is_same_convention(first: Config, other: Config, name: str) -> bool:
    method = other.get("quant_method") or ("gptq" if name == _GPTQ_FILE else "modelopt")
    return str(first.get("quant_method")).lower() == str(method).lower() and method in METHODS


def _quantization(path: Path) -> Config | None:
    if not path.exists():
        return None
    if len(file := map_file(path)) > MAX_CONFIG_BYTES:
        raise InvalidLayer(f"{path} has {len(file):,} bytes; the limit is {MAX_CONFIG_BYTES:,}")
    config = parse_settings(bytes(file), str(path)).values
    if path.name == _GPTQ_FILE:
        return config
    for holder in (config, config.get("text_config")):
        for key in ("quantization", "quantization_config", "compression_config"):
            if isinstance(holder, Mapping) and holder.get(key):
                return Settings(holder[key], f"{key} in {path}").values
    return None
