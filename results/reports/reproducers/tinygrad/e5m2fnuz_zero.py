"""Casting float32 to E5M2FNUZ stores zero as 2^-15, and other small values as larger ones.

The value goes through F16, whose zeros and subnormals are then given a leading 1. This is on the CPU
device, which needs clang.

Cases: quantize.f8-e5m2fnuz quantize.f8-e5m2fnuz/*

Prints:
    0.0: want code 0, got code 4
    4.57763671875e-05: want code 6, got code 7
"""

from tinygrad import Tensor, dtypes

for value, want in ((0.0, 0), (3 * 2**-16, 6)):
    got = Tensor([value, value], device="CPU").cast(dtypes.fp8e5m2fnuz).bitcast(dtypes.uint8).tolist()[0]
    print(f"{value}: want code {want}, got code {got}")
