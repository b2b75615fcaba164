"""The members that a config may have. One that is not known may change the values, so it is refused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorproof.reference.packed.given import InvalidLayer, Settings, UnknownPacking
from tensorproof.reference.text import brief


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Members that several libraries write, and that leave a stored weight as it is.
_COMMON = words(
    "quant_method"
    # Which modules stayed plain. Their tensors show it too.
    " modules_to_not_convert modules_to_convert ignore ignored_layers exclude exclude_modules"
    # Activations, and attention's cache.
    " activation_scheme kv_cache_scheme kv_cache_quant_algo"
    # Where the checkpoint comes from.
    " producer provider meta comment transformers_version name_or_path"
)


@dataclass(frozen=True)
class Members:
    """The members of one object of a config."""

    # Those that decide the layout. The convention's reader checks their values.
    read: Collection[str] = ()
    # Those that leave the stored weight as it is, whatever they hold.
    idle: Collection[str] = ()
    # Those that would change the weight unless they hold one of these values.
    fixed: Mapping[str, Collection[Any]] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        """Raises `UnknownPacking`. A member that is null or empty counts as absent."""
        for key, value in settings.values.items():
            if (
                key in _COMMON
                or key in self.idle
                or key in self.read
                or value is None
                or value in ({}, [], "")
            ):
                continue
            if key not in self.fixed:
                found = f"{settings.where} has the member {brief(key)}, with {brief(value)}"
                raise UnknownPacking(f"{found}, which is not understood and may change the values")
            try:
                settings.choice(key, self.fixed[key])
            except InvalidLayer as error:
                raise UnknownPacking(f"{error}, since other values may change the weights") from None
