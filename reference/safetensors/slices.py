"""Reading a part of one tensor."""

import numpy as np

from tensorproof.reference.dtypes.plain import pack_codes, unpack_codes
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.safetensors.reader import load_safetensors
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.tensors import Tensor

Index = tuple[int | slice, ...]


def slice_safetensors(path: StrPath, name: str, index: Index) -> Tensor:
    """A copy of the part that NumPy's indexing would give."""
    return slice_tensor(load_safetensors(path).tensors[name], index)


def slice_tensor(tensor: Tensor, index: Index) -> Tensor:
    dtype = DTYPES[tensor.dtype]
    part = np.asarray(unpack_codes(dtype, np.frombuffer(tensor.data, np.uint8)).reshape(tensor.shape)[index])
    if dtype.stored_bits(part.shape) % 8:
        raise ValueError(f"{part.size:,} elements of {dtype.name} are no whole number of bytes")
    return Tensor(tensor.dtype, part.shape, pack_codes(dtype, part))
