"""A named cause is true, and one fault has one id wherever it shows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from decoders import HALVES, exact, in_half
from support.helpers import failures, findings_of_entry

from tensorproof import Declares, Tensor, reference
from tensorproof.conformance.compare.causes.undeclared import CANDIDATES
from tensorproof.conformance.compare.checkpoints import compare_metadata
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.compare.values import BlockComparison, compare_plain
from tensorproof.conformance.suites.decode.encoded import judge_encoded
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.conformance.suites.packed.compare import compare
from tensorproof.conformance.suites.writers.written import judge_written
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.cases import SAFETENSORS
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.contents import tensor
from tensorproof.generators.writers.jobs import Job, ordinary
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import read_layer

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
UNDECLARED = Declares()
SEEDS = range(3)


def rows_of(case_id):
    case = CATALOGUE[case_id]
    return next(iter(case.make(case.dtype))).array


def judge_blocks(name, data, got, declares=UNDECLARED):
    comparison = BlockComparison(DTYPES[name], "F32", declares)
    comparison.add(data, got)
    return comparison.finding()


def judge_changed(case_id, change, declares=UNDECLARED):
    """The finding for the first input of a case, if the right values go through `change`."""
    case = CATALOGUE[case_id]
    if case_id.startswith("packed."):
        given = next(iter(case.layers()))
        layer = read_layer(given.tensors, given.config)
        return compare(layer, as_tensor(change(layer.decode())), declares).finding
    data = rows_of(case_id)
    got = change(exact(case.dtype.name, data))
    if case.dtype.is_block:
        return judge_blocks(case.dtype.name, data, got, declares)
    return compare_plain(case.dtype, data, got, [])


def as_tensor(values):
    return Tensor("F32", values.shape, values.astype("<f4").tobytes())


def through(half):
    return lambda values: values.astype(HALVES[half]).astype("f4")


def in_some_runs(random, values, change, share=0.1):
    """Changes some runs of 32 elements, but never the last, which might look like a tail."""
    runs = values.reshape(-1, 32).copy()
    chosen = random.choice(len(runs) - 1, max(3, int(share * len(runs))), replace=False)
    runs[chosen] = change(runs[chosen])
    return runs.reshape(values.shape)


def jitter(random, values, size):
    return (values * (1 + size * random.uniform(-1, 1, values.shape))).astype("f4")


# ruff: noqa: E501
# fmt: off
STRANGE_FAULTS = {
    "garbage": lambda random, values: random.integers(2**32, size=values.shape, dtype="u4").view("f4"),
    "noise": lambda random, values: random.normal(size=values.shape).astype("f4"),
    "noise in F16": lambda random, values: through("F16")(random.normal(size=values.shape)),
    "shuffled": lambda random, values: random.permutation(values.ravel()).reshape(values.shape),
    "slight noise": lambda random, values: jitter(random, values, 2**-13),
    "noise in some blocks": lambda random, values: in_some_runs(random, values, lambda runs: jitter(random, runs, 0.5)),
    "some blocks zeroed": lambda random, values: in_some_runs(random, values, np.zeros_like),
    "a few blocks zeroed": lambda random, values: in_some_runs(random, values, np.zeros_like, 0),
    "most blocks zeroed": lambda random, values: in_some_runs(random, values, np.zeros_like, 0.9),
    "nearly all doubled": lambda random, values: in_some_runs(random, values, lambda runs: 2 * runs, 0.95),
    "doubled, and some zeroed": lambda random, values: in_some_runs(random, 2 * values, np.zeros_like, 0.05),
    "F16, and some zeroed": lambda random, values: in_some_runs(random, through("F16")(values), np.zeros_like),
    "BF16, and halved": lambda random, values: through("BF16")(values) * np.float32(0.5) + np.float32(1),
    "a tail of noise": lambda random, values: np.where(np.arange(values.shape[-1]) < 40, values, jitter(random, values, 1)),
}
# fmt: on
STRANGE_CASES = [
    *(
        f"decode.{name}{variant}"
        for name in ("q4-0", "q4-k", "iq2-xs", "mxfp4")
        for variant in ("", "/random")
    ),
    *("decode.q8-k/random", "decode.nvfp4", "decode.f32", "decode.f8-e4m3"),
    *(f"packed.{name}" for name in ("fp8-block", "nvfp4-ct", "gptq-v2-int4", "bnb-nf4", "mlx-affine-int4")),
]


@pytest.mark.parametrize("declares", [UNDECLARED, Declares(compute="F16")], ids=["exact", "half"])
@pytest.mark.parametrize("fault", STRANGE_FAULTS)
def test_a_fault_unlike_every_guess_gets_no_cause(fault, declares):
    found = {}
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        for case_id in STRANGE_CASES:
            found[case_id, seed] = judge_changed(
                case_id, lambda values, random=random: STRANGE_FAULTS[fault](random, values), declares
            )
    wrong = failures(found)
    assert wrong
    assert {key: finding.cause for key, finding in wrong.items() if finding.cause} == {}
    assert all(finding.symptom.startswith("values-") for finding in wrong.values())


@pytest.mark.parametrize("case_id", STRANGE_CASES)
def test_zeros_are_called_zeros(case_id):
    assert judge_changed(case_id, np.zeros_like, Declares(compute="F16")).cause.id == "all-zero"


def test_one_block_does_not_show_a_stuck_bit():
    blocks = rows_of("decode.q8-0").reshape(-1, 34)
    changed = blocks.copy()
    changed[5, 9] ^= 4
    for window in (slice(5, 6), slice(None)):
        finding = judge_blocks("Q8_0", blocks[window], exact("Q8_0", changed[window]))
        assert (finding.outcome, finding.cause) == ("wrong-value", None)


def half_subject(half, computes, **declared):
    """Rounds each result to a half type, or computes block types in it. It returns float32."""

    def dequantize(dtype, data):
        if computes and DTYPES[dtype].is_block:
            return in_half(half)(dtype, data)
        return through(half)(exact(dtype, data))

    def dequantize_packed(tensors, config):
        return through(half)(reference.dequantize_packed(tensors, config))

    return SimpleNamespace(
        dequantize=dequantize, dequantize_packed=dequantize_packed, DECLARES=Declares(**declared)
    )


HALF_STYLES = {
    'outputs=["F16"]': ("F16", False),
    'outputs=["BF16"]': ("BF16", False),
    'compute="F16"': ("F16", True),
    'compute="BF16"': ("BF16", True),
}
SILENT = {name: (half_subject(*style),) for name, style in HALF_STYLES.items()}
DECLARING = {name: (half_subject(*style, **CANDIDATES[name]),) for name, style in HALF_STYLES.items()}
HALF_RULES = [
    *(f"decode.{name}" for name in ("q4-0", "q4-k", "q8-k", "iq1-s", "mxfp4", "f32", "i32")),
    *(f"packed.{name}" for name in ("fp8-block", "nvfp4-ct", "bnb-nf4")),
]


@pytest.mark.parametrize("declaration", HALF_STYLES)
def test_undeclared_precision_is_one_cause_that_one_declaration_lifts(switchable, declaration):
    case_ids = [rule + variant for rule in HALF_RULES for variant in ("", "/random", "/scales", "/codes")]
    case_ids = [case_id for case_id in case_ids if case_id in CATALOGUE]
    failed = failures(findings_of_entry(switchable, (__name__, "SILENT", declaration), case_ids))
    causes = [finding.cause for finding in failed.values()]
    assert len(causes) > 20
    assert {cause.id for cause in causes} == {f"undeclared-{HALF_STYLES[declaration][0].lower()}"}
    common = [name for name in CANDIDATES if all(name in cause.declarations for cause in causes)]
    assert common[0] == declaration
    assert not failures(findings_of_entry(switchable, (__name__, "DECLARING", declaration), case_ids))


def test_the_basic_cases_cause_settles_an_input_that_fits_several():
    data = rows_of("decode.f64/codes")
    got = through("BF16")(exact("F64", data))
    assert "another narrowing" in compare_plain(DTYPES["F64"], data, got, []).cause.text
    assert (
        compare_plain(DTYPES["F64"], data, got, [], suspect="undeclared-bf16").cause.id == "undeclared-bf16"
    )


@pytest.mark.parametrize(("rows", "scope"), [(2, "the values"), (1024, "in blocks 0 to 65,535, the values")])
def test_a_loader_that_rounds_has_the_same_cause(rows, scope):
    stored = tensor("Q8_0", (rows, 4096), "rounded")
    got = through("F16")(exact("Q8_0", stored.data)).reshape(stored.shape)
    cause = compare_tensor("a", stored, as_tensor(got), UNDECLARED).cause
    assert (cause.id, cause.declarations[0]) == ("undeclared-f16", 'outputs=["F16"]')
    assert cause.text.startswith(scope)


def test_a_cause_must_hold_in_every_chunk_of_a_loaded_tensor():
    stored = tensor("Q8_0", (512, 4096), "doubled")
    got = exact("Q8_0", stored.data).reshape(stored.shape)
    got[256:] *= 2
    finding = compare_tensor("a", stored, as_tensor(got), UNDECLARED)
    assert (finding.symptom, finding.cause) == ("values-far", None)


def _without_small_scales(values, exponents):
    """As when an F16 scale is built from exponent bits, which cannot make F16's subnormals."""
    values.reshape(-1, 32)[((exponents >= 103) & (exponents <= 112)).ravel()] = 0
    return values.astype("f2")


FLUSHING = SimpleNamespace(
    mxfp4=SimpleNamespace(
        DECLARES=Declares(compute="F16", outputs=["F16"]),
        dequantize=lambda dtype, data: _without_small_scales(exact(dtype, data), data.reshape(-1, 17)[:, 0]),
        dequantize_packed=lambda tensors, config: _without_small_scales(
            reference.dequantize_packed(tensors, config),
            next(array for name, array in tensors.items() if name.endswith("scales")).view("u1"),
        ),
    )
)


def test_a_range_of_scales_that_become_zero_is_named_on_both_hooks(switchable):
    case_ids = [f"decode.mxfp4/{name}" for name in ("random", "scales", "bits", "disputed-scales")]
    found = findings_of_entry(
        switchable, (__name__, "FLUSHING", "mxfp4"), [*case_ids, "packed.mxfp4-gptoss/scales"]
    )
    assert {finding.cause.id for finding in found.values()} == {"scale-range-zeroed"}
    assert found["packed.mxfp4-gptoss/scales"].cause.text == (
        "scales in this range become zero: magnitudes from 2**-24 to 2**-15"
    )


@pytest.mark.parametrize("name", ["Q8_0", "Q5_1", "Q4_K"])
def test_a_range_of_scales_is_found_in_any_block_type(name):
    data = rows_of(f"decode.{DTYPES[name].slug}/random")
    scales = np.abs(data.reshape(-1, DTYPES[name].bits // 8)[:, :2].copy().view("<f2").ravel())
    got = exact(name, data)
    got.reshape(len(scales), -1)[(scales > 1) & (scales < 8)] = 0
    assert judge_blocks(name, data, got).cause.id == "scale-range-zeroed"


def encoded(case_id, encode):
    values = rows_of(case_id)
    stored = encode(values)
    reply = Produced(Tensor("U8", stored.shape, stored.tobytes()))
    return judge_encoded(CATALOGUE[case_id], values, reply, UNDECLARED)


@pytest.mark.parametrize("variant", ["", "/values", "/rounding"])
def test_an_encoder_that_gives_f16_subnormals_a_leading_one(variant):
    def encode(values):
        narrow = values.astype("f2").astype("f4")
        misread = np.where(np.abs(narrow) < 2**-14, np.copysign(2**-15, narrow) + narrow / 2, narrow)
        return reference.quantize("F8_E5M2FNUZ", misread)

    assert encoded(f"quantize.f8-e5m2fnuz{variant}", encode).cause.id == "subnormals-given-leading-one"


def test_an_encoder_that_only_sometimes_rounds_down_gets_no_cause():
    def encode(values):
        codes = reference.quantize("F8_E4M3", values)
        return codes - ((codes & 15 == 9) & (codes & 0x70 > 0)).astype("u1")

    finding = encoded("quantize.f8-e4m3/values", encode)
    assert (finding.outcome, finding.cause) == ("wrong-value", None)


BF16 = tensor("BF16", (2, 8), "loaded")
BF16_VALUES = exact("BF16", BF16.data).reshape(2, 8)
Q8_1 = tensor("Q8_1", (2, 64), "loaded")


@pytest.mark.parametrize(
    ("want", "got", "symptom", "cause", "declarations"),
    [
        (BF16, as_tensor(BF16_VALUES), "dtype", "widened", ('widens=["F16", "BF16"]',)),
        (BF16, as_tensor(BF16_VALUES + 1), "dtype", None, ()),
        (BF16, Tensor("U16", (2, 8), BF16.data), "dtype", "raw-bytes", ('raw_bytes=["BF16"]',)),
        (BF16, Tensor("F16", (2, 8), BF16.data), "dtype", "dtype-mislabelled", ()),
        (
            BF16,
            Tensor("F16", (2, 8), rounded(BF16_VALUES, "F16").astype("f2").tobytes()),
            "dtype",
            "narrowed-to-f16",
            (),
        ),
        (BF16, replace(BF16, shape=(1, 2, 8)), "shape", "rank-padded", ("pads_rank=True",)),
        (BF16, Tensor("BF16", (1, 2, 8), bytes(32)), "shape", "unit-extents", ()),
        (Q8_1, replace(Q8_1, data=bytes(Q8_1.data) + bytes(16)), "size", "wrong-block-size", ()),
        (Q8_1, replace(Q8_1, data=bytes(160)), "size", None, ()),
    ],
)
def test_loaded_tensors(want, got, symptom, cause, declarations):
    finding = compare_tensor("a", want, got, Declares(widens=["F16"]))
    assert finding.symptom == symptom
    assert (finding.cause and finding.cause.id) == cause
    assert (finding.cause.declarations if cause else ()) == declarations


@pytest.mark.parametrize(
    ("want", "got", "cause"),
    [
        ([[1, 2], [3]], [1, 2, 3], "arrays-flattened"),
        ([[1], ["x"], []], [1, 120], "arrays-flattened"),
        ([[1, 2], [3]], [1, 2, 4], None),
        ([0, 255], [b"\0", b"\xff"], "integers-as-bytes"),
        ([0, 255], [b"\0", b"\xfe"], None),
        (2**64 - 1, -1, "unsigned-read-as-signed"),
        (0.1, float(np.float32(0.1)), "narrowed-to-f32"),
        ("\ufefftext", "text", "bom-stripped"),
        (["a", "größe"], ["a", "grÃ¶Ã\x9fe"], "utf8-read-as-latin1"),
        (["é", "größe"], ["é", "grÃ¶Ã\x9fe"], None),
        ("long text", "long", "string-cut-short"),
        ("text", "next", None),
    ],
)
def test_metadata(want, got, cause):
    finding = compare_metadata({"k": want}, {"k": got}, partial=False)
    assert (finding.symptom, finding.cause and finding.cause.id) == ("metadata", cause)


@pytest.mark.parametrize(
    ("view", "store", "cause"),
    [
        ("transposed", lambda base: base, "view-stored-as-memory"),
        ("column-major", lambda base: base.T, "view-stored-as-memory"),
        ("reversed", lambda base: np.append(base[-1, -1], np.ones(23, "f4")), "view-stored-as-memory"),
        ("offset", lambda base: base[:2], None),
        ("transposed", lambda base: base[::-1], None),
    ],
)
def test_views_in_a_written_file(view, store, cause):
    source = ordinary("a", view=view)
    stored = store(np.frombuffer(source.base.data, "<f4").reshape(4, 6)).tobytes()
    file = SafetensorsFile({"a": replace(source.values, data=stored)}).build()
    finding = judge_written(file, SAFETENSORS, Job({"a": source}), UNDECLARED)
    assert (finding.outcome, finding.cause and finding.cause.id) == ("wrong-value", cause)
