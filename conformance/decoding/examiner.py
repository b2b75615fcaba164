"""The examiner of decoders and encoders. One case goes by every route that the subject offers."""

from collections.abc import Iterator, Sequence

from tensorproof.conformance.decoding.decoders import Filling, Loading, Returning
from tensorproof.conformance.decoding.encoders import Encoding
from tensorproof.conformance.decoding.routes import Route, judge_by_all
from tensorproof.conformance.device.presence import execution_notes
from tensorproof.conformance.examiner import Context, Examiner
from tensorproof.conformance.outcomes import Finding, Outcome, Result
from tensorproof.generators.cases import GGUF
from tensorproof.generators.decode.samples import DTypeCase
from tensorproof.reference.dtypes import DTYPES

_ERROR = "relative_rms_error"
# A program gets files, so these would pass unchecked.
_ABOUT_MEMORY = ("/strided", "/unaligned", "/twice")


class DecodeExaminer(Examiner[DTypeCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hooks = context.worker.profile.hooks
        kinds = [kind for kind in (Returning, Filling, Encoding) if kind.hook in hooks]
        routes: list[Route] = [kind(context.worker, context.seconds) for kind in kinds]
        routes += [Loading(context.loader(GGUF), context.finding_of)] if Loading.hook in hooks else []
        self._routes = {route.hook: route for route in routes}

    def judge(self, case: DTypeCase) -> Finding:
        return judge_by_all(case, self._routes_of(case))

    def applies(self, case: DTypeCase) -> bool:
        """Not to a subject whose only way to decode is a loader that returns bytes."""
        if self.context.worker.profile.is_program and case.id.endswith(_ABOUT_MEMORY):
            return False
        first, *others = self._routes_of(case)
        return bool(others) or not isinstance(first, Loading) or first.excuse(case.dtype) is None

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        yield from execution_notes("decoding", results)
        unsupported = {it.id for it in results if it.outcome is Outcome.UNSUPPORTED}
        for kind in ("decode", "quantize"):
            if dtypes := [name for name, dtype in DTYPES.items() if f"{kind}.{dtype.slug}" in unsupported]:
                yield f"does not {kind}: {' '.join(dtypes)}"
        measured = [it for it in results if _ERROR in it.measurements]
        if errors := [f"{it.rule.partition('.')[2]}={it.measurements[_ERROR]:.1%}" for it in measured]:
            yield f"relative RMS error: {' '.join(errors)}"

    def _routes_of(self, case: DTypeCase) -> list[Route]:
        return [self._routes[hook] for hook in case.hooks if hook in self._routes]


EXAMINER = DecodeExaminer
