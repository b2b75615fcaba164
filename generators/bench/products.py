"""What the benchmarks of matrix products multiply."""

from dataclasses import replace
from math import ceil

import numpy as np

from tensorproof.generators.bench.inputs import COLUMNS, PARTS
from tensorproof.generators.matmul import activations
from tensorproof.generators.matmul.probes import Kind, Probe, Sample
from tensorproof.generators.matmul.sources import Source
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.products.arithmetic import Arithmetic

EXPERTS = 4
# Some kernels take only whole tiles of so many outputs.
_OUTPUT_TILE = 256
# A sparse probe takes several calls to light its columns. These keep them within the time for setting up.
_MOST_CALLS, _MOST_ROWS = 8, 128


def input_type_of(declares: Declares) -> str:
    """A half type, as in serving, if one is declared."""
    return next((name for name in declares.inputs if name in ("F16", "BF16")), declares.inputs[0])


def outputs_in(parts: int, outputs: int) -> int:
    """Those of so many parts of a layer."""
    return ceil(outputs * parts / PARTS / _OUTPUT_TILE) * _OUTPUT_TILE


def timed_sample(source: Source, batch: int, outputs: int, arithmetic: Arithmetic) -> Sample:
    """Calls to check, of which the last is the one to time.

    That one has no zeros, which a kernel could skip. It is the integer probe, if that is dense. Otherwise
    it is gaussian, whose bound is loose, and the integer probe goes before it.
    """
    experts = EXPERTS if source.usual_experts else 0
    probe = Probe(Kind.INTEGERS, source, batch, outputs, COLUMNS, experts)
    sample = probe.sample(arithmetic, most_calls=min(_MOST_CALLS, ceil(_MOST_ROWS / batch)))
    x = sample.x
    if not x.all():
        dense = activations.gaussian(activations.Request(sample.weights, arithmetic, batch, most_calls=1))
        x = np.concatenate([x, rounded(dense, arithmetic.input)])
    # A trained router gives each expert about as many rows.
    return replace(sample, x=x, experts=np.arange(len(x), dtype=np.int32) % experts if experts else None)
