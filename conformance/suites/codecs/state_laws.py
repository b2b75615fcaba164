"""The laws that take several calls of the codec on one input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import tasks, value_laws
from tensorproof.conformance.suites.codecs.hosted import unsupported
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.tasks import Footprint, Interleaved, Reloaded, differing
from tensorproof.conformance.suites.codecs.value_laws import breach
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.dtypes.blocks.terms import Array

# What a codec may count beside its arrays: a header, padding, and a table that no state holds.
_HEADER_BYTES = 16
_PADDING_BYTES = 64
_TABLE_BYTES = 4096
_NOT_REPEATABLE = Cause(
    "not-repeatable", "something is kept between calls, or the codec is random and needs stochastic=True"
)
_FIXED_EXCESS = Cause("fixed-bytes-counted", "a header or table that no state holds")
_TENSOR_SCALE = Cause(
    "tensor-scale-undeclared",
    "blocks depend on the size of the others, but not on their places or their other values,"
    " as under a tensor-wide scale; Codec(tensor_scale=True) declares one",
)
# A float32 mean of the blocks' scales depends on their order in its last bits.
_REORDERED = 2.0**-18
# To see a tensor-wide scale, one value dwarfs so many blocks, by a factor that is far from a power of two.
_SIZED_BLOCKS = 8
_DWARFED = 3e5
_ROUNDED_DOWN = Cause("size-rounded-down", "a part-filled byte or word is not counted")


def repeatable(probe: Probe, values: Values) -> Finding:
    first = probe.trip(values)
    probe.call(tasks.encodes, _other(probe, values))
    finding = _same("decode differently on a second round trip", "second-trip", first, probe.trip(values))
    return finding.because(_NOT_REPEATABLE) if finding.outcome.fails() else finding


def isolation(probe: Probe, values: Values) -> Finding:
    seen: Interleaved = probe.call(tasks.interleave, values, _other(probe, values))
    return worst(
        [
            _same("of the input were overwritten by encode", "input-changed", values, seen.given),
            _same("change when the same state is decoded again", "second-decode", seen.first, seen.again),
            _same("of a state change when other values are encoded", "state-shared", seen.first, seen.later),
        ]
    )


def locality(probe: Probe, values: Values) -> Finding:
    block = probe.claims.block or values.size
    if (count := -(-values.size // block)) < 2:
        raise unsupported("no input has two blocks")
    before = probe.trip(values)
    for index in sorted({0, count // 2, count - 1}):
        part = slice(index * block, (index + 1) * block)
        for change, changed, after in _after_changes(probe, values, part):
            if (finding := _spared(probe, values, before, changed, after, part)).outcome.fails():
                return finding.adding(change=f"block {index:,} {change}")
    is_exact = probe.claims.has_tensor_scale and not probe.claims.stochastic
    return _only_sizes_count(probe, values, before) if is_exact else PASSED


def tensor_scale_cause(probe: Probe) -> Cause | None:
    """Name an undeclared tensor-wide scale if distant blocks feel each other's size, and nothing else."""
    claims = probe.claims
    if claims.has_tensor_scale or claims.stochastic or not claims.block:
        return None
    try:
        return _TENSOR_SCALE if _shares_a_scale(probe, claims.block) else None
    except Stop:
        # The law has failed already, whatever becomes of these inputs.
        return None


def _shares_a_scale(probe: Probe, block: int) -> bool:
    values = probe.ordinary(probe.length_near(_SIZED_BLOCKS * probe.span))
    # Each block gets a size of its own, and the first value then dwarfs them all.
    values *= np.float32(0.8) ** (np.arange(values.size) // block % _SIZED_BLOCKS + 1) / _DWARFED
    raised, far = np.append(probe.ordinary(1), values[1:]), slice(2 * block, None)
    if not differing(probe.trip(values)[far], probe.trip(raised)[far]).size:
        return False
    return not any(_only_sizes_count(probe, it, probe.trip(it)).outcome.fails() for it in (values, raised))


def chunks(probe: Probe, values: Values) -> Finding:
    block = probe.claims.block or values.size
    count = -(-values.size // block)
    cuts = [it * block for it in sorted({1, count // 2, count - 1}) if 0 < it < count]
    cuts = [it for it in cuts if probe.handles(it) and probe.handles(values.size - it)]
    if not cuts:
        raise unsupported("no input can be cut into lengths that the codec takes")
    whole = probe.trip(values)
    for cut in cuts:
        joined = np.concatenate([probe.trip(values[:cut]), probe.trip(values[cut:])])
        if (finding := _same("decode differently in two chunks", "chunks", whole, joined)).outcome.fails():
            return finding.adding(cut=f"before element {cut:,}")
    return PASSED


def save(probe: Probe, values: Values) -> Finding:
    seen: Reloaded = probe.call(tasks.reload, values, _other(probe, values))
    return worst(
        [
            _same("of a state change when it is saved", "state-changed", seen.before, seen.after),
            _same("decode differently after save and load", "reloaded", seen.before, seen.loaded),
            Finding(Outcome.ADVISORY, seen.change) if seen.change else PASSED,
        ]
    )


def footprint(probe: Probe, values: Values) -> Finding:
    found: Footprint = probe.call(tasks.measure, values)
    usual: Footprint = probe.call(tasks.measure, probe.ordinary(probe.length_near(USUAL_LENGTH)))
    if reason := found.opaque or usual.opaque:
        raise unsupported(f"{reason}; buffers= tells the suite its arrays")
    if not usual.arrays:
        raise unsupported("the state holds no arrays; buffers= tells the suite where they are")
    assert found.reported is not None
    least, fixed = found.array_bytes(without=probe.tables), max(_unexplained(usual), 0)
    headline = f"nbytes reports {found.reported:,.12g}, but the state's arrays hold {found.array_bytes():,}"
    if not found.reported >= min(least, found.memory):
        shared = found.array_bytes() - least
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size-too-small").adding(
            tables=f"{shared:,} of those bytes are shared tables, which may be left out" if shared else ""
        )
    if _unexplained(found) > (fixed if fixed <= _TABLE_BYTES else 0) + _PADDING_BYTES:
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size-too-large")
    if _unexplained(found) > _HEADER_BYTES:
        is_fixed = _unexplained(found) == _unexplained(usual)
        return Finding(Outcome.ADVISORY, headline).because(_FIXED_EXCESS if is_fixed else None)
    return _rounded_down(probe, values, found)


def _rounded_down(probe: Probe, values: Values, found: Footprint) -> Finding:
    """Scalars may be left out, which hides a lost byte unless a state of the same size reports more."""
    if not (found.reported and _unexplained(found) < 0 and probe.handles(values.size + 1)):
        return PASSED
    longer: Footprint = probe.call(tasks.measure, np.append(values, values[-1:]))
    sizes = [(it.array_bytes(), it.scalar_bytes) for it in (found, longer)]
    if sizes[0] != sizes[1] or not found.reported < (longer.reported or 0):
        return PASSED
    headline = (
        f"nbytes reports {found.reported:,.12g}, but {longer.reported:,.12g} with one more value,"
        f" though the arrays of both states hold {found.array_bytes():,}"
    )
    return Finding(Outcome.WRONG_VALUE, headline, symptom="size-too-small").because(_ROUNDED_DOWN)


def _unexplained(found: Footprint) -> float:
    return (found.reported or 0) - found.array_bytes() - found.scalar_bytes


def _same(headline: str, symptom: str, first: Values, second: Values) -> Finding:
    return breach(headline, differing(first, second), first, second, "is then", symptom=symptom)


def _other(probe: Probe, values: Values) -> Values:
    """Other values under other scales, and as many, so that a buffer kept by length is used again."""
    return probe.ordinary(values.size, "other") * np.float32(0.3)


def _after_changes(probe: Probe, values: Values, part: slice) -> Iterator[tuple[str, Values, Values]]:
    """Each change in words, the changed input and its decode."""
    large = min(probe.domain.largest, 3000)
    for change, value in (
        ("is set to zeros", 0),
        (f"is set to {large:g}", large),
        ("starts with NaN", np.nan),
        ("starts with infinity", np.inf),
    ):
        if probe.claims.has_tensor_scale and not np.isfinite(value):
            # It takes the tensor's scale with it, which codec.quality.infinity measures.
            continue
        changed = values.copy()
        changed[part if np.isfinite(value) else part.start] = value
        try:
            yield change, changed, probe.trip(changed)
        except Stop as stop:
            # NaN and infinity may be refused.
            if np.isfinite(value) or not stop.at:
                raise


def _spared(
    probe: Probe, values: Values, before: Values, changed: Values, after: Values, part: slice
) -> Finding:
    """Noise or a tensor-wide scale moves all blocks, so they are held to the laws that they kept before."""
    if not probe.claims.stochastic and not probe.claims.has_tensor_scale:
        after[part] = before[part]
        return _same("in other blocks change", "other-blocks", before, after)
    changed[part] = after[part] = np.nan_to_num(changed[part], posinf=0)
    laws = [
        law
        for law in (value_laws.finite, value_laws.bound)
        if not law(probe.domain, values, before).outcome.fails()
    ]
    finding = worst([law(probe.domain, changed, after) for law in laws])
    return replace(finding, headline=f"after a change to another block, {finding.headline}")


def _only_sizes_count(probe: Probe, values: Values, before: Values) -> Finding:
    """The law of blocks under a tensor-wide scale: changes that no such scale can feel have no effect."""
    unnoticed = _REORDERED * np.abs(values).max()
    for change, changed, sources in _rearrangements(values, probe.claims.block or values.size):
        after, kept = before.copy(), sources >= 0
        after[sources[kept]] = probe.trip(changed)[kept]
        places = differing(before, after)
        places = places[~(np.abs(after - before)[places] <= unnoticed)]
        headline = "change although the size of no block does"
        finding = breach(headline, places, before, after, "is then", symptom="other-blocks")
        if finding.outcome.fails():
            return finding.adding(change=change)
    return PASSED


def _rearrangements(values: Values, block: int) -> Iterator[tuple[str, Values, Array]]:
    """Each in words, the new input, and for each of its elements the old place, or -1 in a changed block."""
    count, places = values.size // block, np.arange(values.size)
    for index in sorted({0, count // 2, count - 1}):
        is_inside = places // block == index
        row, changed = values[is_inside], values.copy()
        # The block keeps its two extremes and all its magnitudes.
        is_inner = np.abs(row) < min(row.max(), -row.min())
        changed[is_inside] = np.where(is_inner, -row, row)[::-1]
        yield f"block {index:,} is rearranged", changed, np.where(is_inside, -1, places)
    rows, tail = places[: count * block].reshape(count, block), places[count * block :]
    for change, moved in (("are reversed", rows[::-1]), ("each move on by one", np.roll(rows, 1, axis=0))):
        sources = np.append(moved, tail)
        yield f"the whole blocks {change}", values[sources], sources
