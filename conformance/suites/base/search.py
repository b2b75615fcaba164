"""Running a Hypothesis search against a subject, with a budget for shrinking."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar
from unittest.mock import patch

import hypothesis
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from tensorproof.conformance.core.results import Finding, Outcome

T = TypeVar("T")

_SHRINK_SECONDS = 15
_SHRINK_LOSSES = 8
# Searches in two threads would undo each other's changes to Hypothesis.
_ONE_SEARCH = threading.RLock()


@dataclass(frozen=True)
class Depth:
    """How many inputs a search tries, and from which seed."""

    examples: int
    seed: str


class _Found(Exception):
    pass


class _OutOfBudget(BaseException):
    """Hypothesis lets this through, where it would shrink an ordinary exception."""


@contextmanager
def _by_the_seed_alone() -> Iterator[None]:
    """Keep Hypothesis from drawing the constants that it finds in the source of imported modules.

    Otherwise an unrelated edit, in a conftest or here, changes the inputs of a seed. It has no setting for
    this, so a version without these private names is left as it is.
    """
    providers = sys.modules.get("hypothesis.internal.conjecture.providers")
    with _ONE_SEARCH, ExitStack() as stack:
        if providers and hasattr(providers, "_get_local_constants") and hasattr(providers, "Constants"):
            stack.enter_context(patch.object(providers, "_get_local_constants", providers.Constants))
            # The host's own searches have left their constants there, and must find them again.
            stack.enter_context(patch.object(providers, "CONSTANTS_CACHE", {}, create=True))
        yield


def search(strategy: SearchStrategy[T], judge: Callable[[T], Finding], depth: Depth) -> Finding:
    """The smallest failure found; otherwise a pass if anything was checked."""
    if hypothesis.currently_in_test_context():
        # Hypothesis refuses a search inside a host's own, unless it is in another thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(copy_context().run, search, strategy, judge, depth).result()
    failures: list[Finding] = []
    others: list[Finding] = []
    deadline = float("inf")

    @hypothesis.seed(depth.seed)
    @hypothesis.settings(
        max_examples=depth.examples,
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def trial(example: T) -> None:
        nonlocal deadline
        if time.monotonic() > deadline or sum(it.outcome.is_loss for it in failures) >= _SHRINK_LOSSES:
            raise _OutOfBudget
        finding = judge(example)
        # Shrinking keeps to the first kind of failure, so that the outcome does not depend on the budget.
        if not finding.outcome.fails() or (failures and not finding.outcome.matches(failures[0].outcome)):
            others.append(finding)
            return
        failures.append(finding)
        deadline = min(
            deadline, time.monotonic() + _SHRINK_SECONDS * (finding.outcome is not Outcome.TIMEOUT)
        )
        raise _Found

    with suppress(_Found, _OutOfBudget, Flaky), _by_the_seed_alone():
        trial()
    if failures:
        return min(reversed(failures), key=lambda it: len(it.input) if isinstance(it.input, bytes) else 0)
    passes = sum(not it.outcome.is_unchecked for it in others)
    return Finding(Outcome.PASS, f"{passes:,} generated inputs") if passes else others[0]
