"""Trying the subject's `dequantize_packed` on one layer."""

from dataclasses import replace
from math import lcm, prod

from tensorproof.conformance.device.presence import presence
from tensorproof.conformance.loader import FIRST_CALL_MEMORY
from tensorproof.conformance.outcomes import Finding, Outcome
from tensorproof.conformance.packed.compare import Compared, compare
from tensorproof.conformance.packed.task import call_packed
from tensorproof.conformance.worker.handle import Worker
from tensorproof.conformance.worker.protocol import Fault, Limits, Refusal, SetupError
from tensorproof.generators.packed import PackedLayer
from tensorproof.reference.chunking import cut
from tensorproof.reference.packed import Layer, read_layer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.schemes import schemes_named

HOOK = "dequantize_packed"
# An interpreted decoder manages this many weights a second.
_SLOWEST_RATE = 2**18
# Kernels that take any layer at all take sides that are multiples of this.
_TILE = 32


def cuttable_axes(layer: Layer) -> range:
    """Some inputs of a reordered layer have more groups than they fill, as no stored layer has."""
    return range(len(layer.shape) - (isinstance(layer, GridLayer) and layer.shuffled))


class Hook:
    def __init__(self, worker: Worker, seconds: float) -> None:
        self._worker, self._seconds = worker, seconds
        self._has_answered = False
        self.declares = worker.profile.hooks[HOOK]
        try:
            self.declared = schemes_named(self.declares.schemes or ())
        except (TypeError, ValueError) as error:
            raise SetupError(f"Declares: {error}") from None

    def excuse(self, scheme: str) -> Finding | None:
        """Why the hook is not called at all."""
        if self.declares.schemes is not None and scheme not in self.declared:
            return Finding(Outcome.UNSUPPORTED, f"{scheme} is not declared for {HOOK}")
        return presence(self._worker, self.declares).skip

    def attempt(
        self, given: PackedLayer, origin: tuple[int, ...] = (), twice: bool = False
    ) -> Compared | Refusal:
        layer = read_layer(given.tensors, given.config)
        # Any call may start a compiler, and a hook that has answered before has earned the wait for one.
        seconds = (8 if self._has_answered else 2) * self._seconds + prod(layer.shape) // _SLOWEST_RATE
        limits = Limits(seconds, FIRST_CALL_MEMORY)
        reply = self._worker.call(limits, call_packed, given.tensors, given.config, self.declares, twice)
        if isinstance(reply, Refusal):
            return reply
        if isinstance(reply, Fault):
            self._has_answered &= reply.outcome is not Outcome.TIMEOUT
            return Compared(reply.finding)
        self._has_answered = True
        if reply.trespass:
            return Compared(Finding(Outcome.WRONG_VALUE, reply.trespass))
        compared = compare(layer, reply.tensor, self.declares, origin)
        execution = presence(self._worker, self.declares).execution
        return replace(compared, finding=replace(compared.finding, execution=execution))

    def with_input(self, given: PackedLayer, compared: Compared) -> Finding:
        """Attach the input, or just the tile around the first wrong element if that fails alone."""
        finding, whole = compared.finding, read_layer(given.tensors, given.config)
        if compared.first is not None and finding.outcome.fails():
            tile = whole
            for axis in cuttable_axes(whole):
                step = lcm(tile.grain(axis)[0], _TILE if axis >= len(whole.shape) - 2 else 1)
                start = compared.first[axis] // step * step
                tile = cut(tile, axis, start, min(start + step, whole.shape[axis]))
            alone = None if tile is whole else self.attempt(PackedLayer.of(tile))
            if isinstance(alone, Compared) and alone.first is not None and alone.finding.outcome.fails():
                given = PackedLayer.of(tile)
                finding = finding.adding(saved=f"a tile of {list(tile.shape)}, which is also wrong alone")
        return replace(finding, input=given.as_file())
