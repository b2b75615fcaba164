"""Trying a law on inputs, and making the first that breaks it as small as it can be."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs.domain import Domain
from tensorproof.conformance.suites.codecs.hosted import LENGTH
from tensorproof.conformance.suites.codecs.probe import Probe
from tensorproof.conformance.suites.codecs.value_laws import number
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.codecs.edges import Edge
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import counted

_SHRINK_TRIES = 400
_SHRINK_SECONDS = 20
# Each costs a fresh worker.
_SHRINK_LOSSES = 3
_SHOWN = 8


@dataclass(frozen=True)
class Trial:
    """`usable` tells which lengths may be tried. `owns_length`: a wrong length is this law's to report."""

    probe: Probe
    domain: Domain
    law: Callable[[Values], Finding]
    usable: Callable[[int], bool]
    owns_length: bool = False

    def run(self, inputs: Iterable[Edge]) -> Finding:
        tried = []
        for edge in inputs:
            values = self.prepared(edge.values, clip=edge.group == "largest")
            tried.append((finding := self.attempt(values), values, edge.label))
            if finding.outcome.fails():
                break
        checked = [it for it in tried if not it[0].outcome.is_unchecked]
        finding = worst([it[0] for it in checked or tried])
        if finding.outcome is Outcome.PASS:
            return Finding(Outcome.PASS, counted(len(checked), "input"))
        _, values, label = next(it for it in tried if it[0] is finding)
        return self.shrunk(values, finding).adding(found=label) if checked else finding

    def prepared(self, values: Values, clip: bool = False) -> Values:
        try:
            values = self.probe.resized(values, self.usable)
        except Stop as stop:
            raise Stop(shown(stop.finding, self.probe.ordinary(values.size))) from None
        return self.domain.fit(values, clip)

    def attempt(self, values: Values) -> Finding:
        try:
            return self.law(values)
        except Stop as stop:
            is_anothers = stop.at == LENGTH and not self.owns_length
            return (broken_length(self.probe) if is_anothers else None) or stop.finding

    def shrunk(self, values: Values, finding: Finding) -> Finding:
        """The same kind of failure on fewer and simpler values."""
        tries = 0 if finding.outcome is Outcome.TIMEOUT else _SHRINK_TRIES
        deadline, candidates = time.monotonic() + _SHRINK_SECONDS, _simpler(values, self.probe.span)
        while tries > 0 and time.monotonic() < deadline and (candidate := next(candidates, None)) is not None:
            candidate = self.domain.fit(candidate)
            if _cost(candidate) >= _cost(values) or not self._may_try(candidate.size):
                continue
            found = self.attempt(candidate)
            tries -= _SHRINK_TRIES // _SHRINK_LOSSES + 1 if found.outcome.is_loss else 1
            if found.outcome.matches(finding.outcome):
                values, finding, candidates = candidate, found, _simpler(candidate, self.probe.span)
        return shown(finding, values)

    def _may_try(self, length: int) -> bool:
        try:
            return self.usable(length)
        except Stop:
            return False


def broken_length(probe: Probe) -> Finding | None:
    """Block a law that met a wrong length, if the laws about lengths report that."""
    return probe.gate("codec.length", "codec.length.odd", must_be_right=True)


def as_file(values: Values) -> bytes:
    return SafetensorsFile({"values": Tensor("F32", values.shape, values.astype("<f4").tobytes())}).build()


def shown(finding: Finding, values: Values) -> Finding:
    """The finding with its input, to be saved and in words."""
    places = np.flatnonzero(values)
    if values.size <= _SHOWN:
        text = f"[{', '.join(map(number, values))}]"
    elif places.size <= _SHOWN // 2:
        others = ", ".join(f"{number(values[it])} at {it:,}" for it in places)
        text = f"{values.size:,} zeros" + (f", but for {others}" if others else "")
    else:
        text = f"{values.size:,} from {number(values.min())} to {number(values.max())}"
    return replace(finding, input=as_file(values)).adding(values=text)


def _cost(values: Values) -> tuple[int, int, int]:
    return values.size, int(np.count_nonzero(values)), int(np.count_nonzero(~np.isin(values, (0, 1, -1))))


def _simpler(values: Values, block: int) -> Iterator[Values]:
    """Shorter runs first, then runs left out, then runs of zeros, then ones."""
    size, kept = values.size, np.flatnonzero(values)
    for length in sorted({1, 2, 3, block, block + 1, 2 * block}):
        if length < size:
            yield from (values[:length], values[size - length :])
    if kept.size:
        yield values[kept]
    for start, stop in _runs(size, block):
        if stop - start < size:
            yield np.delete(values, slice(start, stop))
    for start, stop in _runs(kept.size, 1):
        yield np.where(np.isin(np.arange(size), kept[start:stop]), np.float32(0), values)
    for place in kept[:_SHOWN]:
        yield np.where(np.arange(size) == place, np.sign(values), values)


def _runs(size: int, block: int) -> Iterator[tuple[int, int]]:
    """Halves, quarters and eighths, in whole blocks where they are long enough."""
    for parts in (2, 4, 8):
        width = -(-size // parts)
        width = max(width - width % block if width > block else width, 1)
        yield from ((start, min(start + width, size)) for start in range(0, size, width))
