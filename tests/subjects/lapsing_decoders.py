"""Decoders that are right but for one call, and that keep a record of all their calls."""

import os
import time
from types import SimpleNamespace

import numpy as np

from tensorproof import Declares, Tensor, reference

STATE = SimpleNamespace(calls=[], lapse=None, at=0, place=0)


def _flip(values, bit):
    codes = values.reshape(-1).view(f"u{values.itemsize}")
    codes[STATE.place % len(codes)] ^= codes.dtype.type(1 << bit % (8 * values.itemsize))


def _past_the_end(array):
    flat = array.reshape(-1).view("u1")
    np.lib.stride_tricks.as_strided(flat, (len(flat) + 1,))[-1] = 0


def _raise(error):
    raise error


# Each changes the right values in place, or returns another result.
LAPSES = {
    "lowest bit": lambda values, data: _flip(values, 0),
    "sign": lambda values, data: _flip(values, -1),
    "sign of zeros": lambda values, data: np.negative(values, out=values, where=values == 0),
    "another NaN": lambda values, data: np.negative(values, out=values, where=values != values),
    "NaN as infinity": lambda values, data: np.copyto(
        values, values.dtype.type("inf"), where=values != values
    ),
    "flat": lambda values, data: values.reshape(-1),
    "same bits as integers": lambda values, data: values.view(f"i{values.itemsize}"),
    "other byte order": lambda values, data: Tensor("F32", values.shape, values, "big"),
    "short": lambda values, data: Tensor("F32", values.shape, values.tobytes()[:-4]),
    "changes its input": lambda values, data: data.fill(0),
    "past the input": lambda values, data: _past_the_end(data),
    "past out": lambda values, data: _past_the_end(values),
    "raises": lambda values, data: _raise(ValueError("not now")),
    "refuses": lambda values, data: _raise(NotImplementedError()),
    "dies": lambda values, data: os._exit(3),
    "hangs": lambda values, data: time.sleep(60),
}


def _finish(dtype, data, values):
    STATE.calls.append((dtype, data.shape, data.strides, values.dtype.name, hash(data.tobytes())))
    other = LAPSES[STATE.lapse](values, data) if len(STATE.calls) == STATE.at else None
    return values if other is None else other


def dequantize(dtype, data):
    return _finish(dtype, data, reference.dequantize(dtype, data))


def dequantize_into(dtype, data, out):
    reference.dequantize_into(dtype, data, out)
    _finish(dtype, data, out)


HOOKS = SimpleNamespace(
    returning=SimpleNamespace(dequantize=dequantize),
    filling=SimpleNamespace(
        dequantize_into=dequantize_into, DECLARES=Declares(outputs=["F32", "F16", "BF16"])
    ),
)


def arm(subject, lapse, at, place):
    """A worker task: call number `at`, from 1, will have this lapse."""
    STATE.calls, STATE.lapse, STATE.at, STATE.place = [], lapse, at, place


def calls(subject):
    return STATE.calls
