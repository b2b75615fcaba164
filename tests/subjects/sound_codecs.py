"""Sound codecs, written in as many ways as the contract allows. None may fail a law."""

# ruff: noqa: E501

import pickle
from dataclasses import dataclass, replace
from importlib import import_module
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tensorproof import Codec, Declares, reference

RANDOM = np.random.default_rng(1)
F32 = np.float32


def rows_of(values, block):
    return np.pad(values, (0, -len(values) % block)).reshape(-1, block)


def encode(values, block=64, most=127, rounding=np.rint, scale_of=lambda peaks: peaks):
    rows = rows_of(values, block)
    scales = (scale_of(np.abs(rows).max(axis=1, keepdims=True)) / F32(most)).astype(F32)
    with np.errstate(all="ignore"):
        codes = rounding(rows / np.where(scales == 0, F32(1), scales)).clip(-most, most)
        return codes.astype(np.int8 if most < 128 else np.int16).ravel()[: len(values)], scales


def decode(state, block=64):
    codes, scales = state
    with np.errstate(all="ignore"):
        return (rows_of(codes, block) * scales).ravel()[: len(codes)]


def size(state):
    return sum(array.nbytes for array in state)


def blockwise(block=64, most=127, **claims):
    return Codec(
        encode=lambda values: encode(values, block, most),
        decode=lambda state: decode(state, block),
        **{"block": block, "bound": 0.5 / most} | claims,
    )


INT8 = blockwise(nbytes=size, save=pickle.dumps, load=pickle.loads)


def held_as(wrap, unwrap, **claims):
    return replace(
        blockwise(**claims), encode=lambda it: wrap(*encode(it)), decode=lambda it: decode(unwrap(it))
    )


def cast(dtype, **claims):
    quietly = np.errstate(all="ignore")
    return Codec(encode=quietly(lambda it: it.astype(dtype)), decode=lambda it: it, **claims)


def only(takes, **claims):
    def choosy(values):
        if not takes(values):
            raise ValueError("not this input")
        return encode(values)

    return replace(INT8, encode=choosy, **claims)


def at_random(ratios):
    return np.floor(ratios + RANDOM.random(ratios.shape, F32))


def fields(state):
    return state.codes, state.scales


@dataclass
class Record:
    codes: np.ndarray
    scales: np.ndarray
    note: str = "int8"


class Opaque:
    def __init__(self, codes, scales):
        self.codes, self.scales = codes, scales


def to_bytes(codes, scales):
    return len(codes).to_bytes(4, "little") + codes.tobytes() + scales.tobytes()


def from_bytes(data):
    count = int.from_bytes(data[:4], "little")
    return np.frombuffer(data, "i1", count, 4), np.frombuffer(data, F32, offset=4 + count)[:, None]


def largest_quarter(values):
    kept = np.argsort(-np.abs(values), kind="stable")[: len(values) // 4 + 1]
    return {"at": kept, "values": values[kept], "length": len(values)}


def scatter(state):
    values = np.zeros(state["length"], F32)
    values[state["at"]] = state["values"]
    return values


def into_one_buffer(state, buffer=np.empty(2**20, F32)):  # noqa: B008
    buffer[: len(state[0])] = decode(state)
    return buffer[: len(state[0])]


def with_torch(device):
    def encode_tensor(values):
        assert values.dtype == import_module("torch").float32
        return values.bfloat16()

    codec = Codec(encode_tensor, lambda it: it, block=1, bound=2**-8, nbytes=lambda it: 2 * it.numel())
    return SimpleNamespace(CODECS={"it": codec}, DECLARES=Declares(arrays="torch", device=device))


def by_rows(trip, block=64, **claims):
    """A codec whose state is what `trip` makes of a row for each block. A short block is filled with itself."""

    @np.errstate(all="ignore")
    def pack(values):
        whole = len(values) - len(values) % block
        rows = np.append(values[:whole], np.resize(values[whole:], block * (whole < len(values))))
        rows = rows.astype(float).reshape(-1, block)
        return trip(rows).ravel()[: len(values)].astype(F32) if len(values) else values.copy()

    return Codec(pack, np.copy, **{"block": block} | claims)


def peak(rows):
    return np.abs(rows).max(axis=1, keepdims=True)


def mean_size(rows):
    return np.abs(rows).mean(axis=1, keepdims=True)


def on_grid(rows, step, low, high, rounding=np.rint):
    return rounding(rows / np.where(step == 0, 1, step)).clip(low, high) * step


def steps(most, rounding=np.rint):
    return lambda rows: on_grid(rows, peak(rows) / most, -most, most, rounding)


def on_table(rows, scales, table):
    ratios, table = rows / np.where(scales == 0, 1, scales), np.array(table)
    return table[np.searchsorted((table[1:] + table[:-1]) / 2, ratios)] * scales


def affine(rows, most=15):
    low = rows.min(axis=1, keepdims=True)
    return low + on_grid(rows - low, np.ptp(rows, axis=1, keepdims=True) / most, 0, most)


def logarithmic(rows, rounding=np.rint):
    return (
        np.sign(rows) * peak(rows) * 2 ** rounding(np.log2(np.abs(rows) / peak(rows).clip(1e-300))).clip(-6)
    )


def above(share):
    return lambda rows: rows * (np.abs(rows) >= np.quantile(np.abs(rows), share, axis=1, keepdims=True))


def top(count):
    return lambda rows: rows * (np.argsort(np.argsort(-np.abs(rows), kind="stable")) < count)


def power_above(sizes):
    return 2 ** np.ceil(np.log2(sizes.clip(1e-300)))


def two_level(scale_of=peak, rounding=np.rint, after=lambda rows: rows, **claims):
    """Codes of four bits, under E4M3 scales for blocks of 16, under one scale for the tensor."""

    def trip(rows):
        scales = scale_of(rows) / 7
        wide = scales.max() / 448 or 1
        scales = (scales / wide).clip(2**-9).astype(ml_dtypes.float8_e4m3fn).astype(float) * wide
        return after(on_grid(rows, scales, -7, 7, rounding))

    return by_rows(trip, 16, **{"tensor_scale": True} | claims)


def nested():
    """bitsandbytes' NF4 with its scales quantized too."""
    functional = import_module("bitsandbytes.functional")
    codec = Codec(
        lambda values: functional.quantize_4bit(values[None], quant_type="nf4", compress_statistics=True),
        lambda state: functional.dequantize_4bit(*state).ravel(),
        block=64,
        lengths=lambda length: length > 0 and length % 64 == 0,
        tensor_scale=True,
    )
    codecs = {"it": codec, "undeclared": replace(codec, tensor_scale=False)}
    return SimpleNamespace(CODECS=codecs, DECLARES=Declares(arrays="torch"))


def adapter(codec):
    return SimpleNamespace(CODECS={"it": codec})


TABLE = np.arange(256, dtype=F32)
# fmt: off
_STYLES = {
    "every-keyword": INT8,
    "bare": Codec(encode=encode, decode=decode, block=64),
    "blocks-of-3": blockwise(3),
    "int16-in-blocks-of-4096": blockwise(4096, 32767),
    "f16-without-limits": cast(np.float16, bound=2**-11, bound_kind="value"),
    "f16-as-one-block": cast(np.float16, bound=2**-11),
    "f16-with-a-pair": cast(np.float16, bound=2**-11, bound_kind="value", floor=6e-8, finite_range=(-65504, 65504)),
    "e4m3": cast(ml_dtypes.float8_e4m3fn, block=1, bound=2**-4, bound_kind="value"),
    "the-input-itself": Codec(lambda it: it, lambda it: it, bound=0, nbytes=lambda it: it.nbytes),
    "fixed-point": Codec(lambda it: np.rint(it.clip(-300, 300) * 100).astype("i2"), lambda it: it / 100, bound=0.005, bound_kind="absolute"),
    "top-k": Codec(largest_quarter, scatter, nbytes=lambda it: it["at"].nbytes + it["values"].nbytes),
    "bytes": held_as(to_bytes, from_bytes, nbytes=len, save=bytes, load=bytes),
    "views-of-one-buffer": held_as(lambda *it: (*from_bytes(data := to_bytes(*it)), data), lambda it: it[:2], nbytes=lambda it: len(it[2])),
    "broadcast-scales": held_as(lambda codes, scales: (codes, np.broadcast_to(scales, (len(scales), 64))), tuple, nbytes=lambda it: len(it[0]) + 4 * len(it[1])),
    "dataclass": held_as(Record, fields, nbytes=lambda it: size(fields(it))),
    "opaque": held_as(Opaque, fields, nbytes=lambda it: size(fields(it))),
    "opaque-with-buffers": held_as(Opaque, fields, nbytes=lambda it: size(fields(it)) + 8, buffers=lambda it: iter(fields(it))),
    "uncounted-table": held_as(lambda *it: {"arrays": it, "table": TABLE.copy()}, lambda it: it["arrays"], nbytes=lambda it: size(it["arrays"])),
    "table-outside": replace(INT8, nbytes=lambda it: size(it) + TABLE.nbytes),
    "saves-to-a-path": replace(INT8, save=lambda path, it: np.savez(path, *it), load=lambda path: tuple(np.load(path).values())),
    "saves-state-first": replace(INT8, save=lambda it, to: to.write_bytes(pickle.dumps(it)), load=lambda at: pickle.loads(at.read_bytes())),
    "returns-a-list": replace(INT8, decode=lambda it: decode(it).tolist()),
    "returns-one-buffer": replace(INT8, decode=into_one_buffer),
    "refuses-short-and-ragged": only(lambda it: len(it) >= 4096 and len(it) % 64 == 0),
    "declares-a-multiple": only(lambda it: len(it) and len(it) % 192 == 0, lengths=192),
    "declares-a-list": only(lambda it: len(it) in (64, 640), lengths=[64, 640]),
    "refuses-beyond-its-range": only(lambda it: np.all(np.abs(it) <= 0.75), finite_range=0.75),
    "unsigned": only(lambda it: not np.any(it < 0), signed=False),
    "flushes-under-its-floor": replace(INT8, encode=lambda it: encode(it, scale_of=lambda peaks: peaks * (peaks >= 1e-6)), floor=1e-6),
    "stochastic": replace(INT8, encode=lambda it: encode(it, rounding=at_random), bound=1 / 127, stochastic=True),
}
E2M1 = [-6, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6]
# Each loses much, and none declares a bound unless it needs one.
_COARSE = {
    "int4-for-the-tensor": replace(reference.CODECS["int4"], bound=None),
    "no-zero-code": replace(reference.CODECS["linear4"], bound=None),
    "affine": by_rows(affine),
    "mxfp4": by_rows(lambda it: on_table(it, power_above(peak(it) * 1.001) / 8, E2M1), 32),
    "three-levels-by-the-mean": by_rows(lambda it: on_grid(it, mean_size(it), -1, 1)),
    "three-levels-at-random": by_rows(lambda it: on_grid(it, power_above(peak(it)), -1, 1, at_random), stochastic=True),
    "two-bits": by_rows(lambda it: on_grid(it, peak(it) / 2, -2, 1)),
    "two-bits-for-normal-values": by_rows(lambda it: on_table(it, np.sqrt(mean_size(it**2)), [-1.51, -0.45, 0.45, 1.51])),
    "sign-and-mean": by_rows(lambda it: np.sign(it) * mean_size(it)),
    "sign-and-mean-of-all": Codec(lambda it: np.sign(it) * np.abs(it).mean(), np.copy),
    "sign-and-largest": by_rows(lambda it: np.where(it < 0, -1, 1) * peak(it)),
    "mean-of-each-block": by_rows(lambda it: 0 * it + mean_size(it), signed=False),
    "logarithmic": by_rows(logarithmic),
    "exponents-rounded-down": by_rows(lambda it: np.sign(it) * power_above(np.abs(it)) / 2, 1),
    "threshold-of-5": by_rows(lambda it: it * (np.abs(it) > 5), 1, bound=5, bound_kind="absolute"),
    "whole-numbers-up-to-1": by_rows(np.rint, 1, bound=0.5, bound_kind="absolute", finite_range=1),
    "above-a-quantile": by_rows(above(0.9)),
    "all-but-the-smallest": by_rows(top(58)),
    "largest-1%": by_rows(top(10), 1024),
}
_TWO_LEVEL = {
    "plain": two_level(),
    "with-a-bound": two_level(bound=0.08, tensor_scale=2**-14),
    "at-random": two_level(lambda it: peak(it) * 1.1, at_random, stochastic=True),
    "fp8": by_rows(lambda it: (it / (wide := np.abs(it).max() / 448 or 1)).astype(ml_dtypes.float8_e4m3fn).astype(float) * wide, 1, bound=2**-4, bound_kind="value", tensor_scale=2**-14),
}
# Noise need not be independent: a random offset on a fixed pattern is new for each element at each call.
DITHERED = by_rows(steps(127, lambda it: np.floor(it + (np.arange(it.size).reshape(it.shape) * 0.618034 + RANDOM.random()) % 1)), stochastic=True)
# fmt: on
STYLES = SimpleNamespace(**{name: adapter(codec) for name, codec in _STYLES.items()})
TABLES = SimpleNamespace(
    coarse=SimpleNamespace(CODECS=_COARSE),
    two_level=SimpleNamespace(CODECS=_TWO_LEVEL),
    dithered=adapter(DITHERED),
    nested=nested,
)


class _Libraries(dict):
    def __missing__(self, name):
        if name in ("cpu", "cuda"):
            return (with_torch(name),)
        module = (
            reference
            if name == "reference"
            else import_module(f"tensorproof.conformance.subjects.adapters.{name}")
        )
        return (module,)


LIBRARIES = _Libraries()
