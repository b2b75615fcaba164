"""A torch decoder that declares CUDA, with torch.cuda mocked and the "device" arrays on the host.

The mocks keep the installed torch's signatures, so a call that torch would refuse fails here too.
"""

from types import SimpleNamespace
from unittest import mock

import torch

from tensorproof import Declares, reference
from tensorproof.conformance.arrays.with_torch import TorchRuntime
from tensorproof.reference.declares import PRECISIONS

_RESULTS = {
    "is_available": True,
    "get_device_properties": SimpleNamespace(name="mock", total_memory=2**30, L2_cache_size=2**20),
    "mem_get_info": (2**30, 2**30),
    "current_stream": mock.create_autospec(torch.cuda.Stream, instance=True),
    "stream": mock.MagicMock(),
}
for _name in (
    "current_device",
    "synchronize",
    "empty_cache",
    "default_stream",
    "_sleep",
    "Stream",
    *_RESULTS,
):
    _mock = mock.patch.object(torch.cuda, _name, autospec=True).start()
    _mock.return_value = _RESULTS.get(_name)
TorchRuntime.device, TorchRuntime.is_stand_in = "cpu", True
torch.set_num_threads(1)

DECLARES = Declares(arrays="torch", device="cuda", outputs=PRECISIONS)


def dequantize(dtype, data):
    return torch.from_numpy(reference.dequantize(dtype, data.numpy()))


def dequantize_into(dtype, data, out):
    out.copy_(dequantize(dtype, data))


def quantize(dtype, values):
    return torch.from_numpy(reference.quantize(dtype, values.numpy()))
