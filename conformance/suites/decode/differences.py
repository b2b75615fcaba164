"""Values that `quantize` stored wrongly, as a finding."""

from tensorproof.conformance.compare.symptoms import value_symptom
from tensorproof.conformance.compare.values import show
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.reference.dtypes.blocks.terms import Array


def difference(values: Array, want: Array, got: Array, wrong: Array, remark: str = "") -> Finding:
    at = int(wrong.argmax())
    first = f"element {at}: {show(values[at])} should be stored as {want[at]!s}, but is stored as {got[at]!s}"
    return Finding(
        Outcome.WRONG_VALUE,
        f"{int(wrong.sum()):,} of {wrong.size:,} values are stored wrongly{remark}",
        {"first": first},
        symptom=value_symptom(want[wrong], got[wrong]),
    )
