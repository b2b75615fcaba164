"""Comparing decoded values with the reference, and saying where and why they differ."""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from tensorproof.conformance.decoding.block_causes import block_cause, field_of
from tensorproof.conformance.decoding.plain_causes import plain_cause
from tensorproof.conformance.decoding.policy import equal, fits, precision_of, values_of
from tensorproof.conformance.outcomes import PASSED, Cause, Finding, Outcome
from tensorproof.reference.blocks.scales import agreed_blocks
from tensorproof.reference.blocks.terms import Array, terms_of
from tensorproof.reference.declares import Declares
from tensorproof.reference.decode import dequantize
from tensorproof.reference.plain import rounded
from tensorproof.reference.records import DType

F6_ORDER = Cause("f6-bit-order", "F6 is packed from the top bit down here; the format leaves that open")


def show(value: Array | np.generic) -> str:
    """A number with its bits."""
    bits = f" (0x{value.tobytes()[::-1].hex()})" if value.dtype.kind == "f" else ""
    return f"{value!s}{bits}"


def same_values(want: Array, got: Array) -> Array:
    """Exact equality across types. NaNs are one class, and the sign of a float's zero counts."""
    if want.dtype.kind == "c":
        return np.asarray(same_values(want.real, got.real) & same_values(want.imag, got.imag))
    with np.errstate(invalid="ignore", over="ignore"):
        same = equal(want, got)
        if want.dtype.kind in "iu":
            # Promotion to float64 would hide a lost low bit.
            same &= got.real.astype(want.dtype) == want
        elif want.dtype.kind == "f":
            same &= (want != 0) | (np.signbit(want) == np.signbit(got.real))
    return same


@dataclass
class BlockComparison:
    """The comparison of one block tensor, which may come in parts. `returned` is the result's dtype."""

    dtype: DType
    returned: str
    declares: Declares
    first_wrong_block: int | None = None
    _blocks: int = 0
    _counts: dict[str, int] = field(default_factory=dict)
    _evidence: dict[str, dict[str, str]] = field(default_factory=dict)

    def add(self, data: Array, got: Array) -> None:
        """The next stored bytes and the subject's values for them, in the rows that it was given."""
        dtype, precision = self.dtype, precision_of(self.declares, self.dtype, self.returned)
        blocks, row = data.reshape(-1, dtype.bits // 8), got.shape[-1]
        got = rounded(got, "F32").reshape(-1, dtype.elements)
        terms = terms_of(dtype, blocks)
        want = rounded(values_of(terms), precision.output)
        if not np.array_equal(want.view(np.uint32), got.view(np.uint32)):
            differs, agreed = ~fits(dtype, terms, got, precision), agreed_blocks(dtype, blocks)[:, None]
            if self._note("wrong", differs & agreed, want, got):
                block, element = divmod(int((differs & agreed).argmax()), dtype.elements)
                self.first_wrong_block = self._blocks + block
                self._evidence["wrong"] |= {
                    "field": field_of(dtype, blocks[block], differs[block], element),
                    "cause": block_cause(dtype, blocks, got, differs & agreed, precision, row),
                }
            self._note("outside", differs & ~agreed, want, got)
            self._note("zeros", (want == 0) & (got == 0) & (np.signbit(want) != np.signbit(got)), want, got)
        self._blocks += len(blocks)

    def finding(self) -> Finding:
        for kind, outcome, remark in (
            ("wrong", Outcome.WRONG_VALUE, ""),
            ("outside", Outcome.ADVISORY, " under scales on which sound decoders disagree"),
            ("zeros", Outcome.ADVISORY, " only in the sign of a zero"),
        ):
            if count := self._counts.get(kind):
                headline = f"{count:,} of {self._blocks * self.dtype.elements:,} elements differ{remark}"
                return Finding(outcome, headline).adding(**self._evidence[kind])
        return PASSED

    def _note(self, kind: str, where: Array, want: Array, got: Array) -> bool:
        """Count these differences, and tell whether they are the first of their kind."""
        count = int(np.count_nonzero(where))
        self._counts[kind] = self._counts.get(kind, 0) + count
        if not count or kind in self._evidence:
            return False
        block, element = divmod(int(where.argmax()), self.dtype.elements)
        values = f"want {show(want[block, element])}, got {show(got[block, element])}"
        self._evidence[kind] = {"first": f"block {self._blocks + block}, element {element}: {values}"}
        return True


def from_the_top(dtype: DType, data: Array) -> Array:
    """The flat values of F6 bytes, if each three are one big-endian word with the first element on top."""
    return dequantize(dtype.name, data.reshape(-1, 3)[:, ::-1])[:, ::-1].ravel()


def compare_plain(dtype: DType, data: Array, got: Array, outputs: list[str]) -> Finding:
    """The values must be exact, or else all be rounded to one of `outputs`, perhaps by way of another."""
    exact = dequantize(dtype.name, data)
    choices = [exact, *(rounded(exact, output) for output in outputs)]
    choices += [
        rounded(rounded(exact, first), last) for first, last in permutations(set(outputs) - {"F32"}, 2)
    ]
    if dtype.kind in ("int", "uint", "bool"):
        # An integer has no signed zero.
        got = got + got.dtype.type(0)
    want, wrong = min(((it, ~same_values(it, got)) for it in choices), key=lambda pair: int(pair[1].sum()))
    if not wrong.any():
        return PASSED
    row, element = divmod(int(wrong.argmax()), got.shape[1])
    stored = data[row, element * dtype.bits // 8 : -(-(element + 1) * dtype.bits // 8)].tobytes()[::-1].hex()
    values = f"want {show(want[row, element])}, got {show(got[row, element])}"
    first = f"row {row}, element {element} (stored 0x{stored}): {values}"
    finding = Finding(
        Outcome.WRONG_VALUE, f"{int(wrong.sum()):,} of {wrong.size:,} elements differ", {"first": first}
    )
    return finding.adding(cause=plain_cause(dtype, data, want, got, wrong))
