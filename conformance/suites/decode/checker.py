"""The checker of decoders and encoders. One case goes by every route that the subject offers."""

from collections.abc import Iterator, Sequence

from tensorproof.conformance.compare.quantized.verdict import quality_notes
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import UNDECLARED
from tensorproof.conformance.suites.base.presence import execution_notes
from tensorproof.conformance.suites.decode.decoders import Filling, Loading, Returning
from tensorproof.conformance.suites.decode.encoders import Encoding
from tensorproof.conformance.suites.decode.routes import Route, judge_by_all
from tensorproof.generators.decode.samples import DecodeCase, DTypeCase
from tensorproof.reference.text import abridged

_SHOWN_DTYPES = 5


class DecodeChecker(Checker[DTypeCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hooks = context.worker.profile.hooks
        routes: list[Route] = [
            kind(context) for kind in (Returning, Filling, Encoding, Loading) if kind.hook_name in hooks
        ]
        self._routes = {route.hook_name: route for route in routes}

    def judge(self, case: DTypeCase) -> Finding:
        return judge_by_all(case, self._routes_of(case))

    def applies(self, case: DTypeCase) -> bool:
        """Not to a subject whose only way to decode is a loader that returns bytes."""
        if self.context.worker.profile.is_program and case.needs_shared_memory:
            return False
        first, *others = self._routes_of(case)
        return bool(others) or not isinstance(first, Loading) or first.excuse(case.dtype) is None

    def notes(self, judged: Sequence[tuple[DTypeCase, Finding]]) -> Iterator[str]:
        yield from execution_notes("decoding", [finding for _, finding in judged])
        lists: dict[tuple[str, bool], list[str]] = {}
        for case, finding in judged:
            if case.twin is None and finding.outcome is Outcome.UNSUPPORTED:
                verb = "decode" if isinstance(case, DecodeCase) else "quantize"
                is_untried = any(part.symptom == UNDECLARED for part in finding.parts)
                label = f"not declared, so not tried to {verb}" if is_untried else f"does not {verb}"
                lists.setdefault((label, is_untried), []).append(case.dtype.name)
        for (label, is_untried), dtypes in lists.items():
            # The summary goes on to what is declared, which says the same in fewer words.
            yield f"{label}: {' '.join(abridged(dtypes, _SHOWN_DTYPES) if is_untried else dtypes)}"
        yield from quality_notes((case.dtype.slug, finding) for case, finding in judged if case.twin is None)

    def _routes_of(self, case: DTypeCase) -> list[Route]:
        return [self._routes[hook] for hook in case.hooks if hook in self._routes]


CHECKER = DecodeChecker
