"""When a decoded weight is right. docs/packed.md gives the reason for each rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tensorproof.conformance.compare.tolerances import equal, ulp
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer

# On the longest path: converting a code and a scale, the global scale or the bias, and the product.
_ROUNDINGS = 4
# Two orders of four factors differ by up to five roundings, of which the rule for three allows two.
_CONSTANT_ULPS = 3
_F16_NORMAL = (2.0**-14, 65504.0)
_F16_SMALLEST = 2.0**-24


def rounding_size(factors: Factors) -> Array:
    """What a rounding error is a share of."""
    return np.asarray(np.abs(factors.values()) + (0 if factors.bias is None else np.abs(factors.bias)))


@dataclass(frozen=True)
class Rule:
    """Values were rounded to `through`, and then given as `returned`.

    `is_inexact`: a float32 does not hold each product exactly, and `through` does not hold the scales.
    """

    through: str
    returned: str
    is_inexact: bool
    compute: str = "F32"
    zero_point_form: bool = False
    # A constant, such as 1/127, is one more factor that honest orders take at different times.
    has_constant: bool = False

    def round(self, values: Array) -> Array:
        return rounded(rounded(values, self.through), self.returned)

    def accepts(self, factors: Factors, got: Array) -> Array:
        with np.errstate(all="ignore"):
            right = self._is_close(factors, got)
            if self.compute == "F16" and not right.all():
                right |= _leaves_f16(factors)
        return right

    def explains(self, factors: Factors, got: Array) -> Array:
        """As `accepts`, but for diagnosis: an element that is left out must look like its excuse."""
        with np.errstate(all="ignore"):
            right = self._is_close(factors, got)
            if self.compute != "F16" or right.all():
                return right
            want = factors.values()
            error = _underflow_error(factors) + self._tolerance(factors, want)
            is_like_f16 = ~np.isfinite(got) | (np.abs(got - want) <= error)
            return np.asarray(right | (_leaves_f16(factors) & is_like_f16))

    def _is_close(self, factors: Factors, got: Array) -> Array:
        want = self.round(factors.values())
        right = equal(want, got)
        if right.all():
            return right
        for values in self._other_orders(factors):
            right |= equal(self.round(values), got)
        right |= np.abs(got.astype(np.float64) - want) <= self._tolerance(factors, want)
        return right

    def _other_orders(self, factors: Factors) -> Iterator[Array]:
        """The results of the other honest orders of operations."""
        codes, scale, wide = factors.codes(), factors.scale, factors.global_scale
        if factors.bias is not None:
            yield rounded(codes * scale, factors.bias_type) + factors.bias
            yield codes * scale + factors.bias
            yield (codes.astype(np.float64) * scale + factors.bias).astype(np.float32)
        elif factors.scale_divides:
            yield codes * factors.whole_scale()
        elif wide is not None:
            for variant in (factors, replace(factors, global_scale=1 / wide, divides=not factors.divides)):
                yield variant.values()
                yield replace(variant, scale=codes * scale).whole_scale()
                yield replace(variant, scale=codes).whole_scale() * scale
        elif np.any(factors.zero):
            # Under 16-bit scales both products are exact, and these change nothing.
            product = (codes + factors.zero).astype(np.float64) * scale
            shift = rounded(factors.zero * scale, "F32")
            yield rounded(product, "F32") - shift
            yield rounded(product - shift, "F32")
        if self.is_inexact:
            yield codes * rounded(factors.whole_scale(), self.through)

    def _tolerance(self, factors: Factors, want: Array) -> Array:
        size = np.abs(factors.codes() * factors.whole_scale())
        if factors.bias is not None:
            # The sum cancels, so its own ULP would mean nothing.
            tolerance = ulp(np.maximum(size, np.abs(factors.bias)), self.through)
            size = size + np.abs(factors.bias)
        else:
            ulps = 2 if factors.global_scale is not None else self.is_inexact and self.through != "F32"
            tolerance = ulps * ulp(want, self.through)
        if self.has_constant:
            tolerance = tolerance + _CONSTANT_ULPS * ulp(want, "F32")
        if factors.scale_offset:
            # The scale's own product and sum may be fused, or taken in float64.
            terms = np.maximum(np.abs(factors.scale), np.abs(factors.scale - factors.scale_offset))
            tolerance = tolerance + np.abs(factors.codes()) * 2 * ulp(terms, "F32") + ulp(want, "F32")
        if self.compute == "F32" and not (self.zero_point_form and np.any(factors.zero)):
            return tolerance
        if self.zero_point_form:
            size = size + 2 * np.abs(factors.zero * factors.whole_scale())
        return np.asarray(tolerance + _ROUNDINGS * ulp(size, self.compute) + ulp(want, self.through))


def _leaves_f16(factors: Factors) -> Array:
    """Where a factor or a product is too large or too small for declared F16 arithmetic."""
    low, high = _F16_NORMAL
    scales = [
        factors.scale,
        factors.whole_scale(),
        *([] if factors.global_scale is None else [factors.global_scale]),
    ]
    leaves: Array = np.abs((np.abs(factors.codes()) + factors.zero) * factors.whole_scale()) > high
    for scale in scales:
        leaves |= (np.abs(scale) > high) | ((np.abs(scale) < low) & (rounded(scale, "F16") != scale))
    return leaves


def _underflow_error(factors: Factors) -> Array:
    """The most that a value moves if its scales are rounded to F16's subnormals, or a divisor overflows."""
    codes = np.abs(factors.codes()) + 2 * np.abs(factors.zero)
    if factors.global_scale is None:
        return np.asarray(codes * _F16_SMALLEST)
    if factors.divides:
        vanished = np.abs(factors.values()) * (np.abs(factors.global_scale) > _F16_NORMAL[1])
        return np.asarray(codes * _F16_SMALLEST + vanished)
    return np.asarray(codes * _F16_SMALLEST * (1 + np.abs(factors.scale)))


def rules_for(layer: Layer, returned: str, declares: Declares) -> list[Rule]:
    """One must hold throughout. A result may have gone through the model's dtype, or a declared one."""
    returned = returned if returned in ("F16", "BF16") else "F32"
    # What is declared by dtype concerns the other hooks.
    compute, outputs, form = (
        getattr(Declares if isinstance(getattr(declares, name), Mapping) else declares, name)
        for name in ("compute", "outputs", "zero_point_form")
    )
    types = dict.fromkeys([returned, *(it for it in (layer.model_type, *outputs, compute) if it != "F32")])
    has_constant = isinstance(layer, GridLayer) and layer.formula.global_over != 1
    return [
        Rule(
            through,
            returned,
            _is_inexact(layer, through),
            compute,
            zero_point_form=form,
            has_constant=has_constant,
        )
        for through in types
    ]


def _is_inexact(layer: Layer, through: str) -> bool:
    if layer.base.startswith("bnb"):
        return True
    if layer.base.startswith(("mx", "mlx", "nvfp4", "fp8-block-ue8m0", "gguf")):
        return False
    return layer.model_type == "F32" or (layer.base.startswith("fp8") and layer.model_type != through)


def disputed(layer: Layer, factors: Factors) -> Array:
    """Where sound readers disagree: under E8M0's NaN, and under a GPTQ v1 zero point of all ones."""
    if layer.base.startswith("gptq-v1"):
        return np.asarray(factors.zero == 2**layer.bits)
    return np.asarray(np.isnan(factors.scale))
