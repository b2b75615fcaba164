"""Sorting a checkpoint's tensors into layers, so that no codes or scales pass for plain tensors.

Grouping knows no formula. It gathers whatever may belong to a weight, and a convention must claim it all.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.names import (
    is_bystander,
    is_named_as_weight,
    is_narrow_float,
    is_scale_like,
    may_hold_codes,
)
from tensorproof.reference.tensors import Tensor

_BNB_STATE = r"\.(?:(?:nested_)?(?:absmax|quant_map)|quant_state\.bitsandbytes__\w+)"
# Names that only a packed module has.
_IN_MODULE = re.compile(
    r"(.*\.)?(?:qweight|qzeros|SCB|q?scale_weight|comfy_quant|_weight_(?:qdata|scale|zero_point)"
    rf"|weight(?:_(?:packed|scale|scale_inv|scale_2|global_scale|zero_point|shape|g_idx)|{_BNB_STATE}))",
    re.DOTALL,
)
# The same for a parameter of another name, as fused experts are.
_IN_PARAMETER = re.compile(
    rf"(.*\.)?([^.]+?)(?:_scale_inv|_weight_scale(?:_2|_inv)?|{_BNB_STATE})", re.DOTALL
)
_GPT_OSS = re.compile(r"(.*\.)?([^.]+)[._](?:blocks|scales)", re.DOTALL)
# After a parameter's name, these are names of their own. Any other ending goes after `weight`.
_OWN_NAME = re.compile(r"[._]((?:weight|input|activation|output)_.*|bias)", re.DOTALL)
_UNDER_WEIGHT = re.compile(r"(?<![^.])weight(?:_quantizer)?\.$")
_WEIGHT = "weight"


@dataclass(frozen=True)
class Group:
    """The tensors of one layer. `prefix` is the module's name with its dot."""

    prefix: str
    parameter: str
    # Full names, by the names that `dequantize_packed` takes.
    members: dict[str, str] = field(default_factory=dict)
    # The full names of tensors that may change the weight, but whose place in a layer no convention knows.
    strays: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """That of the decoded weight."""
        return self.prefix + self.parameter

    @property
    def module(self) -> str:
        return self.prefix[:-1]

    @property
    def paths(self) -> tuple[str, ...]:
        """What a config may call the layer."""
        return (self.module,) if self.parameter == _WEIGHT else (self.name, self.module)

    @property
    def names(self) -> list[str]:
        return [*self.members.values(), *self.strays]

    def of(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {short: tensors[name] for short, name in self.members.items()}


def packed_groups(tensors: Mapping[str, Tensor], described: tuple[str, ...]) -> list[Group]:
    """Every layer that is packed, or may be. The tensors that are in no group are plain.

    `described` are the beginnings of the names that a config speaks of. There, codes never pass for plain.
    """
    sorter = _Sorter(tensors, described)
    marked = dict.fromkeys(filter(None, map(sorter.marked_layer, tensors)))
    # A module claims first, and of `up` and `up_proj` the longer.
    order = sorted(marked, key=lambda key: (key[1] != _WEIGHT, -len(key[1])))
    groups = {key: sorter.claim(*key) for key in order}
    for key in order:
        sorter.add_strays(groups[key])
    return [groups[key] for key in marked if groups[key].members]


def gguf_groups(tensors: Mapping[str, Tensor], dtypes: Collection[str], wary: Collection[str]) -> list[Group]:
    """The weights of `dtypes` that have something like a scale beside them.

    The `wary` dtypes mostly come with a scale, so for them any name and any neighbour counts.
    """
    modules: dict[str, list[str]] = defaultdict(list)
    for name in tensors:
        prefix, leaf = _split(name)
        if not is_bystander(leaf) and not leaf.startswith(("input_", "output_")):
            modules[_UNDER_WEIGHT.sub("", prefix)].append(name)
    groups = []
    for prefix, names in modules.items():
        weight, scale = prefix + _WEIGHT, f"{prefix}scale"
        if weight in names and tensors[weight].dtype in wary:
            others = [name for name in names if name != weight]
        elif weight in names and tensors[weight].dtype in dtypes:
            others = [name for name in names if is_scale_like(name.removeprefix(prefix))]
        else:
            others = names if scale in names and any(tensors[name].dtype in wary for name in names) else []
        if others:
            leaves = (leaf for leaf in (_WEIGHT, "scale", "input_scale") if prefix + leaf in tensors)
            members = {leaf: prefix + leaf for leaf in leaves}
            groups.append(
                Group(prefix, _WEIGHT, members, [name for name in others if name not in (weight, scale)])
            )
    return groups


def _split(name: str) -> tuple[str, str]:
    module, dot, leaf = name.rpartition(".")
    return module + dot, leaf


class _Sorter:
    def __init__(self, tensors: Mapping[str, Tensor], described: tuple[str, ...]) -> None:
        self._tensors, self._described = tensors, described
        self._sorted, self._taken = sorted(tensors), set[str]()
        self._leaves: dict[str, list[str]] = defaultdict(list)
        for name in tensors:
            prefix, leaf = _split(name)
            self._leaves[prefix].append(leaf)
        self._suspects_by_kind: dict[tuple[str, str, bool], list[str]] = {}

    def marked_layer(self, name: str) -> tuple[str, str] | None:
        """The prefix and the parameter of the layer that this tensor shows to be packed."""
        tensor, (prefix, leaf) = self._tensors[name], _split(name)
        if match := _IN_MODULE.fullmatch(name):
            return match[1] or "", _WEIGHT
        if match := _IN_PARAMETER.fullmatch(name):
            return match[1] or "", match[2]
        if match := self._gpt_oss_match(name):
            return match[1] or "", match[2]
        if self._is_lone_scale(prefix, leaf, tensor):
            return prefix, _WEIGHT
        if may_hold_codes(leaf, tensor) and self._is_packed(prefix, leaf, tensor):
            return prefix, leaf.removesuffix("_packed")
        return None

    def claim(self, prefix: str, parameter: str) -> Group:
        group = Group(prefix, parameter)
        for name, short in self._module(prefix) if parameter == _WEIGHT else self._parameter(group):
            if name in self._taken or is_bystander(short):
                continue
            self._taken.add(name)
            if group.members.setdefault(short, name) != name:
                group.strays.append(name)
        return group

    def add_strays(self, group: Group) -> None:
        codes = self._tensors.get(group.name)
        if not group.members:
            return
        for name in self._suspects(group.prefix, group.parameter, codes.dtype if codes else ""):
            if name not in self._taken:
                self._taken.add(name)
                group.strays.append(name)

    def _gpt_oss_match(self, name: str) -> re.Match[str] | None:
        tensor, match = self._tensors[name], _GPT_OSS.fullmatch(name)
        if not match or tensor.dtype not in ("U8", "F8_E8M0") or len(tensor.shape) < 2:
            return None
        # MLX has byte scales too, beside a weight.
        return None if f"{name[: match.end(2)]}.{_WEIGHT}" in self._tensors else match

    def _is_lone_scale(self, prefix: str, leaf: str, tensor: Tensor) -> bool:
        """Ordinary models have vectors of these names, some with axes of 1, but grids only in their norms."""
        if leaf not in ("scale", "scales") or len(tensor.shape) < 2 or prefix + _WEIGHT in self._tensors:
            return False
        is_grid = sum(extent > 1 for extent in tensor.shape) > 1
        if not (is_grid or is_narrow_float(tensor) or f"{prefix}biases" in self._tensors):
            return False
        return is_scale_like(prefix + leaf) and prefix.startswith(self._described)

    def _is_packed(self, prefix: str, leaf: str, tensor: Tensor) -> bool:
        name, is_matrix, is_weight = prefix + leaf, len(tensor.shape) > 1, is_named_as_weight(leaf)
        if DTYPES[tensor.dtype].bits == 64 and not is_weight:
            return False
        # Norms may be cast to FP8, and tables of indices are I32.
        is_codes = (
            (is_weight or tensor.dtype != "I32") if is_matrix else is_weight and not is_narrow_float(tensor)
        )
        if is_codes and name.startswith(self._described):
            return True
        if any(
            is_scale_like(ending) and not ending.endswith("_bias") for _, ending in self._extensions(name)
        ):
            return True
        others = (other for other in self._suspects(prefix, leaf, tensor.dtype) if other != name)
        if is_matrix:
            return any(others)
        return is_weight and any(is_scale_like(other.removeprefix(prefix)) for other in others)

    def _suspects(self, prefix: str, parameter: str, dtype: str) -> Iterator[str]:
        """The tensors in and beside the module that may change this parameter."""
        is_weight = is_named_as_weight(parameter)
        # A module may have very many parameters, but they are of few kinds.
        if (kind := (prefix, dtype, is_weight)) not in self._suspects_by_kind:
            leaves = (
                leaf for leaf in self._leaves[prefix] if self._is_suspect(leaf, prefix, dtype, is_weight)
            )
            self._suspects_by_kind[kind] = [prefix + leaf for leaf in leaves]
        yield from self._suspects_by_kind[kind]
        # Such as `up.weight_quantizer._scale`.
        yield from (name for name, ending in self._extensions(prefix + _WEIGHT) if is_scale_like(ending))
        for name, ending in self._extensions(prefix[:-1]) if parameter == _WEIGHT else ():
            # For `up.weight`, also `up.quantizer.scale` and `up_scale`, but not `up_norm.scale`.
            is_near = not is_bystander(_split(name)[1]) if ending.startswith(".") else "." not in ending
            if is_near and is_scale_like(ending):
                yield name

    def _is_suspect(self, leaf: str, prefix: str, dtype: str, is_weight: bool) -> bool:
        """Beside a weight, anything is. Beside a tensor of another name, only what sounds like a scale."""
        tensor = self._tensors[prefix + leaf]
        if is_bystander(leaf) or leaf.endswith("_bias") or tensor.dtype in ("I64", "BOOL"):
            return False
        # A model that was merely cast to FP8 has all its parameters in that dtype.
        if tensor.dtype == dtype and is_narrow_float(tensor):
            return is_weight and is_scale_like(leaf)
        return is_weight or is_scale_like(leaf)

    def _module(self, prefix: str) -> Iterator[tuple[str, str]]:
        """The full and the short names of a module's tensors."""
        for leaf in self._leaves[prefix]:
            yield prefix + leaf, leaf
        for name, ending in self._extensions(prefix + _WEIGHT):
            if ending.startswith("."):
                yield name, _WEIGHT + ending

    def _parameter(self, group: Group) -> Iterator[tuple[str, str]]:
        """The same for the tensors named after a parameter, which are then named as if it were `weight`."""
        if group.name in self._tensors:
            yield group.name, _WEIGHT
        for name, ending in self._extensions(group.name):
            if own := _OWN_NAME.fullmatch(ending):
                yield name, own[1]
            elif ending[1:] in ("blocks", "scales"):
                yield name, group.parameter + ending
            else:
                yield name, _WEIGHT + ending

    def _extensions(self, stem: str) -> Iterator[tuple[str, str]]:
        """Each name that continues the stem after a dot or an underscore, with that ending."""
        for mark in "._":
            start, stop = (bisect_left(self._sorted, stem + chr(ord(mark) + step)) for step in (0, 1))
            yield from ((name, name[len(stem) :]) for name in self._sorted[start:stop])
