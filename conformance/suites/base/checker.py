"""What judges one family of cases. A case's `family` names its checker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.suites.loaders.loader import Loader
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case, Format

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

C = TypeVar("C", bound=Case)

# The module whose CHECKER judges each family. It is imported only by a run that has such cases.
_MODULES = {
    "loader": "loaders.checker",
    "file": "user_model.checker",
    "large": "loaders.large",
    "slice": "loaders.slices",
    "writer": "writers.checker",
    "decode": "decode.checker",
    "device": "decode.device.checker",
    "packed": "packed.checker",
    "codec": "codecs.checker",
    "bench": "bench.checker",
}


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
    loaders: dict[str, Loader] = field(default_factory=dict)

    def hook(self, name: str) -> Hook:
        if name not in self.hooks:
            self.hooks[name] = Hook(name, self.worker, self.seconds)
        return self.hooks[name]

    def loader(self, container: Format) -> Loader:
        if container.hook not in self.loaders:
            self.loaders[container.hook] = Loader(self.hook(container.hook), container)
        return self.loaders[container.hook]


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


def checker_for(family: str, context: Context) -> Checker[Case]:
    checker: Checker[Case] = import_module(f"tensorproof.conformance.suites.{_MODULES[family]}").CHECKER(
        context
    )
    return checker
