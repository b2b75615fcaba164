"""The error that a sound quantizer has on each block type."""

import numpy as np

from tensorproof.conformance.compare.quantized.stored import Stored, widest_step
from tensorproof.reference.dtypes.records import DType

# The relative RMS error of ggml 0.12.0 on the gaussian weights of the cases, and on those with outliers.
# Where it needs an importance matrix, that is all ones. It has no Q2_0, which is here rounded under its peak.
# Sound quantizers of the coarsest types and of codebooks differ too much on outliers for one figure.
FIGURES: dict[str, tuple[float, float | None]] = {
    "Q1_0": (0.596, None),
    "Q2_0": (0.709, None),
    "Q4_0": (0.0844, 0.120),
    "Q4_1": (0.0767, 0.114),
    "Q5_0": (0.0418, 0.0865),
    "Q5_1": (0.0375, 0.0515),
    "Q8_0": (0.00525, 0.0121),
    "Q8_1": (0.00528, 0.0119),
    "Q8_K": (0.00665, 0.0320),
    "Q2_K": (0.293, 0.209),
    "Q3_K": (0.150, 0.108),
    "Q4_K": (0.0706, 0.0942),
    "Q5_K": (0.0364, 0.0489),
    "Q6_K": (0.0175, 0.0338),
    "IQ4_NL": (0.0776, 0.114),
    "IQ4_XS": (0.0767, 0.113),
    "MXFP4": (0.113, 0.178),
    "NVFP4": (0.104, 0.0835),
    "TQ1_0": (0.785, None),
    "TQ2_0": (0.789, None),
    "IQ1_S": (0.483, None),
    "IQ1_M": (0.452, None),
    "IQ2_XXS": (0.339, None),
    "IQ2_XS": (0.296, None),
    "IQ2_S": (0.259, None),
    "IQ3_XXS": (0.212, None),
    "IQ3_S": (0.165, None),
}


def figure_of(dtype: DType, demand: str) -> float | None:
    """None for other weights than those of the table. A type that it lacks is held to the other laws."""
    gaussian, outliers = FIGURES.get(dtype.name, (None, None))
    return {"error": gaussian, "outliers": outliers}.get(demand)


def step_of(dtype: DType, stored: Stored) -> float:
    """A codebook has no steps, so its groups need only not be lost."""
    if stored.levels is None:
        return np.inf
    return widest_step(stored, has_powers_of_two=dtype.scales[0].dtype == "F8_E8M0")
