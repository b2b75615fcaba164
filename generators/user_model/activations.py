"""The activations by which a layer of the user's model is multiplied.

Real scales are no powers of two, so each output is held to an error bound, which grows with the square of
its terms. A row therefore lights few columns, and the rows take turns until they have reached every block.
"""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from tensorproof.generators.contents import stream
from tensorproof.generators.matmul.activations import Request, gaussian, weight_types
from tensorproof.generators.matmul.sources import coin_flips
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded, roundoff
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import Weights

# The fewest weights that share a scale, in any block type or usual scheme.
_RUN = 16
# With no more terms than this, a result that is rounded to BF16 still shows a tenth of one of them.
_MOST_TERMS = 128
# Kernels keep the sum of 32 int8 activations in F16, which holds that of a few peaks exactly.
_MOST_TERMS_IN_A_RUN = 4
# Once every run is reached, a matrix gets rows for its other columns up to this many.
_AMPLE_ROWS = 32
# Enough to reach every run of 40,000 inputs under BF16 sums.
_MOST_ROWS = 512


@dataclass(frozen=True)
class Pool:
    """The rows from which batches of every size are filled, so that the exact product is needed only once.

    A stack has each row once for each of its experts.
    """

    x: Array
    experts: Array | None


def pool_for(weights: Weights, arithmetic: Arithmetic) -> Pool:
    """Sparse rows, and then a gaussian one."""
    inputs, (count, terms) = weights.shape[-1], _sparse_rows(weights, arithmetic)
    columns = np.resize(_columns_by_turns(inputs), (count, terms))
    signs = 1.0 - 2 * coin_flips("model activations", columns.shape)
    # Absmax quantization keeps a group whose values are all its peak.
    values = signs * arithmetic.peak
    if not arithmetic.input.startswith("F8"):
        # Otherwise a kernel could take one row's activation scale for another's.
        values *= 2.0 ** (np.arange(count) % 3)[:, None]
    sparse = np.zeros((count, inputs), np.float32)
    np.put_along_axis(sparse, columns, values, axis=1)
    dense = gaussian(Request(weights, arithmetic, batch=1, most_calls=1))
    x = rounded(np.concatenate([sparse, dense]), arithmetic.input)
    if len(weights.shape) == 2:
        return Pool(x, None)
    # The last expert comes first, for a subject that gets only a few calls.
    experts = np.arange(weights.shape[0], dtype=np.int32)[::-1]
    return Pool(np.repeat(x, len(experts), axis=0), np.tile(experts, len(x)))


def rows_for_each_matrix(weights: Weights, arithmetic: Arithmetic) -> int:
    return _sparse_rows(weights, arithmetic)[0] + 1


def _sparse_rows(weights: Weights, arithmetic: Arithmetic) -> tuple[int, int]:
    """How many there are for one matrix, and how many columns each lights."""
    inputs = weights.shape[-1]
    runs = ceil(inputs / _RUN)
    coarsest = max(map(roundoff, (*arithmetic.stages, *weight_types(weights, arithmetic))))
    terms = min(int(1 / (3 * sqrt(coarsest))), _MOST_TERMS, _MOST_TERMS_IN_A_RUN * runs, inputs)
    ample = min(ceil(inputs / terms), _AMPLE_ROWS) if len(weights.shape) == 2 else 1
    return min(max(ceil(runs / terms), ample), _MOST_ROWS), terms


def _columns_by_turns(inputs: int) -> Array:
    """Every column, in an order that has one of each run before a second of any."""
    starts = np.arange(0, inputs, _RUN)
    lengths = np.minimum(inputs - starts, _RUN)
    turns = np.arange(_RUN)[:, None]
    columns = starts + (turns + stream("model columns", len(starts))) % lengths
    return np.asarray(columns[turns < lengths])
