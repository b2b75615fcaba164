"""The tables that stand inside written pages, each between `<!-- NAME -->` and `<!-- /NAME -->`."""

import re
from collections.abc import Iterator

from markup import table

from tensorproof.conformance.core.contract import HOOKS, signature_of
from tensorproof.conformance.core.markdown import escaped
from tensorproof.conformance.suites.decode.quantizers.figures import FIGURES
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.suites import MARKERS

_PLACE = re.compile(r"(?<=<!-- )([\w ]+) -->\n.*?<!-- /\1(?= -->)", re.DOTALL)


def with_tables(page: str) -> str:
    return _PLACE.sub(
        lambda place: "\n".join([f"{place[1]} -->\n", *_TABLES[place[1]](), f"<!-- /{place[1]}"]), page
    )


def _hooks() -> list[str]:
    return table(("Hook", "Marker", "Basic cases", "It"), _hook_rows())


def _hook_rows() -> Iterator[tuple[str, ...]]:
    for name, hook in HOOKS.items():
        marker = next(case.marker for case in CATALOGUE.values() if name in case.hooks)
        basic = ", ".join(f"`{case_id}`" for case_id in hook.basic)
        yield f"[`{signature_of(name)}`]({hook.page})", f"`{marker}`", basic, escaped(hook.duty)


def _markers() -> list[str]:
    rows = [(f"`{name}`", escaped(marker.description)) for name, marker in MARKERS.items()]
    return table(("Marker", "Selects"), rows)


def _placeholders() -> list[str]:
    rows = [
        (f"`{name}`", " ".join(f"`{{{word}}}`" for word in hook.placeholders))
        for name, hook in HOOKS.items()
        if hook.placeholders
    ]
    return table(("A program can be", "Its command needs"), rows)


def _figures() -> list[str]:
    rows = [
        (name, *("" if it is None else f"{100 * it:.3g}%" for it in pair)) for name, pair in FIGURES.items()
    ]
    return table(("Type", "Gaussian weights", "With outliers"), rows)


_TABLES = {"figures": _figures, "hooks": _hooks, "markers": _markers, "placeholders": _placeholders}
