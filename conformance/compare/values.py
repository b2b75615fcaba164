"""Comparing decoded values with the reference, and saying where and why they differ."""

from dataclasses import dataclass, field, replace

import numpy as np

from tensorproof.conformance.compare.causes.block_causes import Decoded, block_cause, field_of
from tensorproof.conformance.compare.causes.plain_causes import plain_cause
from tensorproof.conformance.compare.causes.undeclared import declaring
from tensorproof.conformance.compare.symptoms import joined, value_symptom
from tensorproof.conformance.compare.tolerances import (
    fits,
    plain_choices,
    precision_of,
    same_values,
    values_of,
)
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.blocks.terms import Array, terms_of
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.records import DType

F6_ORDER = Cause("f6-bit-order", "F6 is packed from the top bit down here; the format leaves that open")
# The elements of one tensor that are held for diagnosis, which takes some 50 bytes for each.
_MOST_DIAGNOSED = 2**21


def show(value: Array | np.generic) -> str:
    """A number with its bits."""
    bits = f" (0x{value.tobytes()[::-1].hex()})" if value.dtype.kind == "f" else ""
    return f"{value!s}{bits}"


@dataclass
class _Diagnosis:
    """The cause for a tensor that comes in parts. If they are too many to hold, it says which it covers."""

    _held: list[Decoded] = field(default_factory=list)
    _blocks_before: int = 0
    _has_end: bool = True
    _cause: Cause | None = None

    def add(self, part: Decoded) -> None:
        is_full = sum(held.got.size for held in self._held) >= _MOST_DIAGNOSED
        if is_full and self._has_end and not any(held.wrong.any() for held in self._held):
            self._blocks_before += len(self._held.pop(0).blocks)
        elif is_full:
            self._check_declarations(part)
            return
        self._held.append(part)

    def cause(self) -> Cause | None:
        cause = block_cause(self._whole()) if self._has_end else self._cause
        if cause is None or (self._has_end and not self._blocks_before):
            return cause
        last = self._blocks_before + sum(len(held.blocks) for held in self._held) - 1
        return replace(cause, text=f"in blocks {self._blocks_before:,} to {last:,}, {cause.text}")

    def _check_declarations(self, part: Decoded) -> None:
        if self._has_end:
            self._has_end, self._cause = False, block_cause(self._whole(), has_end=False)
        if self._cause:
            candidates = self._cause.declarations
            kept = [name for name in candidates if part.satisfies(fits, declaring(part.declares, name))]
            self._cause = replace(self._cause, declarations=tuple(kept))

    def _whole(self) -> Decoded:
        first, *others = self._held
        if not others:
            return first
        blocks, got, wrong = (
            np.concatenate([getattr(held, name) for held in self._held])
            for name in ("blocks", "got", "wrong")
        )
        # A part that ends inside a row comes as one row.
        has_rows = all(held.row == first.row < held.got.size for held in self._held)
        return replace(first, blocks=blocks, got=got, wrong=wrong, row=first.row if has_rows else got.size)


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
    _symptom: str = ""
    _diagnosis: _Diagnosis = field(default_factory=_Diagnosis)

    def add(self, data: Array, got: Array) -> None:
        """The next stored bytes and the subject's values for them, in the rows that it was given."""
        dtype, precision = self.dtype, precision_of(self.declares, self.dtype, self.returned)
        blocks, row = data.reshape(-1, dtype.bits // 8), got.shape[-1]
        got = rounded(got, "F32").reshape(-1, dtype.elements)
        terms = terms_of(dtype, blocks)
        want = rounded(values_of(terms), precision.output)
        wrong = np.zeros(got.shape, bool)
        if not np.array_equal(want.view(np.uint32), got.view(np.uint32)):
            differs, agreed = ~fits(dtype, terms, got, precision), agreed_blocks(dtype, blocks)[:, None]
            wrong = differs & agreed
            if self._note("wrong", wrong, want, got):
                block, element = divmod(int(wrong.argmax()), dtype.elements)
                self.first_wrong_block = self._blocks + block
                self._evidence["wrong"]["field"] = field_of(dtype, blocks[block], differs[block], element)
            self._note("outside", differs & ~agreed, want, got)
            self._note("zeros", (want == 0) & (got == 0) & (np.signbit(want) != np.signbit(got)), want, got)
        if wrong.any():
            # Terms cancel, so a rounding error is a share of the block's largest value.
            peaks = np.broadcast_to(np.abs(want).max(axis=1, keepdims=True), want.shape)
            self._symptom = joined(self._symptom, value_symptom(want[wrong], got[wrong], peaks[wrong]))
        self._diagnosis.add(
            Decoded(
                dtype=dtype,
                returned=self.returned,
                declares=self.declares,
                blocks=blocks,
                got=got,
                wrong=wrong,
                row=row,
            )
        )
        self._blocks += len(blocks)

    def finding(self) -> Finding:
        for kind, outcome, remark in (
            ("wrong", Outcome.WRONG_VALUE, ""),
            ("outside", Outcome.ADVISORY, " under scales on which sound decoders disagree"),
            ("zeros", Outcome.ADVISORY, " only in the sign of a zero"),
        ):
            if count := self._counts.get(kind):
                headline = f"{count:,} of {self._blocks * self.dtype.elements:,} elements differ{remark}"
                finding = Finding(outcome, headline, symptom=self._symptom).adding(**self._evidence[kind])
                return finding.because(self._diagnosis.cause()) if kind == "wrong" else finding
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


def compare_plain(
    dtype: DType, data: Array, got: Array, outputs: list[str], compute: str = "F32", suspect: str = ""
) -> Finding:
    """The values must be exact, or else all be rounded to one of `outputs`, perhaps by way of another.

    The rest serves the diagnosis: `compute` says which of `outputs` is there as the declared arithmetic,
    and `suspect` is the id of the cause for which the dtype's basic case fails.
    """
    exact = dequantize(dtype.name, data)
    if dtype.kind in ("int", "uint", "bool"):
        # An integer has no signed zero.
        got = got + got.dtype.type(0)
    tried = ((choice, ~same_values(choice, got)) for choice in plain_choices(exact, outputs))
    want, wrong = min(tried, key=lambda pair: int(pair[1].sum()))
    if not wrong.any():
        return PASSED
    row, element = divmod(int(wrong.argmax()), got.shape[1])
    stored = data[row, element * dtype.bits // 8 : -(-(element + 1) * dtype.bits // 8)].tobytes()[::-1].hex()
    values = f"want {show(want[row, element])}, got {show(got[row, element])}"
    first = f"row {row}, element {element} (stored 0x{stored}): {values}"
    headline = f"{int(wrong.sum()):,} of {wrong.size:,} elements differ"
    finding = Finding(
        Outcome.WRONG_VALUE, headline, {"first": first}, symptom=value_symptom(want[wrong], got[wrong])
    )
    return finding.because(
        plain_cause(dtype, data, got, wrong, outputs=outputs, compute=compute, suspect=suspect)
    )
