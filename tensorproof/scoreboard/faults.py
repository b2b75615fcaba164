"""A contender's failing cases as distinct faults, the worst kind first."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.groups import fault_key
from tensorproof.reference.text import counted
from tensorproof.scoreboard.cases import case_of
from tensorproof.scoreboard.records import Entry
from tensorproof.scoreboard.reproducers import Reproducer


class Harm(Enum):
    """The kinds of fault, the worst first."""

    SILENT = "silent", "a wrong result, with no error"
    UNREADABLE = "writes invalid", "saving succeeds, but a sound reader refuses the file"
    CRASH = "crash", "the process ends, hangs or runs out of memory"
    ACCEPTS = "accepts invalid", "input with no single meaning gives no error"
    REFUSES = "refuses valid", "valid input gives an error"
    ADAPTER = "adapter error", "the adapter is at fault, so the library went unjudged"
    DESIGN = "by design", "it fails, but the library documents it or chose it"
    LENIENT = "lenient", "a forbidden but readable file loads; only --pedantic fails it"

    def __init__(self, word: str, meaning: str) -> None:
        self.word, self.meaning = word, meaning

    @property
    def rank(self) -> int:
        return list(Harm).index(self)


_HARMS = {
    Outcome.WRONG_VALUE: Harm.SILENT,
    Outcome.CRASH: Harm.CRASH,
    Outcome.TIMEOUT: Harm.CRASH,
    Outcome.MEMORY: Harm.CRASH,
    Outcome.ACCEPTED_INVALID: Harm.ACCEPTS,
    Outcome.REFUSED_VALID: Harm.REFUSES,
    Outcome.ADAPTER_ERROR: Harm.ADAPTER,
    Outcome.LENIENT: Harm.LENIENT,
}


@dataclass(frozen=True, eq=False)
class Fault:
    """The first of `entries` shows it best. A `reproducer` confirms it with the library alone."""

    harm: Harm
    entries: list[Entry]
    reproducer: Reproducer | None = None

    @property
    def title(self) -> str:
        example = self.entries[0]
        if self.reproducer and self.reproducer.title:
            return self.reproducer.title
        if example.cause:
            return example.cause.text
        return f"{example.id}: {example.headline or example.outcome}"

    @property
    def title_parts(self) -> list[str]:
        """Text and code in turn. Only a reproducer's title has code, between backticks."""
        parts = self.title.split("`")
        return parts if self.reproducer and len(parts) % 2 and all(parts[1::2]) else [self.title]

    @property
    def extent(self) -> str:
        text = counted(len(self.entries), "case")
        text += ", known" * all(entry.known for entry in self.entries)
        return text + ", confirmed with the library alone" * bool(self.reproducer)


def faults_of(entries: Iterable[Entry], reproducers: Sequence[Reproducer]) -> list[Fault]:
    """Each reproducer is one fault. The other cases are grouped as the summary of their run groups them."""
    covered: dict[Reproducer, list[Entry]] = {}
    shared: set[str] = set()
    groups: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        if entry.outcome not in _HARMS:
            continue
        covering = [reproducer for reproducer in reproducers if reproducer.covers(entry.id)]
        for reproducer in covering:
            covered.setdefault(reproducer, []).append(entry)
        if len(covering) > 1:
            shared.add(entry.id)
        if not covering:
            groups.setdefault(_key_of(entry), []).append(entry)
    faults = [_fault(group, shared, reproducer) for reproducer, group in covered.items()]
    faults += [_fault(group, shared) for group in groups.values()]
    return sorted(faults, key=lambda fault: (fault.harm.rank, -len(fault.entries)))


def _key_of(entry: Entry) -> Hashable:
    case = case_of(entry)
    # A report of release 0.1.0 does not name the hook.
    hook = entry.hook or (" ".join(case.hooks) if case else entry.area)
    return fault_key(entry.cause, hook, entry.outcome, entry.place)


def _fault(entries: list[Entry], shared: set[str], reproducer: Reproducer | None = None) -> Fault:
    """A case that several scripts claim, as a search may be, ended as only one of their faults made it."""
    ordered = sorted(entries, key=lambda entry: (entry.id in shared, _harm_of(entry).rank))
    is_chosen = reproducer and reproducer.note("By design")
    return Fault(Harm.DESIGN if is_chosen else _harm_of(ordered[0]), ordered, reproducer)


def _harm_of(entry: Entry) -> Harm:
    # Such a cause names the rule of the format that a writer broke.
    if entry.outcome is Outcome.WRONG_VALUE and entry.cause and entry.cause.id.startswith("breaks-"):
        return Harm.UNREADABLE
    return _HARMS[entry.outcome]
