"""The stream and graph cases of matrix products, against the stand-in CuPy, and the real one on a GPU."""

import sys
from importlib import import_module
from unittest import mock

import pytest
from emulation import cupy as stand_in
from support.helpers import findings_of_entry

from tensorproof.conformance.session.message import detail_of

with mock.patch.dict(sys.modules, cupy=stand_in):
    planted = import_module("planted_matmul_device")


def judge(worker, table, name, *cases):
    entry = ("planted_matmul_device", table, name)
    return findings_of_entry(worker, entry, [f"matmul.{case}" for case in cases]).values()


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_planted_fault_is_caught_and_diagnosed(cuda_worker, execution, name):
    _, case, outcome, diagnosis = planted.FAULTS[name]
    (finding,) = judge(cuda_worker, "FAULTS", name, case)
    assert (finding.outcome, finding.execution) == (outcome, execution)
    assert diagnosis in detail_of(finding)


@pytest.mark.parametrize("name", vars(planted.SOUND))
def test_a_sound_style_draws_no_alarm(cuda_worker, name):
    declares = getattr(planted.SOUND, name).DECLARES
    basic = "mxfp4-gptoss" if declares.schemes else "q8-0"
    outcomes = [it.outcome for it in judge(cuda_worker, "SOUND", name, f"{basic}/stream", f"{basic}/graph")]
    assert outcomes == ["pass", "pass" if declares.graphs else "unsupported"]
