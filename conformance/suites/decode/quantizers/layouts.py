"""The decoders' faults, tried on a quantizer's output: one that it is right for shows its layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tensorproof.conformance.compare.causes.block_guesses import (
    Guess,
    guesses,
    misreadings,
    part_of,
    term_guesses,
)
from tensorproof.conformance.compare.causes.shared_causes import TWOS_COMPLEMENT, sole, worded
from tensorproof.conformance.compare.quantized.laws import Trial
from tensorproof.conformance.compare.quantized.verdict import is_better, is_layout
from tensorproof.conformance.compare.tolerances import values_of
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.dtypes.blocks.terms import Array, Terms, terms_of
from tensorproof.reference.dtypes.records import DType

# The trial of these blocks, as some terms read them.
Reading = Callable[[Terms, Array], Trial]

# A guess is first tried on so many blocks, which refutes nearly all.
_WINDOW = 16


def layout_cause(dtype: DType, blocks: Array, row_blocks: int, read: Reading, trial: Trial) -> Cause | None:
    """One fault if that will do, or else one of the layout together with one of the codes or scales."""
    terms, rows = terms_of(dtype, blocks), trial.worst_rows(_WINDOW)
    singles = [*guesses(dtype, blocks, terms, row_blocks), *_sign_guesses(dtype, terms)]
    for candidates in (singles, _pairs(dtype, blocks)):
        if fitting := [guess.cause for guess in candidates if _fits(guess, read, trial, rows)]:
            cause = sole(fitting)
            return cause and replace(cause, text=f"the blocks are right for a faulty decoder: {cause.text}")
    return None


def _fits(guess: Guess, read: Reading, trial: Trial, rows: range) -> bool:
    stored, window = trial.stored, slice(rows.start, rows.stop)
    known = np.ones(len(stored.weights), bool) if guess.unknown is None else ~guess.unknown
    sample = (stored.weights[window], stored.values[window], values_of(guess.decode(window)))
    if not is_better(*(values[known[window]] for values in sample)):
        return False
    return is_layout(trial, read(guess.decode(slice(None)), known))


def _sign_guesses(dtype: DType, terms: Terms) -> Iterator[Guess]:
    if half := dtype.zero_point:
        codes = ((terms.codes.astype(np.int16) + half) ^ half) - half
        text = f"codes in two's complement where the format has an offset of {half}, or the reverse"
        yield Guess(worded(TWOS_COMPLEMENT, text), partial(part_of, replace(terms, codes=codes)))


def _pairs(dtype: DType, blocks: Array) -> Iterator[Guess]:
    for first, misread in misreadings(dtype):
        changed = blocks.copy()
        misread(changed)
        terms = terms_of(dtype, changed)
        for guess in (*term_guesses(dtype, terms), *_sign_guesses(dtype, terms)):
            yield replace(guess, cause=replace(first, text=f"{first.text}; and {guess.cause.text}"))
