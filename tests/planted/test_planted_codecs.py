"""Each codec is sound but for one fault, which the named case must find and shrink to so many values."""

import time
from dataclasses import replace

import faulty_codecs as faulty
import numpy as np
import pytest
from faulty_codecs import LARGEST, losing, noise, one_scale, random_bf16, sparse, zeros
from sound_codecs import (
    F32,
    INT8,
    RANDOM,
    adapter,
    at_random,
    by_rows,
    decode,
    encode,
    only,
    peak,
    size,
    steps,
    two_level,
)
from support.codec_runs import FIXED_LAWS, having, judged

from tensorproof import Codec
from tensorproof.conformance.session.message import detail_of
from tensorproof.reference.safetensors.reader import read_safetensors

WRONG, ADVISORY, REFUSED, CONTRACT = "wrong-value", "advisory", "refused-valid", "adapter-error"


def encoding(**changes):
    return replace(INT8, encode=lambda values: encode(values, **changes))


def decoding(change):
    return replace(INT8, decode=lambda state: change(decode(state)))


def unbounded(change, most=127, **claims):
    return by_rows(lambda rows: change(steps(most)(rows)), **claims)


def is_constant(rows):
    return np.ptp(rows, axis=1) == 0


def tail_of(count, unit):
    return np.arange(count) >= count - count % unit


# fmt: off
_FAULTS = {
    "T1": (one_scale(7, "T1"), "length.odd", WRONG, 1, "1 value came back as 2"),
    "T2": (one_scale(7, "T2"), "footprint", WRONG, 3, "reports 5, but the state's arrays hold 6"),
    "T3": (sparse("T3"), "length", WRONG, 2, "[1, 0]"),
    "T4": (sparse("T4"), "length", WRONG, 2, "[0, 0]"),
    "T4-empty": (sparse("T4"), "length.empty", WRONG, 0, "0 values came back as 1"),
    "T5": (sparse("T5"), "footprint", WRONG, 8, "nbytes reports"),
    "T6": (sparse("T6"), "quality.nan", ADVISORY, 2, "NaN decodes to 0"),
    "T7-int8": (one_scale(127, "T7"), "quality.nan", ADVISORY, 2, "NaN decodes to 0"),
    "T7-int4": (one_scale(7, "T7"), "quality.nan", ADVISORY, 2, "[nan, 1]"),
    "T8": (one_scale(127, "T8"), "quality.infinity", ADVISORY, 2, "[inf, 1]"),
    "T9": (one_scale(127, "T9"), "largest", ADVISORY, 1, "3.4028235e+38 (0x7f7fffff) became inf"),
    "T9-in-range": (one_scale(127, "T9", finite_range=LARGEST), "largest", WRONG, 1, "no longer finite"),
    "T10": (one_scale(7, "T10"), "subnormal", ADVISORY, 1, "(0x00000008) became -1.1e-44"),
    "T11": (one_scale(7, "T11"), "subnormal", ADVISORY, 1, "[1e-45]"),
    "T11-debug": (one_scale(7, "T11-debug"), "subnormal", "crash", 2, "overflow"),
    "T12": (one_scale(127, "T12"), "subnormal", ADVISORY, 1, "off by more than the bound"),
    "padding-kept": (replace(INT8, encode=lambda it: encode(np.pad(it, (0, -len(it) % 64)))), "length.odd", WRONG, 1, "padding"),
    "a-row": (decoding(lambda it: it[None]), "basic", WRONG, 4096, "[1, 4096]"),
    "decode-refuses-nothing": (decoding(lambda it: it + 0 * it.max()), "length.empty", REFUSED, 0, "decode raised"),
    "declared-length-refused": (only(lambda it: len(it) % 2 == 0, lengths="any"), "length.odd", REFUSED, 1, "encode raised"),
    "always-refuses": (only(lambda it: False), "basic", REFUSED, 4096, "not this input"),
    "zeros-refused": (replace(INT8, encode=faulty.refusing_zeros), "zeros", REFUSED, 1, "ZeroDivisionError"),
    "zero-over-zero": (replace(INT8, decode=lambda it: decode((it[0], np.where(it[1] == 0, np.nan, it[1])))), "zeros", WRONG, 1, "0/0"),
    "zeros-lifted": (decoding(lambda it: it + F32(1e-9)), "zeros", WRONG, 1, "floor="),
    "f16-overflow-in-range": (replace(decoding(lambda it: it * np.where(np.abs(it) > 1000, np.inf, 1)), finite_range=65504), "finite", WRONG, 1, "overflow"),
    "truncates": (encoding(rounding=np.trunc), "bound", WRONG, 2, "cut toward zero"),
    "padding-sets-the-scale": (replace(INT8, encode=lambda it: (lambda codes, scales: (codes[: len(it)], scales))(*encode(np.pad(it, (0, -len(it) % 64), constant_values=1)))), "bound", WRONG, 1, "largest value moves"),
    "signed-peak": (replace(INT8, encode=lambda it: encode(it.clip(-np.max(it, initial=0)))), "bound", WRONG, 1, "[-1]"),
    "epsilon-in-scale": (encoding(scale_of=lambda it: it + F32(1e-8)), "bound", WRONG, 2, "floor="),
    "f16-scale": (encoding(scale_of=lambda it: it.astype("f2").astype(F32)), "bound", WRONG, 2, "bound"),
    "tail-scale": (replace(INT8, encode=lambda it: encode(it, scale_of=lambda peaks: faulty.tail_under_the_last_scale(peaks, len(it) % 64))), "bound", WRONG, 65, "short last block"),
    "16-bit-index": (decoding(lambda it: it[np.arange(len(it)) % 2**16]), "bound", WRONG, 2**16 + 2**14, "element 65,5"),
    "no-zero-code": (replace(decoding(lambda it: np.where(it == 0, F32(1e-13), it)), bound=None), "sign", WRONG, 2, "changed their sign"),
    "two-codes-swapped": (replace(INT8, decode=faulty.swapping, bound=0.02), "order", WRONG, 3, "above a larger value"),
    "undeclared-randomness": (encoding(rounding=at_random), "repeatable", WRONG, 64, "stochastic=True"),
    "hidden-residue": (replace(INT8, encode=faulty.with_residue), "repeatable", WRONG, 64, "between calls"),
    "overwrites-input": (replace(INT8, encode=faulty.in_place), "isolation", WRONG, 1, "overwritten by encode"),
    "one-buffer": (replace(INT8, encode=faulty.in_one_buffer), "isolation", WRONG, 2, "other values are encoded"),
    "decode-spends-state": (replace(INT8, decode=faulty.spending), "isolation", WRONG, 1, "decoded again"),
    "nan-spreads": (encoding(scale_of=lambda it: it + 0 * it.sum()), "locality", WRONG, 65, "starts with NaN"),
    "nan-spreads-at-random": (replace(encoding(rounding=at_random, scale_of=lambda it: it + 0 * it.sum()), bound=1 / 127, stochastic=True), "locality", WRONG, 65, "starts with NaN"),
    "scale-floor-from-all": (encoding(scale_of=lambda it: np.maximum(it, it.max(initial=0, where=np.isfinite(it)) / 100)), "locality", WRONG, 66, "is set to 3000"),
    "rounds-by-block-number": (encoding(rounding=lambda it: np.rint(it + np.arange(len(it))[:, None] % 2 / 9)), "chunks", WRONG, 128, "two chunks"),
    "scales-uncounted": (replace(INT8, nbytes=lambda it: it[0].nbytes), "footprint", WRONG, 1, "reports 1, but"),
    "odd-nibble-uncounted": (faulty.UNCOUNTED_NIBBLE, "footprint", WRONG, 1, "part-filled byte"),
    "poses-as-float32": (replace(INT8, nbytes=lambda it: 4 * len(it[0])), "footprint", WRONG, 1, "reports 4, but"),
    "counts-too-much": (replace(INT8, nbytes=lambda it: size(it) + it[1].nbytes), "footprint", WRONG, 2**14, "nbytes reports"),
    "saves-f16-scales": (replace(INT8, save=lambda it: (it[0], it[1].astype("f2")), load=tuple), "save", WRONG, 1, "after save and load"),
    "saves-no-scales": (replace(INT8, save=faulty.save_codes_only, load=lambda it: (it, faulty.KEPT["scales"])), "save", WRONG, 1, "after save and load"),
    "loads-as-float32": (replace(INT8, save=tuple, load=lambda it: (it[0].astype(F32), it[1])), "save", ADVISORY, 1001, "once it is loaded"),
    "resumes-with-f16-scales": (replace(INT8, save=lambda it: (it[0], it[1].astype("f2")), load=tuple), "resume", WRONG, None, "after resuming"),
    "biased-draws": (random_bf16(lambda cut, draws: draws * 1.03 < cut), "stochastic", WRONG, 2**18, "an exact mean needs"),
    "coin-toss": (random_bf16(lambda cut, draws: (cut > 0) & (draws < 2**15)), "stochastic", WRONG, 2**18, "an exact mean needs 25.00%"),
    "exact-values-move": (random_bf16(lambda cut, draws: draws <= cut + 2), "stochastic", WRONG, 2**18, "can be stored exactly"),
    "never-random": (random_bf16(lambda cut, draws: cut > 2**15), "stochastic", WRONG, 2**14, "always decodes"),
    "skips-a-neighbour": (random_bf16(lambda cut, draws: draws * 2 < cut, step=2), "stochastic", WRONG, 2**18, "as well as"),
    "wide-noise": (replace(encoding(rounding=lambda it: at_random(at_random(it) + 0.5) - at_random(0 * it + 0.5)), stochastic=True), "stochastic", WRONG, 2**14, "different values"),
    "same-seed": (random_bf16(draw=lambda it: noise(it, 0)), "stochastic", WRONG, 4096, "same noise at every call"),
    "seeded-by-the-data": (random_bf16(draw=faulty.noise_of_data), "stochastic", WRONG, 4096, "same noise at every call"),
    "same-seed-when-long": (random_bf16(draw=lambda it: noise(it, 0 if len(it) > 2**16 else RANDOM)), "stochastic", WRONG, 2**18, "same noise at every call"),
    "two-seeds": (random_bf16(draw=faulty.noise_of_period(2)), "stochastic", WRONG, 4096, "again after 2 calls"),
    "seed-in-a-byte": (random_bf16(draw=faulty.noise_of_period(256)), "stochastic", WRONG, 4096, "again after 256 calls"),
    "one-of-four-seeds": (random_bf16(draw=lambda it: noise(it, RANDOM.integers(4))), "stochastic", WRONG, 4096, "much the same noise"),
    "one-draw-for-all": (random_bf16(draw=lambda it: noise([0])), "stochastic", WRONG, 4096, "share one draw"),
    "one-draw-for-16": (random_bf16(draw=lambda it: noise(it)[np.arange(len(it)) // 16]), "stochastic", WRONG, 4096, "share one draw"),
    "zeros": (zeros(), "values", WRONG, 4096, "every value is zero"),
    "zeros-at-random": (zeros(stochastic=True, block=1, signed=False), "values", WRONG, 4096, "every value is zero"),
    "zeros-within-the-bound": (zeros(bound=1), "values", WRONG, 4096, "every value is zero"),
    "zeros-within-an-absolute-bound": (zeros(bound=1e9, bound_kind="absolute"), "values", WRONG, 4096, "every value is zero"),
    "zeros-under-the-floor": (zeros(floor=1e300, finite_range=1, lengths=[1]), "values", WRONG, 1, "every value is zero"),
    "ones": (unbounded(np.ones_like), "values", WRONG, 4096, "the same number"),
    "largest-of-each-block": (unbounded(lambda it: 0 * it + peak(it), signed=False), "values", WRONG, 4096, "one value for each block"),
    "noise": (unbounded(lambda it: peak(it) * RANDOM.random(it.shape), signed=False, stochastic=True), "values", WRONG, 4096, "are lost"),
    "negated": (unbounded(np.negative), "values", WRONG, 4096, "opposite sign"),
    "nibbles-exchanged": (unbounded(lambda it: it[:, np.arange(64) ^ 1], 7), "values", WRONG, 4096, "nibbles are exchanged"),
    "shuffled": (unbounded(lambda it: RANDOM.permuted(it, axis=1), signed=False, stochastic=True), "values", WRONG, 256, "are lost"),
    "half-scale": (unbounded(lambda it: it / 2, 7), "values", WRONG, 4096, "0.5 times"),
    "half-scale-of-three-levels": (unbounded(lambda it: it / 2, 1), "values", WRONG, 4096, "0.5 times"),
    "half-scale-when-negative": (unbounded(lambda it: np.maximum(it, it / 2)), "values", WRONG, 256, "are lost"),
    "double-scale": (unbounded(lambda it: it * 2), "values", WRONG, 4096, "2 times"),
    "half-scale-in-odd-blocks": (unbounded(lambda it: it / (1 + np.arange(len(it))[:, None] % 2)), "values", WRONG, 256, "are lost"),
    "odd-values-lost": (unbounded(lambda it: it * (np.arange(64) % 2)), "values", WRONG, 256, "are lost"),
    "codes-cut-before-scaling": (by_rows(steps(1, np.trunc)), "values", WRONG, 4096, "ordinary values are lost"),
    "constant-blocks-lost": (losing(is_constant), "values", WRONG, 128, "only constant blocks"),
    "constant-blocks-lost-by-one-bit": (losing(is_constant, lambda it: np.sign(it) * peak(it)), "values", WRONG, 128, "only constant blocks"),
    "positive-blocks-lost": (losing(lambda it: it.min(axis=1) > 0, steps(1)), "values", WRONG, 128, "without a negative value"),
    "negative-blocks-lost": (losing(lambda it: it.max(axis=1) < 0, steps(7, at_random), stochastic=True), "values", WRONG, 128, "without a positive value"),
    "last-block-lost": (losing(lambda it: np.arange(len(it)) == len(it) - 1), "values", WRONG, 256, "only the last block"),
    "short-block-lost": (replace(decoding(lambda it: it * ~tail_of(len(it), 64)), bound=None), "values", WRONG, 1, "only a short last block"),
    "last-few-lost": (Codec(np.copy, lambda it: it * ~(tail_of(len(it), 8) & (len(it) > 8))), "values", WRONG, 255, "are lost"),
    "lost-beyond-16-bits": (Codec(np.copy, lambda it: it * (np.arange(len(it)) < 2**16)), "values", WRONG, 2**18, "element 65,536"),
    "small-blocks-lost": (losing(lambda it: peak(it) < 0.001), "values", WRONG, 320, "floor="),
    "tiny-blocks-lost": (losing(lambda it: peak(it) < 1e-6), "values", ADVISORY, 128, "floor="),
    "tiny-blocks-lost-above-the-floor": (losing(lambda it: peak(it) < 1e-6, floor=1e-9), "values", WRONG, 128, "floor="),
    "large-blocks-clipped": (unbounded(lambda it: it.clip(-448, 448)), "values", WRONG, 128, "finite_range="),
    "huge-blocks-lost-in-range": (losing(lambda it: peak(it) > 1e20, finite_range=1e30), "values", WRONG, 128, "finite_range="),
    "tensor-scale-undeclared": (two_level(tensor_scale=False), "locality", WRONG, 32, "Codec(tensor_scale=True)"),
    "tensor-scale-undeclared-at-random": (two_level(rounding=at_random, stochastic=True, tensor_scale=False), "locality", WRONG, 32, "tensor_scale=True"),
    "tensor-scale-in-chunks": (two_level(tensor_scale=False), "chunks", WRONG, 32, "tensor_scale=True"),
    "two-level-running-scale": (two_level(lambda it: np.maximum.accumulate(peak(it))), "locality", WRONG, 32, "size of no block"),
    "two-level-leak": (two_level(after=lambda it: it + np.roll(it, 1, axis=0) / 1000), "locality", WRONG, 32, "size of no block"),
    "two-level-mean-leaks": (two_level(after=lambda it: it + it.mean() / 100), "locality", WRONG, 32, "size of no block"),
    "two-level-small-blocks-lost": (two_level(after=lambda it: it * (peak(it) > np.abs(it).max() / 10)), "values", WRONG, 80, "beside larger ones"),
    "two-level-tiny-blocks-lost": (two_level(after=lambda it: it * (peak(it) > np.abs(it).max() / 1000)), "values", ADVISORY, 80, "tensor_scale="),
    "two-level-constants-lost": (two_level(lambda it: peak(it) * ~is_constant(it)[:, None]), "values", WRONG, 32, "only constant blocks"),
    "rare-length": (decoding(lambda it: -it if len(it) % 64 == 4 and len(it) > 64 else it), "property", WRONG, None, "off by more"),
    "returns-none": (decoding(lambda it: None), "basic", CONTRACT, 4096, "NoneType"),
    "size-in-words": (replace(INT8, nbytes=lambda it: "small"), "footprint", CONTRACT, 1, "nbytes returned a str"),
    "buffers-of-objects": (replace(INT8, buffers=lambda it: [object()]), "footprint", CONTRACT, 1, "buffers must return arrays"),
}
# fmt: on
FAULTS = {name: (adapter(codec), *wanted) for name, (codec, *wanted) in _FAULTS.items()}
ORIGINALS = {
    name: (adapter(codec),)
    for name, codec in {
        "int8": one_scale(127, finite_range=LARGEST),
        "int4": one_scale(7),
        "sparse": sparse(),
        "stochastic": random_bf16(),
    }.items()
}
SLOW = {"slow": (adapter(decoding(lambda it: time.sleep(0.02) or it)),)}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_with_a_small_input(switchable, name):
    _, rule, outcome, most, hint = FAULTS[name]
    (finding,) = judged(switchable, (__name__, "FAULTS", name), [f"codec.{rule}"], examples=400).values()
    assert finding.outcome == outcome
    assert hint in detail_of(finding)
    if most is not None:
        (length,) = read_safetensors(memoryview(finding.input)).checkpoint.tensors["values"].shape
        assert length <= most


@pytest.mark.parametrize("name", ORIGINALS)
def test_the_originals_are_sound(switchable, name):
    rules = [*FIXED_LAWS, "codec.quality.nan", "codec.quality.infinity"]
    found = judged(switchable, (__name__, "ORIGINALS", name), rules)
    # BF16 ends below the largest float32, and this one does not say so.
    assert found.keys() - having(found, "pass", "unsupported") == (
        {"codec.largest/it"} if name == "stochastic" else set()
    )


@pytest.mark.parametrize(
    ("name", "failing"),
    [("T1", {"length", "length.odd"}), ("T3", {"length", "length.odd"}), ("always-refuses", {"basic"})],
)
def test_one_fault_does_not_fail_unrelated_laws(switchable, name, failing):
    found = judged(switchable, (__name__, "FAULTS", name), FIXED_LAWS)
    failed = having(found, WRONG, REFUSED, CONTRACT)
    assert failed
    assert failed <= {f"codec.{rule}/it" for rule in failing}


@pytest.mark.parametrize("name", ["nan-spreads", "rounds-by-block-number"])
def test_a_leak_is_not_taken_for_a_tensor_wide_scale(switchable, name):
    (finding,) = judged(switchable, (__name__, "FAULTS", name), [f"codec.{FAULTS[name][1]}"]).values()
    assert (finding.outcome, finding.cause) == (WRONG, None)


def test_a_slow_codec_is_not_taken_for_one_that_hangs(switchable):
    (finding,) = judged(switchable, (__name__, "SLOW", "slow"), ["codec.quality.drift"], seconds=0.5).values()
    assert (finding.outcome, "--case-timeout" in finding.headline) == ("skipped", True)
