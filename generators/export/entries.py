"""What the corpus holds, before any of it is written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tensorproof.generators.cases import Case
from tensorproof.generators.export.store import Record, Store


@dataclass(frozen=True)
class Entry:
    """One case. `write` stores its samples, and `dtypes` gives those that a subject needs for it.

    `omitted` says why this corpus lacks the case, and `details` are further members of its record.
    """

    case: Case
    write: Callable[[Store], Iterable[Record]]
    dtypes: Callable[[], set[str]] = set
    details: Record = field(default_factory=dict)
    omitted: str | None = None

    def record(self, store: Store) -> Record:
        case = self.case
        return {
            "id": case.id,
            "rule": case.rule,
            "format": case.marker,
            "verdict": str(case.verdict),
            "twin": case.twin,
            "summary": case.summary,
            "authority": case.authority,
            **self.details,
            "samples": list(self.write(store)),
        }


NEEDS_FULL = "only in the full corpus"
