"""Judging what `quantize` stored: exact rounding for small floats, and the laws of quantizers for blocks."""

from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.tolerances import same_values
from tensorproof.conformance.compare.values import F6_ORDER, from_the_top
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome
from tensorproof.conformance.suites.decode import tasks
from tensorproof.conformance.suites.decode.differences import difference
from tensorproof.conformance.suites.decode.encoding_causes import encoding_cause
from tensorproof.conformance.suites.decode.quantizers.verdict import judge_blocks
from tensorproof.generators.decode.samples import QuantizeCase
from tensorproof.reference.declares import OVERFLOW_RULES, Declares, declared_for
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import largest_code, quantize
from tensorproof.reference.dtypes.plain import value_table
from tensorproof.reference.dtypes.records import DType


def judge_encoded(case: QuantizeCase, values: Array, reply: tasks.Produced, declares: Declares) -> Finding:
    dtype, size = case.dtype, case.dtype.stored_bytes(values.shape)
    if reply.trespass:
        return Finding(Outcome.WRONG_VALUE, reply.trespass, symptom="trespass")
    if len(reply.tensor.data) != size:
        headline = f"there are {len(reply.tensor.data):,} bytes, not {size:,}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size")
    stored = np.frombuffer(reply.tensor.data, np.uint8)
    if dtype.is_block:
        return judge_blocks(case, values, stored, declares)
    values, got = values.ravel(), dequantize(dtype.name, stored)
    if case.demand == "overflow":
        return _judge_overflow(dtype, values, got, declared_for(declares, "overflow", dtype.name))
    want = dequantize(dtype.name, quantize(dtype.name, values))
    if same_values(want, got).all():
        return PASSED
    if dtype.bits == 6 and same_values(want, from_the_top(dtype, stored)).all():
        return Finding(Outcome.ADVISORY, F6_ORDER.text)
    finding = difference(values, want, got, ~same_values(want, got))
    finding = finding.because(encoding_cause(dtype, values, want, got))
    return replace(finding, outcome=Outcome.ADVISORY) if case.demand == "near" else finding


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
        finding = difference(values, largest, got, ~(saturates | overflows), ", under any overflow rule")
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
    finding = difference(values, want, got, ~right[rule], f" under overflow={rule!r}")
    followed = tuple(f'overflow="{other}"' for other in OVERFLOW_RULES if right[other].all())
    if not followed:
        return finding
    return finding.because(Cause("other-overflow-rule", f"the values follow {followed[0]}", followed))
