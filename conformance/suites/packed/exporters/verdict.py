"""The finding on the tensors that `quantize_packed` returned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.quantized.laws import LEAST_UNDER_E4M3, Trial, stored_as
from tensorproof.conformance.compare.quantized.scale_rules import POWER_RULES
from tensorproof.conformance.compare.quantized.stored import Stored, relative_error, widest_step
from tensorproof.conformance.compare.quantized.verdict import is_layout, judge_quantized
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.suites.packed.causes import PADDING_KEPT, TRANSPOSED
from tensorproof.conformance.suites.packed.exporters.conventions import broken_promise
from tensorproof.conformance.suites.packed.exporters.reading import block_of, stored_layer, whole_factors
from tensorproof.conformance.suites.packed.siblings import siblings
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

    def finding(self, declares: Declares, names_rule: bool) -> Finding:
        trial = self.trial(self.factors, declares)
        explain = partial(self._layout_cause, declares)
        if finding := _out_of_bounds(trial):
            return finding.because(_nan_cause(trial.stored) or explain(trial))
        finding = judge_quantized(trial, partial(self.trial, self.factors), declares, explain, names_rule)
        if finding.cause and finding.cause.id == "zero-point-wraps":
            return replace(finding, outcome=Outcome.ADVISORY, headline="sound readers disagree on the layer")
        if finding.outcome.fails():
            return finding
        return broken_promise(self.job.recipe, self.layer, self.factors) or finding

    def trial(self, factors: Factors, declares: Declares) -> Trial:
        recipe, weight = self.job.recipe, self.job.weight
        declared = partial(declared_by_scheme, declares, feature=recipe.scheme, input_type=self.dtype)
        stored = stored_layer(self.layer, factors, weight, (self.dtype, declared("compute")))
        return Trial(
            stored=stored,
            figure=self.figure,
            reach=stored.peaks,
            step=widest_step(stored, is_power_of_two=recipe.scale_type == "F8_E8M0"),
            least_reach=self._least_reach(),
            compensates_error=declared("compensates_error"),
            place=lambda at: f"element {list(divmod(at, weight.shape[1]))}",
        )

    @cached_property
    def figure(self) -> float | None:
        """The error of plain rounding on this very weight, with such scales as the subject has."""
        job, layer = self.job, self.layer
        if not job.has_figure:
            return None
        scale_type = layer.model_type if job.recipe.scale_type in PRECISIONS else job.recipe.scale_type
        recipe = replace(job.recipe, block=block_of(layer), scale_type=scale_type)
        packed = pack_by(recipe, job.weight)
        plain = read_layer(packed.tensors, packed.config)
        stored = stored_layer(plain, whole_factors(plain), job.weight, ())
        if scale_type == "F8_E8M0":
            return max(stored.error, _error_under_floor_rule(stored))
        return float(np.hypot(stored.error, _error_of_late_rounding(stored)))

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
        window, whole = range(min(len(weight), _WINDOW_ROWS)), range(len(weight))
        for sibling in siblings(self.layer):
            if not relative_error(weight[: len(window)], sibling.read(0, window).values()) < 1:
                continue
            if is_layout(trial, self.trial(sibling.read(0, whole), declares)):
                yield Cause(sibling.id, f"the tensors are right for a reader with {sibling.name}")
        if weight.shape[0] == weight.shape[1] and _holds(trial.stored.values.T, weight):
            yield worded(TRANSPOSED, "the tensors hold the transpose")


def _error_under_floor_rule(stored: Stored) -> float:
    """The OCP's rule clips some peaks, which `pack_weights` does not."""
    assert stored.levels is not None
    scale = POWER_RULES["floor"](stored.peaks, stored.levels)
    return relative_error(stored.weights, stored.nearest(stored.weights / scale) * scale)


def _error_of_late_rounding(stored: Stored) -> float:
    """Many choose their codes before they round the scales to a half type, which `pack_weights` does not."""
    if not stored.may_be_refitted:
        return 0
    moved = stored.codes * stored.scale_rounding
    return float(np.linalg.norm(moved) / np.sqrt(3) / np.linalg.norm(stored.weights))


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
        return worded(TRANSPOSED, "the tensors hold the transpose")
    is_padded = _holds(values[: weight.shape[0], : weight.shape[1]], weight)
    return worded(PADDING_KEPT, "the padding was kept") if is_padded else None


def _holds(values: Array, weight: Array) -> bool:
    """Unrelated weights differ by 141%, and even two bits do better than 70%."""
    return values.shape == weight.shape and bool(weight.any()) and relative_error(weight, values) < 0.7
