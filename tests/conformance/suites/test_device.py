"""Runs that ask for a GPU: with none, with the stand-in CuPy, and with torch.cuda mocked."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from emulation import cupy as stand_in
from support.helpers import suite_for
from support.paths import ROOT, SUBJECTS
from support.programs import missing

from tensorproof import Declares
from tensorproof.conformance.arrays import device as runtime
from tensorproof.conformance.arrays.buffers import hand_over
from tensorproof.conformance.core.replies import SetupError
from tensorproof.generators.catalogue import CATALOGUE

EXAMPLE = ROOT / "examples" / "triton" / "adapter.py"
without_gpu = pytest.mark.skipif(runtime.driver_has_device(), reason="this machine has a GPU")
WANTS_CUDA = """
    from tensorproof import Declares
    from tensorproof.reference import load_safetensors

    DECLARES = {"dequantize": Declares(arrays="%s", device="cuda", graphs=True)}

    def dequantize(dtype, data):
        raise SystemExit
"""
HAS_ITS_OWN_GPU = """
    from tensorproof import Declares
    from tensorproof.reference import dequantize, quantize

    DECLARES = {"dequantize": Declares(runs_on="%s")}
"""


@pytest.fixture
def emulated(project, emulation):
    project.env["PYTHONPATH"] = os.pathsep.join([emulation, str(SUBJECTS)])
    return project


def asking_for(*case_ids):
    return [f"--case={it}" for it in case_ids]


@without_gpu
def test_no_gpu_is_a_visible_skip(project):
    run = project.judge_source(
        WANTS_CUDA % "cupy", *asking_for("st.basic", "decode.q4-0", "device.stream/q4-0")
    )
    assert (run.code, run.having("skipped")) == (0, {"decode.q4-0", "device.stream/q4-0"})
    assert "decoding: 1 case skipped: " in run.out
    assert "device checks: 1 case skipped: " in run.out
    assert not any(case.get("execution") for case in run.cases.values())


@without_gpu
@pytest.mark.parametrize("arrays", ["numpy", "cupy", None])
def test_no_gpu_is_an_error_on_request(project, arrays):
    impl = str(project.write("mylib.py", WANTS_CUDA % arrays)) if arrays else "reference"
    with (
        pytest.raises(SetupError, match=r"--require-device: .*(no GPU|not ready)"),
        suite_for(impl, require_device=True),
    ):
        pass


@pytest.mark.parametrize("runs_on", ["emulated", "device"])
def test_a_hook_on_host_arrays_says_where_it_runs(project, runs_on):
    cases = asking_for("decode.q4-0", "quantize.bf16")
    run = project.judge_source(HAS_ITS_OWN_GPU % runs_on, *cases)
    labels = {case_id: (case["outcome"], case.get("execution")) for case_id, case in run.cases.items()}
    assert labels == {"decode.q4-0": ("pass", runs_on), "quantize.bf16": ("pass", None)}
    run = project.judge_source(HAS_ITS_OWN_GPU % runs_on, *cases, "--require-device")
    assert (run.code == 0, "would only be emulated" in run.err) == (runs_on == "device", runs_on != "device")


@pytest.mark.parametrize(
    "fields",
    [{"runs_on": "gpu"}, {"runs_on": "device", "device": "cuda"}, {"runs_on": "device", "arrays": "cupy"}],
)
def test_runs_on_is_checked(fields):
    with pytest.raises(ValueError, match="runs_on"):
        Declares(**fields)


def test_emulation_is_no_device(emulated):
    run = emulated.judge("cupy", "--require-device")
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "would only be emulated" in run.err


def test_device_cases_are_not_listed_for_a_cpu_subject():
    case = CATALOGUE["device.stream/q4-0"]
    with suite_for("reference") as suite:
        assert not suite.judge.checker(case).applies(case)
        assert suite.judge.judge(case)[0].outcome == "unsupported"


def test_the_cuda_decoders_pass_the_suite_when_emulated(emulated):
    run = emulated.judge("cupy", "-m", "decode", "-k", "(q6-k or f6-e3m2) and not scales and not shapes")
    assert run.code == 0
    assert {"device.stream/q6-k", "device.graph/f6-e3m2", "decode.q6-k/strided"} <= run.having("pass")
    assert {(case["outcome"], case["execution"]) for case in run.cases.values()} == {("pass", "emulated")}
    assert "device checks: 4 cases emulated on the CPU, not run on a GPU" in run.out


def test_the_worker_restarts_after_a_cuda_fault(emulated):
    emulated.write("mylib.py", 'import planted_device\nadapter = planted_device.FAULTS["CUDA fault"][0]')
    run = emulated.judge("mylib:adapter", *asking_for("decode.u8/shapes", "decode.u8/unaligned"))
    assert run.outcomes == {"decode.u8/shapes": "crash", "decode.u8/unaligned": "pass"}
    assert run.cases["decode.u8/shapes"]["confirmed"]


def test_the_checks_work_on_torch_arrays():
    pytest.importorskip("torch")
    case_ids = [f"decode.mxfp4{it}" for it in ("", "/empty", "/strided", "/unaligned", "/twice")]
    cases = [CATALOGUE[it] for it in (*case_ids, "quantize.bf16", "device.stream/mxfp4")]
    cases += [replace(CATALOGUE[f"device.{rule}/mxfp4"], tiles=3) for rule in ("rows", "elements")]
    with suite_for("torch_without_cuda") as suite:
        found = [suite.judge.judge(case)[0] for case in cases]
    assert [(it.outcome, it.execution) for it in found] == [("pass", "emulated")] * len(cases)


def test_arrays_are_handed_over_and_timed_on_the_device(emulation, monkeypatch):
    pytest.importorskip("cupy")
    from tensorproof.conformance.arrays import with_cupy

    monkeypatch.setattr(with_cupy, "cupy", stand_in)
    monkeypatch.setattr(runtime, "_OPEN", {})
    array = hand_over(np.array([[0x3F80, 0], [0xC000, 0]], np.uint16).T, "BF16", "cupy")
    assert array.get().astype(np.float32).tolist() == [[1, -2], [0, 0]]
    device = runtime.open_runtime("cupy")
    assert device.seconds(lambda: device.fill(device.memory_of(array), 0)) >= 0
    assert not array.get().any()


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    if not find_spec("cupy"):
        missing("no CuPy")
    real = import_module("cupy")
    assert not getattr(real, "IS_STAND_IN", False)
    pairs = [(stand_in.cuda, real.cuda), (stand_in.cuda.runtime, real.cuda.runtime)]
    pairs += [(stand_in.ndarray, real.ndarray), (stand_in.MemoryPointer, real.cuda.MemoryPointer)]
    pairs += [(getattr(stand_in.streams, it), getattr(real.cuda, it)) for it in ("Stream", "Event", "Graph")]
    lacking = [
        name for ours, its in pairs for name in vars(ours) if name[0] != "_" and not hasattr(its, name)
    ]
    assert lacking + [name for name in stand_in.__all__ if not hasattr(real, name)] == []


@pytest.mark.skipif(not find_spec("triton") or sys.platform != "linux", reason="Triton is not installed")
def test_the_triton_example_passes_in_the_interpreter(project):
    project.env["TRITON_INTERPRET"] = "1"
    run = project.judge(EXAMPLE, "-k", "q4-0 and not (scales or shapes or long or one-hot)")
    assert run.code == 0
    assert {case["execution"] for case in run.cases.values() if case["outcome"] == "pass"} == {"emulated"}
