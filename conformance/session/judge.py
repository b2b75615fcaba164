"""Running each case once, and confirming failures in a fresh worker."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from tensorproof.conformance import suites
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome, Result
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.suites import SUITES

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

_CONFIRMED_TIMEOUTS = 2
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
        # The catalogue, and what its cases were expanded to.
        self.cases = dict(CATALOGUE)
        self._may_confirm = may_confirm
        self._checkers: dict[str, Checker[Case]] = {}
        self._findings: dict[str, Finding] = {}
        self._confirmations: Counter[tuple[str, Outcome] | Outcome] = Counter()

    def checker(self, case: Case) -> Checker[Case]:
        if case.family not in self._checkers:
            self._checkers[case.family] = import_module(_CHECKERS[case.family]).CHECKER(self.context)
        return self._checkers[case.family]

    def expand(self, cases: Sequence[Case]) -> list[Case]:
        expanded = [it for case in cases for it in self.checker(case).expand(case)]
        self.cases |= {case.id: case for case in expanded}
        return expanded

    def judge(self, case: Case) -> tuple[Finding, bool | None]:
        """The finding, and whether it recurred in a fresh worker if it was tried there."""
        finding = self._finding(case)
        # Other cases may yet ask for the finding, but not for its input, which can be large.
        self._findings[case.id] = finding.without_input()
        if not self._may_confirm(case.id, finding) or not self._needs_confirming(case, finding.outcome):
            return finding, None
        self.context.worker.discard()
        confirmed = self._try(case).outcome.matches(finding.outcome)
        self.context.tainted |= not confirmed
        return finding, confirmed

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
