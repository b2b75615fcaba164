"""Products whose faults show only on the layers of a model or a benchmark, and never in a generated case."""

import os
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from clocked import CALL, LazyArray, spend

from tensorproof import Declares, reference
from tensorproof.generators.contents import tensor

# The inputs of the layers that the tests make. No generated case has so many.
INPUTS = 768
Q8_0 = Declares(dtypes=["Q8_0"])
KNOWN = tensor("Q8_0", (4, INPUTS), "known")
_KNOWN_ROWS = np.frombuffer(KNOWN.data, np.uint8).reshape(4, -1)


def _on_models(change_weight=None, change_result=None, declares=Q8_0):
    def linear(dtype, data):
        weight = reference.dequantize(dtype, data)
        if weight.shape[-1] != INPUTS:
            return reference.linear(dtype, data)
        if change_weight:
            change_weight(weight)
        multiply = reference.linear("F32", weight.view(np.uint8))
        return (lambda x, *experts: change_result(multiply(x, *experts), x)) if change_result else multiply

    return SimpleNamespace(linear=linear, DECLARES=declares)


def _spoil_a_block(weight):
    if weight.shape == (48, INPUTS):
        weight[37, 640:672] *= 1.5


def _swap_experts(weight):
    if weight.ndim == 3:
        weight[1] = weight[2]


def _refuse_large_batches(y, x):
    if len(x) > 8:
        raise ValueError("too many rows")
    return y


def _refuse(*_):
    raise ValueError("no kernel")


def _without_non_finite(weight):
    weight[~np.isfinite(weight)] = 7


def _packed(change=lambda y: y):
    def linear_packed(tensors, config):
        multiply = reference.linear_packed(tensors, config)
        return lambda *arrays: change(multiply(*arrays))

    return SimpleNamespace(linear_packed=linear_packed)


def _rounding_scales(tensors, config):
    """As an engine does that loads an F16 checkpoint in BF16."""
    scales = tensors["scales"].astype(ml_dtypes.bfloat16).astype(np.float16)
    return reference.linear_packed(tensors | {"scales": scales}, config)


def _by_terms(tensors, config):
    """Scale and minimum are applied apart, so a weight of 0 comes out as a rounding error."""
    blocks = tensors["weight"].reshape(-1, 20)
    scale, least = (blocks[:, :4].copy().view(np.float16) * tensors["scale"]).T[..., None]
    codes = np.hstack([blocks[:, 4:] & 15, blocks[:, 4:] >> 4])
    return reference.linear("F32", (scale * codes + least).reshape(len(tensors["weight"]), -1).view(np.uint8))


HALVES = Declares(dtypes=["Q8_0"], inputs=("F32", "BF16"), compute={"BF16": "BF16"})
MODELS = SimpleNamespace(
    sound=_on_models(),
    knows_the_bytes=SimpleNamespace(linear=lambda dtype, data: reference.linear(dtype, _KNOWN_ROWS)),
    one_block=_on_models(_spoil_a_block),
    one_block_in_bf16=_on_models(_spoil_a_block, declares=Declares(inputs=["BF16"], compute="BF16")),
    wrong_expert=_on_models(_swap_experts),
    zeros=_on_models(change_result=lambda y, x: 0 * y),
    wrong_in_bf16=_on_models(change_result=lambda y, x: y * (1 + (x.itemsize == 2)), declares=HALVES),
    wrong_below_a_threshold=_on_models(
        change_result=lambda y, x: y * (1 + (len(x) == 22)),
        declares=Declares(from_batch={23: {"compute": "BF16"}}),
    ),
    small_batches=_on_models(change_result=_refuse_large_batches),
    refuses_models=_on_models(_refuse),
    refuses_all=SimpleNamespace(linear=_refuse, DECLARES=Q8_0),
    other_non_finite=_on_models(_without_non_finite),
    packed=_packed(),
    packed_zeros=_packed(lambda y: 0 * y),
    rounding_scales=SimpleNamespace(linear_packed=_rounding_scales, DECLARES=Declares(inputs=["BF16"])),
    by_terms=SimpleNamespace(linear_packed=_by_terms),
)


def _timed(change=lambda y, x: y, declares=Q8_0):
    """Preparing costs more than any call, and must stay outside the timing."""

    def clocked(multiply):
        def call(x, *experts):
            y = multiply(x, *experts)
            is_benchmark = y.shape[1] >= 256 and x.shape[1] == 4096
            return spend(CALL, change(y, x) if is_benchmark else y)

        return spend(100 * CALL, call)

    hooks = {"linear": reference.linear} if declares.dtypes else {"linear_packed": reference.linear_packed}
    wrapped = {name: lambda *given, hook=hook: clocked(hook(*given)) for name, hook in hooks.items()}
    return SimpleNamespace(**wrapped, DECLARES=declares)


def _charge_for_zeros(y, x):
    return spend(CALL * bool((x == 0).any()), y)


def _charge_unless_f16(y, x):
    return spend(CALL * (x.dtype != np.float16), y)


def _one_wrong_output(y, x):
    y[-1, -1] += 2**-6
    return y


def _symmetric_only(tensors, config):
    if not config.get("sym"):
        raise ValueError("no zero points")
    return reference.linear_packed(tensors, config)


TIMED = SimpleNamespace(
    sound=_timed(),
    lazy=_timed(lambda y, x: LazyArray(y)),
    minds_zeros=_timed(_charge_for_zeros, Declares(dtypes=["Q8_0"], accumulate="F16")),
    likes_f16=_timed(_charge_unless_f16, Declares(dtypes=["Q8_0"], inputs=("F32", "BF16", "F16"))),
    experts=_timed(declares=Declares(schemes=["mxfp4-gptoss"])),
    symmetric=SimpleNamespace(linear_packed=_symmetric_only),
    wrong_at_size=_timed(_one_wrong_output),
    zeros_under_a_loose_bound=_timed(lambda y, x: 0 * y, Declares(dtypes=["Q8_0"], accumulate="F16")),
    refuses_at_size=_timed(_refuse),
    zeros=SimpleNamespace(linear=lambda *given: lambda x: 0 * reference.linear(*given)(x), DECLARES=Q8_0),
)


def on_the_stand_in():
    """Each prepared copy notes its number when it is called."""
    import cupy

    prepared = []

    def linear(dtype, data):
        multiply, number = reference.linear(dtype, data.get()), len(prepared)
        prepared.append(number)

        def call(x):
            with open(os.environ["CALLED_COPIES"], "a") as log:
                print(number, file=log)
            return cupy.asarray(multiply(x.get()))

        return call

    return SimpleNamespace(linear=linear, DECLARES=Declares(arrays="cupy"))


DEVICE = SimpleNamespace(sound=on_the_stand_in)
