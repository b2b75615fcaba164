"""Trying the subject's `dequantize_packed` on one layer."""

from dataclasses import replace
from math import lcm, prod

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.suites.packed.compare import Compared, compare
from tensorproof.conformance.suites.packed.tasks import call_packed
from tensorproof.generators.packed import PackedLayer
from tensorproof.reference.chunking import cut
from tensorproof.reference.packed import Layer, read_layer

HOOK = "dequantize_packed"
# Kernels that take any layer at all take sides that are multiples of this.
_TILE = 32
# What an interpreter decodes.
_WEIGHTS_PER_SECOND = 2**18


def cuttable_axes(layer: Layer) -> list[int]:
    return [axis for axis in range(len(layer.shape)) if axis not in layer.uncut_axes]


class LayerJudge:
    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def attempt(
        self, given: PackedLayer, origin: tuple[int, ...] = (), twice: bool = False
    ) -> Compared | Refusal:
        layer, declares = read_layer(given.tensors, given.config), self.hook.declares
        work = replace(self.hook.work, seconds=prod(layer.shape) // _WEIGHTS_PER_SECOND)
        reply = self.hook.call(work, call_packed, given.tensors, given.config, declares, twice)
        if isinstance(reply, Refusal):
            return reply
        if isinstance(reply, Fault):
            return Compared(reply.finding)
        if reply.trespass:
            return Compared(Finding(Outcome.WRONG_VALUE, reply.trespass, symptom="trespass"))
        compared = compare(layer, reply.tensor, declares, origin)
        execution = self.hook.presence.execution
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
