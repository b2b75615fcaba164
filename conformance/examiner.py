"""What judges one family of cases. A case's `family` names its examiner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

from tensorproof.conformance.loader import Loader
from tensorproof.conformance.outcomes import Finding, Outcome, Result
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case, Format

if TYPE_CHECKING:
    from tensorproof.conformance.search import Depth

C = TypeVar("C", bound=Case)

# The module whose EXAMINER judges each family. It is imported only by a run that has such cases.
_MODULES = {
    "loader": "loader_examiner",
    "file": "models",
    "large": "large",
    "slice": "slices",
    "writer": "writers.examiner",
    "decode": "decoding.examiner",
    "device": "device.examiner",
    "packed": "packed.examiner",
    "codec": "codecs.examiner",
    "bench": "bench.examiner",
}


@dataclass
class Context:
    """What the examiners of a run share.

    `seconds` is the time limit for one call. `finding_of` gives the finding of another case, which it
    runs at most once. `tainted` says that some failure did not recur in a fresh worker.
    """

    worker: Worker
    seconds: float
    depth: Callable[[], "Depth"]
    finding_of: Callable[[str], Finding]
    tainted: bool = False
    loaders: dict[str, Loader] = field(default_factory=dict)

    def loader(self, container: Format) -> Loader:
        if container.hook not in self.loaders:
            self.loaders[container.hook] = Loader(self.worker, container, self.seconds)
        return self.loaders[container.hook]


class Examiner(ABC, Generic[C]):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def judge(self, case: C) -> Finding:
        """Try the case now. It is tried again in a fresh worker to confirm a failure."""

    def gate(self, case: C) -> Finding | None:
        """Why the case is not tried, if its twin gave no result."""
        if not case.twin or (twin := self.context.finding_of(case.twin)).loaded:
            return None
        outcome = Outcome.UNSUPPORTED if twin.outcome is Outcome.UNSUPPORTED else Outcome.BLOCKED
        return Finding(outcome, f"{case.twin} ends in {twin.outcome}")

    def expand(self, case: C) -> Sequence[Case]:
        """The cases that this one stands for with this subject, such as one for each of its codecs."""
        return [case]

    def applies(self, case: C) -> bool:
        """Whether a selected case is listed at all. This may call the subject."""
        return True

    def hopeless(self, case: C) -> Finding | None:
        """Why trying the case would only waste time."""
        return None

    def unchecked(self) -> Iterable[str]:
        """What the run so far could not check, beyond the cases that say so."""
        return ()

    def notes(self, results: Sequence[Result]) -> Iterable[str]:
        """Lines for the summary, from this family's results alone: under xdist no case ran here."""
        return ()


def examiner_for(family: str, context: Context) -> Examiner[Case]:
    examiner: Examiner[Case] = import_module(f"{__package__}.{_MODULES[family]}").EXAMINER(context)
    return examiner
