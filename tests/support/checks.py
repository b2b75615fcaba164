"""What the tests of `tensorproof.check` share."""

import numpy as np
import pytest

from tensorproof import reference

Q8 = ["decode.q8-0", "decode.q8-0/bits"]
BOTH_WAYS = pytest.mark.parametrize("isolate", [True, False])


def scaled_by(factor):
    def dequantize(dtype, data):
        return reference.dequantize(dtype, data) * np.float32(factor)

    return dequantize


def outcomes(report):
    return {result.id: result.outcome for result in report.results}
