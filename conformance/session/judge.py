"""Running each case once, and confirming failures in a fresh worker."""

import re
import threading
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

from tensorproof.conformance import suites
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome, Result
from tensorproof.conformance.core.work import ODD_FILE
from tensorproof.conformance.session.scout import Scout, SecondWorker, may_crawl, worth_scouting
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.worker.crawls import Course, Lookout, watching
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.suites import SUITES

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

_CONFIRMED_TIMEOUTS = 2
# The worker should have its request before another thread competes for the interpreter.
_HEAD_START_SECONDS = 0.01
# The module of each family's checker. It is imported only by a run that has such cases.
_CHECKERS = {
    family: f"{suites.__name__}.{name}.{module}"
    for name, suite in SUITES.items()
    for family, module in suite.checkers.items()
}


class Judge:
    def __init__(
        self,
        worker: Worker,
        seconds: float,
        depth: Callable[[], "Depth"],
        may_confirm: Callable[[str, Finding], bool],
    ) -> None:
        """`may_confirm` tells whether a finding of a case is worth a fresh worker, as a new failure is."""
        self.context = Context(worker, seconds, depth, lambda case_id: self._finding(self.cases[case_id]))
        self._expanded: dict[str, Case] = {}
        # The catalogue, and what its cases were expanded to.
        self.cases: Mapping[str, Case] = ChainMap(self._expanded, CATALOGUE)  # type: ignore[arg-type]
        self._may_confirm = may_confirm
        self._checkers: dict[str, Checker[Case]] = {}
        self._findings: dict[str, Finding] = {}
        self._confirmations: Counter[tuple[str, Outcome] | Outcome] = Counter()
        self._second_worker: SecondWorker | None = None
        self._planned: Sequence[Case] = ()
        self._scout: Scout | None = None
        self._unchecked_by_scouts: list[str] = []
        # The cases in which memory was seen to creep towards the limit.
        self._crawled: set[str] = set()

    def checker(self, case: Case) -> Checker[Case]:
        if case.family not in self._checkers:
            self._checkers[case.family] = import_module(_CHECKERS[case.family]).CHECKER(self.context)
        return self._checkers[case.family]

    def expand(self, cases: Sequence[Case]) -> list[Case]:
        """Raises `SetupError` if the subject is unfit for one of the checkers that the cases need."""
        expanded = [each for case in cases for each in self.checker(case).expand(case)]
        self._expanded |= {case.id: case for case in expanded}
        return expanded

    def basics(self, hook: str) -> Iterator[Case]:
        """The hook's basic cases. Only their suite is imported."""
        record = HOOKS[hook]
        named = [case for case in self._expanded.values() if case.is_for_each_name]
        listed = [case for pattern in record.basic for case in _fitting(pattern)]
        return (case for case in [*listed, *named] if hook in case.hooks and record.is_basic(case))

    def judge(self, case: Case) -> tuple[Finding, bool | None]:
        """The finding, and whether it recurred in a fresh worker if it was tried there."""
        try:
            finding = self._finding_with_lookout(case) if may_crawl(case) else self._finding(case)
            # Other cases may yet ask for the finding, but not for its input, which can be large.
            self._findings[case.id] = finding.without_input()
            confirmed = self._confirm(case, finding)
            self._hear_scout()
        finally:
            self._end_scout()
        return finding, confirmed

    def allow_scouts(self, second_worker: SecondWorker, cases: Sequence[Case]) -> None:
        """These cases will be judged here, in this order, and the subject may run twice meanwhile."""
        self._second_worker, self._planned = second_worker, cases

    def unchecked(self) -> list[str]:
        return list(dict.fromkeys([*self.context.unchecked(), *self._unchecked_by_scouts]))

    def again(self, case_id: str) -> None:
        """Try a case once more, for a debugger to watch."""
        self._try(self.cases[case_id])

    def notes(self, results: Sequence[Result]) -> list[str]:
        return [note for checker, judged in self._by_family(results) for note in checker.notes(judged)]

    def problems(self, results: Sequence[Result]) -> list[str]:
        return [line for checker, judged in self._by_family(results) for line in checker.problems(judged)]

    def _by_family(
        self, results: Sequence[Result]
    ) -> Iterator[tuple[Checker[Case], list[tuple[Case, Finding]]]]:
        judged = [(self.cases[result.id], result.finding) for result in results]
        for family, checker in self._checkers.items():
            yield checker, [(case, finding) for case, finding in judged if case.family == family]

    def _finding(self, case: Case) -> Finding:
        if case.id not in self._findings:
            self._findings[case.id] = self._try(case)
        return self._findings[case.id]

    def _finding_with_lookout(self, case: Case) -> Finding:
        with watching(Lookout(ODD_FILE.memory, lambda: self._on_crawl(case))):
            finding = self._finding(case)
        if not self._scout or finding.outcome is Outcome.MEMORY:
            return finding
        # It was only hungry, or the scout disturbed it, or it used the time that it was given for that.
        self._end_scout()
        self._second_worker = None
        return self._try(case)

    def _on_crawl(self, case: Case) -> Course:
        self._crawled.add(case.id)
        # A subject in which one case taints the next must meet them in their order.
        if self._second_worker and not self._scout and not self.context.tainted:
            waiting = [
                other for other in self._planned if other is not case and other.id not in self._findings
            ]
            if cases := worth_scouting(case, waiting):
                self._scout = Scout(self._second_worker, cases)
        return Course.IN_COMPANY if self._scout else Course.ALONE

    def _hear_scout(self) -> None:
        """No other case runs here until it is back."""
        if not (scout := self._scout):
            return
        scout.recall()
        self._findings |= scout.findings
        self._planned = [case for case in self._planned if case.id not in scout.tried]
        self._crawled.update(
            case_id for case_id, finding in scout.findings.items() if finding.outcome is Outcome.MEMORY
        )
        self._unchecked_by_scouts += scout.unchecked

    def _end_scout(self) -> None:
        scout, self._scout = self._scout, None
        if scout:
            scout.end()

    def _confirm(self, case: Case, finding: Finding) -> bool | None:
        if not self._may_confirm(case.id, finding) or not self._needs_confirming(case, finding.outcome):
            return None
        self.context.worker.discard()
        # The fault is proven. If a fresh worker sets out on a crawl too, it is this case's own.
        has_crawled = case.id in self._crawled and finding.outcome is Outcome.MEMORY
        with watching(Lookout(ODD_FILE.memory, lambda: Course.ENDED)) if has_crawled else nullcontext():
            confirmed = self._try(case).outcome.matches(finding.outcome)
        self.context.tainted |= not confirmed
        return confirmed

    def _try(self, case: Case) -> Finding:
        checker = self.checker(case)
        try:
            return checker.judge(case)
        except SetupError as error:
            return Finding(Outcome.CRASH, f"a fresh worker did not start: {error}", hook=case.hooks[0])

    def _needs_confirming(self, case: Case, outcome: Outcome) -> bool:
        """A fresh worker can cost seconds, so ordinary failures are sampled until one fails to recur."""
        kind = outcome if outcome.is_loss else (area_of(case.id), outcome)
        self._confirmations[kind] += 1
        if outcome is Outcome.TIMEOUT:
            return self._confirmations[kind] <= _CONFIRMED_TIMEOUTS or self.context.tainted
        return outcome.is_loss or self._confirmations[kind] == 1 or self.context.tainted


@contextmanager
def preparing_for(case_ids: Sequence[str]) -> Iterator[None]:
    """Import what these cases will need, or else the catalogue, while this thread waits for the subject."""

    def prepare() -> None:
        for case in filter(None, map(CATALOGUE.get, case_ids)):
            import_module(_CHECKERS[case.family])
        if not case_ids:
            CATALOGUE.values()

    beside = threading.Timer(_HEAD_START_SECONDS, prepare)
    beside.start()
    try:
        yield
    finally:
        beside.cancel()
        beside.join()


def _fitting(pattern: str) -> list[Case]:
    """The cases that may fit an id in which a word in capitals stands for any."""
    start = re.split("[A-Z]", pattern)[0]
    return [CATALOGUE[pattern]] if start == pattern else CATALOGUE.beginning_with(start)
