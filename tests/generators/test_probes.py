"""The probes of matrix products do what they are for, with every block type and scheme."""

from dataclasses import replace

import numpy as np
import pytest

from tensorproof.conformance.suites.matmul.bounds import expect
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.matmul import sweeps
from tensorproof.generators.matmul.blocks import BlockSource
from tensorproof.generators.matmul.probes import Kind
from tensorproof.generators.matmul.sources import Contents
from tensorproof.generators.packed.dialects import DIALECTS
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.products.arithmetic import Arithmetic

SOURCES = {case.id: case.source for case in CATALOGUE.values() if case.family == "matmul" and not case.twin}
# They divide by 127 and by 2,688.
NEVER_EXACT = ("bnb-int8", "mlx-nvfp4-global")
INT8 = Arithmetic(int8_activations=256)
HALF_SUM = Arithmetic(compute="F16", accumulate="F16")


def sampled(source, arithmetic, **changes):
    sample = replace(next(sweeps.homes(source)), **{"batch": 5, "outputs": 32} | changes).sample(
        arithmetic, 32
    )
    return sample, expect(sample.weights, sample.x, sample.experts, arithmetic)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_integers_are_exact_and_large_sums_are_large(source):
    for arithmetic in (Arithmetic(), INT8, Arithmetic("BF16", compute="BF16")):
        sample, expected = sampled(source, arithmetic)
        assert (expected.error == 0).mean() > 0.95 or source.feature in NEVER_EXACT
        assert expected.is_judged("F16").mean() > 0.95
        assert sample.x.any(axis=0).all()
    for arithmetic in (Arithmetic(), Arithmetic("F16", compute="F16"), replace(INT8, compute="F16")):
        sample, expected = sampled(source, arithmetic, kind=Kind.LARGE_SUMS)
        assert np.abs(expected.exact[~expected.left_out]).max() > 2 * 65504


@pytest.mark.parametrize("dtype", ["Q4_0", "Q4_K", "Q6_K", "IQ2_XS", "Q8_0"])
def test_what_is_called_exact_is_so_in_any_order_of_a_half_sum(dtype):
    sample, expected = sampled(BlockSource(dtype), HALF_SUM)
    terms = (sample.x[:, None, :] * sample.weights.first_strip.values).astype("f2")
    is_exact = expected.error == 0
    assert is_exact.mean() > 0.8
    for ordered in (terms, np.sort(terms), np.sort(terms)[..., ::-1]):
        sums = np.add.accumulate(ordered, axis=-1, dtype="f2")[..., -1]
        assert np.array_equal(sums[is_exact], expected.exact[is_exact])


@pytest.mark.parametrize(
    "kind", [Kind.INTEGERS, Kind.ONE_HOT, Kind.SMALL_SCALES, Kind.LARGE_SUMS, Kind.EXTREMES]
)
@pytest.mark.parametrize("group", [32, 256])
def test_absmax_quantization_loses_nothing(kind, group):
    runs = sampled(BlockSource("Q4_1"), INT8, kind=kind)[0].x.reshape(-1, group)
    scales = rounded(np.abs(runs).max(axis=1, keepdims=True) / 127, "F16")
    codes = np.rint(runs / np.where(scales, scales, 1))
    assert np.array_equal(codes * scales, runs)
    sums = (codes * scales).reshape(-1, 32).sum(axis=1)
    assert np.array_equal(rounded(sums, "F16"), sums)


def test_the_quarters_of_two_neighbours_cancel():
    sample, _ = sampled(BlockSource("Q4_0"), INT8, kind=Kind.BETWEEN_CODES)
    quarters = sample.x - sample.rounded_x
    assert np.count_nonzero(quarters) == 30 * len(quarters)
    assert not quarters.reshape(-1, 2).sum(axis=1).any()


@pytest.mark.parametrize(("dtype", "layout"), [("Q8_1", "f2,f2,32i1"), ("Q8_K", "f4,(16,16)i1,16i2")])
def test_cached_sums_are_those_of_the_codes(dtype, layout):
    blocks = sampled(BlockSource(dtype), Arithmetic(), kind=Kind.ONE_HOT)[0].weights.data.view(layout)
    if dtype == "Q8_1":
        assert np.array_equal(blocks["f1"], np.float16(blocks["f2"].sum(axis=-1) * blocks["f0"].astype("f8")))
    else:
        assert np.array_equal(blocks["f2"], blocks["f1"].sum(axis=-1))


def test_the_probes_of_range_run_on_each_side_of_a_declared_threshold():
    home = next(sweeps.homes(BlockSource("Q4_0")))
    for sweep in (sweeps.small_scales, sweeps.large_sums, sweeps.one_hot, sweeps.batches):
        assert {8, 9, 699, 700} <= {probe.batch for probe in sweep(home, [700])}


@pytest.mark.parametrize("scheme", DIALECTS)
def test_every_form_of_a_scheme_has_the_shapes_of_the_sweeps(scheme):
    """A kernel that refuses the usual form is tried on another."""
    own = [case for case in CATALOGUE.values() if case.rule == f"matmul.{scheme}" and not case.is_large]
    homes = [home for home in sweeps.homes(own[0].source) if home.inputs == 512]
    probes = [probe for home in homes for case in own for probe in case.sweep(home, ())]
    shapes = {(probe.source, probe.shape) for probe in probes if np.prod(probe.shape) < 2**15}
    assert all(source.make(shape, Contents(0)).shape == shape for source, shape in shapes)
