"""What judges one family of cases. A case's `family` names its checker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, cast

from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

C = TypeVar("C", bound=Case)


class Companion(Protocol):
    """What a suite has learned of a hook, and other suites may build on."""

    def unchecked(self) -> Iterable[str]: ...


K = TypeVar("K", bound=Companion)


@dataclass
class Context:
    """What the checkers of a run share.

    `seconds` is the time limit for one call. `finding_of` gives the finding of another case, which it
    runs at most once. `tainted` says that some failure did not recur in a fresh worker.
    """

    worker: Worker
    seconds: float
    depth: Callable[[], "Depth"]
    finding_of: Callable[[str], Finding]
    tainted: bool = False
    hooks: dict[str, Hook] = field(default_factory=dict)
    companions: dict[str, Companion] = field(default_factory=dict)

    def hook(self, name: str) -> Hook:
        if name not in self.hooks:
            self.hooks[name] = Hook(name, self.worker, self.seconds)
        return self.hooks[name]

    def companion(self, name: str, make: Callable[[Hook], K]) -> K:
        """The run's one companion of this hook."""
        if name not in self.companions:
            self.companions[name] = make(self.hook(name))
        return cast(K, self.companions[name])

    def unchecked(self) -> list[str]:
        """What could not be checked so far, as lines for the summary."""
        sources: list[Companion] = [*self.hooks.values(), *self.companions.values()]
        return [note for source in sources for note in source.unchecked()]


class Checker(ABC, Generic[C]):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def judge(self, case: C) -> Finding:
        """Try the case now. It is tried again in a fresh worker to confirm a failure."""

    def expand(self, case: C) -> Sequence[Case]:
        """The cases that this one stands for with this subject, such as one for each of its codecs."""
        return [case]

    def applies(self, case: C) -> bool:
        """Whether a selected case is listed at all. This may call the subject."""
        return True

    def notes(self, judged: Sequence[tuple[C, Finding]]) -> Iterable[str]:
        """Lines for the summary, from this family's findings alone: under xdist no case ran here."""
        return ()

    def problems(self, judged: Sequence[tuple[C, Finding]]) -> Iterable[str]:
        """What fails the run although no case does, from the same findings."""
        return ()
