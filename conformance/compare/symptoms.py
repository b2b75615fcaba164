"""Coarse classes of wrong values, which tell apart failures that have no cause."""

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array

NEAR, FAR, NOT_FINITE = "values-near", "values-far", "values-not-finite"
# Two steps of BF16, the coarsest type in which anybody computes.
_ROUNDING_SHARE = 2.0**-6


def value_symptom(want: Array, got: Array, size: Array | None = None) -> str:
    """Classify the wrong elements. `size` is what a rounding error is a share of, if not `want`.

    A class must hold for all of them, so that a stray NaN in garbage does not change it from run to run.
    """
    with np.errstate(all="ignore"):
        if not (np.isfinite(want) & np.isfinite(got)).any():
            return NOT_FINITE
        want = want.astype(np.result_type(want, np.float64))
        allowed = _ROUNDING_SHARE * np.abs(want if size is None else size)
        return NEAR if (np.abs(got - want) <= allowed).all() else FAR


def joined(earlier: str, later: str) -> str:
    """The symptom of two parts of one result. `earlier` is empty if that part was right."""
    return later if earlier in ("", later) else FAR
