"""A second worker, which tries the next dangerous files while the first one crawls to its limit of memory.

A reader that crawls on one claimed size mostly does so on others too. Of all that happens while two workers
run, only such a crawl past the whole limit counts, since they may disturb each other in any other way.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import ODD_FILE
from tensorproof.conformance.worker.crawls import CalledOff, Course, Lookout, watching
from tensorproof.generators.cases import Case, FileCase

# Starts another worker, gives what tries a case there, and ends that worker.
SecondWorker = Callable[[], AbstractContextManager[Callable[[Case], Finding]]]


def may_crawl(case: Case) -> bool:
    """Whether its files are held to the small limit of memory, which no reading of them should come near."""
    return isinstance(case, FileCase) and not case.verdict.is_valid


class Scout:
    def __init__(self, second_worker: SecondWorker, cases: Sequence[Case]) -> None:
        # The memory faults that it has found, by id.
        self.crawls: dict[str, Finding] = {}
        self._lookout = Lookout(ODD_FILE.memory, self._on_crawl)
        self._is_in_a_crawl = False
        self._is_recalled = False
        self._thread = threading.Thread(target=self._run, args=(second_worker, cases), daemon=True)
        self._thread.start()

    def recall(self) -> None:
        """It may finish a crawl that it is in, and stops anything else."""
        self._is_recalled = True
        self._lookout.is_called_off |= not self._is_in_a_crawl

    def wait(self) -> None:
        self._thread.join()

    def end(self) -> None:
        self._lookout.is_called_off = True
        self._thread.join()

    def _on_crawl(self) -> Course:
        self._is_in_a_crawl = True
        return Course.IN_COMPANY

    def _run(self, second_worker: SecondWorker, cases: Sequence[Case]) -> None:
        # The subject may be unable to run twice. The first worker meets any other trouble for itself.
        with (
            suppress(CalledOff, SetupError, OSError),
            np.errstate(all="ignore"),
            watching(self._lookout),
            second_worker() as attempt,
        ):
            for case in cases:
                if self._is_recalled:
                    return
                finding = attempt(case)
                if self._is_in_a_crawl and finding.outcome is Outcome.MEMORY:
                    self.crawls[case.id] = finding
                self._is_in_a_crawl = False
