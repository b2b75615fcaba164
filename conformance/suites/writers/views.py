"""Recognising a writer that stores an array's memory, and not its logical values."""

import numpy as np

from tensorproof.conformance.core.results import Cause
from tensorproof.generators.writers.jobs import Source
from tensorproof.generators.writers.views import STEPS
from tensorproof.reference.dtypes.table import DTYPES

MEMORY_STORED = Cause(
    "view-stored-as-memory", "the memory under the view was stored as it lies, not the view's logical values"
)


def is_memory_of(source: Source, stored: bytes) -> bool:
    """Whether this is what a writer stores if it ignores the view's strides and flags."""
    step = STEPS[source.view].numpy
    if source.view == "dense" or step is None:
        return stored == bytes(source.base.data)
    # NumPy works a conjugate out, where torch sets a flag on the old bytes.
    if source.view.startswith("conjugated"):
        return stored in source.base.data
    items = np.frombuffer(source.base.data, f"<u{DTYPES[source.base.dtype].bits // 8}")
    view = owner = step(items.reshape(source.base.shape).copy())
    while owner.base is not None:
        owner = owner.base
    memory = owner.tobytes("A")
    # Under negative strides the first element is not the lowest, and a run from it leaves the array.
    run = memory[view.ctypes.data - owner.ctypes.data :][: len(stored)]
    return stored.startswith(run) or (min(view.strides) < 0 and stored == memory)
