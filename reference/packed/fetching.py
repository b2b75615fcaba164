"""Reading parts of a mapped model through its files, so that no mapped page counts as memory in use."""

from bisect import bisect_right

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.storage.parts import Model


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class Fetcher:
    def __init__(self, model: Model) -> None:
        parts = {_address(np.frombuffer(part.file, np.uint8)): part for part in model.parts}
        self._starts = sorted(parts)
        self._parts = [parts[start] for start in self._starts]

    def __call__(self, view: Array) -> Array:
        """A copy of a view into the model. Any other array is returned as it is."""
        index = bisect_right(self._starts, _address(view)) - 1
        offset, part = _address(view) - self._starts[index], self._parts[index]
        if index < 0 or offset >= len(part.file) or not view.size:
            return view
        order = np.argsort([-stride for stride in view.strides], kind="stable")
        stored = view.transpose(order)
        # The axes from here on are one run of bytes in the file.
        outer, inner = 0, stored
        while not inner.flags.c_contiguous:
            outer, inner = outer + 1, inner[0, ...]
        starts = np.array([offset])
        for extent, stride in zip(stored.shape[:outer], stored.strides, strict=False):
            starts = (starts[:, None] + stride * np.arange(extent)).ravel()
        runs = np.empty((len(starts), view.nbytes // len(starts)), np.uint8)
        with part.path.open("rb", buffering=0) as file:
            for start, run in zip(starts, runs, strict=True):
                file.seek(start)
                while len(run):
                    if not (count := file.readinto(run.data)):
                        raise OSError(0, "The file became shorter while it was read", str(part.path))
                    run = run[count:]
        return runs.view(view.dtype).reshape(stored.shape).transpose(np.argsort(order))
