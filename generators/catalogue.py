"""Every case, grouped into the areas of the summary."""

from importlib import import_module

from tensorproof.generators.cases import REGISTERED, Case
from tensorproof.generators.suites import SUITES

# Raise this when the bytes or the verdict of a released case change.
CORPUS_VERSION = 1

AREAS = {area: prefixes for suite in SUITES.values() for area, prefixes in suite.areas.items()}


def area_of(case_id: str) -> str:
    return next(area for area, prefixes in AREAS.items() if case_id.startswith(prefixes))


def _collect() -> dict[str, Case]:
    for name, suite in SUITES.items():
        for module in suite.cases:
            import_module(f"tensorproof.generators.{name}.{module}")
    order = {area: index for index, area in enumerate(AREAS)}
    return dict(sorted(REGISTERED.items(), key=lambda item: order[area_of(item[0])]))


CATALOGUE = _collect()
