"""Writing the corpus's files, and the manifest's references to them."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import BY_ARRAY_NAME
from tensorproof.reference.storage.streams import flat_bytes
from tensorproof.reference.tensors import Tensor

Record = dict[str, Any]


def reference_to(name: str, data: bytes | memoryview) -> Record:
    return {"file": name, "sha256": hashlib.sha256(data).hexdigest()}


class Store:
    """Paths in the manifest are relative to `root`, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, name: str, data: bytes | memoryview) -> Record:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return reference_to(name, data)

    def tensor(self, tensor: Tensor) -> Record:
        """Raw bytes are named by their hash, so that equal tensors share a file."""
        data = flat_bytes(tensor.data)
        name = f"data/{hashlib.sha256(data).hexdigest()[:20]}.bin"
        stored = reference_to(name, data) if (self.root / name).exists() else self.put(name, data)
        return {"dtype": tensor.dtype, "shape": list(map(int, tensor.shape)), **stored}

    def array(self, array: Array) -> Record:
        data = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return self.tensor(Tensor(BY_ARRAY_NAME[array.dtype.name], array.shape, data))

    def computed(self, array: Array) -> Record:
        """Processors differ in the NaN that arithmetic makes, so each becomes the plain quiet one."""
        if array.dtype == np.float32:
            array = np.where(np.isnan(array), np.array(0x7FC00000, np.uint32).view(np.float32), array)
        return self.array(array)
