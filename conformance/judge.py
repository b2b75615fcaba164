"""Running each case once, and confirming failures in a fresh worker."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from tensorproof.conformance.containers import ContainerJudge
from tensorproof.conformance.decoding.decoders import Filling, Loading, Returning
from tensorproof.conformance.decoding.encoders import Encoding
from tensorproof.conformance.decoding.routes import Route, judge_by_all
from tensorproof.conformance.loader import Loader
from tensorproof.conformance.outcomes import Finding, Outcome
from tensorproof.conformance.user_files import UserFileCase
from tensorproof.conformance.worker.handle import Worker
from tensorproof.conformance.worker.protocol import SetupError
from tensorproof.generators.cases import FORMATS, Case, FileCase, LoaderCase, PropertyCase
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.decode.samples import DTypeCase

if TYPE_CHECKING:
    from tensorproof.conformance.search import Depth

_CONFIRMED_TIMEOUTS = 2
# A hook that loses the worker on its basic file would cost hours over the whole catalogue.
_PATIENCE = {Outcome.CRASH: 20, Outcome.MEMORY: 10, Outcome.TIMEOUT: 3}


class Judge:
    def __init__(
        self,
        worker: Worker,
        seconds: float,
        depth: Callable[[], "Depth"],
        is_news: Callable[[str, Outcome], bool],
    ) -> None:
        """`is_news` tells whether an outcome of a case would fail the run."""
        self.worker = worker
        hooks = worker.profile.hooks
        loaders = {it.hook: Loader(worker, it, seconds) for it in FORMATS.values() if it.hook in hooks}
        self.containers = {hook: ContainerJudge(it, self._finding_of) for hook, it in loaders.items()}
        routes: list[Route] = [
            kind(worker, seconds) for kind in (Returning, Filling, Encoding) if kind.hook in hooks
        ]
        routes += [Loading(loaders[Loading.hook], self._finding_of)] if Loading.hook in hooks else []
        self._routes = {route.hook: route for route in routes}
        self._depth = depth
        self._is_news = is_news
        self._findings: dict[str, Finding] = {}
        self._losses: Counter[str] = Counter()
        self._confirmations: Counter[tuple[str, Outcome] | Outcome] = Counter()
        self._tainted = False

    def judge(self, case: Case) -> tuple[Finding, bool | None]:
        """The finding, and whether it recurred in a fresh worker if it was tried there."""
        finding = self._finding(case)
        if not self._is_news(case.id, finding.outcome) or not self._needs_confirming(case, finding.outcome):
            return finding, None
        self.worker.discard()
        confirmed = self._try(case).outcome.matches(finding.outcome)
        self._tainted |= not confirmed
        return finding, confirmed

    def applies(self, case: Case) -> bool:
        """A decode case is not for a subject whose only way to decode is a loader that returns bytes."""
        routes = self._routes_of(case) if isinstance(case, DTypeCase) else []
        if isinstance(case, DTypeCase) and [route.hook for route in routes] == [Loading.hook]:
            return routes[0].excuse(case.dtype) is None
        return True

    def unchecked(self) -> list[str]:
        """What the run so far could not check, beyond the cases that say so."""
        notes = []
        for hook, judge in self.containers.items():
            if judge.loader.gave_tensors and not judge.loader.gave_metadata:
                notes.append(f"metadata, since {hook} returns no Checkpoint")
            if judge.loader.can_cap is False:
                notes.append(
                    f"memory that {hook} reserves but never touches, since it cannot run under a cap"
                )
        return notes

    def _finding_of(self, case_id: str) -> Finding:
        return self._finding(CATALOGUE[case_id])

    def _finding(self, case: Case) -> Finding:
        if case.id in self._findings:
            return self._findings[case.id]
        finding = self._hopeless(case) or self._try(case)
        self._losses[case.hooks[0]] += finding.outcome.is_loss
        # Other cases depend only on the loader cases, and saved inputs can be large.
        if isinstance(case, LoaderCase):
            self._findings[case.id] = finding
        return finding

    def _hopeless(self, case: Case) -> Finding | None:
        if not isinstance(case, LoaderCase) or case.id == case.format.basic:
            return None
        basic = self._finding_of(case.format.basic).outcome
        if basic.is_loss and self._losses[case.format.hook] > _PATIENCE[basic]:
            return Finding(Outcome.BLOCKED, f"not tried, since even {case.format.basic} ends in {basic}")
        return None

    def _try(self, case: Case) -> Finding:
        try:
            if isinstance(case, DTypeCase):
                return judge_by_all(case, self._routes_of(case))
            assert isinstance(case, LoaderCase)
            return self._try_loader(case, self.containers[case.format.hook])
        except SetupError as error:
            return Finding(Outcome.CRASH, f"a fresh worker did not start: {error}")

    def _try_loader(self, case: LoaderCase, judge: ContainerJudge) -> Finding:
        if self._tainted:
            # Otherwise an earlier case's damage would pass for this case's refusal.
            judge.loader.recover()
        # Hypothesis and rich are imported only by the runs that need them.
        if isinstance(case, PropertyCase):
            from tensorproof.conformance.properties import judge_property

            return judge_property(case, judge, self._finding_of, self._depth())
        if isinstance(case, UserFileCase):
            from tensorproof.conformance.models import judge_model

            return judge_model(case, judge)
        assert isinstance(case, FileCase)
        return judge.judge(case)

    def _routes_of(self, case: DTypeCase) -> list[Route]:
        return [self._routes[hook] for hook in case.hooks if hook in self._routes]

    def _needs_confirming(self, case: Case, outcome: Outcome) -> bool:
        """A fresh worker can cost seconds, so ordinary failures are sampled until one fails to recur."""
        kind = outcome if outcome.is_loss else (area_of(case.id), outcome)
        self._confirmations[kind] += 1
        if outcome is Outcome.TIMEOUT:
            return self._confirmations[kind] <= _CONFIRMED_TIMEOUTS or self._tainted
        return outcome.is_loss or self._confirmations[kind] == 1 or self._tainted
