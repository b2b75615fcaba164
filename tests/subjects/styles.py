"""Sound loaders that hand over their results in each of the ways that the contract allows."""

import enum
import sys
import threading
from collections.abc import Mapping

import ml_dtypes  # noqa: F401  (gives NumPy the narrow dtypes)
import numpy as np
import sound_gguf
import sound_safetensors

from tensorproof import Checkpoint, Declares, Tensor, reference

ARRAYS = {"F32": "<f4", "F16": "<f2", "F64": "<f8", "I8": "i1", "U8": "u1", "I64": "<i8", "BOOL": "?"}
NARROW = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn"}
Name = enum.Enum("Name", {name: name for name in [*ARRAYS, *NARROW]}, type=str)


def array(tensor, names=ARRAYS | NARROW):
    return np.frombuffer(tensor.data, names[tensor.dtype]).reshape(tensor.shape)


class Style:
    def convert(self, tensor):
        return tensor

    def wrap(self, loaded):
        return Checkpoint({name: self.convert(it) for name, it in loaded.tensors.items()}, loaded.metadata)

    def load_safetensors(self, path):
        return self.wrap(sound_safetensors.load_safetensors(path))

    def load_gguf(self, path):
        return self.wrap(sound_gguf.load_gguf(path))


class Numpy(Style):
    def convert(self, tensor):
        if tensor.dtype != "F4":
            return array(tensor)
        packed = np.frombuffer(tensor.data, np.uint8)
        return np.stack([packed & 15, packed >> 4], -1).view("float4_e2m1fn").reshape(tensor.shape)


class ColumnMajorBigEndian(Style):
    def convert(self, tensor):
        values = array(tensor, ARRAYS)
        return values.byteswap().view(values.dtype.newbyteorder()).copy(order="F")


class OnlyDlpack(Style):
    class Exporter:
        def __init__(self, source):
            self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__

    def convert(self, tensor):
        return self.Exporter(array(tensor, ARRAYS).copy(order="F"))


class TorchThroughDlpack(Style):
    def convert(self, tensor):
        import torch

        codes = torch.tensor(list(tensor.data) if len(tensor.data) < 8 else np.frombuffer(tensor.data, "u1"))
        dtype = {"F32": torch.float32, "BF16": torch.bfloat16, "F8_E4M3": torch.float8_e4m3fn}[tensor.dtype]
        values = codes.view(dtype) if len(tensor.data) > 7 else torch.tensor(array(tensor))
        return OnlyDlpack.Exporter(values.reshape(tensor.shape))


class Buffers(Style):
    def convert(self, tensor):
        return memoryview(array(tensor, ARRAYS))


class ForeignTypes(Style):
    def convert(self, tensor):
        return Tensor(Name[tensor.dtype], np.array(tensor.shape, np.uint64), array(tensor))

    def wrap(self, loaded):
        metadata = {key: tuple(it) if isinstance(it, list) else it for key, it in loaded.metadata.items()}
        return Checkpoint(super().wrap(loaded).tensors, metadata or None)


class Lazy(Style):
    """Reports a bad file only when a tensor is fetched."""

    class Tensors(Mapping):
        def __init__(self, load, path):
            self.load = lambda: load(path).tensors

        def __iter__(self):
            try:
                return iter(self.load())
            except Exception:
                return iter(["a"])

        def __len__(self):
            return len(list(iter(self)))

        def __getitem__(self, name):
            return self.load()[name]

    def load_safetensors(self, path):
        return self.Tensors(sound_safetensors.load_safetensors, path)


class Swapping(Style):
    def load_gguf(self, path):
        return self.wrap(reference.load_gguf(path))

    def convert(self, tensor):
        return array(tensor).byteswap() if tensor.byteorder == "big" else tensor


class Widening(Style):
    DECLARES = Declares(widens=["F16", "BF16", "F8_E4M3", "I8"])

    def convert(self, tensor):
        wider = {"F16": "f4", "BF16": "f8", "F8_E4M3": "f4", "I8": "i4"}.get(tensor.dtype)
        return array(tensor).astype(wider) if wider else tensor


class RawBytes(Style):
    DECLARES = Declares(raw_bytes=["BF16", "Q8_0", "F4"])

    def convert(self, tensor):
        if tensor.dtype not in self.DECLARES.raw_bytes:
            return tensor
        data = np.frombuffer(tensor.data, "u2" if tensor.dtype == "BF16" else "u1")
        return data.reshape(*tensor.shape[:-1], -1) if tensor.dtype != "F4" else data


class PaddedRank(Style):
    DECLARES = {"load_gguf": Declares(pads_rank=True), "load_safetensors": Declares(pads_rank=True)}  # noqa: RUF012

    def convert(self, tensor):
        return Tensor(tensor.dtype, [1] * (4 - len(tensor.shape)) + list(tensor.shape), tensor.data)


class ThreadForEachTensor(Style):
    def wrap(self, loaded):
        barrier = threading.Barrier(len(loaded.tensors) + 1)
        for _ in loaded.tensors:
            threading.Thread(target=barrier.wait, daemon=True).start()
        barrier.wait()
        return loaded


class Lister(Style):
    """Reads headers only, and gives the types that it does not know by number."""

    DECLARES = Declares(header_only=True)

    def convert(self, tensor):
        return Tensor({"Q4_K": 12, "Q8_1": "9"}.get(tensor.dtype, tensor.dtype), tensor.shape, None)


class Noisy(Style):
    def wrap(self, loaded):
        print("\x80\x05 loaded", flush=True)
        sys.stdout.buffer.write(b"\x80\x04N." * 5000)
        print(sys.stdin.read(), file=sys.stderr)
        return loaded
