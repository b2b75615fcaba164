"""The right product by a layer of the user's model, whose scales may be anything."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tensorproof.conformance.suites.matmul.bounds import Expected, expect
from tensorproof.generators.user_model.activations import Pool
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import BlockWeights, PackedWeights, Strip, Weights

# Beyond these, a kernel's intermediates may overflow, or be flushed to zero.
_LEAST_WEIGHT, _LARGEST_WEIGHT = 2.0**-100, 2.0**100


@dataclass(frozen=True, eq=False)
class Oracle(Weights):
    """The `stored` weights, which note their disputed rows as they are read.

    Sound kernels disagree on a row with a weight that is not finite, or a scale outside the agreed domain.
    Even an activation of 0 does not keep such a weight out of the sum, so the whole output is left out.
    """

    stored: Weights
    _screened: set[tuple[int, range]] = field(default_factory=set)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def feature(self) -> str:
        return self.stored.feature

    @property
    def model_type(self) -> str:
        return self.stored.model_type

    @cached_property
    def roundings(self) -> int:
        return self.stored.roundings

    @cached_property
    def disputed(self) -> Array:
        """For each expert and output, as far as they have been read."""
        return np.zeros((1, *self.shape[:-1])[-2:], bool)

    def expected(self, pool: Pool, arithmetic: Arithmetic) -> Expected:
        with np.errstate(all="ignore"):
            expected = expect(self, pool.x, pool.experts, arithmetic)
        disputed = self.disputed[0 if pool.experts is None else pool.experts]
        return replace(expected, left_out=expected.left_out | disputed)

    def strip(self, expert: int, rows: range) -> Strip:
        strip = self.stored.strip(expert, rows)
        if (expert, rows) not in self._screened:
            self._screened.add((expert, rows))
            self.disputed[expert, rows.start : rows.stop] = ~self._are_agreed(expert, rows, strip)
        return strip

    def _are_agreed(self, expert: int, rows: range, strip: Strip) -> Array:
        is_tiny = (np.abs(strip.step) < _LEAST_WEIGHT) & (strip.step != 0)
        are_agreed = strip.sizes.max(axis=1) <= _LARGEST_WEIGHT
        if is_tiny.any():
            are_agreed &= ~(is_tiny & (strip.codes != 0)).any(axis=1)
        stored = self.stored.blocks if isinstance(self.stored, PackedWeights) else self.stored
        if isinstance(stored, BlockWeights):
            dtype, data = stored.dtype, stored.data
            blocks = data.reshape(-1, *data.shape[-2:])[expert, rows.start : rows.stop]
            are_agreed &= (
                agreed_blocks(dtype, blocks.reshape(-1, dtype.bits // 8)).reshape(len(rows), -1).all(1)
            )
        elif isinstance(self.stored, PackedWeights) and "nvfp4" in self.stored.layer.base:
            # Some read the top bit of these scales as a sign, and some do not.
            are_agreed &= ~np.signbit(strip.scale).any(axis=1)
        return np.asarray(are_agreed)
