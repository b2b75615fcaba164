"""A CUDA product by Q8_0 for the stand-in CuPy, in sound styles and with one fault at a time."""

from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np

from tensorproof import Declares

SOURCE = """
extern "C" __global__ void product(const unsigned char* data, const float* x, const int* experts, float* y, int blocks, int has_experts) {
    const int m = blockIdx.y, n = blockIdx.x, outputs = gridDim.x;
    const unsigned char* block = data + ((has_experts ? experts[m] : 0) * outputs + n) * blocks * 34;
    float sum = 0;
    for (int b = 0; b < blocks; ++b, block += 34) {
        const int exponent = block[1] >> 2 & 31, fraction = (block[1] & 3) << 8 | block[0];
        const float scale = (exponent ? (fraction + 1024.f) * (1 << (exponent - 1)) : fraction) / 16777216.f;
        float dot = 0;
        for (int k = 0; k < 32; ++k) dot += (signed char)block[2 + k] * x[(m * blocks + b) * 32 + k];
        sum += dot * (block[1] & 128 ? -scale : scale);
    }
    y[m * outputs + n] = sum;
}
extern "C" __global__ void clear(unsigned char* bytes, int place) { bytes[place] = 0; }
"""
_OWN_STREAM = cupy.cuda.Stream(non_blocking=True)


def sound(data, y, x, experts=None):
    sizes = np.int32(x.shape[1] // 32), np.int32(experts is not None)
    cupy.RawKernel(SOURCE, "product")(
        y.shape[::-1], (1,), (data, x, x if experts is None else experts, y, *sizes)
    )


def on_the_default_stream(*arrays):
    with cupy.cuda.Stream.null:
        sound(*arrays)


def on_the_default_stream_after_waiting(*arrays):
    cupy.cuda.get_current_stream().synchronize()
    on_the_default_stream(*arrays)


def on_the_default_stream_then_waiting(*arrays):
    on_the_default_stream(*arrays)
    cupy.cuda.runtime.deviceSynchronize()


def waiting_on_both_sides(*arrays):
    cupy.cuda.runtime.deviceSynchronize()
    on_the_default_stream_then_waiting(*arrays)


def on_its_own_stream(*arrays, waits=True, joins=True):
    current = cupy.cuda.get_current_stream()
    if waits:
        _OWN_STREAM.wait_event(current.record())
    with _OWN_STREAM:
        sound(*arrays)
    if joins:
        current.wait_event(_OWN_STREAM.record())


def from_rows(least, launch):
    return lambda data, y, *inputs: (launch if len(y) >= least else sound)(data, y, *inputs)


def through_the_host(data, y, *inputs):
    sound(data, y, *(cupy.asarray(it.get()) for it in inputs))


def copying_off_the_stream(data, y, *inputs, which=0, at_capture=False):
    inputs = list(inputs)
    if which < len(inputs) and (cupy.cuda.get_current_stream().is_capturing() or not at_capture):
        with _OWN_STREAM:
            inputs[which] = cupy.asarray(inputs[which].get())
    sound(data, y, *inputs)


def clearing(which, place):
    def launch(*arrays):
        sound(*arrays)
        cupy.RawKernel(SOURCE, "clear")((1,), (1,), (arrays[which], np.int32(place(arrays[which]))))

    return launch


def _declares(graphs):
    return Declares(dtypes=["Q8_0"], arrays="cupy", device="cuda", strided=False, graphs=graphs)


def launching(launch, graphs=False, prepare=lambda data: data):
    def multiply(data, x, *experts):
        launch(data, y := cupy.empty((len(x), data.shape[-2]), np.float32), x, *experts)
        return y

    return SimpleNamespace(
        linear=lambda dtype, data: partial(multiply, prepare(data)), DECLARES=_declares(graphs)
    )


def on_the_stream_of_its_preparation():
    def linear(dtype, data):
        stream, multiply = cupy.cuda.get_current_stream(), launching(sound).linear(dtype, data)

        def call(*inputs):
            with stream:
                return multiply(*inputs)

        return call

    return SimpleNamespace(linear=linear, DECLARES=_declares(False))


def for_stacks(launch, graphs=False):
    """The layers of gpt-oss, which are always stacks, through the same kernel."""

    def linear_packed(tensors, config):
        blocks, scales = (tensors[name].get().view(np.uint8) for name in sorted(tensors))
        doubled = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.int8)
        codes = doubled[np.stack([blocks & 15, blocks >> 4], axis=-1)].reshape(*scales.shape, 32)
        halves = np.ldexp(1.0, scales[..., None].astype(int) - 128).astype(np.float16)
        data = np.concatenate([halves.view(np.uint8), codes.view(np.uint8)], axis=-1)
        return launching(launch).linear("Q8_0", cupy.asarray(data.reshape(*scales.shape[:-1], -1)))

    declares = Declares(schemes=["mxfp4-gptoss"], arrays="cupy", device="cuda", strided=False, graphs=graphs)
    return SimpleNamespace(linear_packed=linear_packed, DECLARES=declares)


SOUND = SimpleNamespace(
    on_the_current_stream=launching(sound, graphs=True),
    from_its_own_copy_of_the_weights=launching(sound, graphs=True, prepare=lambda it: cupy.asarray(it.get())),
    on_its_own_stream=launching(on_its_own_stream),
    waiting_on_both_sides=launching(waiting_on_both_sides),
    through_the_host=launching(through_the_host),
    for_stacks=for_stacks(sound, graphs=True),
)

# A subject, the case that catches it, the outcome and a part of the message.
# fmt: off
FAULTS = {
    "default stream": (launching(on_the_default_stream), "q8-0/stream", "wrong-value", "before its producer ran"),
    "default stream, then a wait": (launching(on_the_default_stream_then_waiting), "q8-0/stream", "wrong-value", "before its producer ran"),
    "a wait, then the default stream": (launching(on_the_default_stream_after_waiting), "q8-0/stream", "wrong-value", "default stream was busy"),
    "default stream for tiles": (launching(from_rows(32, on_the_default_stream)), "q8-0/stream", "wrong-value", "M=33"),
    "own stream, no wait": (launching(partial(on_its_own_stream, waits=False)), "q8-0/stream", "wrong-value", "before its producer ran"),
    "own stream, no join": (launching(partial(on_its_own_stream, joins=False)), "q8-0/stream", "wrong-value", "did not wait for the work"),
    "stream kept from the preparation": (on_the_stream_of_its_preparation(), "q8-0/stream", "wrong-value", "before its producer ran"),
    "stale graph": (launching(partial(copying_off_the_stream, at_capture=True), graphs=True), "q8-0/graph", "wrong-value", "an earlier input"),
    "empty graph": (launching(on_the_default_stream, graphs=True), "q8-0/graph", "wrong-value", "an earlier input"),
    "waits during capture": (launching(through_the_host, graphs=True), "q8-0/graph", "refused-valid", "StreamCapture"),
    "tiles wait during capture": (launching(from_rows(32, through_the_host), graphs=True), "q8-0/graph", "refused-valid", "StreamCapture"),
    "write past x": (launching(clearing(2, lambda x: x.nbytes)), "q8-0", "wrong-value", "from 0 past its end"),
    "write before x": (launching(clearing(2, lambda x: -1)), "q8-0", "wrong-value", "from 1 before its start"),
    "write past the weights": (launching(clearing(0, lambda data: data.nbytes)), "q8-0", "wrong-value", "outside data"),
    "changed x": (launching(clearing(2, lambda x: 3)), "q8-0", "wrong-value", "changed x"),
    "stack on the default stream": (for_stacks(on_the_default_stream), "mxfp4-gptoss/stream", "wrong-value", "before its producer ran"),
    "experts read early": (for_stacks(partial(copying_off_the_stream, which=1)), "mxfp4-gptoss/stream", "wrong-value", "behind a delayed producer"),
    "stale experts in a graph": (for_stacks(partial(copying_off_the_stream, which=1, at_capture=True), graphs=True), "mxfp4-gptoss/graph", "wrong-value", "after replay 1"),
    "Q8_0 experts read early": (launching(partial(copying_off_the_stream, which=1)), "q8-0/stream", "wrong-value", "behind a delayed producer"),
    "stale Q8_0 experts in a graph": (launching(partial(copying_off_the_stream, which=1, at_capture=True), graphs=True), "q8-0/graph", "wrong-value", "after replay 1"),
}
# fmt: on
