"""optimi's optimizers, which train BF16 parameters with Kahan summation: pytest --impl=torch_optimi.py

Its SGD is left out, since its `dampening` is a switch where torch's is a number.
"""

import optimi

from tensorproof import Optimizer

__version__ = optimi.__version__

OPTIMIZERS = {
    "adamw": Optimizer(optimi.AdamW, rule="adamw"),
    "adam": Optimizer(optimi.Adam, rule="adam"),
    "lion": Optimizer(optimi.Lion, rule="lion"),
    "stable-adamw": Optimizer(optimi.StableAdamW),
}
