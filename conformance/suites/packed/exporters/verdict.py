"""The finding on the tensors that `quantize_packed` returned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.quantized.laws import LEAST_UNDER_E4M3, Trial, stored_as
from tensorproof.conformance.compare.quantized.scale_rules import POWER_RULES
from tensorproof.conformance.compare.quantized.stored import (
    Stored,
    is_power_of_two,
    relative_error,
    widest_step,
)
from tensorproof.conformance.compare.quantized.verdict import is_better, is_layout, judge_quantized
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.suites.packed.causes import PADDING_KEPT, TRANSPOSED
from tensorproof.conformance.suites.packed.exporters.conventions import OTHER_CODES, broken_promise
from tensorproof.conformance.suites.packed.exporters.reading import block_of, stored_layer, whole_factors
from tensorproof.conformance.suites.packed.rules import disputed
from tensorproof.conformance.suites.packed.siblings import siblings
from tensorproof.generators.packed.dialects import in_blocks_of
from tensorproof.generators.packed.exports import Job
from tensorproof.generators.packed.layers import NVFP4_RANGE
from tensorproof.generators.packed.quantizing import pack_by
from tensorproof.reference.declares import PRECISIONS, Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed import InvalidLayer, Layer, read_layer
from tensorproof.reference.packed.layer import Factors
from tensorproof.reference.products.arithmetic import declared_by_scheme
from tensorproof.reference.tensors import Tensor

# The symptom of tensors that are no layer of the scheme.
MISFIT = "tensors"
# A guess is first tried on so many rows, which fill the words of every scheme.
_WINDOW_ROWS = 32
# An epsilon in a scale leaves a zero tile less than this, a 300th of an ordinary weight.
_NEGLIGIBLE = 2.0**-14
_TRANSPOSE = worded(TRANSPOSED, "the tensors hold the transpose")


def judge_exported(
    job: Job, dtype: str, tensors: Mapping[str, Tensor], declares: Declares, names_rule: bool
) -> Finding:
    """The hook got the job's weight as `dtype`."""
    try:
        layer = read_layer(tensors, job.config)
    except InvalidLayer as error:
        return Finding(Outcome.WRONG_VALUE, f"the tensors do not fit the config: {error}", symptom=MISFIT)
    if layer.scheme != job.recipe.scheme:
        headline = f"the tensors are those of {layer.scheme}, not of {job.recipe.scheme}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom=MISFIT)
    with np.errstate(all="ignore"):
        if layer.shape != job.weight.shape:
            headline = f"the tensors hold a weight of {list(layer.shape)}, not {list(job.weight.shape)}"
            finding = Finding(Outcome.WRONG_VALUE, headline, symptom="shape")
            return finding.because(_shape_cause(layer, job.weight))
        return _Export(job, dtype, layer).finding(declares, names_rule)


@dataclass(frozen=True)
class _Export:
    job: Job
    dtype: str
    layer: Layer

    @cached_property
    def factors(self) -> Factors:
        return whole_factors(self.layer)

    @cached_property
    def has_powers_of_two(self) -> bool:
        """Float codes lose nothing under such scales, so an exporter may choose them unasked."""
        recipe = self.job.recipe
        is_chosen = recipe.code_type == "F8_E4M3" and bool(is_power_of_two(self.factors.scale).all())
        return recipe.scale_type == "F8_E8M0" or is_chosen

    @cached_property
    def plain(self) -> Layer:
        """This very weight under plain rounding, with such scales as the subject has."""
        layer = self.layer
        recipe = in_blocks_of(self.job.recipe, block_of(layer))
        scale_type = layer.model_type if recipe.scale_type in PRECISIONS else recipe.scale_type
        packed = pack_by(replace(recipe, scale_type=scale_type), self.job.weight)
        return read_layer(packed.tensors, packed.config)

    def finding(self, declares: Declares, names_rule: bool) -> Finding:
        promise = broken_promise(self.job.recipe, self.layer, self.factors)
        # The laws know no figure for other codes. Any other promise may be broken by a wrong layout.
        if promise and promise.symptom == OTHER_CODES:
            return promise
        trial, explain = self.trial(self.factors, declares), partial(self._layout_cause, declares)
        if finding := _out_of_bounds(trial):
            is_in_ordinary = not np.isfinite(trial.stored.values[trial.judged]).all()
            return finding.because(_nan_cause(trial.stored) or (explain(trial) if is_in_ordinary else None))
        finding = judge_quantized(trial, partial(self.trial, self.factors), declares, explain, names_rule)
        if finding.outcome.fails() and self._is_right_if_wrapped(declares):
            finding = Finding(Outcome.ADVISORY, "sound readers disagree on a stored zero point of all ones")
        return finding if finding.outcome.fails() else promise or finding

    def trial(self, factors: Factors, declares: Declares) -> Trial:
        recipe, weight = self.job.recipe, self.job.weight
        declared = partial(declared_by_scheme, declares, feature=recipe.scheme, input_type=self.dtype)
        types, compensates_error = (self.dtype, declared("compute")), declared("compensates_error")
        stored = stored_layer(self.layer, factors, weight, types)
        # GPTQ carries the errors of a large group into the small ones of its row.
        row_peaks = np.broadcast_to(stored.peaks.max(axis=1, keepdims=True), weight.shape)
        return Trial(
            stored=stored,
            figure=self._figure(types) if self.job.has_figure else None,
            reach=row_peaks if compensates_error else stored.peaks,
            step=widest_step(stored, self.has_powers_of_two),
            least_reach=self._least_reach(),
            compensates_error=compensates_error,
            place=lambda at: f"element {list(divmod(at, weight.shape[1]))}",
        )

    def _is_right_if_wrapped(self, declares: Declares) -> bool:
        """GPTQ v1 stores each zero point less 1, and only some readers take all ones for -1."""
        if not self.job.recipe.is_a("gptq-v1") or not disputed(self.layer, self.factors).any():
            return False
        return self.trial(
            replace(self.factors, zero=self.factors.zero % 2**self.layer.bits), declares
        ).is_sound

    def _figure(self, types: Sequence[str]) -> float:
        stored = stored_layer(self.plain, whole_factors(self.plain), self.job.weight, types)
        # The OCP's rule clips some peaks. And an FP8 exporter need not hit a peak exactly, as ours does.
        rules = ["floor"] * self.has_powers_of_two + ["rceil"] * (self.job.recipe.code_type == "F8_E4M3")
        error = max([stored.error, *(_error_under(rule, stored) for rule in rules)])
        return float(np.hypot(error, _error_of_half_types(stored)))

    def _least_reach(self) -> float:
        recipe = self.job.recipe
        if recipe.scale_type != "F8_E4M3":
            return 0
        if not recipe.has_global_scale:
            return LEAST_UNDER_E4M3
        # Sound exporters keep a scale at or above the smallest normal E4M3.
        return 6 * 2.0**-6 * float(np.abs(self.job.weight).max()) / NVFP4_RANGE

    def _layout_cause(self, declares: Declares, trial: Trial) -> Cause | None:
        return sole(self._conventions(declares, trial))

    def _conventions(self, declares: Declares, trial: Trial) -> Iterator[Cause]:
        weight = self.job.weight
        rows, whole = trial.worst_rows(_WINDOW_ROWS), range(len(weight))
        for sibling in siblings(self.layer):
            if not is_better(weight[rows], trial.stored.values[rows], sibling.read(0, rows).values()):
                continue
            if is_layout(trial, self.trial(sibling.read(0, whole), declares)):
                yield Cause(sibling.id, f"the tensors are right for a reader with {sibling.name}")
        if weight.shape[0] == weight.shape[1] and _holds(trial.stored.values.T, weight):
            yield _TRANSPOSE


def _error_under(rule: str, stored: Stored) -> float:
    assert stored.levels is not None
    scale = POWER_RULES[rule](np.where(stored.peaks == 0, 1, stored.peaks), stored.levels)
    return relative_error(stored.weights, stored.nearest(stored.weights / scale) * scale)


def _error_of_half_types(stored: Stored) -> float:
    """What it adds to choose the codes before the scales are rounded, and to compute in a half type."""
    if not stored.may_be_refitted:
        return 0
    # Each is a bound. A rounding's RMS is 0.58 of its bound, and of the wobble's three only one is certain.
    moved = 0.58 * np.hypot(stored.codes * stored.scale_rounding, stored.wobble / 3)
    return float(np.linalg.norm(moved) / np.linalg.norm(stored.weights))


def _nan_cause(stored: Stored) -> Cause | None:
    is_nan = np.isnan(stored.values)
    if not is_nan.any():
        return None
    # Rounding to nearest takes up to half a step beyond the largest level to that level.
    if (is_nan == (np.abs(stored.targets) > stored.top + stored.steps / 2)).all():
        return Cause("codes-overflow", "a weight beyond the largest code becomes NaN; it must be clamped")
    if (is_nan == (stored.peaks == 0)).all() or not stored.scale[is_nan].any():
        return Cause("zero-divided", "only where the peak or its scale is 0, by which the exporter divides")
    return None


def _out_of_bounds(trial: Trial) -> Finding | None:
    stored = trial.stored
    for wrong, symptom, fault in (
        (~np.isfinite(stored.values), "not-finite", "are not finite"),
        (
            ~trial.judged & (np.abs(stored.values) > 16 * stored.peaks + _NEGLIGIBLE),
            "tiny-tiles",
            "of zero or tiny tiles come back far larger",
        ),
    ):
        if wrong.any():
            headline = f"{wrong.sum():,} of {wrong.size:,} weights {fault}"
            first = stored_as(trial, int(wrong.argmax()))
            return Finding(Outcome.WRONG_VALUE, headline, {"first": first}, symptom=symptom)
    return None


def _shape_cause(layer: Layer, weight: Array) -> Cause | None:
    if len(layer.shape) != 2:
        return None
    values = layer.decode()
    if _holds(values.T, weight):
        return _TRANSPOSE
    is_padded = _holds(values[: weight.shape[0], : weight.shape[1]], weight)
    return worded(PADDING_KEPT, "the padding was kept") if is_padded else None


def _holds(values: Array, weight: Array) -> bool:
    """Unrelated weights differ by 141%, and even two bits do better than 70%."""
    return values.shape == weight.shape and bool(weight.any()) and relative_error(weight, values) < 0.7
