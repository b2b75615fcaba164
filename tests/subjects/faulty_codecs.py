"""The makings of faulty codecs. Each is sound until it is given the name of one fault."""

import itertools
import zlib

import numpy as np
from sound_codecs import F32, RANDOM, by_rows, decode, encode, steps

from tensorproof import Codec

LARGEST = float(np.finfo(F32).max)


class Panic(BaseException):
    pass


def one_scale(most, fault="", **claims):
    """torsh-optim's int8 (most=127) or int4 (most=7)."""

    def scale_of(peak):
        scale = peak / F32(most)
        if fault != "T9" and np.isfinite(peak) and np.isinf(scale * F32(most)):
            return np.nextafter(scale, F32(0))
        unmended = fault == "T12" or (fault, bool(scale)) in (
            ("T10", True),
            ("T11", False),
            ("T11-debug", False),
        )
        is_short = scale < 2.0**-126 and float(scale) * most < peak
        return np.nextafter(scale, F32(1)) if is_short and not unmended else scale

    @np.errstate(all="ignore")
    def pack(values):
        if (np.isnan(values).any() and fault != "T7") or (np.isinf(values).any() and fault != "T8"):
            raise ValueError("not finite")
        scale = scale_of(np.nanmax(np.abs(values), initial=F32(0)))
        ratios = np.nan_to_num((values / scale).astype(float))
        steps = np.trunc(ratios + np.copysign(0.5, ratios)).clip(-128, 127).astype(int)
        if most == 127:
            return steps.astype(np.int8), np.array([scale]), len(values)
        if fault == "T11-debug" and np.any(steps + 8 > 127):
            raise Panic("attempt to add with overflow")
        nibbles = np.pad((steps + 8) % 16, (0, len(values) % 2)).astype(np.uint8)
        return nibbles[::2] | nibbles[1::2] << 4, np.array([scale]), len(values)

    @np.errstate(all="ignore")
    def unpack(state):
        codes, scale, length = state
        if most == 7:
            codes = np.stack([codes & 15, codes >> 4], axis=1).ravel().astype(np.int8) - 8
        return (codes * scale)[: None if fault == "T1" else length]

    def size(state):
        return (-(-len(state[0]) // 2) if fault == "T2" else len(state[0])) + 4

    return Codec(pack, unpack, bound=0.5 / most, nbytes=size, **claims)


def sparse(fault="", threshold=2.0**-10):
    def pack(values):
        kept = np.flatnonzero(np.abs(values) > threshold if fault == "T6" else ~(np.abs(values) <= threshold))
        return kept, values[kept], len(values)

    def unpack(state):
        kept, values, length = state
        if fault == ("T3" if len(kept) else "T4"):
            length = kept.max(initial=0) + 1
        result = np.zeros(length, F32)
        result[kept] = values
        return result

    def size(state):
        kept, _, length = state
        if fault != "T5" or not len(kept):
            return 12 * len(kept)
        # The size that goes with a ratio whose element count ends at the last kept index.
        return 4 * length / (4 * (kept[-1] + 1) / (12 * len(kept)))

    return Codec(pack, unpack, bound=threshold, bound_kind="absolute", nbytes=size)


def losing(is_lost, trip=None, **claims):
    """Without a bound. `is_lost` picks, from a row for each block, the rows that decode to zero."""
    trip = trip or steps(127)
    return by_rows(lambda rows: np.where(is_lost(rows).reshape(-1, 1), 0, trip(rows)), **claims)


def zeros(**claims):
    return Codec(len, lambda length: np.zeros(length, F32), **claims)


def noise(values, seed=RANDOM):
    return np.random.default_rng(seed).integers(2**16, size=len(values))


def noise_of_period(period):
    calls = itertools.count()
    return lambda values: noise(values, next(calls) % period)


def noise_of_data(values):
    return noise(values, zlib.crc32(values))


def random_bf16(goes_up=lambda cut, draws: draws < cut, step=1, draw=noise):
    def pack(values):
        bits = values.view(np.uint32)
        up = goes_up(bits & 0xFFFF, draw(values))
        return ((bits >> 16) + step * up).astype(np.uint16)

    return Codec(
        pack,
        lambda codes: (codes.astype(np.uint32) << 16).view(F32),
        bound=2**-7,
        bound_kind="value",
        stochastic=True,
    )


KEPT = {}


def in_place(values):
    state = encode(values)
    values *= 0.5
    return state


def in_one_buffer(values):
    codes, scales = encode(values)
    buffer = KEPT.setdefault(len(codes), codes)
    buffer[:] = codes
    return buffer, scales


def with_residue(values):
    values = values + KEPT.get(("residue", len(values)), F32(0))
    state = encode(values)
    KEPT["residue", len(values)] = values - decode(state)
    return state


def spending(state):
    values = decode(state)
    state[1][:] = 0
    return values


def tail_under_the_last_scale(peaks, ragged):
    return np.vstack([peaks[:-1], np.maximum(peaks[-2], peaks[-1])]) if ragged and len(peaks) > 1 else peaks


def save_codes_only(state):
    KEPT["scales"] = state[1]
    return state[0]


def swapping(state):
    codes, scales = state
    return decode((np.where(codes == 5, 6, np.where(codes == 6, 5, codes)).astype(np.int8), scales))


def refusing_zeros(values):
    if len(values) and not values.any():
        raise ZeroDivisionError("no scale")
    return encode(values)


UNCOUNTED_NIBBLE = Codec(
    encode=lambda values: (np.zeros((len(values) + 1) // 2, np.uint8), 1.0, len(values)),
    decode=lambda state: np.zeros(state[2], np.float32),
    nbytes=lambda state: state[2] // 2 + 4,
)
