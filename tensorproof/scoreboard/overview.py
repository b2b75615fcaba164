"""The scoreboard's first part: for each kind of subject, each implementation's faults and features."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from tensorproof.conformance.core.results import Outcome
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.text import counted
from tensorproof.scoreboard.cases import case_of
from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.faults import Fault, Harm
from tensorproof.scoreboard.findings import Findings
from tensorproof.scoreboard.grids import left_out
from tensorproof.scoreboard.records import Entry, Report

_BENCHMARKS = "Benchmarks"
# Each kind has the ids that start with one of its prefixes, and with none of an earlier kind's.
KINDS = {
    "safetensors loaders": ("st.", "shard.", "slice."),
    "GGUF loaders": ("gguf.", "split."),
    "Writers": ("writer.",),
    "Decoders": ("decode.", "device."),
    "Packed layers": ("packed.",),
    "Quantizers and exporters": ("quantize.", "export."),
    "Matrix products": ("matmul.",),
    "Optimizers": ("optimizer.",),
    "State codecs": ("codec.",),
    "Your files": ("file/",),
    _BENCHMARKS: ("bench.",),
    "Other cases": ("",),
}
# What is supported as a whole, by the start of its cases' ids.
_ABILITIES = {"shard.": "shards", "slice.": "slices", "split.": "split sets"}
_DTYPE_NOUNS = {"writer.st.": "safetensors dtypes", "writer.gguf.": "GGUF dtypes", "": "dtypes"}
# Longer lists are given as a count.
_MOST_NAMES = 4
_MOST_FAULTS = 2


@dataclass(frozen=True)
class Support:
    """The features of one sort, such as dtypes, that were checked. `offered` is 0 if there is no full set."""

    noun: str
    sound: list[str]
    faulty: list[str]
    offered: int

    @property
    def is_listed(self) -> bool:
        return len(self.sound) + len(self.faulty) <= _MOST_NAMES or not self.noun

    @property
    def in_full(self) -> str:
        faulty = f"with faults: {', '.join(self.faulty)}" if self.faulty else ""
        return "; ".join(filter(None, [", ".join(self.sound), faulty]))

    @property
    def in_brief(self) -> str:
        if self.is_listed:
            return ", ".join([*self.sound, *(f"{name} (faulty)" for name in self.faulty)])
        count = len(self.sound)
        text = f"{count} of {self.offered} {self.noun}" if self.offered else f"{count} {self.noun}"
        return text + f", and {len(self.faulty)} faulty" * bool(self.faulty)


@dataclass(frozen=True)
class Row:
    """`coverage` says how much was checked, and what keeps "no fault" from meaning more."""

    contender: Contender
    faults: list[Fault]
    supports: list[Support]
    coverage: str
    # Whether some case was checked, and the runs were whole and had no errors.
    is_whole: bool

    @property
    def is_clean(self) -> bool:
        return self.is_whole and not self.faults

    @property
    def blank(self) -> str:
        """What stands in place of its faults if it has none."""
        return "none found" if self.is_whole else "no verdict"

    @property
    def shown(self) -> int:
        """How many of its faults are named at first sight. "1 more" would save no room."""
        return len(self.faults) if len(self.faults) <= _MOST_FAULTS + 1 else _MOST_FAULTS

    @property
    def counts(self) -> dict[Harm, int]:
        return Counter(fault.harm for fault in self.faults)


@dataclass(frozen=True)
class Kind:
    title: str
    rows: list[Row]

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


def kinds_of(all_findings: Sequence[Findings]) -> list[Kind]:
    """In each, the implementation with the most faults of the worst kind comes first."""
    rows = defaultdict(list)
    for findings in all_findings:
        for title, row in _rows_of(findings).items():
            rows[title].append(row)
    return [
        Kind(title, sorted(rows[title], key=lambda row: [-row.counts[harm] for harm in Harm]))
        for title in KINDS
        if title in rows
    ]


def _kind_of(case_id: str) -> str:
    return next(title for title, prefixes in KINDS.items() if case_id.startswith(prefixes))


def _rows_of(findings: Findings) -> dict[str, Row]:
    contender, by_kind = findings.contender, defaultdict(list)
    for entry in contender.entries.values():
        by_kind[_kind_of(entry.id)].append(entry)
    not_run = Counter(map(_kind_of, left_out(contender)))
    rows = {
        title: Row(
            contender,
            [
                fault
                for fault in findings.faults
                if any(_kind_of(entry.id) == title for entry in fault.entries)
            ],
            list(_supports(title, entries)),
            ", ".join(_coverage(_sources(contender, entries), entries, not_run[title])),
            _is_whole(_sources(contender, entries), entries),
        )
        for title, entries in by_kind.items()
        if any(entry.outcome is not Outcome.UNSUPPORTED for entry in entries)
    }
    # Speed has its own part, so benchmarks get a row only if they went wrong or are all that there is.
    if _BENCHMARKS in rows and len(rows) > 1 and not rows[_BENCHMARKS].faults:
        del rows[_BENCHMARKS]
    return rows


def _sources(contender: Contender, entries: list[Entry]) -> list[Report]:
    """An error in a run of benchmarks casts no doubt on another run's loader cases."""
    return [report for report in contender.reports if any(entry.id in report.entries for entry in entries)]


def _is_whole(reports: list[Report], entries: list[Entry]) -> bool:
    if all(entry.outcome.is_unchecked for entry in entries):
        return False
    return all(report.complete and not report.problems for report in reports)


def _coverage(reports: list[Report], entries: list[Entry], not_run: int) -> Iterator[str]:
    outcomes = Counter(entry.outcome for entry in entries)
    yield f"{counted(sum(not entry.outcome.is_unchecked for entry in entries), 'case')} checked"
    executions = Counter(entry.execution for entry in entries if not entry.outcome.is_unchecked)
    counts = {
        "emulated": executions["emulated"],
        "only compiled": executions["compiled"],
        "blocked": outcomes[Outcome.BLOCKED],
        "skipped": outcomes[Outcome.SKIPPED],
        "not run": not_run,
    }
    yield from (f"{count:,} {word}" for word, count in counts.items() if count)
    if not all(report.complete for report in reports):
        yield "the run is incomplete"
    if any(report.problems for report in reports):
        yield "the run had errors"
    yield from dict.fromkeys(report.history_note for report in reports if report.history_note)


def _supports(title: str, entries: Iterable[Entry]) -> Iterator[Support]:
    """A feature is faulty if any of its cases fails."""
    is_faulty: dict[str, dict[str, bool]] = defaultdict(dict)
    for entry in entries:
        case = None if entry.outcome.is_unchecked else case_of(entry)
        if case and (feature := _feature_of(case, entry.id)):
            noun, name = feature
            is_faulty[noun][name] = is_faulty[noun].get(name, False) or entry.failed
    for noun in sorted(is_faulty, key=lambda noun: not noun):
        names = is_faulty[noun]
        sound, faulty = ([name for name in names if names[name] is wanted] for wanted in (False, True))
        yield Support(noun, sound, faulty, offered=_offered()[title, noun])


def _feature_of(case: Case, case_id: str) -> tuple[str, str] | None:
    """The sort and the name of what a case is about."""
    if case.family == "bench":
        return None
    if case.is_for_each_name:
        return f"{case.rule.partition('.')[0]}s", case_id.rpartition("/")[2]
    if case.scheme_name:
        return "schemes", case.scheme_name
    for prefix, ability in _ABILITIES.items():
        if case_id.startswith(prefix):
            return "", ability
    # Other cases, such as those of huge files, merely use some dtype.
    if case.dtype_name and any(
        part.endswith(DTYPES[case.dtype_name].slug) for part in (case.rule, case.variant)
    ):
        noun = next(noun for prefix, noun in _DTYPE_NOUNS.items() if case_id.startswith(prefix))
        return noun, case.dtype_name
    return None


@cache
def _offered() -> Counter[tuple[str, str]]:
    """How many features of each sort the catalogue has cases for, by kind."""
    features = {
        (_kind_of(case.id), *feature)
        for case in CATALOGUE.values()
        if not case.is_for_each_name and (feature := _feature_of(case, case.id))
    }
    return Counter((title, noun) for title, noun, _ in features)
