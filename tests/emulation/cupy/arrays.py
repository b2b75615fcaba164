"""Arrays over host memory. As on a GPU, NumPy cannot read them, and work on them goes to a stream."""

import ctypes as c
import weakref
from contextlib import nullcontext

import numpy as np

from .streams import get_current_stream

_libc = c.CDLL(None)


class Device(nullcontext):
    id = 0


def _submit(work):
    get_current_stream()._submit(work)


class Memory:
    """Exactly so many bytes, so that AddressSanitizer sees the first byte too many."""

    def __init__(self, size):
        pointer = c.c_void_p()
        if _libc.posix_memalign(c.byref(pointer), c.c_size_t(512), c.c_size_t(max(size, 1))):
            raise MemoryError
        weakref.finalize(self, _libc.free, pointer)
        self.ptr, self.bytes = pointer.value, (c.c_uint8 * size).from_address(pointer.value)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def memset_async(self, value, size):
        _submit(lambda: c.memset(self.ptr, value, size))

    def copy_from_device_async(self, src, size):
        _submit(lambda: c.memmove(self.ptr, src.ptr, size))


class ndarray:
    device = Device()

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        memptr = memptr or MemoryPointer(Memory(int(np.prod(shape)) * np.dtype(dtype).itemsize), 0)
        self._mem = memptr.mem
        self._host = np.ndarray(shape, dtype, self._mem.bytes, memptr.ptr - self._mem.ptr, strides)

    def __getattr__(self, name):
        if name not in ("shape", "dtype", "strides", "flags", "size", "ndim", "itemsize", "nbytes"):
            raise AttributeError(name)
        return getattr(self._host, name)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._host)

    @property
    def data(self):
        return MemoryPointer(self._mem, self._host.ctypes.data - self._mem.ptr)

    def _viewing(self, host):
        view = object.__new__(ndarray)
        view._mem, view._host = self._mem, host
        return view

    def __getitem__(self, index):
        return self._viewing(self._host[index])

    def view(self, dtype):
        return self._viewing(self._host.view(dtype))

    def reshape(self, *shape):
        dense = ascontiguousarray(self)
        return dense._viewing(dense._host.reshape(*shape))

    def set(self, arr):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype) or not self.flags.c_contiguous:
            raise ValueError("set takes the same shape and dtype, and a dense array")
        staged = arr.copy()
        _submit(lambda: np.copyto(self._host, staged))

    def get(self):
        get_current_stream().synchronize()
        return self._host.copy()

    def tolist(self):
        return self.get().tolist()

    def __ne__(self, other):
        return _computed(self.shape, bool, lambda out: np.not_equal(self._host, other._host, out=out))

    @property
    def T(self):
        return self._viewing(self._host.T)

    def __matmul__(self, other):
        shape = (len(self), other.shape[1])
        return _computed(shape, self.dtype, lambda out: np.matmul(self._host, other._host, out=out))

    def any(self, axis):
        return _computed(np.delete(self.shape, axis), bool, lambda out: self._host.any(axis, out=out))


def _computed(shape, dtype, fill):
    result = ndarray(tuple(shape), dtype)
    _submit(lambda: fill(result._host))
    return result


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def asarray(a):
    result = ndarray(a.shape, a.dtype)
    result.set(a)
    return result


def ascontiguousarray(a):
    return a if a.flags.c_contiguous else _computed(a.shape, a.dtype, lambda out: np.copyto(out, a._host))


def may_share_memory(a, b):
    return np.may_share_memory(a._host, b._host)
