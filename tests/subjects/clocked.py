"""Subjects on a clock of their own, which only their work moves. So a benchmark's result is exact."""

import os
from collections import UserDict
from types import SimpleNamespace

import numpy as np

from tensorproof import Codec, Declares, reference

# What a call costs, and what reading a lazy result adds.
CALL, LATER = float(os.environ.get("CLOCKED_SECONDS", "1")), 0.25
TICK = 2.0**-30
_BEYOND_THE_CHECKS = 480 * 4096
_now = 0.0
DECLARES = Declares(dtypes=["Q8_0"])


def clock():
    return spend(TICK)


def spend(seconds, result=None):
    global _now
    _now += seconds
    return _now if result is None else result


def dequantize(dtype, data):
    values = reference.dequantize(dtype, data)
    return spend(CALL, values + np.float32(1) if os.environ.get("CLOCKED_WRONG") else values)


def dequantize_into(dtype, data, out):
    out[...] = dequantize(dtype, data)


class LazyArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return spend(LATER, self.array)


class LazyTensors(UserDict):
    def __getitem__(self, name):
        return spend(LATER, self.data[name])


def _decoder(change):
    def hook(dtype, data):
        values = dequantize(dtype, data)
        return change(values) if values.size > _BEYOND_THE_CHECKS else values

    return SimpleNamespace(dequantize=hook, DECLARES=DECLARES)


def _spoiled(values):
    values.reshape(-1)[-1] += 1
    return values


def _with_scratch(values):
    np.ones(2**26, np.uint8)
    return values


def _refuse(values):
    raise ValueError("too many")


def _misreads_small_scales(dtype, data):
    values = dequantize(dtype, data)
    return np.where(np.abs(values) < 1e-6, np.float32(0), values)


def _load_all_but_one(path):
    tensors = dict(reference.load_safetensors(path).tensors)
    tensors.pop("blk.0.ffn_up.weight", None)
    return tensors


def _save(path, tensors, metadata):
    assert "blk.0.ffn_up.weight" not in tensors or not path.exists()
    spend(CALL)
    reference.save_safetensors(path, tensors, metadata)


def _save_and_cut(path, tensors, metadata):
    reference.save_safetensors(path, tensors, metadata)
    os.truncate(path, min(path.stat().st_size, 2**21))


def _codec(decode, bound=2**-11):
    def encode(values):
        return {"values": spend(CALL, values.astype(np.float16))}

    codec = Codec(encode=encode, decode=decode, block=1, bound=bound, bound_kind="value")
    return SimpleNamespace(CODECS={"half": codec})


def _widen(state):
    return spend(2 * CALL, LazyArray(state["values"].astype(np.float32)))


def _widen_long_ones_badly(state):
    values = state["values"].astype(np.float32)
    return _spoiled(values) if values.size > _BEYOND_THE_CHECKS else values


def _lose_long_ones(state):
    return state["values"].astype(np.float32) * (state["values"].size <= _BEYOND_THE_CHECKS)


SUBJECTS = SimpleNamespace(
    sound=SimpleNamespace(dequantize=dequantize, dequantize_into=dequantize_into, DECLARES=DECLARES),
    lazy=_decoder(LazyArray),
    hungry=_decoder(_with_scratch),
    wrong_at_size=_decoder(_spoiled),
    short_at_size=_decoder(lambda values: values[:-1]),
    refuses_at_size=_decoder(_refuse),
    misreads_small_scales=SimpleNamespace(dequantize=_misreads_small_scales, DECLARES=DECLARES),
    view=SimpleNamespace(
        dequantize=lambda dtype, data: (data if data.flags.c_contiguous else data.copy()).view(np.float16),
        DECLARES=Declares(dtypes=["F16"], outputs=["F16"], strided=False, alignment=2),
    ),
    lazy_loader=SimpleNamespace(
        load_safetensors=lambda path: spend(CALL, LazyTensors(reference.load_safetensors(path).tensors))
    ),
    drops_a_tensor=SimpleNamespace(load_safetensors=_load_all_but_one),
    writer=SimpleNamespace(save_safetensors=_save),
    cuts_large_files=SimpleNamespace(save_safetensors=_save_and_cut),
    codec=_codec(_widen),
    codec_wrong_at_size=_codec(_widen_long_ones_badly),
    codec_lost_at_size=_codec(_lose_long_ones, bound=None),
)
