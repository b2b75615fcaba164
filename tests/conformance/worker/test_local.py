"""Hooks that are called in the suite's own process, and the cases that are kept from them."""

import bdb
import fnmatch
import json
import os
import threading
from pathlib import Path

import pytest
from support.checks import Q8, outcomes
from support.paths import ROOT

from tensorproof import Codec, check, reference
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.hazards import HAZARDS, hazard_of

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def test_without_a_worker_the_hook_runs_in_this_thread():
    calls = []

    def dequantize(dtype, data):
        calls.append((os.getpid(), threading.get_ident()))
        return reference.dequantize(dtype, data)

    assert check(dequantize, cases=Q8, isolate=False).ok
    assert set(calls) == {(os.getpid(), threading.get_ident())}


def test_without_a_worker_a_codec_that_overwrites_its_input_is_still_caught():
    def encode(values):
        values[:] = 0
        return {"values": values.copy()}

    codecs = {"zeroing": Codec(encode, lambda state: state["values"], bound=0.01)}
    apart, here = (
        check({"CODECS": codecs}, cases="codec.bound", isolate=isolate) for isolate in (True, False)
    )
    assert outcomes(here) == outcomes(apart) == {"codec.bound/zeroing": "wrong-value"}


@pytest.mark.parametrize(
    "way_out", [KeyboardInterrupt, bdb.BdbQuit, pytest.exit.Exception, pytest.fail.Exception]
)
def test_without_a_worker_leaving_a_hook_ends_the_run(way_out):
    def leave(*_):
        raise way_out("now")

    for subject in ({"dequantize": leave}, {"CODECS": {"leaving": Codec(leave, leave)}}):
        with pytest.raises(way_out):
            check(subject, isolate=False)


def test_without_a_worker_only_the_hazards_differ():
    # NumPy has BF16 once ml_dtypes is imported, as it is here.
    library = "tensorproof.conformance.subjects.adapters.safetensors_numpy"
    Path("with_bf16.py").write_text(f"import ml_dtypes\nfrom {library} import *")
    apart, here = (
        outcomes(check("with_bf16.py", markers="safetensors or writer", isolate=on)) for on in (True, False)
    )
    hazards = {case_id for case_id in apart if hazard_of(CATALOGUE[case_id])}
    assert {case_id for case_id in apart if apart[case_id] != here[case_id]} == hazards
    assert {here[case_id] for case_id in hazards} == {"skipped"}
    assert {"wrong-value", "pass"} <= set(here.values())


def test_without_a_worker_a_loader_that_trusts_sizes_is_given_no_huge_one():
    claims = []

    def load_safetensors(path):
        data = path.read_bytes()
        claim = int.from_bytes(data[:8], "little") if len(data) >= 8 else 0
        # A header of real size is long, and is there.
        claims.append(claim if claim > len(data) else 0)
        return reference.load_safetensors(path)

    def load_gguf(path):
        data = path.read_bytes()
        claims.extend(int.from_bytes(data[at : at + 8], "little") for at in (8, 16) if len(data) >= 24)
        return reference.load_gguf(path)

    subject = {"load_safetensors": load_safetensors, "load_gguf": load_gguf}
    report = check(subject, markers="safetensors or gguf or property or large", isolate=False)
    assert report.ok, report
    assert len(claims) > 1000
    assert max(claims) < 2**24


def test_every_memory_fault_and_timeout_of_a_real_library_is_on_a_hazard():
    reports = [json.loads(path.read_text()) for path in (ROOT / "results" / "reports").glob("*.json")]
    lost = {
        case["id"]
        for report in reports
        for case in report["cases"]
        if case["outcome"] in ("memory", "timeout")
    }
    assert lost
    assert [case_id for case_id in lost if not hazard_of(CATALOGUE[case_id])] == []


def test_each_hazard_names_some_case():
    assert [glob for globs in HAZARDS.values() for glob in globs if not fnmatch.filter(CATALOGUE, glob)] == []


def test_without_a_worker_an_adapter_is_never_judged_by_anothers_modules():
    for name, factor in (("good", 1), ("bad", 2)):
        Path(name).mkdir()
        Path(name, "twin_adapter.py").write_text("from twin_kernels import dequantize")
        kernel = f"dequantize = lambda *given: {factor} * reference.dequantize(*given)"
        Path(name, "twin_kernels.py").write_text(f"from tensorproof import reference\n{kernel}")
    assert check("good/twin_adapter.py", cases=Q8, isolate=False).ok
    with pytest.raises(ValueError, match=r"imported twin_kernels from .*good.*needs a worker"):
        check("bad/twin_adapter.py", cases=Q8, isolate=False)
    assert check("good/twin_adapter.py", cases=Q8, isolate=False).ok
    assert not check("bad/twin_adapter.py", cases=Q8).ok
