"""Why a weight is wrong. A cause must predict the wrong elements and the right ones, in the whole layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np

from tensorproof.conformance.compare.causes import undeclared
from tensorproof.conformance.compare.causes.blanks import all_blank, lost_tail, zeroed_scales
from tensorproof.conformance.compare.causes.shared_causes import TRUNCATED, sole, worded
from tensorproof.conformance.compare.tolerances import equal, ulp
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.packed.rules import Rule, disputed, rounding_size, rules_for
from tensorproof.conformance.suites.packed.siblings import Reader, siblings
from tensorproof.reference.declares import HALVES, Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed.layer import Factors, Layer

# Strips are a multiple of this high, so that a convention that moves rows within a word sees whole words.
_WORD_ROWS = 32
_STRIP_ELEMENTS = 2**15
# A reader under another convention rounds in its own way, by up to so many steps.
_SLACK_ULPS = 4
TRANSPOSED = Cause(
    "transposed", "it is transposed: the result is [outputs, inputs], however the tensors are stored"
)
PADDING_KEPT = Cause("padding-kept", "padding was kept, or a side was taken from the words or the scales")


@dataclass(frozen=True)
class Strip:
    """Some rows of one expert: the right factors, and what came back."""

    expert: int
    rows: range
    factors: Factors
    got: Array
    wrong: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Unpacked:
    """A subject's result. `got` and `wrong` are [experts, outputs, inputs]."""

    layer: Layer
    declares: Declares
    # The rule that the result comes nearest to.
    rule: Rule
    got: Array
    wrong: Array
    # Whether the wrong elements are those where sound readers disagree. If not, those are no evidence.
    is_disputed: bool

    def strips(self) -> Iterator[Strip]:
        """Every strip, but first the one that is first wrong, which refutes most guesses."""
        experts, outputs, inputs = self.got.shape
        height = max(_STRIP_ELEMENTS // inputs // _WORD_ROWS, 1) * _WORD_ROWS
        first_expert, first_row = divmod(int(self.wrong.argmax()) // inputs, outputs)
        first = (first_expert, first_row // height * height)
        starts = [(expert, start) for expert in range(experts) for start in range(0, outputs, height)]
        for expert, start in dict.fromkeys([first, *starts]):
            rows = range(start, min(start + height, outputs))
            place = (expert, slice(rows.start, rows.stop))
            yield Strip(expert, rows, self.layer.factors(expert, rows), self.got[place], self.wrong[place])

    def holds(self, test: Callable[[Strip], Array]) -> bool:
        """Whether `test`, which marks the elements of a strip that are as predicted, marks all."""
        return all(
            (test(strip) | (not self.is_disputed and disputed(self.layer, strip.factors))).all()
            for strip in self.strips()
        )

    def equals(self, predict: Callable[[Factors], Array]) -> bool:
        return self.holds(lambda strip: equal(predict(strip.factors), strip.got))

    def rules_under(self, declares: Declares) -> list[Rule]:
        return rules_for(self.layer, self.rule.returned, declares)

    def passes(self, rule: Rule) -> bool:
        return self.holds(lambda strip: rule.accepts(strip.factors, strip.got))

    def is_explained_by(self, rule: Rule) -> bool:
        return self.holds(lambda strip: rule.explains(strip.factors, strip.got))


def cause_of(result: Unpacked) -> Cause | None:
    with np.errstate(all="ignore"):
        if cause := _rounded_result(result):
            return _with_declarations(result, cause)
        if cause := all_blank(result.got):
            return cause
        # Under a single scale, rounding that scale down can look like cutting the products off.
        if cause := _rounded_scales(result):
            return _with_declarations(result, cause)
        for dtype in dict.fromkeys([*HALVES, result.rule.returned]):
            if result.equals(partial(_truncated_values, dtype)):
                return TRUNCATED
        if fitting := list(_conventions(result)):
            return sole(fitting)
        if cause := _other_arithmetic(result):
            return _with_declarations(result, cause)
        return sole(_blanks(result))


def _with_declarations(result: Unpacked, cause: Cause) -> Cause:
    passes = cache(result.passes)
    declarations = undeclared.sufficient(
        result.declares, lambda declares: any(map(passes, result.rules_under(declares)))
    )
    return replace(cause, declarations=declarations)


def _rounded_result(result: Unpacked) -> Cause | None:
    for half in HALVES:
        if result.equals(partial(_rounded_values, replace(result.rule, through=half))):
            return undeclared.rounded_result(half)
    return None


def _rounded_values(rule: Rule, factors: Factors) -> Array:
    return rule.round(factors.values())


def _truncated_values(dtype: str, factors: Factors) -> Array:
    return undeclared.truncated(factors.values(), dtype)


def _conventions(result: Unpacked) -> Iterator[Cause]:
    # Whatever is near a sibling by rounding alone is no evidence for it.
    if result.holds(lambda strip: _is_near(strip.factors, strip.got, result.rule)):
        return
    for sibling in siblings(result.layer):
        if result.holds(partial(_follows, sibling.read, result.rule)):
            yield Cause(sibling.id, f"the output matches {sibling.name}")
    if result.got.shape[1] == result.got.shape[2]:
        transposed = replace(result, got=result.got.swapaxes(1, 2))
        if transposed.holds(lambda strip: _is_near(strip.factors, strip.got, result.rule)):
            yield worded(TRANSPOSED, "the output matches the transpose")


def _follows(read: Reader, rule: Rule, strip: Strip) -> Array:
    """The elements that are near the sibling's, and not wrong where the sibling is right."""
    variant = read(strip.expert, strip.rows)
    is_changed = ~equal(variant.values(), strip.factors.values())
    return np.asarray(_is_near(variant, strip.got, rule) & (is_changed | ~strip.wrong))


def _is_near(factors: Factors, got: Array, rule: Rule) -> Array:
    want, size = factors.values(), rounding_size(factors)
    types = {
        rule.through,
        rule.returned,
        rule.compute,
        factors.bias_type if factors.bias is not None else "F32",
    }
    slack = _SLACK_ULPS * np.max([ulp(size, dtype) for dtype in types], axis=0)
    return np.asarray(equal(rule.round(want), got) | (np.abs(got - want) <= slack))


def _rounded_scales(result: Unpacked) -> Cause | None:
    for half, coarsen in product(HALVES, (_whole_scale_rounded, _each_scale_rounded)):
        for rule in (result.rule, replace(result.rule, through=half)):
            if result.equals(partial(_coarse_values, rule, partial(coarsen, half))):
                return undeclared.rounded_scales(half)
    return None


def _other_arithmetic(result: Unpacked) -> Cause | None:
    for half in undeclared.halves_holding(result.got):
        for candidate in undeclared.arithmetic_candidates(half) if half != result.rule.compute else ():
            rules = result.rules_under(undeclared.declaring(result.declares, candidate))
            if any(map(result.is_explained_by, rules)):
                return undeclared.half_arithmetic(candidate)
    if result.equals(partial(_in_zero_point_form, result.rule)):
        return undeclared.rewritten_arithmetic()
    return None


def _coarse_values(rule: Rule, coarsen: Callable[[Factors], Factors], factors: Factors) -> Array:
    return rule.round(coarsen(factors).values())


def _whole_scale_rounded(half: str, factors: Factors) -> Factors:
    return replace(
        factors, scale=rounded(factors.whole_scale(), half), global_scale=None, scale_divides=False
    )


def _each_scale_rounded(half: str, factors: Factors) -> Factors:
    names = [name for name in ("scale", "global_scale", "bias") if getattr(factors, name) is not None]
    return replace(factors, **{name: rounded(getattr(factors, name), half) for name in names})  # type: ignore[arg-type]


def _in_zero_point_form(rule: Rule, factors: Factors) -> Array:
    step = partial(rounded, dtype=rule.compute)
    scale = step(factors.whole_scale())
    return rule.round(step(step((factors.codes() + factors.zero) * scale) - step(factors.zero * scale)))


def _blanks(result: Unpacked) -> Iterator[Cause]:
    got, wrong = result.got, result.wrong
    if tail := lost_tail(got.reshape(-1, got.shape[2]), wrong.reshape(-1, got.shape[2])):
        yield tail
    if got[wrong].any():
        return
    scales, telling = np.empty(got.shape, np.float32), np.empty(got.shape, bool)
    for strip in result.strips():
        place = (strip.expert, slice(strip.rows.start, strip.rows.stop))
        scales[place] = strip.factors.scale
        telling[place] = (result.rule.round(strip.factors.values()) != 0) & ~disputed(
            result.layer, strip.factors
        )
    if cause := zeroed_scales(scales, wrong, got == 0, telling):
        yield cause
