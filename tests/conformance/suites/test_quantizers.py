"""The frozen figures, the laws against real quantizers, and how an exporter is called."""

import json
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from oracles.libggml import ggml_quantize, ggml_quantize_weighted
from safetensors import safe_open
from support.helpers import findings

import tensorproof
from tensorproof import Declares, reference
from tensorproof.conformance.suites.decode.quantizers.figures import FIGURES
from tensorproof.conformance.suites.decode.quantizers.reading import levels_of
from tensorproof.conformance.suites.decode.quantizers.verdict import judge_blocks
from tensorproof.conformance.suites.packed.exporters.verdict import judge_exported
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.packed import pack_weights
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.generators.packed.exports import ExportCase
from tensorproof.generators.packed.quantizing import pack_by
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES

BLOCK_TYPES = [name for name, dtype in DTYPES.items() if dtype.is_block]
NEED_IMPORTANCE = ("IQ2_XXS", "IQ2_XS", "IQ1_S", "IQ1_M")
# The first four fit their scales after their codes.
TAKE_IMPORTANCE = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q4_K", "IQ4_NL")
BASIC_EXPORTS = [case for case in CATALOGUE.values() if isinstance(case, ExportCase) and not case.twin]


def inputs_of(name, *variants):
    for variant in variants or ("", "/zeros", "/tiny", "/outliers", "/magnitudes", "/signs", "/shapes"):
        case = CATALOGUE[f"quantize.{DTYPES[name].slug}{variant}"]
        yield from ((case, rows.array) for rows in case.make(case.dtype))


def alarms(inputs, quantize):
    found = ((case, judge_blocks(case, values, quantize(values), Declares())) for case, values in inputs)
    return [(case.id, finding.headline) for case, finding in found if finding.outcome != "pass"]


def by_ggml(libggml, name, values):
    if name in NEED_IMPORTANCE:
        return ggml_quantize_weighted(libggml, name, values, np.ones(values.shape[1]))
    if name != "Q2_0":
        libggml.ggml_quantize_init(DTYPES[name].ggml_id)
        return ggml_quantize(libggml, name, values)
    blocks = values.reshape(-1, 16, 4)
    peaks = np.abs(blocks).max(axis=(1, 2), keepdims=True)
    codes = ((np.rint(blocks / peaks) + 1) @ [1, 4, 16, 64]).astype("u1")
    return np.hstack([peaks[:, 0].astype("<f2").view("u1"), codes]).reshape(len(values), -1)


def test_every_block_type_has_a_figure():
    assert sorted(FIGURES) == sorted(BLOCK_TYPES)


@pytest.mark.parametrize("name", BLOCK_TYPES)
def test_a_figure_is_the_error_of_ggml(libggml, name):
    for figure, (_, values) in zip(FIGURES[name], inputs_of(name, "", "/outliers"), strict=True):
        if figure:
            back = reference.dequantize(name, by_ggml(libggml, name, values))
            # Builds with and without fused multiply-add differ in the searches.
            assert np.linalg.norm(back - values) / np.linalg.norm(values) == pytest.approx(figure, rel=0.01)


@pytest.mark.parametrize("name", [name for name in BLOCK_TYPES if name != "Q2_0"])
def test_ggml_draws_no_alarm(libggml, name):
    # The searches of codebooks are slow.
    variants = ("/zeros", "/signs") if levels_of(DTYPES[name]) is None else ()
    inputs = [(case, values) for case, values in inputs_of(name, *variants) if values.size < 2**16]
    assert alarms(inputs, partial(by_ggml, libggml, name)) == []


@pytest.mark.parametrize("name", TAKE_IMPORTANCE)
def test_ggml_with_an_importance_matrix_draws_no_alarm(libggml, name):
    importance = np.exp(np.random.default_rng(0).normal(size=1024))
    quantize = partial(ggml_quantize_weighted, libggml, name, importance=importance)
    assert alarms(inputs_of(name, "", "/outliers", "/signs"), quantize) == []


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4"])
def test_gguf_py_draws_no_alarm(name):
    with np.errstate(all="ignore"):
        inputs = inputs_of(name, "", "/zeros", "/outliers", "/magnitudes", "/signs")
        assert alarms(inputs, partial(gguf.quantize, qtype=gguf.GGMLQuantizationType[name])) == []


@pytest.mark.parametrize("name", BLOCK_TYPES)
@pytest.mark.parametrize("compensates_error", [False, True])
def test_zero_bytes_fail_for_every_block_type(name, compensates_error):
    ((case, values),) = inputs_of(name, "")
    zeros = np.zeros(case.dtype.stored_bytes(values.shape), np.uint8)
    finding = judge_blocks(case, values, zeros, Declares(compensates_error=compensates_error))
    assert (finding.outcome, finding.cause.id) == ("wrong-value", "all-zero")


@pytest.mark.parametrize(
    ("name", "levels"),
    [("Q8_0", range(-128, 128)), ("Q6_K", range(-32, 32)), ("Q5_1", range(32)), ("TQ1_0", range(-1, 2))],
)
def test_the_levels_are_found_from_the_formula(name, levels):
    assert levels_of(DTYPES[name]).tolist() == list(levels)


@pytest.mark.parametrize("case", BASIC_EXPORTS, ids=lambda case: case.scheme)
def test_for_every_scheme_rounding_passes_and_zeros_fail(case):
    (job,) = case.jobs()
    sound, zeros = (
        judge_exported(job, "F32", pack_by(job.recipe, weight).tensors, Declares(), names_rule=True)
        for weight in (job.weight, 0 * job.weight)
    )
    assert (sound.outcome, zeros.outcome) == ("pass", "wrong-value")
    assert "/scale" in sound.evidence["scales"]


def test_the_figure_is_that_of_the_granularity_that_the_exporter_chose():
    (job,) = CATALOGUE["export.mistral-fp8"].jobs()
    by_row = recipe_for("mistral-fp8", "channel")
    # Fewer bits in the weights give a larger error, under scales as good as before.
    coarse = job.weight.astype(numpy_type("F8_E5M2")).astype("f4")
    declares = Declares(compensates_error=True)
    outcomes = [
        judge_exported(job, "F32", pack_by(by_row, weight).tensors, declares, names_rule=False).outcome
        for weight in (job.weight, coarse)
    ]
    assert outcomes == ["pass", "wrong-value"]


def test_a_zero_point_that_gptq_v1_cannot_store_is_advisory():
    job = next(CATALOGUE["export.gptq-v1-int4/signs"].jobs())
    tensors = dict(pack_weights("gptq-v2-int4", job.weight).tensors)
    nibbles = np.frombuffer(tensors["qzeros"].data, "u1")
    tensors["qzeros"] = replace(tensors["qzeros"], data=(nibbles - 1 & 15 | nibbles - 16 & 240).tobytes())
    finding = judge_exported(job, "F32", tensors, Declares(), names_rule=False)
    assert (finding.outcome, "all ones" in finding.headline) == ("advisory", True)


def checked(quantize_packed, *cases, **declares):
    declared = Declares(**{"schemes": ["fp8-channel-ct"], **declares})
    subject = SimpleNamespace(quantize_packed=quantize_packed, DECLARES=declared)
    return tensorproof.check(subject, cases=cases or ["export.fp8-channel-ct"], isolate=False)


def test_an_exporter_gets_each_declared_dtype_with_the_same_values():
    given = []

    def quantize_packed(weight, config):
        given.append(weight.copy())
        return pack_weights("fp8-channel-ct", weight).tensors

    assert checked(quantize_packed, inputs=("F32", "BF16", "F8_E4M3")).ok
    by_dtype = {weight.dtype.name: weight for weight in given}
    assert list(by_dtype) == ["float32", "bfloat16"]
    assert np.array_equal(by_dtype["float32"], by_dtype["bfloat16"].astype("f4"))


def test_an_exporter_that_takes_a_newer_config_for_an_older_one_lacks_the_newer():
    def quantize_packed(weight, config):
        return pack_weights("fp8-block-ue8m0", weight).tensors

    cases = ("export.fp8-block-ue8m0", "export.deepseek-v4-fp8")
    outcomes = [
        [result.outcome for result in checked(quantize_packed, *cases, schemes=schemes).results]
        for schemes in (None, ["fp8-block-ue8m0", "deepseek-v4-fp8"])
    ]
    assert outcomes == [["pass", "unsupported"], ["pass", "wrong-value"]]


def test_compensation_is_a_flag_by_dtype_or_scheme():
    declared = Declares(compensates_error={"q4_0": True, "gptq": True}).compensates_error
    assert declared == {"Q4_0": True, "gptq": True}
    with pytest.raises(ValueError, match="compensates_error is true or false, not 'no'"):
        Declares(compensates_error="no")
    with pytest.raises(Exception, match="unknown scheme 'gtpq'"):
        checked(lambda weight, config: {}, compensates_error={"gtpq": True})


EXPORTER = """
import json, sys
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

with safe_open(sys.argv[1], "np") as file:
    weight, config = file.get_tensor("weight"), json.loads(file.metadata()["config"])
assert config["format"] == "int8_tensorwise"
scales = np.abs(weight).max(axis=1, keepdims=True) / 127
save_file({"weight": np.ROUND(weight / scales).astype("i1"), "weight_scale": scales}, sys.argv[2])
"""


@pytest.mark.parametrize(
    ("source", "outcome", "words"),
    [
        (EXPORTER.replace("ROUND", "rint"), "pass", "relative RMS error is 0.69%"),
        (EXPORTER.replace("ROUND", "trunc"), "wrong-value", "not the nearest"),
        ("", "adapter-error", "{out} cannot be read"),
    ],
    ids=["sound", "truncating", "writing nothing"],
)
def test_a_program_can_be_an_exporter(tmp_path, source, outcome, words):
    (tmp_path / "export.py").write_text(source)
    command = json.dumps([sys.executable, "export.py", "{file}", "{out}"])
    (tmp_path / "a.toml").write_text(f"[hooks]\nquantize_packed = {command}\n")
    (finding,) = findings(str(tmp_path / "a.toml"), lambda case: case.id == "export.comfy-int8").values()
    assert (finding.outcome, words in finding.headline) == (outcome, True), finding.headline
    if outcome == "wrong-value":
        (tmp_path / "input.safetensors").write_bytes(finding.input)
        with safe_open(tmp_path / "input.safetensors", "np") as saved:
            assert saved.get_tensor("weight").shape == (64, 384)
            assert json.loads(saved.metadata()["config"])["quant_method"] == "comfy"
