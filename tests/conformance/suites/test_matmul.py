"""What the matmul suite makes of refusals, declarations and results that break the contract."""

import json

import numpy as np
import pytest
from support.helpers import failures, findings

import tensorproof
from tensorproof import Declares, reference
from tensorproof.reference.packed.arrays import as_array


def judged(linear, cases="matmul.q4-0", hook="linear", **declared):
    subject = type("Subject", (), {hook: staticmethod(linear), "DECLARES": Declares(**declared)})
    return tensorproof.check(subject, cases=cases, isolate=False)


def outcomes(report):
    return {result.id.partition("/")[2]: result.outcome for result in report.results}


def refusing(is_refused, error=ValueError):
    def linear(dtype, data):
        multiply = reference.linear(dtype, data)

        def checked(x):
            if is_refused(x, data):
                raise error("not this")
            return multiply(x)

        return checked

    return linear


def test_the_reference_passes_every_basic_case_and_all_of_some():
    whole = ("matmul.iq1-m", "matmul.ct-experts", "matmul.gptq-v1-int3")
    found = findings(
        "reference",
        lambda case: (
            case.marker == "matmul"
            and case.variant not in ("stream", "graph", "rounding")
            and (not case.twin or case.rule in whole)
        ),
    )
    assert ({finding.outcome for finding in found.values()}, failures(found)) == ({"pass"}, {})
    assert len(found) > 130


def test_a_refused_shape_is_unsupported_and_the_others_are_judged():
    odd = refusing(lambda x, data: len(data) % 16)
    report = judged(odd, ["matmul.q4-0", "matmul.q4-0/outputs"], dtypes=["Q4_0"])
    assert (report.ok, outcomes(report)) == (True, {"": "pass", "outputs": "unsupported"})
    assert "M=1 N=1 K=256" in report.results[1].detail
    assert "the others are right" in report.results[1].detail

    def wrong_at_48(dtype, data):
        return lambda x: odd(dtype, data)(x) + (len(data) == 48)

    assert outcomes(judged(wrong_at_48, "matmul.q4-0/outputs")) == {"outputs": "wrong-value"}


@pytest.mark.parametrize(
    "is_refused",
    [lambda x, data: len(x) > 1, lambda x, data: len(x) % 16, lambda x, data: len(data) % 256],
    ids=["vectors only", "tiles only", "wide layers only"],
)
def test_a_kernel_for_few_shapes_is_judged_on_those(is_refused):
    report = judged(refusing(is_refused), ["matmul.q4-0", "matmul.q4-0/large-sums"], dtypes=["Q4_0"])
    assert outcomes(report) == {"": "pass", "large-sums": "pass"}


def test_a_refusal_of_values_is_a_fault():
    report = judged(refusing(lambda x, data: np.abs(x).max() > 100), "matmul.q4-0/large-sums")
    assert outcomes(report) == {"large-sums": "refused-valid"}


def test_a_slip_at_some_shape_is_no_refusal():
    report = judged(refusing(lambda x, data: len(data) == 7, NameError), "matmul.q4-0/outputs")
    assert outcomes(report) == {"outputs": "adapter-error"}


def test_a_declared_type_of_x_must_be_taken():
    report = judged(refusing(lambda x, data: x.itemsize == 2), dtypes=["Q4_0"], inputs=["F32", "F16"])
    assert outcomes(report) == {"": "refused-valid"}
    assert "x in F16" in report.results[0].detail


def test_only_gpt_oss_must_take_a_stack():
    def linear_packed(tensors, config):
        return lambda x: x @ reference.dequantize_packed(tensors, config).T

    cases = ["matmul.mxfp4-gptoss", "matmul.ct-experts"]
    report = judged(linear_packed, cases, "linear_packed", schemes=["mxfp4-gptoss", "ct-experts"])
    assert [result.outcome for result in report.results] == ["refused-valid", "unsupported"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"int8_activations": 32, "fp8_activations": 128}, "both int8_activations and fp8_activations"),
        ({"int8_activations": {"gptq-v3": 32}}, "unknown scheme 'gptq-v3'"),
    ],
)
def test_declarations_that_make_no_sense_stop_the_run(declared, message):
    with pytest.raises(Exception, match=message):
        judged(reference.linear, **declared)


def test_the_saved_input_shows_the_fault_in_one_weight(project):
    source = """
from tensorproof import reference

def linear(dtype, data):
    weight = reference.dequantize(dtype, data)
    weight[-1, 70:71] += 1
    return lambda x: x @ weight.T
"""
    run = project.judge(str(project.write("mylib.py", source)), "--case=matmul.q4-0")
    case = run.cases["matmul.q4-0"]
    assert "W[63, 70], element 6 of block 2," in case["detail"]
    file = reference.load_safetensors(project.path / case["input"])
    data, x, expected = (as_array(file.tensors[name]) for name in ("layer.data", "x", "expected"))
    assert np.array_equal(reference.linear(file.metadata["dtype"], data)(x), expected)
    assert (np.flatnonzero(x).tolist(), json.loads(file.metadata["batch"])) == ([70], 1)
