"""Casting FP8 to float32 gives zero for subnormal codes, and for the lowest normal ones of E5M2FNUZ.

This is on the CPU device, which needs clang.

Cases: decode.f8-*

Prints:
    fp8e4m3 code 1: want 0.001953125, got 0.0
    fp8e5m2 code 1: want 1.52587890625e-05, got 0.0
    fp8e4m3fnuz code 1: want 0.0009765625, got 0.0
    fp8e5m2fnuz code 4: want 3.0517578125e-05, got 0.0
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
