"""Judging what `quantize` stored: exact rounding for small floats, and sane blocks for block types."""

from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.symptoms import value_symptom
from tensorproof.conformance.compare.tolerances import same_values
from tensorproof.conformance.compare.values import F6_ORDER, from_the_top, show
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome
from tensorproof.conformance.suites.decode import tasks
from tensorproof.conformance.suites.decode.encoding_causes import encoding_cause
from tensorproof.generators.decode.samples import QuantizeCase
from tensorproof.reference.declares import OVERFLOW_RULES, Declares, declared_for
from tensorproof.reference.dtypes.blocks.scales import scale_codes
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import largest_code, quantize
from tensorproof.reference.dtypes.plain import pack_codes, value_table
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES


def judge_encoded(case: QuantizeCase, values: Array, reply: tasks.Produced, declares: Declares) -> Finding:
    dtype, size = case.dtype, case.dtype.stored_bytes(values.shape)
    if reply.trespass:
        return Finding(Outcome.WRONG_VALUE, reply.trespass, symptom="trespass")
    if len(reply.tensor.data) != size:
        headline = f"there are {len(reply.tensor.data):,} bytes, not {size:,}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size")
    stored = np.frombuffer(reply.tensor.data, np.uint8)
    values, got = values.ravel(), dequantize(dtype.name, stored)
    if dtype.is_block:
        return _judge_scales(dtype, stored) or _judge_blocks(case, values, got)
    if case.demand == "overflow":
        return _judge_overflow(dtype, values, got, declared_for(declares, "overflow", dtype.name))
    want = dequantize(dtype.name, quantize(dtype.name, values))
    if same_values(want, got).all():
        return PASSED
    if dtype.bits == 6 and same_values(want, from_the_top(dtype, stored)).all():
        return Finding(Outcome.ADVISORY, F6_ORDER.text)
    finding = _difference(values, want, got, ~same_values(want, got))
    finding = finding.because(encoding_cause(dtype, values, want, got))
    return replace(finding, outcome=Outcome.ADVISORY) if case.demand == "near" else finding


def _difference(values: Array, want: Array, got: Array, wrong: Array, remark: str = "") -> Finding:
    at = int(wrong.argmax())
    first = f"element {at}: {show(values[at])} should be stored as {want[at]!s}, but is stored as {got[at]!s}"
    return Finding(
        Outcome.WRONG_VALUE,
        f"{int(wrong.sum()):,} of {wrong.size:,} values are stored wrongly{remark}",
        {"first": first},
        symptom=value_symptom(want[wrong], got[wrong]),
    )


def _judge_overflow(dtype: DType, values: Array, got: Array, rule: str | None) -> Finding:
    """Each rule is loose on infinite input, where sound encoders of the same rule differ."""
    assert dtype.floats
    largest = np.copysign(value_table(dtype.floats)[largest_code(dtype.floats)], values)
    special = dequantize(dtype.name, quantize(dtype.name, values))
    saturates, overflows = got == largest, same_values(special, got)
    if rule is None:
        if (saturates | overflows).all():
            seen = "saturate" if saturates.all() else "nan" if np.isnan(got).any() else "inf"
            return Finding(Outcome.PASS, f"no overflow rule is declared; this looks like overflow={seen!r}")
        finding = _difference(values, largest, got, ~(saturates | overflows), ", under any overflow rule")
        return replace(finding, outcome=Outcome.ADVISORY)
    # Infinite input may overflow under "saturate", and any may become NaN under "nan".
    right = {
        "saturate": saturates | (overflows & np.isinf(values)),
        "inf": overflows,
        "nan": overflows | np.isnan(got),
    }
    if right[rule].all():
        return PASSED
    want = largest if rule == "saturate" else special
    finding = _difference(values, want, got, ~right[rule], f" under overflow={rule!r}")
    followed = tuple(f'overflow="{other}"' for other in OVERFLOW_RULES if right[other].all())
    if not followed:
        return finding
    return finding.because(Cause("other-overflow-rule", f"the values follow {followed[0]}", followed))


def _judge_scales(dtype: DType, stored: Array) -> Finding | None:
    blocks = stored.reshape(-1, dtype.bits // 8)
    for scale in dtype.scales:
        scales = dequantize(scale.dtype, pack_codes(DTYPES[scale.dtype], scale_codes(blocks, scale)))
        if (bad := ~np.isfinite(scales)).any():
            first = f"block {bad.argmax()}: {scale.field} is {scales[bad.argmax()]!s}"
            return Finding(
                Outcome.WRONG_VALUE,
                f"{bad.sum():,} of {len(bad):,} blocks have a scale that is not finite",
                {"first": first},
                symptom="scales-not-finite",
            )
    return None


def _judge_blocks(case: QuantizeCase, values: Array, got: Array) -> Finding:
    elements = case.dtype.elements
    peaks = np.repeat(np.abs(values).reshape(-1, elements).max(axis=1), elements)
    if (revived := (peaks == 0) & (got != 0)).any():
        return _difference(values, np.zeros_like(values), got, revived, ": a block of zeros must stay zero")
    if case.demand == "finite":
        blown = ~(np.abs(got) <= 16 * peaks + 1e-3)
        finding = _difference(values, values, got, blown, ", far above their block's largest")
        return replace(finding, outcome=Outcome.ADVISORY) if blown.any() else PASSED
    error = float(np.linalg.norm(got.astype(np.float64) - values) / np.linalg.norm(values))
    poor = ", which is no better than storing zeros" if not error < 1 else ""
    measured = {"relative_rms_error": error} if np.isfinite(error) else {}
    outcome = Outcome.ADVISORY if poor else Outcome.PASS
    return Finding(outcome, f"the relative RMS error is {error:.2%}{poor}", measurements=measured)
