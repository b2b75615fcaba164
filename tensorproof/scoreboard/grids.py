"""Implementations against areas, and against dtypes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tensorproof.generators.cases import GGUF, SAFETENSORS
from tensorproof.generators.catalogue import AREAS, CATALOGUE, area_of
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.records import Entry

NOT_RUN = "not run"
# What a cell counts, in the order that it shows them.
STATES = ("fail", "pass", "lenient", "advisory", "unsupported", "skipped", "blocked", NOT_RUN)
# A rule of one of these groups, followed by a dtype's slug, is about that dtype.
_ABILITIES = {
    "Loading safetensors": SAFETENSORS.dtype_group,
    "Loading GGUF": GGUF.dtype_group,
    "Writing safetensors": "writer.st.dtype",
    "Writing GGUF": "writer.gguf.dtype",
    "Decoding": "decode",
    "Quantizing": "quantize",
    "Multiplying": "matmul",
}

Tally = dict[str, int]


def state_of(entry: Entry) -> str:
    return "fail" if entry.failed else entry.outcome.value


@dataclass(frozen=True)
class AreaRow:
    """A tally for each contender. It is empty where nothing of the area was checked."""

    area: str
    tallies: list[Tally]


@dataclass(frozen=True)
class DTypeGrid:
    """The state of each dtype, for the contenders that were tried on any."""

    title: str
    dtypes: list[str]
    rows: list[tuple[Contender, list[str]]]


def area_rows(contenders: Sequence[Contender]) -> list[AreaRow]:
    """Every area of the catalogue, tried or not, then those that only the reports know."""
    columns = [_by_area(contender) for contender in contenders]
    filled = {area_of(case_id) for case_id in CATALOGUE}.union(*columns)
    areas = dict.fromkeys([*AREAS, *(area for column in columns for area in column)])
    return [
        AreaRow(area, [_tally(column.get(area, ())) for column in columns])
        for area in areas
        if area in filled
    ]


def total(contender: Contender) -> Tally:
    return _tally(map(state_of, contender.entries.values()))


def _tally(states: Iterable[str]) -> Tally:
    counts = Counter(states)
    return {state: counts[state] for state in STATES if counts[state]}


def _by_area(contender: Contender) -> dict[str, list[str]]:
    states = defaultdict(list)
    for entry in contender.entries.values():
        states[entry.area].append(state_of(entry))
    for area in map(area_of, left_out(contender)):
        if area in states:
            states[area].append(NOT_RUN)
    return states


def left_out(contender: Contender) -> Iterator[str]:
    """The cases for its hooks that did not run: a part of an area must not pass for all of it."""
    expanded = {case_id.rpartition("/")[0] for case_id in contender.entries if case_id not in CATALOGUE}
    ran, hooks = expanded | contender.entries.keys(), contender.hooks
    for case in CATALOGUE.values():
        if case.id not in ran and case.family != "bench" and not hooks.isdisjoint(case.hooks):
            yield case.id


def dtype_grids(contenders: Sequence[Contender]) -> Iterator[DTypeGrid]:
    by_rule = [_by_rule(contender) for contender in contenders]
    for title, group in _ABILITIES.items():
        rules = {name: rule for name, it in DTYPES.items() if (rule := f"{group}.{it.slug}") in CATALOGUE}
        rows = [
            (contender, [_verdict(states[rule]) for rule in rules.values()])
            for contender, states in zip(contenders, by_rule, strict=True)
            if any(states[rule] for rule in rules.values())
        ]
        if rows:
            yield DTypeGrid(title, list(rules), rows)


def _by_rule(contender: Contender) -> defaultdict[str, set[str]]:
    states = defaultdict(set)
    for entry in contender.entries.values():
        # What a GPU check finds belongs to the dtype's decoder.
        is_kernel = entry.id.startswith("device.") and entry.failed
        states[f"decode.{entry.id.partition('/')[2]}" if is_kernel else entry.rule].add(state_of(entry))
    return states


def _verdict(states: set[str]) -> str:
    """One failure spoils a dtype. Otherwise it works if any of its cases passed."""
    return next((state for state in STATES if state in states), NOT_RUN)
