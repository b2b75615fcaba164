"""The examiner of loaders on generated files, and on searches through them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tensorproof.conformance.containers import ContainerJudge
from tensorproof.conformance.examiner import Context, Examiner
from tensorproof.conformance.outcomes import Finding, Outcome, Result
from tensorproof.generators.cases import GGUF, SAFETENSORS, FileCase, LoaderCase, PropertyCase
from tensorproof.generators.catalogue import basic_case_id
from tensorproof.reference.dtypes import DTYPES

# A hook that loses the worker on its basic file would cost hours over the whole catalogue.
_PATIENCE = {Outcome.CRASH: 20, Outcome.MEMORY: 10, Outcome.TIMEOUT: 3}


class LoaderExaminer(Examiner[LoaderCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._losses: defaultdict[str, set[str]] = defaultdict(set)

    def judge(self, case: LoaderCase) -> Finding:
        finding = self._try(case, ContainerJudge(self.context.loader(case.format), self.context.finding_of))
        if finding.outcome.is_loss:
            self._losses[case.format.hook].add(case.id)
        return finding

    def hopeless(self, case: LoaderCase) -> Finding | None:
        if case.id == case.format.basic:
            return None
        basic = self.context.finding_of(case.format.basic).outcome
        if basic.is_loss and len(self._losses[case.format.hook]) > _PATIENCE[basic]:
            return Finding(Outcome.BLOCKED, f"not tried, since even {case.format.basic} ends in {basic}")
        return None

    def unchecked(self) -> list[str]:
        return [note for loader in self.context.loaders.values() for note in loader.unchecked()]

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        unsupported = {it.id for it in results if it.outcome is Outcome.UNSUPPORTED}
        for container in (SAFETENSORS, GGUF):
            if dtypes := [name for name in DTYPES if basic_case_id(container, name) in unsupported]:
                yield f"unsupported by {container.hook}: {' '.join(dtypes)}"

    def _try(self, case: LoaderCase, judge: ContainerJudge) -> Finding:
        if self.context.tainted:
            # Otherwise an earlier case's damage would pass for this case's refusal.
            judge.loader.recover()
        # Hypothesis is imported only by the runs that need it.
        if isinstance(case, PropertyCase):
            from tensorproof.conformance.properties import judge_property

            return judge_property(case, judge, self.context.finding_of, self.context.depth())
        assert isinstance(case, FileCase)
        return judge.judge(case)


EXAMINER = LoaderExaminer
