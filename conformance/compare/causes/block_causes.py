"""Why block values are wrong. A cause must predict the wrong elements and the right ones, in every block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tensorproof.conformance.compare.causes import undeclared
from tensorproof.conformance.compare.causes.blanks import (
    all_blank,
    is_beyond_chance,
    lost_tail,
    zeroed_scales,
)
from tensorproof.conformance.compare.causes.block_guesses import (
    Guess,
    guesses,
    is_subnormal,
    misreading,
    part_of,
)
from tensorproof.conformance.compare.causes.shared_causes import TRUNCATED, sole
from tensorproof.conformance.compare.tolerances import (
    Precision,
    equal,
    explains,
    fits,
    precision_of,
    values_of,
)
from tensorproof.conformance.core.results import Cause
from tensorproof.generators.decode.blocks import single_flips
from tensorproof.reference.declares import HALVES, Declares
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks, scale_codes, set_bits
from tensorproof.reference.dtypes.blocks.terms import Array, Terms, terms_of
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.plain import pack_codes, rounded
from tensorproof.reference.dtypes.records import DType, Scale
from tensorproof.reference.dtypes.table import DTYPES

# A guess is first tried on so many blocks around the first wrong one, which spares most a pass over all.
_WINDOW = 32
# Any one wrong code is some bit flipped. Four blocks agree on the place and the value only by design.
_STUCK_BLOCKS = 4
_EVERY_BLOCK = slice(None)
_F16_LARGEST = 65504


@dataclass(frozen=True, eq=False, kw_only=True)
class Decoded:
    """A subject's result for some blocks. `got` and `wrong` have a row for each block."""

    dtype: DType
    returned: str
    declares: Declares
    blocks: Array
    got: Array
    wrong: Array
    # The elements in each row that the subject was given.
    row: int

    @cached_property
    def precision(self) -> Precision:
        return self.precision_under(self.declares)

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.dtype, self.blocks)

    @cached_property
    def agreed(self) -> Array:
        """The blocks that are judged. The others are no evidence for or against a cause."""
        return agreed_blocks(self.dtype, self.blocks)

    @cached_property
    def wrong_blocks(self) -> Array:
        return np.asarray(self.wrong.any(axis=1))

    def precision_under(self, declares: Declares) -> Precision:
        return precision_of(declares, self.dtype, self.returned)

    def holds(self, test: Callable[[slice], Array], unknown: Array | None = None) -> bool:
        """Whether `test`, which marks the elements of some blocks that are as predicted, marks all."""
        judged = self.agreed if unknown is None else self.agreed & ~unknown
        first = int((self.wrong_blocks & judged).argmax())
        near = slice(max(0, first - _WINDOW // 2), first + _WINDOW // 2)
        return all(test(window)[judged[window]].all() for window in (near, _EVERY_BLOCK))

    def equals(self, predict: Callable[[Terms], Array]) -> bool:
        return self.holds(lambda window: equal(predict(part_of(self.terms, window)), self.got[window]))

    def satisfies(self, rule: Callable[[DType, Terms, Array, Precision], Array], declares: Declares) -> bool:
        precision = self.precision_under(declares)
        return self.holds(
            lambda window: rule(self.dtype, part_of(self.terms, window), self.got[window], precision)
        )

    def bears_out(self, guess: Guess) -> bool:
        if guess.unknown is not None and not (self.wrong_blocks & ~guess.unknown).any():
            return False
        return self.holds(
            lambda window: explains(self.dtype, guess.decode(window), self.got[window], self.precision),
            guess.unknown,
        )


def field_of(dtype: DType, block: Array, wrong: Array, element: int) -> str:
    """The byte whose reach in this block is most like its wrong elements, and all that feeds the first."""
    values = values_of(terms_of(dtype, np.vstack([block, single_flips(block)])))
    reach = np.asarray((~equal(values[0], values[1:])).reshape(len(block), 8, -1).any(axis=1))
    feeding = np.flatnonzero(reach[:, element])
    if not len(feeding):
        return ""
    likeness = (reach[feeding] & wrong).sum(axis=1) / (reach[feeding] | wrong).sum(axis=1)
    names = {byte: _field_name(dtype, byte) for byte in feeding.tolist()}
    places = [
        f"{name} (byte {', '.join(str(it) for it in names if names[it] == name)})"
        for name in dict.fromkeys(names.values())
    ]
    best = int(feeding[likeness.argmax()])
    suspect = (
        f"; the wrong elements are those that byte {best} feeds"
        if likeness.max() == 1 and not wrong.all()
        else ""
    )
    return f"it comes from {', '.join(places)}{suspect}"


def _field_name(dtype: DType, byte: int) -> str:
    return next(field.name for field in dtype.layout if byte < field.end)


def block_cause(result: Decoded, has_end: bool = True) -> Cause | None:
    """`has_end` is false if more blocks follow, so that no tail can be seen."""
    with np.errstate(all="ignore"):
        if cause := _rounded_result(result):
            return _with_declarations(result, cause)
        if cause := all_blank(result.got):
            return cause
        faulty = guesses(result.dtype, result.blocks, result.terms, result.row // result.dtype.elements)
        fitting = [guess.cause for guess in faulty if result.bears_out(guess)]
        if fitting:
            return sole(fitting)
        # Under a single scale, rounding that scale down can look like cutting the products off.
        if cause := _rounded_scales(result):
            return _with_declarations(result, cause)
        if fitting := list(_altered_values(result)):
            return sole(fitting)
        if cause := _other_arithmetic(result):
            return _with_declarations(result, cause)
        if fitting := list(_blanks(result, has_end)):
            return sole(fitting)
        return _stuck_bit(result) or _codebook_row(result) or sole(_scale_classes(result))


def _with_declarations(result: Decoded, cause: Cause) -> Cause:
    return replace(
        cause, declarations=undeclared.sufficient(result.declares, partial(result.satisfies, fits))
    )


def _rounded_result(result: Decoded) -> Cause | None:
    for half in HALVES:
        for exactness in (np.float32, np.float64):
            if result.equals(partial(_rounded_values, half, exactness)):
                return undeclared.rounded_result(half)
    return None


def _rounded_values(half: str, exactness: type, terms: Terms) -> Array:
    return rounded(values_of(terms, exactness), half)


def _altered_values(result: Decoded) -> Iterator[Cause]:
    """Faults in what is done with the right values."""
    output = result.precision.output
    changes: list[tuple[Cause, Callable[[Array], Array]]] = [
        (TRUNCATED, partial(undeclared.truncated, dtype=half)) for half in HALVES
    ]
    changes += [
        (
            Cause("clamped-to-f16", "the values are clamped to the range of F16"),
            lambda values: rounded(values.clip(-_F16_LARGEST, _F16_LARGEST), output),
        ),
        (
            Cause("zeros-unwritten", "every zero is NaN, as when out is taken to hold zeros already"),
            lambda values: rounded(np.where(values == 0, np.nan, values), output),
        ),
    ]
    for cause, change in changes:
        if result.equals(partial(_changed_values, change)):
            yield cause


def _changed_values(change: Callable[[Array], Array], terms: Terms) -> Array:
    return change(values_of(terms))


def _rounded_scales(result: Decoded) -> Cause | None:
    for half in HALVES:
        for output in dict.fromkeys([result.precision.output, half]):
            if result.equals(partial(_under_rounded_scales, half, output)):
                return undeclared.rounded_scales(half)
    return None


def _other_arithmetic(result: Decoded) -> Cause | None:
    precision = result.precision
    for is_fused in (False, True):
        if result.equals(partial(_in_zero_point_form, result.dtype, precision, is_fused)):
            return undeclared.rewritten_arithmetic()
    for half in undeclared.halves_holding(result.got[result.agreed]):
        for candidate in undeclared.arithmetic_candidates(half) if half != precision.compute else ():
            if result.satisfies(explains, undeclared.declaring(result.declares, candidate)):
                return undeclared.half_arithmetic(candidate)
    return None


def _in_zero_point_form(dtype: DType, precision: Precision, is_fused: bool, terms: Terms) -> Array:
    """The values of the two forms that `zero_point_form` declares, in the declared arithmetic."""

    def step(values: Array) -> Array:
        return rounded(values, precision.compute).astype(np.float64)

    factor = step(values_of(replace(terms, codes=np.ones_like(terms.codes), offset=None)))
    if terms.offset is not None:
        offset = step(np.repeat(terms.offset, dtype.elements // terms.offset.shape[1], axis=1))
        values = factor * step(terms.codes + step(offset / factor))
    else:
        product = factor * (terms.codes.astype(np.float64) + dtype.zero_point)
        values = (product if is_fused else step(product)) - step(factor * dtype.zero_point)
    return rounded(step(values), precision.output)


def _under_rounded_scales(half: str, output: str, terms: Terms) -> Array:
    """The values if the factors that elements share are worked out in a half type, and the rest exactly."""
    scale = rounded(terms.scale, half)
    if terms.group_scales is not None:
        scale = rounded(scale * terms.group_scales, half)
    offset = None if terms.offset is None else rounded(terms.offset, half)
    return rounded(values_of(Terms(scale, terms.codes, offset=offset)), output)


def _blanks(result: Decoded, has_end: bool) -> Iterator[Cause]:
    got, wrong, output = result.got, result.wrong, result.precision.output
    if has_end and (tail := lost_tail(got.reshape(-1, result.row), wrong.reshape(-1, result.row))):
        yield tail
    want = rounded(values_of(result.terms), output)
    # The whole block may become zero, or only its scale, which leaves the offset.
    leftovers = [np.zeros_like(want)]
    if result.terms.offset is not None:
        leftovers.append(rounded(values_of(replace(result.terms, scale=0 * result.terms.scale)), output))
    for leftover in leftovers:
        if (zeroed := got == leftover)[wrong].all():
            telling = (want != leftover) & np.isfinite(want) & result.agreed[:, None]
            run = result.dtype.elements // result.terms.scale.shape[1]
            if cause := zeroed_scales(_stored_scales(result), wrong, zeroed, telling, run):
                yield cause


def scale_values(blocks: Array, scale: Scale) -> Array:
    """The value of this scale in each block."""
    return dequantize(scale.dtype, pack_codes(DTYPES[scale.dtype], scale_codes(blocks, scale)))


def _stored_scales(result: Decoded) -> Array:
    """Each element's scale as the format defines it. Some formulas halve it, and double the codes."""
    dtype = result.dtype
    columns = [
        scale_values(result.blocks, scale) for scale in dtype.scales if scale.field == dtype.scales[0].field
    ]
    return np.repeat(np.stack(columns, axis=1), dtype.elements // len(columns), axis=1)


def _stuck_bit(result: Decoded) -> Cause | None:
    """Any bit whose flip alone explains the first wrong block may be stuck in all of them."""
    if len(np.unique(result.blocks[result.wrong_blocks][: _WINDOW * _STUCK_BLOCKS], axis=0)) < _STUCK_BLOCKS:
        return None
    dtype, first = result.dtype, int(result.wrong_blocks.argmax())
    flips = single_flips(result.blocks[first])
    got = np.broadcast_to(result.got[first], (len(flips), dtype.elements))
    suspects = explains(dtype, terms_of(dtype, flips), got, result.precision).all(axis=1)
    for bit in np.flatnonzero(suspects).tolist():
        value = int(flips[bit, bit // 8]) >> bit % 8 & 1
        place = f"bit {bit % 8} of byte {bit // 8} ({_field_name(dtype, bit // 8)})"
        cause = Cause("stuck-bit", f"{place} is ignored, and always taken as {value}")
        stick = partial(set_bits, bits=(bit,), codes=np.array(value))
        if result.bears_out(misreading(cause, dtype, result.blocks, stick)):
            return cause
    return None


def _codebook_row(result: Decoded) -> Cause | None:
    """One row is behind every wrong element, and is wrong in the same entries wherever it is used."""
    terms = result.terms
    if terms.rows is None:
        return None
    wrong = result.wrong.reshape(*terms.rows.shape, -1)
    rows = np.unique(terms.rows[wrong.any(axis=2)])
    if len(rows) > 1:
        return None
    # A factor of zero hides a wrong entry.
    factors = values_of(replace(terms, codes=np.ones_like(terms.codes))).reshape(wrong.shape)
    uses = wrong[(terms.rows == rows[0]) & factors.all(axis=2) & result.agreed[:, None]]
    if len(uses) < 2 or (uses != uses[0]).any():
        return None
    return Cause("codebook-row", f"every wrong element comes from codebook row {rows[0]}")


def _scale_classes(result: Decoded) -> Iterator[Cause]:
    """Classes of scales whose blocks are all wrong, while all others are right."""
    wrong = result.wrong_blocks
    # A block of zeros is right under many a misreading.
    telling = wrong | (result.agreed & values_of(result.terms).any(axis=1))
    if not is_beyond_chance(int(wrong.sum()), int(telling.sum())):
        return
    for scale in result.dtype.scales:
        if scale.dtype == "F8_E8M0":
            continue
        codes = scale_codes(result.blocks, scale)
        for slug, name, members in (
            ("subnormal-scales-misread", "subnormal or zero", is_subnormal(scale, codes)),
            ("negative-scales-misread", "negative", codes >> np.uint64(len(scale.bits) - 1) == 1),
        ):
            if np.array_equal(members & telling, wrong):
                yield Cause(slug, f"only blocks whose {scale.field} is {name} are wrong")
