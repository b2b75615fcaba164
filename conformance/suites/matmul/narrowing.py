"""Where a product goes wrong, found by calling the subject again: the batch size, the row, the weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.matmul.products import Multiplier, Product
from tensorproof.generators.matmul.sweeps import SWITCHES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.products.arithmetic import arithmetic_of
from tensorproof.reference.text import abridged

_UNREPEATABLE = Cause(
    "unrepeatable", "equal calls give different results: a race, or memory that was never set"
)
_STALE = Cause(
    "stale-state", "a fresh callable gets this call right, so something of an earlier call lingers"
)
_OVERREAD = Cause("overread", "the result depends on the memory around the arrays, so it reads past one")
_STRIDES = Cause(
    "strides-ignored", "the same x is multiplied right when it is dense: its strides are ignored"
)


@dataclass(frozen=True)
class Narrowed:
    """The smallest product that is still wrong, and what that says."""

    product: Product
    evidence: dict[str, str]


def circumstance(multiplier: Multiplier, product: Product, layout: str) -> Cause | None:
    """A cause that lies outside the numbers of this one call."""

    def again(layout: str = layout, other_guards: bool = False) -> Product | None:
        multiplier.forget()
        reply = multiplier.multiply(product.sample, product.arithmetic, layout, other_guards)
        return reply if isinstance(reply, Product) else None

    first, second = again(), again()
    if first is None or second is None:
        return None
    if first.is_right and second.is_right:
        return _STALE
    if _differ(first, second):
        return _UNREPEATABLE
    if layout != "dense":
        return _STRIDES if (dense := again("dense")) and dense.is_right else None
    return _OVERREAD if (moved := again(other_guards=True)) and _differ(first, moved) else None


def _differ(first: Product, second: Product) -> bool:
    """By more than another order of the sum would explain."""
    is_same = (first.got == second.got) | (np.isnan(first.got) & np.isnan(second.got))
    is_near = np.abs(first.got - second.got) <= 2 * first.expected.error
    return bool((~is_same & ~is_near & (first.wrong | second.wrong)).any())


def by_batch(multiplier: Multiplier, product: Product) -> tuple[str, int | None]:
    """At which batch sizes the same rows are wrong, and the least, if they are so at each larger one."""
    sample, input_type = product.sample, product.arithmetic.input
    verdicts: dict[int, bool | None] = {sample.batch: True}

    def is_wrong(batch: int) -> bool:
        if batch not in verdicts:
            arithmetic = arithmetic_of(
                multiplier.declares, sample.weights.feature, input_type, batch, sample.experts is not None
            )
            reply = multiplier.multiply(product.resized(batch), arithmetic)
            is_right = isinstance(reply, Product) and reply.is_right
            verdicts[batch] = None if isinstance(reply, Refusal) else not is_right
        return bool(verdicts[batch])

    least = next(filter(is_wrong, [*(size for size in SWITCHES if size < sample.batch), sample.batch]))
    least = first_true(is_wrong, max((batch for batch in verdicts if batch < least), default=0), least)
    for batch in (least + 1, least + 2, -(-least // 16) * 16 + 16):
        is_wrong(batch)
    wrong, right = ([batch for batch in sorted(verdicts) if verdicts[batch] is it] for it in (True, False))
    if not right:
        return "", None
    if right[-1] < least:
        return f"right up to M={right[-1]}, and wrong from M={least} on", least
    return f"wrong at M={_listed(wrong)}, but right at M={_listed(right)}", None


def first_true(is_true: Callable[[int], bool], false: int, true: int) -> int:
    """By bisection, between a number for which it is false and one for which it is true."""
    while true - false > 1:
        middle = (false + true) // 2
        false, true = (false, middle) if is_true(middle) else (middle, true)
    return true


def by_inputs(multiplier: Multiplier, product: Product, block: int) -> Narrowed:
    """Darken the columns of the first wrong row for as long as it stays wrong. `block` is the weights'."""
    row, arithmetic = product.first_wrong[0], product.arithmetic
    if product.sample.rounded_x is not None:
        return Narrowed(product, {})

    def lit_by(values: Array) -> Product | None:
        x = product.sample.x.copy()
        x[row] = values
        reply = multiplier.multiply(replace(product.sample, x=x), arithmetic)
        return reply if isinstance(reply, Product) and reply.wrong[row].any() else None

    def halve(smallest: Product, values: Array, unit: int) -> Product:
        while len(units := np.unique(np.flatnonzero(smallest.sample.x[row]) // unit)) > 1:
            halves = (np.isin(np.arange(len(values)) // unit, it) for it in np.array_split(units, 2))
            if not (half := next(filter(None, (lit_by(values * it) for it in halves)), None)):
                break
            smallest = half
        return smallest

    if dark := lit_by(np.zeros_like(product.sample.x[row])):
        return Narrowed(dark, {"inputs": f"row {row} is wrong even if it is all zeros"})
    # A run of quantized activations stays whole, since its peak sets the scale. Then all become peaks.
    smallest = halve(product, product.sample.x[row], arithmetic.run)
    values = smallest.sample.x[row]
    if arithmetic.group and 1 < np.count_nonzero(values) <= arithmetic.run:
        peaks = np.sign(values) * np.abs(values).max()
        if as_peaks := lit_by(peaks):
            smallest = halve(as_peaks, peaks, 1)
    return Narrowed(smallest, _describe(smallest, row, block))


def _describe(product: Product, row: int, block: int) -> dict[str, str]:
    sample, output = product.sample, int(product.wrong[row].argmax())
    columns = np.flatnonzero(sample.x[row])
    if not len(columns):
        return {}
    first, last = int(columns[0]), int(columns[-1])
    place = f" of block {first // block}" if block > 1 else ""
    if first == last:
        value, expert = (
            float(sample.x[row, first]),
            [] if sample.experts is None else [int(sample.experts[row])],
        )
        want, got = product.expected.exact[row, output] / value, product.got[row, output] / value
        within = f", element {first % block}{place}," if place else ""
        return {"weight": f"W{[*expert, output, first]}{within} is {want:.9g}, but acts as {got:.9g}"}
    within = f", all{place}," if place and first // block == last // block else ""
    return {"inputs": f"{len(columns):,} from {first:,} to {last:,}{within} are wrong only when summed"}


def spans(indices: Sequence[int]) -> str:
    """Ascending numbers, with those that follow one another as a range."""
    runs = np.split(np.asarray(indices), np.flatnonzero(np.diff(indices) > 1) + 1)
    return ", ".join(abridged([f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], 4))


def _listed(batches: Sequence[int]) -> str:
    return ", ".join(abridged([str(batch) for batch in batches], 6))
