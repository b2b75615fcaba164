"""Casts from and to FP8 turn subnormals into zero, and the lowest normal codes of E5M2FNUZ too.

This is on the CPU device, which needs clang.

By design: a comment in its source says that the emulated casts take subnormals for zero.

Cases: decode.f8-* quantize.f8-e5m2/* quantize.f8-e4m3/* quantize.f8-e4m3fnuz/*

Prints:
    fp8e4m3 code 1: want 0.001953125, got 0.0
    fp8e5m2 code 1: want 1.52587890625e-05, got 0.0
    fp8e4m3fnuz code 1: want 0.0009765625, got 0.0
    fp8e5m2fnuz code 4: want 3.0517578125e-05, got 0.0
    fp8e4m3 of 0.001953125: want code 1, got code 0
    fp8e5m2 of 1.52587890625e-05: want code 1, got code 0
    fp8e4m3fnuz of 0.0009765625: want code 1, got code 0
"""

from tinygrad import Tensor, dtypes

CODES = [
    ("fp8e4m3", 1, 2**-9),
    ("fp8e5m2", 1, 2**-16),
    ("fp8e4m3fnuz", 1, 2**-10),
    ("fp8e5m2fnuz", 4, 2**-15),
]
for name, code, want in CODES:
    got = Tensor(bytes([code, code]), device="CPU").bitcast(getattr(dtypes, name)).float().tolist()[0]
    print(f"{name} code {code}: want {want}, got {got}")
for name, code, value in CODES[:3]:
    got = Tensor([value, value], device="CPU").cast(getattr(dtypes, name)).bitcast(dtypes.uint8).tolist()[0]
    print(f"{name} of {value}: want code {code}, got code {got}")
