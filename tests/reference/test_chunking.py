import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorproof import CantChunk, Tensor, reference
from tensorproof.generators.contents import tensor
from tensorproof.generators.packed import PackedLayer, random_layer
from tensorproof.generators.packed.dialects import DIALECTS, recipe_for
from tensorproof.reference.chunking import StoredTensor, cut, cut_points, plan
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.decode import smallest_unit
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import SCHEMES, read_layer


def layer_of(scheme, shape, **settings):
    made = random_layer(scheme, shape, **settings)
    return read_layer(made.tensors, made.config)


def alone(chunk):
    """A packed chunk is written out and read again, so it has nothing of the whole to lean on."""
    return chunk.decode() if isinstance(chunk, StoredTensor) else PackedLayer.of(chunk).expected()


@st.composite
def layers(draw, scheme):
    def side(step, most=3):
        return step * draw(st.integers(1, most))

    options, stack = {}, draw(st.sampled_from([(), (2,), (3,)]))
    if scheme in DIALECTS:
        form = draw(st.sampled_from(["", *DIALECTS[scheme].others]))
        recipe = recipe_for(scheme, form)
        height = recipe.block[0] if recipe.block[0] > 1 else 32 if recipe.is_a("gptq", "awq") else 6
        stack = stack if recipe.is_stack or "experts" in DIALECTS[scheme].variants else ()
        return layer_of(scheme, (*stack, side(height), side(128)), form=form)
    if scheme.startswith("fp8"):
        shape = (side(1, 300), side(1, 300)) if "block" in scheme else (side(1, 9), side(1, 9))
        if "block" in scheme and "modelopt" not in scheme:
            options["block"] = draw(st.sampled_from([(128, 128), (32, 48)]))
    elif scheme.startswith("bnb"):
        options = {"double_quant": draw(st.booleans()), "block": (1, draw(st.sampled_from([32, 64])))}
        shape = (side(1, 20), draw(st.sampled_from([33, 96, 128, 2048])))
    elif scheme.startswith(("gptq", "awq")):
        is_gptq, stack = scheme.startswith("gptq"), ()
        options = {
            "act_order": is_gptq and draw(st.booleans()),
            "block": (1, draw(st.sampled_from([32, 64, 0]))),
        }
        shape = (side(32 if is_gptq else 8), side(32 if is_gptq else 64, 5))
    elif scheme.startswith("ct"):
        options = {"asymmetric": draw(st.booleans()), "block": (1, draw(st.sampled_from([16, 32, 0])))}
        shape = (side(1, 40), side(1, 80))
    else:
        shape = (side(1, 5), side(64))
    return layer_of(scheme, (*stack, *shape), **options)


def assert_every_cut_is_sound(item, whole):
    for axis in range(whole.ndim):
        points = cut_points(item, axis)
        for start, stop in {
            *pairwise(points),
            (0, points[-2] or points[-1]),
            (points[1] % points[-1], points[-1]),
        }:
            assert (
                alone(cut(item, axis, start, stop)).tobytes()
                == whole.take(range(start, stop), axis).tobytes()
            )
        for place in sorted({*range(whole.shape[axis])} - {*points})[:40]:
            with pytest.raises(CantChunk, match="would split"):
                cut(item, axis, place, whole.shape[axis])


def assert_plan_is_sound(item, whole, budget):
    try:
        planned = plan(item, budget)
    except CantChunk as error:
        needed = int(str(error).split("needs ")[1].split(" ")[0].replace(",", ""))
        assert needed > budget
        planned, budget = plan(item, needed), needed
    if len(planned) < 60:
        chunks = [chunk for _, chunk in planned.chunks(item)]
        assert (len(chunks), max(it.footprint().peak for it in chunks)) == (len(planned), planned.peak)
        assert b"".join(alone(chunk).tobytes() for chunk in chunks) == whole.tobytes()
    assert planned.peak <= budget


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=5)
@given(data=st.data())
def test_chunked_layer_equals_whole(scheme, data):
    layer = data.draw(layers(scheme))
    whole, footprint = layer.decode(), layer.footprint()
    assert_every_cut_is_sound(layer, whole)
    assert_plan_is_sound(layer, whole, footprint.peak - data.draw(st.integers(0, 28 * whole.size)))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=lambda it: it.name)
def test_chunked_tensor_equals_whole(dtype):
    shape = (2, 3, 4 * smallest_unit(dtype)[1])
    stored = tensor(dtype.name, shape, "chunks")
    whole = reference.dequantize(dtype.name, stored.data).reshape(shape)
    for given_tensor in (stored, Tensor(dtype.name, shape, swap_bytes(dtype, stored.data), "big")):
        item = StoredTensor.of(given_tensor)
        assert (item.footprint().stored, item.footprint().decoded) == (len(stored.data), whole.nbytes)
        assert_every_cut_is_sound(item, whole)
        for budget in (0, item.footprint().peak - 1):
            assert_plan_is_sound(item, whole, budget)


@pytest.mark.parametrize(
    ("scheme", "options", "grains", "bits"),
    [
        ("fp8-channel-ct", {}, (1, 1), 8 + 16 / 1024),
        ("fp8-block", {}, (128, 128), 8 + 32 / 128**2),
        ("nvfp4-ct", {}, (1, 16), 4.5 + 32 / 2**18),
        ("mxfp4-gptoss", {}, (1, 32), 4.25),
        ("mxfp8-ct", {}, (1, 32), 8.25),
        ("bnb-nf4", {}, (1, 64), None),
        ("bnb-nf4", {"double_quant": True}, (16, 1024), None),
        ("gptq-v1-int4", {}, (8, 128), 4 + 20 / 128 + 32 / 256),
        ("gptq-v1-int3", {}, (32, 128), None),
        ("gptq-v2-int4", {"act_order": True}, (8, 8), None),
        ("awq-int4", {}, (8, 128), 4 + 20 / 128),
        ("ct-int4", {}, (1, 128), 4.125 + 128 / 2**18),
        ("ct-int4", {"asymmetric": True}, (8, 128), None),
        ("mlx-affine-int4", {}, (1, 64), 4.5),
    ],
)
def test_cut_points_and_stored_bytes(scheme, options, grains, bits):
    layer = layer_of(scheme, (256, 1024), **options)
    assert tuple(cut_points(layer, axis)[1] for axis in (0, -1)) == grains
    assert bits in (None, 8 * layer.footprint().stored / 2**18)
    assert layer.footprint().decoded == 2**20


def test_chunks_share_the_global_scale():
    layer = layer_of("nvfp4-modelopt", (8, 64))
    assert layer.shared() == cut(cut(layer, 0, 2, 3), 1, 16, 32).shared()
    assert list(layer.shared()) == ["weight_scale_2"]
    assert layer_of("mxfp4-ct", (8, 64)).shared() == {}


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (
            lambda: cut(layer_of("fp8-block", (256, 256)), 0, 0, 96),
            "block of 'weight_scale_inv'.* multiples of 128",
        ),
        (lambda: cut(layer_of("awq-int4", (16, 128)), 0, 4, 8), "a word of 'qweight'"),
        (lambda: cut(layer_of("bnb-nf4", (4, 96)), 1, 0, 64), "row-major order; this axis cannot be cut"),
        (lambda: cut(layer_of("awq-int4", (16, 128)), 0, 8, 24), "no run of the 16"),
        (lambda: cut(layer_of("awq-int4", (16, 128)), 2, 0, 8), "no axis 2"),
        (lambda: plan(layer_of("fp8-block", (256, 256)), 1000), r"smallest chunk, \[128, 256\], needs"),
        (lambda: StoredTensor.of(Tensor("F4", (2, 3), b"abc")), "whole bytes"),
    ],
)
def test_reasons(action, words):
    with pytest.raises(CantChunk, match=words):
        action()


def traced_peak(item):
    # The first decode fills the caches of tables.
    item.decode()
    tracemalloc.start()
    try:
        item.decode()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_peak_bounds_what_is_allocated():
    items = [layer_of(scheme, (32, 4096)) for scheme in SCHEMES]
    items += [
        layer_of("gptq-v1-int3", (64, 2048), act_order=True),
        layer_of("ct-int7", (1, 2**17), asymmetric=True),
    ]
    items += [StoredTensor.of(tensor(name, (2, 2**15), "")) for name in DTYPES]
    items += [layer_of(scheme, (8, 128)) for scheme in ("gptq-v1-int4", "bnb-nf4", "mlx-affine-int3")]
    items += [StoredTensor.of(tensor(name, (256,), "")) for name in DTYPES]
    for item in items:
        footprint = item.footprint()
        assert footprint.decoded <= traced_peak(item) <= footprint.peak - footprint.stored, item
