"""The settings that a config gives to single modules."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from tensorproof.reference.packed.given import Config, InvalidLayer
from tensorproof.reference.text import brief


@dataclass(frozen=True)
class Overrides:
    """A config, split into configs that each describe one kind of layer.

    A module takes those of its name, or else those of the patterns that match it, or else the `usual` ones.
    """

    usual: Sequence[Config]
    by_name: Mapping[str, Sequence[Config]] = field(default_factory=dict)
    by_pattern: Sequence[tuple[Callable[[str], object], Config]] = ()
    first_pattern_wins: bool = True

    def for_layers(self, layers: Sequence[Sequence[str]], modules: Iterable[str]) -> list[Sequence[Config]]:
        """For the paths of each layer, its configs. Of several, it takes the one that its tensors fit.

        Loaders rename modules, so an override that names none of `modules` may be meant for any layer.
        """
        used = {id(self.by_name[module]) for module in modules if module in self.by_name}
        lost = [config for own in self.by_name.values() if id(own) not in used for config in own]
        usual = _distinct([*self.usual, *lost]) or self.all
        return [self._own(paths) or usual for paths in layers]

    def _own(self, paths: Sequence[str]) -> Sequence[Config]:
        for path in paths:
            if path in self.by_name:
                return self.by_name[path]
        matching = (config for matches, config in self.by_pattern if any(map(matches, paths)))
        return list(islice(matching, 1 if self.first_pattern_wins else None))

    @cached_property
    def all(self) -> list[Config]:
        named = (config for configs in self.by_name.values() for config in configs)
        return _distinct([*self.usual, *named, *(config for _, config in self.by_pattern)])


def no_overrides(config: Config) -> Overrides:
    return Overrides([config])


def without(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidLayer(
            f"the config has the pattern {brief(pattern)}, which is invalid: {error}"
        ) from None


def _distinct(configs: Iterable[Config]) -> list[Config]:
    # A config may be long, and be listed for each of many modules.
    objects = {id(config): config for config in configs}.values()
    return list({repr(config): config for config in objects}.values())
