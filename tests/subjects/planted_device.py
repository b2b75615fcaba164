"""A CUDA decoder of U8 for the stand-in CuPy, in sound styles and with one fault at a time."""

from types import SimpleNamespace

import cupy
import numpy as np

from tensorproof import Declares, Unsupported

SOURCE = """
typedef long long i64;
extern "C" __global__ void flat(const unsigned char* data, float* out, i64 count, i64 mask, i64 extra) {
    const i64 start = (i64)blockIdx.x * 4096, end = start + 4096 < count ? start + 4096 : count;
    for (i64 index = start; index < end; ++index) out[index] = data[index & mask];
    if (extra && end == count) out[extra > 0 ? count : -1] = 0;
}
extern "C" __global__ void by_rows(const unsigned char* data, float* out, i64 columns) {
    for (i64 index = blockIdx.y * columns; index < (blockIdx.y + 1) * columns; ++index) out[index] = data[index];
}
extern "C" __global__ void illegal() { __trap(); }
"""
_OWN_STREAM = cupy.cuda.Stream(non_blocking=True)


def sound(dtype, data, out, mask=-1, extra=0):
    if out.size:
        sizes = map(np.int64, (out.size, mask, extra))
        cupy.RawKernel(SOURCE, "flat")((-(-out.size // 4096),), (1,), (data, out, *sizes))


def by_rows(dtype, data, out, most=2**31):
    cupy.RawKernel(SOURCE, "by_rows")((1, min(len(out), most)), (1,), (data, out, np.int64(out.shape[1])))


def on_the_default_stream(dtype, data, out):
    with cupy.cuda.Stream.null:
        sound(dtype, data, out)


def on_the_default_stream_after_waiting(dtype, data, out):
    cupy.cuda.get_current_stream().synchronize()
    on_the_default_stream(dtype, data, out)


def on_the_default_stream_then_waiting(dtype, data, out):
    on_the_default_stream(dtype, data, out)
    cupy.cuda.runtime.deviceSynchronize()


def on_its_own_stream(dtype, data, out, waits=True, joins=True):
    current = cupy.cuda.get_current_stream()
    if waits:
        _OWN_STREAM.wait_event(current.record())
    with _OWN_STREAM:
        sound(dtype, data, out)
    if joins:
        current.wait_event(_OWN_STREAM.record())


def waiting_on_both_sides(dtype, data, out):
    cupy.cuda.runtime.deviceSynchronize()
    on_the_default_stream_then_waiting(dtype, data, out)


def through_the_host(dtype, data, out):
    sound(dtype, cupy.asarray(data.get()), out)


def from_a_copy_made_outside_the_graph(dtype, data, out):
    if cupy.cuda.get_current_stream().is_capturing():
        with cupy.cuda.Stream.null:
            data = cupy.asarray(data.get())
    sound(dtype, data, out)


def with_a_fault(dtype, data, out):
    sound(dtype, data, out)
    if len(out) == 3:
        cupy.RawKernel(SOURCE, "illegal")((1,), (1,), ())


def clearing_its_input(dtype, data, out):
    sound(dtype, data, out)
    data[-1].data.memset_async(0, 1)


def when_large(decode):
    return lambda dtype, data, out: (decode if out.size > 2**20 else sound)(dtype, data, out)


def raising(error):
    def decode(dtype, data, out):
        raise error

    return decode


def but(decode, **changes):
    return lambda dtype, data, out: decode(dtype, data, out, **changes)


def filling(decode, **declared):
    return SimpleNamespace(dequantize_into=decode, DECLARES=_declares(**declared))


def returning(decode, finish=lambda out: out, **declared):
    def dequantize(dtype, data):
        out = cupy.empty(data.shape, np.float32)
        decode(dtype, data, out)
        return finish(out)

    return SimpleNamespace(dequantize=dequantize, DECLARES=_declares(**declared))


def _declares(dtypes=("U8",), graphs=False):
    return Declares(dtypes=dtypes, arrays="cupy", device="cuda", strided=False, graphs=graphs)


class OutOfMemoryError(MemoryError):
    pass


SOUND = SimpleNamespace(
    filling=filling(sound, graphs=True),
    returning=returning(sound, graphs=True),
    returning_its_input=SimpleNamespace(dequantize=lambda dtype, data: data, DECLARES=_declares(graphs=True)),
    returning_a_host_array=returning(sound, finish=lambda out: out.get()),
    on_its_own_stream=filling(on_its_own_stream),
    waiting_on_both_sides=filling(waiting_on_both_sides),
    through_the_host=filling(through_the_host),
)

LIMITED = SimpleNamespace(
    out_of_memory=filling(when_large(raising(OutOfMemoryError()))),
    says_so=filling(when_large(raising(Unsupported("too large"))), dtypes=None),
    wrong_everywhere=filling(but(sound, mask=1)),
)

# A subject, the case that catches it, the outcome and a part of the message.
# fmt: off
FAULTS = {
    "default stream": (filling(on_the_default_stream), "device.stream/u8", "wrong-value", "before its producer ran"),
    "default stream, returning": (returning(on_the_default_stream), "device.stream/u8", "wrong-value", "before its producer ran"),
    "default stream, then a wait": (filling(on_the_default_stream_then_waiting), "device.stream/u8", "wrong-value", "before its producer ran"),
    "a wait, then the default stream": (filling(on_the_default_stream_after_waiting), "device.stream/u8", "wrong-value", "default stream was busy"),
    "own stream, no wait": (filling(but(on_its_own_stream, waits=False)), "device.stream/u8", "wrong-value", "before its producer ran"),
    "own stream, no join": (filling(but(on_its_own_stream, joins=False)), "device.stream/u8", "wrong-value", "did not wait for the work"),
    "stale graph": (filling(from_a_copy_made_outside_the_graph, graphs=True), "device.graph/u8", "wrong-value", "an earlier input"),
    "empty graph": (filling(on_the_default_stream, graphs=True), "device.graph/u8", "wrong-value", "did not do all the work"),
    "empty graph, returning": (returning(on_the_default_stream, graphs=True), "device.graph/u8", "wrong-value", "an earlier input"),
    "waits during capture": (filling(through_the_host, graphs=True), "device.graph/u8", "refused-valid", "StreamCapture"),
    "grid limit": (filling(by_rows), "device.rows/u8", "refused-valid", "CUDA_ERROR_INVALID_VALUE"),
    "clamped grid": (filling(but(by_rows, most=65535)), "device.rows/u8", "wrong-value", "from row 65,534 of 70,007"),
    "narrow index": (filling(but(sound, mask=2**22 - 1)), "device.elements/u8", "wrong-value", "only 32 bits"),
    "narrow index, returning": (returning(but(sound, mask=2**22 - 1)), "device.elements/u8", "wrong-value", "begin at element 4,128,768"),
    "write past the end": (filling(but(sound, extra=1)), "decode.u8", "wrong-value", "4 bytes outside out changed, from 0 past its end"),
    "write before the start": (filling(but(sound, extra=-1)), "decode.u8", "wrong-value", "from 4 before its start"),
    "write past a large end": (filling(when_large(but(sound, extra=1))), "device.elements/u8", "wrong-value", "from 0 past its end"),
    "changed input": (filling(clearing_its_input), "decode.u8", "wrong-value", "changed its input"),
    "changed large input": (filling(when_large(clearing_its_input)), "device.elements/u8", "wrong-value", "changed its input"),
    "short large result": (returning(sound, finish=lambda out: out[:65535]), "device.rows/u8", "wrong-value", "has shape [65535, 512]"),
    "CUDA fault": (filling(with_a_fault), "decode.u8/shapes", "crash", "a CUDA fault: cudaErrorIllegalAddress"),
}
# fmt: on
