"""`tensorproof.check`, with a worker and without."""

import bdb
import fnmatch
import json
import os
import pickle
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import hypothesis
import hypothesis.configuration
import hypothesis.strategies
import numpy as np
import psutil
import pytest
from support.paths import ROOT

from tensorproof import Codec, check, reference
from tensorproof.conformance.session.options import Options
from tensorproof.conformance.session.session import Session
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.hazards import HAZARDS, hazard_of

Q8 = ["decode.q8-0", "decode.q8-0/bits"]
BOTH_WAYS = pytest.mark.parametrize("isolate", [True, False])
SETTINGS = {"factor": 1}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def scaled_by(factor):
    def dequantize(dtype, data):
        return reference.dequantize(dtype, data) * np.float32(factor)

    return dequantize


def dequantize(dtype, data):
    return reference.dequantize(dtype, data) * np.float32(SETTINGS["factor"])


def outcomes(report):
    return {result.id: result.outcome for result in report.results}


@BOTH_WAYS
@pytest.mark.parametrize(("factor", "outcome"), [(1, "pass"), (0, "wrong-value"), (2, "wrong-value")])
def test_a_closure_is_judged(isolate, factor, outcome):
    report = check(SimpleNamespace(dequantize=scaled_by(factor)), cases=Q8, isolate=isolate)
    assert outcomes(report) == dict.fromkeys(Q8, outcome)
    assert (report.ok, bool(report), len(report.failures)) == (factor == 1, factor == 1, 2 * (factor != 1))
    assert ("elements differ" in report.results[0].detail) == (factor != 1)
    assert pickle.loads(pickle.dumps(report)).results == report.results


def test_each_kind_of_subject_is_taken(tmp_path):
    class Kernel:
        def dequantize(self, dtype, data):
            return scaled_by(2)(dtype, data)

    module = ModuleType("made_up")
    module.dequantize = scaled_by(2)
    file = tmp_path / "doubling.py"
    file.write_text(
        "from tensorproof import reference\ndequantize = lambda *given: 2 * reference.dequantize(*given)"
    )
    for subject in (scaled_by(2), {"dequantize": scaled_by(2)}, Kernel, Kernel(), module, file, str(file)):
        for isolate in (True, False):
            assert outcomes(check(subject, cases=Q8[0], isolate=isolate)) == {Q8[0]: "wrong-value"}, subject
    assert check("gguf", cases=Q8).ok
    assert check(reference, cases=[*Q8, "codec.basic", "st.basic"]).ok


def test_the_worker_gets_a_test_module_as_its_fixtures_left_it(monkeypatch):
    monkeypatch.setitem(SETTINGS, "factor", 2)
    assert not check(dequantize, cases=Q8).ok
    assert not check(sys.modules[__name__], cases=Q8).ok


def test_the_worker_gets_the_hooks_that_a_module_has_now(monkeypatch):
    monkeypatch.setattr(reference, "load_gguf", lambda path: {})
    assert outcomes(check(reference, cases="gguf.basic")) == {"gguf.basic": "wrong-value"}


def test_a_subject_that_cannot_be_copied_is_told_what_to_do():
    lock = threading.Lock()

    def dequantize(dtype, data):
        with lock:
            return reference.dequantize(dtype, data)

    with pytest.raises(ValueError, match=r"cannot be sent to the worker.*lock.*isolate=False"):
        check(dequantize, cases=Q8)
    assert check(dequantize, cases=Q8, isolate=False).ok


def test_a_closure_may_use_the_handles_and_sentinels_of_a_library(tmp_path, monkeypatch):
    source = """
import ctypes, numpy, tensorproof
LIBC = ctypes.CDLL(None)
UNSET = object()

def is_unset(value):
    return value is UNSET

def make(factor, option=UNSET):
    @numpy.errstate(all="ignore")
    def dequantize(dtype, data):
        assert is_unset(option)
        return tensorproof.reference.dequantize(dtype, data) * LIBC.abs(factor)
    return dequantize
"""
    (tmp_path / "native_library.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    make = import_module("native_library").make
    assert [outcomes(check(make(factor), cases=Q8[0]))[Q8[0]] for factor in (-1, 2)] == [
        "pass",
        "wrong-value",
    ]


@pytest.mark.parametrize(
    ("subject", "keywords", "message"),
    [
        (object(), {}, "object has no hooks"),
        (None, {}, "the subject is None"),
        (lambda dtype, data: data, {}, "is no hook's name"),
        ({"dequantise": print}, {}, "Did you mean dequantize"),
        (partial(dequantize), {}, "Say which hook it is"),
        ("reference", {"cases": [3]}, "cases takes strings"),
        ("no_such_module", {}, "no built-in adapter"),
        ("reference", {"markers": "decode or pakced"}, "Did you mean packed"),
        ("reference", {"markers": "decode and"}, "no expression of markers"),
        ("reference", {"markers": "decode,gguf"}, "no expression of markers"),
        ("reference", {"cases": "decode.q4-kk"}, "Did you mean decode.q4-k"),
        ("reference", {"cases": "nothing.*"}, "matches no case"),
        ("reference", {"cases": []}, "cases is empty"),
        ("reference", {"known_failures": "absent.txt"}, "No such file"),
        ("reference", {"case_timeout": 0}, "no positive number"),
        (dequantize, {"cases": "gguf.basic"}, "needs the hook load_gguf"),
    ],
)
def test_a_wrong_call_names_its_cause(subject, keywords, message):
    with pytest.raises(ValueError, match=message):
        check(subject, **keywords)


@BOTH_WAYS
def test_a_run_that_checks_nothing_is_not_ok(isolate):
    def refusing(dtype, data):
        raise KeyError(dtype)

    for report in (
        check({"dequantize": refusing}, cases=Q8, isolate=isolate),
        check(dequantize, markers="gguf", isolate=isolate),
    ):
        assert (report.ok, report.failures, report.problems) == (False, [], ["this run checked nothing"])
        assert "checked nothing" in report


def test_a_hook_that_does_nothing_cannot_hide_behind_another():
    subject = {"dequantize": dequantize, "quantize": lambda dtype, values: 1 / 0}
    report = check(subject, cases=[*Q8, "quantize.f16"], isolate=False)
    assert (report.ok, report.failures) == (False, [])
    assert "quantize gave a result in none" in report.problems[0]


def test_markers_and_cases_narrow_the_run():
    def ids(**keywords):
        return {result.id for result in check(reference, isolate=False, **keywords).results}

    slices = {case.id for case in CATALOGUE.values() if case.marker == "slice"}
    assert ids(markers="slice") == slices
    assert ids(markers=["slice", "gguf"], cases=["slice.basic", "gguf.basic", "st.basic"]) == {
        "slice.basic",
        "gguf.basic",
    }
    assert ids(markers="codec and not property", cases=["codec.property/int8", "codec.basic/int*"]) == {
        "codec.basic/int4",
        "codec.basic/int8",
    }
    assert ids(cases="decode.Q8_0/b*") == {"decode.q8-0/bits"}
    assert ids(cases="bench.decode.q8-0*") == set()


def test_known_failures_are_written_held_and_missed():
    doubling = scaled_by(2)
    assert check(doubling, cases=Q8, known_failures="known.txt", update_known_failures=True).ok
    report = check(doubling, cases=Q8, known_failures=Path("known.txt"))
    assert (report.ok, [result.known for result in report.results]) == (True, [True, True])
    assert not check(scaled_by(0), cases=Q8, known_failures="known.txt").ok
    assert "corrects the file" in check(scaled_by(1), cases=Q8, known_failures="known.txt")


def test_pedantic_fails_a_lenient_loader():
    def load_safetensors(path):
        data = path.read_bytes()
        copy = path.with_suffix(".copy")
        copy.write_bytes(data[:-8] if data.endswith(bytes(8)) else data)
        return reference.load_safetensors(copy)

    lenient, strict = (
        check(load_safetensors, cases="st.file.trailing-zeros", pedantic=on) for on in (False, True)
    )
    assert (outcomes(lenient), lenient.ok, strict.ok) == ({"st.file.trailing-zeros": "lenient"}, True, False)
    assert "cases=['st.file.trailing-zeros'], pedantic=True)" in strict


def test_a_crash_and_a_hang_stay_in_the_worker():
    def dequantize(dtype, data):
        if dtype == "Q4_0":
            os.abort()
        while dtype == "Q5_0":
            pass
        return reference.dequantize(dtype, data)

    report = check(dequantize, cases=["decode.q4-0", "decode.q5-0", "decode.q8-0"], case_timeout=0.5)
    assert list(outcomes(report).values()) == ["crash", "timeout", "pass"]


@BOTH_WAYS
def test_a_program_keeps_its_worker_and_ends_none_of_the_hosts_children(isolate):
    child = psutil.Popen([sys.executable, "-c", "input()"], stdin=-1)
    try:
        report = check("exec:true {file}", hooks="load_gguf", cases="gguf.magic.wrong", isolate=isolate)
        assert (outcomes(report), child.poll()) == ({"gguf.magic.wrong": "accepted-invalid"}, None)
    finally:
        child.communicate(b"\n")


def test_a_worker_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        session = pool.submit(
            Session, Options(impl="reference", search_path=sys.path, confirm=False)
        ).result()
    with session:
        assert [session.run(CATALOGUE[case_id]).outcome for case_id in Q8] == ["pass", "pass"]


@BOTH_WAYS
def test_threads_judge_side_by_side(isolate):
    def judge(factor):
        subject = {"dequantize": scaled_by(factor), "load_gguf": reference.load_gguf}
        return list(outcomes(check(subject, cases=[Q8[0], "gguf.property.valid"], isolate=isolate)).values())

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(judge, [1, 2])) == [["pass", "pass"], ["wrong-value", "pass"]]


@BOTH_WAYS
def test_the_host_is_left_as_it_was(isolate, tmp_path, monkeypatch):
    def state():
        return (
            hypothesis.settings.default,
            hypothesis.settings.get_profile("nightly"),
            list(sys.path),
            list(warnings.filters),
            np.geterr(),
            dict(os.environ),
            os.listdir(tempfile.gettempdir()),
            psutil.Process().children(),
        )

    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (file := tmp_path / "gguf.py").write_text("from tensorproof.reference import load_safetensors")
    hypothesis.settings.register_profile("nightly", max_examples=7)
    monkeypatch.setattr(hypothesis.configuration, "set_hypothesis_home_dir", lambda _: pytest.fail("moved"))
    monkeypatch.syspath_prepend(Path.cwd())
    before = state()
    report = check(file, cases="st.property.valid", isolate=isolate)
    assert state() == before
    assert (report.ok, report.results[0].detail) == (True, "100 generated inputs")
    assert not Path(".tensorproof").exists()


@BOTH_WAYS
def test_a_host_that_makes_errors_of_warnings_gets_the_same_verdicts(isolate):
    def dequantize(dtype, data):
        warnings.warn("slow path", stacklevel=1)
        return reference.dequantize(dtype, data) * np.float32(1)

    cases = ["decode.f8-e5m2*", "decode.bf16*", "decode.q4-k/scales", "quantize.f16*", "codec.*/dynamic8"]
    subject = {"dequantize": dequantize, "quantize": reference.quantize, "CODECS": reference.CODECS}
    with warnings.catch_warnings(record=True), np.errstate(all="raise"):
        warnings.simplefilter("error")
        report = check(subject, cases=cases, markers="not property", isolate=isolate)
    assert report.ok, report
    assert {outcomes(report)[case_id] for case_id in ("decode.bf16/codes", "decode.q4-k/scales")} == {"pass"}


def test_the_failing_input_is_saved_out_of_gits_sight():
    report = check(scaled_by(2), cases=Q8[0])
    (saved,) = Path(".tensorproof").rglob("*.gguf")
    assert f"input   {saved}" in report
    assert Path(".tensorproof/.gitignore").read_text() == "*\n"


def test_pytest_shows_the_whole_report(project):
    source = """
        import tensorproof

        def test_zeros():
            zeros = lambda dtype, data: 0 * tensorproof.reference.dequantize(dtype, data)
            report = tensorproof.check({"dequantize": zeros}, cases="decode.q8-0*")
            assert report.ok, report
    """
    run = project.run("pytest", project.write("test_zeros.py", source))
    assert run.code == 1
    assert all(
        text in run.out for text in ("WRONG VALUE  decode.q8-0", "cause?", "not checked:", "<Report: not ok")
    )


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_hooks_of_a_conftest_and_a_test_module_reach_the_worker(project, mode):
    project.write(
        "tests/deep/conftest.py",
        """
        import pytest, tensorproof

        def decode(dtype, data):
            assert data.ndim == 2
            return tensorproof.reference.dequantize(dtype, data)

        @pytest.fixture
        def decoder():
            return decode
        """,
    )
    source = """
        import tensorproof

        class Kernel:
            def __init__(self, decoder):
                self.dequantize = decoder

        def test_it(decoder):
            report = tensorproof.check(Kernel(decoder), cases="decode.q8-0")
            assert report.ok, report
    """
    project.write("tests/deep/test_it.py", source)
    run = project.run("pytest", f"--import-mode={mode}")
    assert (run.code, "1 passed" in run.out) == (0, True), run.out


def test_a_script_needs_no_pytest(project):
    source = """
        import sys, tensorproof

        def dequantize(dtype, data):
            return tensorproof.reference.dequantize(dtype, data)

        print(tensorproof.check(dequantize, cases="decode.q8-0").ok, "pytest" in sys.modules)
    """
    project.write("script.py", source)
    project.env["PYTHONPATH"] = str(project.path)
    assert project.run("script").out == "True False\n"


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
        claims.append(int.from_bytes(path.read_bytes()[:8], "little") if path.stat().st_size >= 8 else 0)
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


@BOTH_WAYS
def test_a_skip_in_a_hook_hides_no_failure(isolate):
    def dequantize(dtype, data):
        return scaled_by(2)(dtype, data) if dtype == "Q4_0" else pytest.skip("not today")

    report = check(dequantize, cases=["decode.q4-0", "decode.q8-0"], isolate=isolate)
    assert list(outcomes(report).values()) == ["wrong-value", "crash"]


@BOTH_WAYS
def test_a_failure_cites_the_file_of_a_closure(isolate):
    def load_gguf(path):
        return (lambda: 1 / 0)()

    assert "in <lambda>, test_checking.py, line" in check(load_gguf, cases="gguf.basic", isolate=isolate)


@BOTH_WAYS
def test_a_subject_keeps_its_own_handling_of_numpy_errors(isolate):
    source = "import numpy\nnumpy.seterr(all='raise')\ndequantize = lambda dtype, data: numpy.float32(1) / 0"
    Path("strict_numpy.py").write_text(source)
    before = np.geterr()
    assert "FloatingPointError" in check("strict_numpy.py", cases=Q8[0], isolate=isolate).results[0].detail
    assert np.geterr() == before


@hypothesis.settings(max_examples=1, suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
@hypothesis.given(hypothesis.strategies.none())
def test_a_search_runs_inside_the_hosts_own(nothing):
    report = check(reference, cases="st.property.valid", isolate=False)
    assert (report.ok, report.results[0].detail) == (True, "100 generated inputs")
