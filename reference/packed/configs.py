"""Finding a checkpoint's quantization config, and the part of it that concerns one module."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorproof.reference.mapped import map_file
from tensorproof.reference.packed.given import InvalidLayer, Settings
from tensorproof.reference.parts import Model
from tensorproof.reference.text import brief

# Older GPTQ checkpoints have their settings, without a method, in a file of their own.
_GPTQ_FILE = "quantize_config.json"
CONFIG_FILES = ("config.json", "hf_quant_config.json", _GPTQ_FILE)
MAX_CONFIG_BYTES = 2**26

Config = Mapping[str, Any]


def find_config(model: Model, folder: Path) -> Config | None:
    """From the files of the folder, or else from the `config` metadata of a saved layer."""
    saved = (model.checkpoint.metadata or {}).get("config")
    if saved and "expected" in model.checkpoint.tensors:
        return _parse(saved, "the metadata 'config'")
    found = [_quantization(folder / name) for name in CONFIG_FILES if (folder / name).exists()]
    configs = [config for config in found if config]
    # ModelOpt may name itself in one file, and its algorithm in the other.
    if len(configs) > 1 and configs[0].get("quant_method") == "modelopt":
        return {**configs[1], **configs[0]}
    return configs[0] if configs else None


def _parse(text: str | bytes, where: str) -> Config:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidLayer(f"{where} is not JSON: {error}") from None
    return Settings(values, where).values


def _quantization(path: Path) -> Config | None:
    if len(file := map_file(path)) > MAX_CONFIG_BYTES:
        raise InvalidLayer(f"{path} has {len(file):,} bytes; the limit is {MAX_CONFIG_BYTES:,}")
    config = _parse(bytes(file), str(path))
    if path.name == _GPTQ_FILE:
        return {"quant_method": "gptq", **config}
    for holder in (config, config.get("text_config")):
        for key in ("quantization", "quantization_config", "compression_config"):
            if isinstance(holder, Mapping) and holder.get(key):
                return Settings(holder[key], f"{key} in {path}").values
    return None


def config_for(config: Config, module: str) -> Config:
    """The config with the overrides for this module applied."""
    if config.get("quant_method") == "compressed-tensors":
        return _with_targeting_groups(config, module)
    for overrides in (config, config.get("quantized_layers")):
        if isinstance(overrides, Mapping) and isinstance(own := overrides.get(module), Mapping):
            # MLX gives each override its own mode, which is affine unless it is named.
            return {**{key: it for key, it in config.items() if key != "mode"}, **own}
    if isinstance(patterns := config.get("dynamic"), Mapping):
        for pattern, own in patterns.items():
            if isinstance(own, Mapping) and _matches(pattern.removeprefix("+:"), module):
                return {**config, **own}
    return config


def _with_targeting_groups(config: Config, module: str) -> Config:
    """A target is a module's name, a pattern or a class. A checkpoint does not record classes."""
    groups = Settings(config.get("config_groups"), "the config's config_groups").values
    ranks = {
        name: min((_rank(it, module) for it in _targets(group)), default=2) for name, group in groups.items()
    }
    best = min(ranks.values(), default=0)
    return {**config, "config_groups": {name: group for name, group in groups.items() if ranks[name] == best}}


def _targets(group: Any) -> list[str]:
    targets = group.get("targets") if isinstance(group, Mapping) else None
    return [str(target) for target in targets] if isinstance(targets, list) else []


def _rank(target: str, module: str) -> int:
    if target.startswith("re:"):
        return 1 if _matches(target.removeprefix("re:"), module) else 3
    return 0 if target == module else 3 if "." in target else 2


def _matches(pattern: str, module: str) -> bool:
    try:
        return re.match(pattern, module) is not None
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidLayer(
            f"the config has the pattern {brief(pattern)}, which is invalid: {error}"
        ) from None
