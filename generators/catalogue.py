"""Every case, grouped into the areas of the summary."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from functools import cached_property
from importlib import import_module
from itertools import chain

from tensorproof.generators.cases import ORIGINS, REGISTERED, Case
from tensorproof.generators.suites import SUITES

# Raise this when the bytes or the verdict of a released case change.
CORPUS_VERSION = 1

AREAS = {area: prefixes for suite in SUITES.values() for area, prefixes in suite.areas.items()}
# For each suite, the modules that register its cases.
_MODULES = {
    name: [f"{__package__}.{name}.{module}" for module in suite.cases] for name, suite in SUITES.items()
}
_MODULE_RANKS = {module: rank for rank, module in enumerate(chain.from_iterable(_MODULES.values()))}
_PREFIXES = tuple(chain.from_iterable(AREAS.values()))
_AREA_RANKS = {area: rank for rank, area in enumerate(AREAS)}


def area_of(case_id: str) -> str:
    for area, prefixes in AREAS.items():
        if case_id.startswith(prefixes):
            return area
    raise LookupError(f"no area of SUITES holds {case_id}")


class Catalogue(Mapping[str, Case]):
    """The cases by id. Looking one up imports only as much of its own suite as it takes to find it."""

    def __getitem__(self, case_id: str) -> Case:
        if case_id not in REGISTERED and isinstance(case_id, str) and case_id.startswith(_PREFIXES):
            for module in _modules_for(case_id):
                import_module(module)
                if case_id in REGISTERED:
                    break
        return REGISTERED[case_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ordered)

    def __len__(self) -> int:
        _import_for("")
        return len(REGISTERED)

    def __or__(self, others: Mapping[str, Case]) -> dict[str, Case]:
        return {**self._ordered, **others}

    def values(self) -> ValuesView[Case]:
        return self._ordered.values()

    def items(self) -> ItemsView[str, Case]:
        return self._ordered.items()

    def beginning_with(self, start: str) -> list[Case]:
        """This imports only the suites that may have such ids."""
        _import_for(start)
        ids = sorted((case_id for case_id in REGISTERED if case_id.startswith(start)), key=_rank)
        return [REGISTERED[case_id] for case_id in ids]

    @cached_property
    def _ordered(self) -> dict[str, Case]:
        return {case.id: case for case in self.beginning_with("")}


def _rank(case_id: str) -> tuple[int, int]:
    """By area, and then as `SUITES` lists the modules, whichever of them was imported first."""
    return _AREA_RANKS[area_of(case_id)], _MODULE_RANKS.get(ORIGINS[case_id], len(_MODULE_RANKS))


def _modules_for(start: str) -> Iterator[str]:
    """Those that may register an id which begins so."""
    for name, suite in SUITES.items():
        prefixes = chain.from_iterable(suite.areas.values())
        if any(start.startswith(prefix) or prefix.startswith(start) for prefix in prefixes):
            yield from _MODULES[name]


def _import_for(start: str) -> None:
    for module in _modules_for(start):
        import_module(module)


CATALOGUE = Catalogue()
