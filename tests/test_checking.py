"""`tensorproof.check`, with a worker and without."""

import os
import pickle
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import hypothesis.configuration
import hypothesis.strategies
import numpy as np
import psutil
import pytest
from support.checks import BOTH_WAYS, Q8, outcomes, scaled_by

from tensorproof import check, reference
from tensorproof.conformance.session.options import Options
from tensorproof.conformance.session.session import Session
from tensorproof.generators.catalogue import CATALOGUE

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
dequantize = scaled_by(1)


@BOTH_WAYS
@pytest.mark.parametrize(("factor", "outcome"), [(1, "pass"), (0, "wrong-value"), (2, "wrong-value")])
def test_a_closure_is_judged(isolate, factor, outcome):
    report = check(SimpleNamespace(dequantize=scaled_by(factor)), cases=Q8, isolate=isolate)
    assert outcomes(report) == dict.fromkeys(Q8, outcome)
    assert (report.ok, bool(report), len(report.failures)) == (factor == 1, factor == 1, 2 * (factor != 1))
    assert ("elements differ" in report.results[0].detail) == (factor != 1)
    assert pickle.loads(pickle.dumps(report)).results == report.results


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
