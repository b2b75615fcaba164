"""From a wrong product to a bug report: the first wrong output, the narrowed input, and the cause."""

import json
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.symptoms import value_symptom
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.suites.matmul import causes, narrowing
from tensorproof.conformance.suites.matmul.fitting import Failure, Fitter
from tensorproof.conformance.suites.matmul.products import Multiplier, Product, given_of
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.matmul.probes import Probe, Sample
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type, rounded
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.arrays import as_tensor


def describe(product: Product) -> Finding:
    """For one call's wrong result. It does not call the subject."""
    (row, output), expected, wrong = product.first_wrong, product.expected, product.wrong
    want, got = expected.exact[row, output], product.got[row, output]
    if expected.error[row, output]:
        values = f"want {want:.9g} ± {expected.allowed(product.through)[row, output]:.2g}, got {got:.9g}"
    else:
        values = f"want exactly {float(rounded(want, product.through)):.9g}, got {got:.9g}"
    rows, outputs = (np.flatnonzero(wrong.any(axis=axis)).tolist() for axis in (1, 0))
    places = [
        f"{noun}{'s' * (len(indices) > 1)} {narrowing.spans(indices)}"
        for noun, indices, extent in (("batch row", rows, len(wrong)), ("output", outputs, wrong.shape[1]))
        if len(indices) < extent
    ]
    finding = Finding(
        Outcome.WRONG_VALUE,
        f"{int(wrong.sum()):,} of {wrong.size:,} outputs differ",
        symptom=value_symptom(expected.exact[wrong], product.got[wrong], np.abs(expected.exact).max()),
    )
    return finding.adding(first=f"y[{row}, {output}]: {values}", only="; ".join(places))


def diagnose(multiplier: Multiplier, fitter: Fitter, probe: Probe, whole: Product) -> Finding:
    product = whole.first_wrong_call()
    finding, input_type = describe(product), product.arithmetic.input
    if cause := narrowing.circumstance(multiplier, product, probe.layout):
        return replace(finding, input=as_file(product.sample, input_type, product.expected.exact)).because(
            cause
        )
    batches, least = narrowing.by_batch(multiplier, product)
    narrowed = narrowing.by_inputs(multiplier, product, probe.source.block)
    failure = Failure(probe, product if (clamp := causes.clamp(product)) else narrowed.product)
    if clamp:
        # Unlike an overflow it is silent, so it is told apart from whatever else the same line explains.
        start, undeclared = f"from M={least} on, " if least else "", fitter.cause(failure)
        cause = Cause(clamp.id, start + clamp.text, undeclared.declarations if undeclared else ())
    else:
        cause = causes.cause_of(product) or fitter.cause(failure) or causes.range_cause(product)
        cause = cause or causes.misread_weights(multiplier, product)
    if cause is None and least:
        cause = Cause("from-batch", f"only from M={least} on: the same row is right in a smaller batch")
    saved = failure.product
    finding = finding.adding(batch=batches, **{} if clamp else narrowed.evidence)
    return replace(finding, input=as_file(saved.sample, input_type, saved.expected.exact)).because(cause)


def as_file(sample: Sample, input_type: str, exact: Array | None = None) -> bytes:
    """A safetensors file of the hook's tensors under `layer.`, `x`, `experts`, and the exact sum.

    Its metadata has the `dtype` of the blocks, or the `config`. `exact` is left out if nothing came back.
    """
    given = given_of(sample.weights)
    tensors = {f"layer.{name}": tensor for name, tensor in given.layer.tensors.items()}
    arrays = {"x": sample.x.astype(numpy_type(input_type)), "experts": sample.experts, "expected": exact}
    tensors |= {name: as_tensor(array) for name, array in arrays.items() if array is not None}
    metadata = {"dtype": given.dtype} if given.dtype else {"config": json.dumps(given.layer.config)}
    by_width = dict(sorted(tensors.items(), key=lambda item: -DTYPES[item[1].dtype].bits))
    return bytes(SafetensorsFile(by_width, metadata | {"batch": str(sample.batch)}).build())
