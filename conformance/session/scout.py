"""A second worker, which tries later cases while the first one crawls to its limit of memory.

Two workers may disturb each other, so only what that cannot explain counts: a right result for valid input,
and a crawl past the whole limit. Every other case is tried again in its turn.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import ODD_FILE
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.worker.crawls import CalledOff, Course, Lookout, watching
from tensorproof.generators.cases import Case, FileCase
from tensorproof.generators.hazards import hazard_of
from tensorproof.generators.suites import MARKERS

# Starts another worker, gives what its checkers share, and ends that worker.
SecondWorker = Callable[[], AbstractContextManager[Context]]


def may_crawl(case: Case) -> bool:
    """Whether its files are held to the small limit of memory, which no reading of them should come near."""
    return isinstance(case, FileCase) and not case.verdict.is_valid


def worth_scouting(present: Case, waiting: Sequence[Case]) -> list[Case]:
    """First the plain cases of other hooks, which the present hook's broken files do not bear on.

    Then its other dangerous files, since a reader that crawls on one claimed size mostly does on others.
    """
    plain = [case for case in waiting if case.hooks != present.hooks and _is_plain(case)]
    alike = [case for case in waiting if case.hooks == present.hooks and may_crawl(case) and hazard_of(case)]
    return [*plain, *alike]


def _is_plain(case: Case) -> bool:
    """It is valid and harmless, has its id in any run, and measures nothing."""
    if case.is_for_each_name or MARKERS[case.marker].is_on_request:
        return False
    return case.verdict.is_valid and not hazard_of(case)


class Scout:
    def __init__(self, second_worker: SecondWorker, cases: Sequence[Case]) -> None:
        # The ids of the cases that it has finished.
        self.tried: set[str] = set()
        # The findings that count, by id.
        self.findings: dict[str, Finding] = {}
        # What its cases could not check.
        self.unchecked: list[str] = []
        self._lookout = Lookout(ODD_FILE.memory, self._on_crawl)
        self._is_in_a_crawl = False
        self._is_recalled = False
        self._thread = threading.Thread(target=self._run, args=(second_worker, cases), daemon=True)
        self._thread.start()

    def recall(self) -> None:
        """Wait for it. It may finish a crawl that it is in, and stops anything else."""
        self._is_recalled = True
        self._lookout.is_called_off |= not self._is_in_a_crawl
        self._thread.join()

    def end(self) -> None:
        self._lookout.is_called_off = True
        self._thread.join()

    def _on_crawl(self) -> Course:
        self._is_in_a_crawl = True
        return Course.IN_COMPANY

    def _counts(self, case: Case, finding: Finding) -> bool:
        if not case.verdict.is_valid:
            return self._is_in_a_crawl and finding.outcome is Outcome.MEMORY
        # The other worker may be why one of several hooks refused.
        return finding.outcome is Outcome.PASS and not any(part.raised for part in finding.parts)

    def _run(self, second_worker: SecondWorker, cases: Sequence[Case]) -> None:
        # The subject may be unable to run twice. The first worker meets any other trouble for itself.
        with (
            suppress(CalledOff, SetupError, OSError),
            np.errstate(all="ignore"),
            watching(self._lookout),
            second_worker() as context,
        ):
            for case in cases:
                if self._is_recalled:
                    return
                finding = context.finding_of(case.id)
                self.tried.add(case.id)
                if self._counts(case, finding):
                    self.findings[case.id], self.unchecked = finding, context.unchecked()
                self._is_in_a_crawl = False
