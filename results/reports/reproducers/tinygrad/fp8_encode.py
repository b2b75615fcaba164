"""Casting float32 to FP8 gives zero for subnormal results. In E5M2FNUZ, zero becomes 2^-15.

This is on the CPU device, which needs clang.

Cases: quantize.f8-*

Prints:
    fp8e4m3 of 0.001953125: want code 1, got code 0
    fp8e5m2 of 1.52587890625e-05: want code 1, got code 0
    fp8e4m3fnuz of 0.0009765625: want code 1, got code 0
    fp8e5m2fnuz of 0.0: want code 0, got code 4
"""

from tinygrad import Tensor, dtypes

VALUES = [("fp8e4m3", 2**-9, 1), ("fp8e5m2", 2**-16, 1), ("fp8e4m3fnuz", 2**-10, 1), ("fp8e5m2fnuz", 0.0, 0)]
for name, value, want in VALUES:
    got = Tensor([value, value], device="CPU").cast(getattr(dtypes, name)).bitcast(dtypes.uint8).tolist()[0]
    print(f"{name} of {value}: want code {want}, got code {got}")
