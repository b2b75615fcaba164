"""The reference codecs against the libraries whose formats they follow, and against published vectors."""

import hashlib
from importlib import import_module

import ml_dtypes
import numpy as np
import pytest

from tensorproof import Codec
from tensorproof.generators.codecs.distributions import SIGNED, SQUARED
from tensorproof.generators.codecs.edges import edges
from tensorproof.reference.codecs import CODECS, bf16_stochastic, dynamic8, sparse
from tensorproof.reference.codecs.casts import stochastic_codes
from tensorproof.reference.codecs.codec import magnitudes, takes_length
from tensorproof.reference.codecs.tables import dynamic_table

D = 2.0**-149
LARGEST = float(np.finfo(np.float32).max)


def trip(codec, values):
    codec = CODECS.get(codec, codec) if isinstance(codec, str) else codec
    return codec.decode(codec.encode(np.array(values, np.float32)))


def assert_same_bits(got, want):
    assert np.array_equal(np.isnan(got), np.isnan(want))
    assert np.array_equal(got[~np.isnan(got)].view(np.uint32), want[~np.isnan(want)].view(np.uint32))


def varied(signed, table=(0.0, 1.0)):
    """Whole blocks of every distribution and edge, of NaN and infinity, and of the table's midpoints."""
    midpoints = ((np.array(table[1:]) + table[:-1]) / 2).astype(np.float32)
    near = np.concatenate([np.nextafter(midpoints, np.float32(side)) for side in (-2, 2)] + [midpoints])
    parts = [make(2**14) for make in (SIGNED | SQUARED).values()]
    parts += [it.values for it in edges() if it.group != "long"] + [[np.nan, 1], [np.inf, 1]]
    parts += [np.append(1, near[start : start + 127]) for start in range(0, near.size, 127)]
    values = np.concatenate([np.pad(it, (0, -len(it) % 256)) for it in parts]).astype(np.float32)
    return values if signed else np.abs(values)


def adapter_of(library):
    pytest.importorskip(library)
    return import_module(f"tensorproof.conformance.subjects.adapters.{library}.codecs").CODECS


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("dynamic8", "8bit"),
        ("dynamic8-unsigned", "8bit-unsigned"),
        ("dynamic4", "4bit"),
        ("linear4", "4bit-unsigned"),
        ("fp8", "fp8"),
    ],
)
def test_torchao_states_are_decoded_and_reproduced(ours, theirs):
    real, codec, torch = adapter_of("torchao")[theirs], CODECS[ours], import_module("torch")
    table = codec.encode([0]).get("table")
    values = varied(codec.signed) if table is None else varied(codec.signed, table.tolist())
    state, mine = real.encode(torch.from_numpy(values)), codec.encode(values)
    arrays = {"codes": state.codes.view(torch.uint8).numpy(), "scales": state.scale.numpy()}
    if table is not None:
        arrays["table"] = state.qmap.numpy()
        np.testing.assert_array_max_ulp(table, arrays["table"], 2)
    assert_same_bits(codec.decode(mine | arrays), state.dequantize().numpy())
    assert_same_bits(mine["scales"], arrays["scales"])
    if table is not None and not np.array_equal(table, arrays["table"]):
        pytest.skip("torch builds another table on this processor, so the codes cannot be compared")
    # The sign of an FP8 NaN is the processor's choice.
    assert_same_bits(codec.decode(mine), state.dequantize().numpy())
    assert table is None or np.array_equal(mine["codes"], arrays["codes"])


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("block", [256, 4096])
def test_bitsandbytes_states_are_decoded(signed, block):
    adapter_of("bitsandbytes")
    functional, torch = import_module("bitsandbytes.functional"), import_module("torch")
    table = functional.create_dynamic_map(signed=signed)
    codes, state = functional.quantize_blockwise(
        torch.from_numpy(varied(signed)[:-3]), table, blocksize=block
    )
    arrays = {"codes": codes.numpy(), "scales": state.absmax.numpy(), "table": state.code.numpy()}
    want = functional.dequantize_blockwise(codes, state).numpy()
    assert_same_bits(dynamic8(signed, block).decode(arrays), want)


def test_the_states_of_a_real_optimizer_are_those_of_the_adapter():
    codecs, torch = adapter_of("bitsandbytes"), import_module("torch")
    weight = torch.nn.Parameter(torch.zeros(4096))
    weight.grad = torch.tensor(SIGNED["normal"](4096))
    (adam := import_module("bitsandbytes.optim").Adam8bit([weight])).step()
    for index, name, moment in ((1, "8bit", 0.1 * weight.grad), (2, "8bit-unsigned", 1e-3 * weight.grad**2)):
        fields = {"codes": "state", "scales": "absmax", "table": "qmap"}
        state = {ours: adam.state[weight][f"{theirs}{index}"].numpy() for ours, theirs in fields.items()}
        want = codecs[name].decode(codecs[name].encode(moment)).numpy()
        assert np.mean(np.isclose(dynamic8().decode(state), want, rtol=1e-5, atol=0)) > 0.99


def test_stochastic_rounding_replays_torchao():
    adapter_of("torchao")
    torch, values = import_module("torch"), varied(signed=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        draws = torch.randint(0, 2**16, values.shape, dtype=torch.int32).numpy()
        torch.manual_seed(3)
        want = import_module("torchao.optim.quant_utils")._fp32_to_bf16_sr(torch.from_numpy(values))
    got = CODECS["bf16"].decode({"codes": stochastic_codes(values, draws)})
    assert_same_bits(got, want.float().numpy())


def test_stochastic_rounding_keeps_every_nan_and_follows_its_seed():
    assert np.isnan(trip("bf16-stochastic", np.array([0x7FFFFFFF, 0x7F800001], "u4").view("f4"))).all()
    first, again, other = (trip(bf16_stochastic(seed), [0.3] * 99).tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_casts_agree_with_numpy(name, dtype):
    values = varied(signed=True)
    with np.errstate(over="ignore"):
        assert_same_bits(trip(name, values), values.astype(dtype).astype(np.float32))


def test_tables_have_their_published_digests():
    digests = [hashlib.sha256(dynamic_table(8, it).astype("<f4")).hexdigest() for it in (True, False)]
    assert digests == [
        "e732639a65f497b4ad684bb166a4467708255edd5207757de8b8f0c7e1fda89c",
        "305f002cc11278fb769d13b25b9fd0c7c83c8402c40a878fe086f4039fde6398",
    ]


def test_integer_ties_go_away_from_zero():
    ties = [0.5, 1.5, 2.5, -0.5, -2.5]
    assert CODECS["int8"].encode([127, *ties])["codes"].tolist() == [127, 1, 2, 3, -1, -3]
    assert CODECS["int4"].encode([7, *ties])["codes"].tobytes() == bytes.fromhex("9FBA57")
    assert trip("int8", [127, 0.49999997]).tolist() == [127, 0]


@pytest.mark.parametrize(
    ("codec", "values"),
    [
        ("int4", [7]),
        ("int4", [0, 0, 0]),
        ("int4", [8 * D, 0]),
        ("int4", [D, 0]),
        ("int4", [3 * D, 0]),
        ("int8", [63 * D, 0]),
        ("int8", [190 * D, -190 * D]),
        (sparse(0.5), [1, 0]),
        (sparse(0.5), []),
        (sparse(0.5), [0, 0, 0]),
        (sparse(0.5), [np.nan, 1]),
    ],
)
def test_what_torsh_optim_loses_comes_back_exactly(codec, values):
    np.testing.assert_array_equal(trip(codec, values), np.array(values, np.float32), strict=True)


@pytest.mark.parametrize("name", ["int8", "int4"])
def test_one_scale_keeps_the_largest_float_and_refuses_more(name):
    assert trip(name, [LARGEST, 1]).tolist() == pytest.approx([LARGEST, 0])
    for special in (np.nan, np.inf):
        with pytest.raises(ValueError, match="NaN and infinity"):
            trip(name, [special, 1])


def test_sizes_are_the_payloads():
    sizes = {name: it.nbytes(it.encode(np.ones(1001))) for name, it in CODECS.items()}
    assert sizes == {
        **dict.fromkeys(("f16", "bf16", "bf16-stochastic"), 2002),
        "int8": 1001 + 4,
        "int4": 501 + 4 + 8,
        "sparse": 12 * 1001 + 8,
        **dict.fromkeys(("dynamic8", "dynamic8-unsigned"), 1001 + 4 * 4 + 1024),
        **dict.fromkeys(("dynamic4", "linear4"), 501 + 8 * 4 + 64 + 8),
        "fp8": 1001 + 4 * 4,
    }


def test_the_sparse_threshold_is_strict_and_checked():
    assert trip(sparse(0.5), [0.5, -0.5, 0.625]).tolist() == [0, 0, 0.625]
    for threshold in (np.nan, -1, np.inf):
        with pytest.raises(ValueError, match="threshold"):
            sparse(threshold)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        pytest.param("sparse", {"values": np.ones(1, "f4")}, "values holds 1 items, not 2", id="T14"),
        ("sparse", {"indices": np.array([0, 2], "u8")}, "past the length"),
        ("sparse", {"indices": np.array([1, 1], "u8")}, "must rise"),
        ("sparse", {"length": np.array([2**63], "u8")}, "length is over"),
        ("int4", {"length": np.array([3], "u8")}, "codes holds"),
        ("int8", {"codes": np.ones(2, "f4")}, "must be int8"),
        ("dynamic8", {"table": np.ones(16, "f4")}, "table holds"),
        ("fp8", {"scales": np.ones(2, "f4")}, "scales holds"),
        ("f16", {"more": np.ones(2)}, "it needs codes"),
    ],
)
def test_a_damaged_state_is_an_error(name, change, message):
    codec = CODECS[name]
    for read in (codec.decode, codec.load):
        with pytest.raises(ValueError, match=message):
            read(codec.encode([1, 2]) | change)


@pytest.mark.parametrize(
    "claims",
    [
        {"block": 2.5},
        {"block": True},
        {"bound": -1},
        {"bound": float("nan")},
        {"bound_kind": "relative"},
        {"nbytes": 4},
        {"save": bytes},
        {"lengths": "some"},
        {"lengths": []},
        {"finite_range": (2, 1)},
        {"finite_range": 0},
        {"signed": "no"},
        {"second_moment": abs},
        {"tensor_scale": True},
        {"tensor_scale": 0.5, "block": 16},
        {"tensor_scale": "yes", "block": 16},
    ],
    ids=str,
)
def test_a_wrong_claim_names_its_field(claims):
    with pytest.raises(ValueError, match=f"Codec: {next(iter(claims))}"):
        Codec(abs, abs, **claims)


@pytest.mark.parametrize("lengths", [4, "block", [4, 8], range(4, 99, 4), lambda it: it % 4 == 0])
def test_each_form_of_lengths(lengths):
    codec = Codec(abs, abs, block=4, lengths=lengths)
    assert [it for it in range(1, 10) if takes_length(codec, it)] == [4, 8]


def test_each_form_of_finite_range():
    forms = (ml_dtypes.finfo(ml_dtypes.float8_e4m3fn).max, (-2, 3), [0.5, 3])
    assert [magnitudes(Codec(abs, abs, finite_range=it)) for it in forms] == [(0, 448), (0, 2), (0.5, 3)]


def test_fixed_inputs_are_the_same_everywhere():
    data = b"".join(it.values.astype("<f4").tobytes() for it in edges())
    assert hashlib.sha256(data).hexdigest()[:16] == "5dc7db114ed7908f"
