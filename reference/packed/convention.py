"""The record of one library's way to store packed layers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from tensorproof.reference.packed.given import Config, Given
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members
from tensorproof.reference.packed.overrides import Overrides, no_overrides


@dataclass(frozen=True, kw_only=True)
class Convention:
    # The values of `quant_method` that name it.
    methods: Collection[str] = ()
    # Members that name it in a config without a method.
    markers: Collection[str] = ()
    # Members that tell it from the first convention of the same method.
    distinguishers: Collection[str] = ()
    # What the config of one layer may hold.
    members: Members = field(default_factory=Members)
    # Splits a checkpoint's config into those of its layers.
    overrides: Callable[[Config], Overrides] = no_overrides
    # The tensors and the formula: a `Scaled` record, or a function that chooses by the config.
    read: Callable[[Given], Layer]
    # Tensors of a layer that concern its activations, and not its weight.
    activations: Collection[str] = ()
    # Whether a config quantizes only attention's cache, so that it rightly describes no layer.
    packs_no_weights: Callable[[Config], bool] = lambda config: False
