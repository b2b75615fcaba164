"""The checker of loaders on generated files, and on searches through them."""

from collections.abc import Iterator, Sequence

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import blocked_by
from tensorproof.conformance.suites.loaders.containers import ContainerJudge
from tensorproof.conformance.suites.loaders.loader import loader_of
from tensorproof.generators.cases import GGUF, SAFETENSORS, FileCase, LoaderCase, PropertyCase
from tensorproof.reference.dtypes.table import DTYPES


class LoaderChecker(Checker[LoaderCase]):
    def judge(self, case: LoaderCase) -> Finding:
        judge = ContainerJudge(loader_of(self.context, case.format), self.context.finding_of)
        return judge.hook.attempt(case, lambda: self._beside_the_basic_file(case, judge))

    def notes(self, judged: Sequence[tuple[LoaderCase, Finding]]) -> Iterator[str]:
        unsupported = {case.id for case, finding in judged if finding.outcome is Outcome.UNSUPPORTED}
        for container in (SAFETENSORS, GGUF):
            if dtypes := [name for name in DTYPES if container.dtype_basic(name) in unsupported]:
                yield f"unsupported by {container.hook}: {' '.join(dtypes)}"

    def _beside_the_basic_file(self, case: LoaderCase, judge: ContainerJudge) -> Finding:
        """A file is cheap to try, and accepting a broken one is a fault whatever became of the basic file."""
        if case.id == case.format.basic:
            return self._try(case, judge)
        basic = self.context.finding_of(case.format.basic)
        if basic.outcome.is_loss:
            # A fresh worker for each file would cost hours.
            return blocked_by(case.format.basic, basic)
        return judge.hook.discount(self._try(case, judge), case.format.basic, basic)

    def _try(self, case: LoaderCase, judge: ContainerJudge) -> Finding:
        if self.context.tainted:
            # Otherwise an earlier case's damage would pass for this case's refusal.
            judge.loader.recover()
        # Hypothesis is imported only by the runs that need it.
        if isinstance(case, PropertyCase):
            from tensorproof.conformance.suites.loaders.properties import judge_property

            return judge_property(case, judge, self.context.finding_of, self.context.depth())
        assert isinstance(case, FileCase)
        return judge.judge(case)


CHECKER = LoaderChecker
