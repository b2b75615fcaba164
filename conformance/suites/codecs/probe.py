"""The suite's handle on one codec: calls into the worker, and what they have shown of its limits."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from math import lcm
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import round_trips
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.base.stops import Stop, answer_in
from tensorproof.conformance.suites.codecs import hosted, tasks
from tensorproof.conformance.suites.codecs.claims import Claims
from tensorproof.conformance.suites.codecs.domain import Domain, recognise_cast
from tensorproof.conformance.suites.codecs.hosted import LENGTH, Hosted
from tensorproof.generators.codecs.edges import ordinary, span_of
from tensorproof.reference.codecs.states import Values

# Optimizers leave smaller tensors in float32, so every codec should take this many values.
USUAL_LENGTH = 4096
_MOST_LISTED = 2**12
_LONGEST = 2**22


class Probe:
    """Every method raises `Stop` if the codec raises, breaks the contract or takes the worker down."""

    def __init__(self, context: Context, claims: Claims) -> None:
        self.claims = claims
        self.span = span_of(claims.block)
        self.hook = context.hook("CODECS")
        self._context = context
        self._refusals: dict[int, Stop | None] = {}
        self._declared: dict[int, bool] = {}

    def finding_of(self, rule: str) -> Finding:
        return self._context.finding_of(f"{rule}/{self.claims.name}")

    def gate(self, *rules: str, must_be_right: bool = False) -> Finding | None:
        """Why a law that builds on these rules shows nothing for this codec, if so."""
        for rule in rules:
            finding = self.finding_of(rule)
            if must_be_right and not finding.outcome.fails():
                continue
            if gate := self.hook.gate(f"{rule}/{self.claims.name}", finding, must_be_right):
                return gate
        return None

    def judge_stop(self, stop: Stop, need: Need) -> Finding:
        """The finding of a stop, with any refusal judged under this need."""
        if not stop.refusal:
            return stop.finding
        return replace(stop.finding, outcome=self.hook.judge_refusal(stop.refusal, need).outcome)

    def call(self, task: Callable[..., Any], *arguments: Any, partner: str = "", patience: int = 1) -> Any:
        """Run `task(codec, *arguments)`, with the partner's codec second. `patience` allows many calls."""
        names = (self.claims.name, partner) if partner else (self.claims.name,)
        # Any call may be the first for its length, and start a compiler.
        budget = self.hook.work.timeouts * self.hook.seconds * patience
        work = round_trips(budget, are_many=patience > 1)
        reply = self.hook.call(work, hosted.run, self.hook.declares, names, budget, task, *arguments)
        if isinstance(reply, Stop) and reply.refusal:
            raise Stop(self.judge_stop(reply, Need.MANDATORY), reply.at, reply.refusal)
        return answer_in(reply)

    def trip(self, values: Values) -> Values:
        decoded: Values = self.call(Hosted.trip, values)
        return decoded

    def ordinary(self, length: int, label: str = "") -> Values:
        """Values that any codec should take. The last is the largest, so that no codec drops it."""
        values = ordinary(length, label)
        values[-1:] = 1
        return Domain.of(self.claims).fit(values)

    @cached_property
    def domain(self) -> Domain:
        values = self.ordinary(self.length_near(USUAL_LENGTH))
        try:
            return Domain.of(self.claims, recognise_cast(values, self.trip(values)))
        except Stop as stop:
            if stop.at != LENGTH:
                raise
            return Domain.of(self.claims)

    @cached_property
    def tables(self) -> frozenset[bytes]:
        """The digests of the arrays that states of other lengths and values have in common."""
        first, second = (
            self.call(tasks.measure, self.ordinary(self.length_near(length), str(length)) * np.float32(scale))
            for length, scale in ((USUAL_LENGTH, 1), (3 * USUAL_LENGTH, 0.37))
        )
        return frozenset(dict(first.arrays).keys() & dict(second.arrays).keys())

    def declares(self, length: int) -> bool:
        if self.claims.declares_lengths and length not in self._declared:
            self._declared[length] = bool(self.call(tasks.declared_lengths, [length]))
        return self._declared.get(length, True)

    def accepts(self, length: int) -> bool:
        """What `lengths` says, or else whether encode takes ordinary values of this length."""
        if self.claims.declares_lengths and length:
            return self.declares(length)
        if length not in self._refusals and self.declares(length):
            try:
                self._refusals[length] = self.call(tasks.encodes, self.ordinary(length))
            except Stop as stop:
                if stop.at != "encode":
                    raise
                self._refusals[length] = stop
        return self.declares(length) and self._refusals[length] is None

    def handles(self, length: int) -> bool:
        """Whether it is accepted, and not of a kind for which a fault has been reported."""
        rule = "codec.length.odd" if length % self.span else "" if length else "codec.length.empty"
        return not (rule and self.finding_of(rule).outcome.fails()) and self.accepts(length)

    def length_near(self, length: int, usable: Callable[[int], bool] | None = None) -> int:
        """The next usable length, or failing that a shorter one."""
        usable = usable or (lambda it: it % self.span == 0 and self.accepts(it))
        for test in (usable, self.accepts):
            if (found := next(filter(test, self._candidates(length)), None)) is not None:
                return found
        refusal = next((it for it in self._refusals.values() if it), None)
        raise refusal or Stop(Finding(Outcome.ADAPTER_ERROR, f"lengths allows none near {length:,}"))

    def resized(self, values: Values, usable: Callable[[int], bool]) -> Values:
        """Filled with zeros, or cut, to a usable length."""
        length = values.size if usable(values.size) else self.length_near(max(values.size, 1), usable)
        return np.append(values[:length], np.zeros(max(length - values.size, 0), np.float32))

    def _candidates(self, length: int) -> Iterator[int]:
        units = (1, 2, 8, self.span, lcm(self.span, 256), lcm(self.span, USUAL_LENGTH))
        lengths = {length + -length % unit for unit in units} | {2**power for power in range(19)}
        lengths |= {self.span * 2**power for power in range(6)}
        if self.claims.declares_lengths:
            lengths |= {*self.call(tasks.listed_lengths, _MOST_LISTED), *range(length, length + 1024)}
            found = set(self.call(tasks.declared_lengths, sorted(lengths)))
            self._declared |= {it: it in found for it in lengths}
        lengths = {it for it in lengths if 0 < it <= max(_LONGEST, 2 * length)}
        yield from sorted(it for it in lengths if it >= length)
        yield from sorted((it for it in lengths if it < length), reverse=True)
