"""Recognising output that was never written."""

import numpy as np

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.text import counted


def lost_tail(got: Array, wrong: Array, blank_only: bool) -> str:
    """Both arrays are in the rows that the subject was given. A blank is zero, or the dirt in `out`."""
    lost = (got == 0) | np.isnan(got) if blank_only else wrong
    # Leftover memory, or a zero, is right now and then by chance.
    needed = 1.0 if blank_only else 0.8
    start = int(wrong.argmax())
    column = int(wrong.any(axis=0).argmax())
    if blank_only and lost.all() and wrong.mean() > 0.5:
        return "a lost tail, or more: nothing was written, or the values were added to what out held"
    if column and len(got) > 1 and lost[:, column:].mean() >= needed:
        return f"a lost tail: the last {counted(got.shape[1] - column, 'element')} of each row went unwritten"
    if start and lost.ravel()[start:].mean() >= needed:
        return f"a lost tail: the last {counted(got.size - start, 'element')} went unwritten"
    return ""
