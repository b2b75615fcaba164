"""The device checks against the stand-in CuPy, and against the real one too where there is a GPU."""

import sys
from dataclasses import replace
from importlib import import_module
from unittest import mock

import pytest
import switch
from emulation import cupy as stand_in

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.worker.handle import IMPORT_LIMITS
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.dtypes.decode import decoded_shape

with mock.patch.dict(sys.modules, cupy=stand_in):
    planted = import_module("planted_device")

# The true size takes 10 GiB, so here it is 2^23 elements, and the narrow index has 22 bits.
CASES = CATALOGUE | {"device.elements/u8": replace(CATALOGUE["device.elements/u8"], tiles=19)}
DEVICE_CASES = [f"device.{rule}/u8" for rule in ("stream", "graph", "rows", "elements")]


def judge(worker, table, name, cases):
    worker.profile = worker.call(IMPORT_LIMITS, switch.become, "planted_device", table, name)
    judge = Judge(worker, 30, None, lambda *_: False)
    return [judge.judge(CASES.get(case, case))[0] for case in cases]


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_planted_fault_is_caught_and_diagnosed(cuda_worker, execution, name):
    if execution == "device" and name == "own stream, no join":
        pytest.skip("on a device this is a race, which the fault may win")
    _, case_id, outcome, diagnosis = planted.FAULTS[name]
    (finding,) = judge(cuda_worker, "FAULTS", name, [case_id])
    assert (finding.outcome, finding.execution) == (outcome, execution)
    # The words of a real driver differ.
    assert diagnosis in detail_of(finding) or (execution == "device" and outcome != "wrong-value")


@pytest.mark.parametrize("name", vars(planted.SOUND))
def test_a_sound_style_draws_no_alarm(cuda_worker, name):
    case_ids = [f"decode.u8{variant}" for variant in ("", "/random", "/empty", "/unaligned")] + DEVICE_CASES
    outcomes = dict(
        zip(case_ids, (it.outcome for it in judge(cuda_worker, "SOUND", name, case_ids)), strict=True)
    )
    undeclared = {} if getattr(planted.SOUND, name).DECLARES.graphs else {"device.graph/u8": "unsupported"}
    assert outcomes == dict.fromkeys(case_ids, "pass") | undeclared


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("out_of_memory", "skipped"), ("says_so", "unsupported"), ("wrong_everywhere", "blocked")],
)
def test_what_shows_nothing_about_size_is_left_unchecked(cuda_worker, name, outcome):
    (finding,) = judge(cuda_worker, "LIMITED", name, ["device.elements/u8"])
    assert (finding.outcome, finding.execution) == (outcome, None)


def test_a_device_that_is_too_small_is_a_skip(cuda_worker):
    (finding,) = judge(cuda_worker, "SOUND", "filling", [replace(CASES["device.elements/u8"], tiles=2**24)])
    assert (finding.outcome, finding.headline) == (Outcome.SKIPPED, "the device has too little free memory")


@pytest.mark.parametrize("dtype", ["q4-0", "f4", "f64"])
def test_the_large_cases_are_as_large_as_they_say(dtype):
    sizes = {}
    for rule in ("rows", "elements"):
        case = CATALOGUE[f"device.{rule}/{dtype}"]
        rows, columns = decoded_shape(case.dtype, next(case.make(case.dtype)).array)
        sizes[rule] = rows * case.tiles, rows * case.tiles * columns
        assert case.marker == "large"
    assert sizes["rows"][0] > 65535 > sizes["elements"][0]
    assert sizes["elements"][1] > 2**31 > sizes["rows"][1]
