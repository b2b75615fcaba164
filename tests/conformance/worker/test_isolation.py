"""The subject cannot take the run down."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.helpers import heed_ctrl_c
from support.platforms import not_on_windows, only_on_linux

from tensorproof.generators.catalogue import CATALOGUE

ST_CASES = [
    case.id for case in CATALOGUE.values() if case.marker == "safetensors" and case.id.startswith("st.")
]
UNRULY = """
import ctypes, os, subprocess, sys, time
from tensorproof import Tensor, reference

class Panic(BaseException):
    pass

def load_safetensors(path):
    print("noise \\x1b[2J")
    loaded = reference.load_safetensors(path)
    shape = next((it.shape for it in loaded.tensors.values()), None)
    dtype = next((it.dtype for it in loaded.tensors.values()), None) if shape == (2, 4) else None
    if dtype == "U16": os.abort()
    if dtype == "I16": ctypes.string_at(0)
    if dtype == "U32": raise Panic("index out of bounds")
    if dtype == "I32": os._exit(0)
    if dtype == "U64":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open(f"{child.pid}.pid", "w").close()
        time.sleep(600)
    if dtype == "F64":
        hoard = []
        while True: hoard.append(bytearray(2**24))
    if dtype == "C64": return "nonsense"
    if dtype == "F8_E5M2": return {"a": [1.0, 2.0]}
    if dtype == "F8_E8M0": return {"a": Tensor(dtype, shape, "text")}
    if dtype == "F6_E3M2": return {1: loaded.tensors["a"]}
    if dtype == "I8": return {"\\x1b[31m": loaded.tensors["a"]}
    return loaded
"""
OUTCOMES = dict.fromkeys(["u16", "i16", "u32", "i32"], "crash") | {
    "u64": "timeout",
    "f64": "memory",
    "i8": "wrong-value",
}
OUTCOMES |= dict.fromkeys(["c64", "f8-e5m2", "f8-e8m0", "f6-e3m2"], "adapter-error")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@not_on_windows("ctypes turns a bad access into an exception there")
@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_each_misbehaviour_gets_its_outcome_and_the_report_is_whole(project, parallel):
    run = project.judge_source(UNRULY, "-m", "safetensors", "--case-timeout=5", *parallel)
    assert (run.code, run.report["complete"], list(run.cases)) == (1, True, ST_CASES)
    assert {it: run.outcomes[it] for it in run.failed} == {
        f"st.dtype.{name}": it for name, it in OUTCOMES.items()
    }
    assert all(run.cases[it]["confirmed"] for it in run.having("crash", "timeout", "memory"))
    assert "SIGSEGV" in run.cases["st.dtype.i16"]["detail"]
    assert "\x1b" not in run.out + run.err
    children = [int(path.stem) for path in project.path.glob("*.pid")]
    assert len(children) == 2
    assert not any(map(is_running, children))


@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_refusing_everything_passes_nothing(project, parallel):
    run = project.judge_source("def load_safetensors(path): raise ValueError", "-m", "safetensors", *parallel)
    assert (run.code, run.report["complete"]) == (1, True)
    assert set(run.outcomes.values()) == {"refused-valid", "blocked"}


def test_any_result_from_a_bad_file_accepts_it(project):
    run = project.judge_source(
        "def load_gguf(path): return None", "--case", "gguf.basic", "gguf.cut.empty", "gguf.key.empty"
    )
    assert [run.outcomes[it] for it in ("gguf.basic", "gguf.cut.empty", "gguf.key.empty")] == [
        "adapter-error",
        "accepted-invalid",
        "lenient",
    ]


@pytest.mark.parametrize(("body", "outcome"), [("os.abort()", "crash"), ("time.sleep(600)", "timeout")])
def test_a_hook_that_always_loses_the_worker_is_not_tried_on_everything(project, body, outcome):
    run = project.judge_source(
        f"import os, time\ndef load_gguf(path): {body}", "--case-timeout=0.5", "-m", "gguf"
    )
    assert (run.code, run.report["complete"], run.outcomes["gguf.basic"]) == (1, True, outcome)
    assert run.having("blocked") == run.cases.keys() - {"gguf.basic"}


def test_a_failure_that_an_earlier_case_caused_fails_as_unconfirmed(project):
    source = """
        from tensorproof import reference
        poisoned = False
        def load_safetensors(path):
            global poisoned
            loaded = reference.load_safetensors(path)
            result, poisoned = {} if poisoned else loaded, "" in loaded.tensors
            return result
    """
    run = project.judge_source(
        source, "--case", "st.name.empty", "--case", "st.name.long", "--case", "st.name.utf8"
    )
    assert (run.code, run.failed, run.cases["st.name.long"]["confirmed"]) == (1, {"st.name.long"}, False)
    assert "WRONG VALUE (unconfirmed)" in run.out


def test_once_a_taint_is_seen_it_does_not_pass_for_missing_dtypes(project):
    source = """
        from tensorproof import reference
        healthy = True
        def load_safetensors(path):
            global healthy
            assert healthy
            healthy = False
            loaded = reference.load_safetensors(path)
            healthy = True
            return loaded
    """
    cases = ["st.file.empty", "st.json.pretty", "st.len.zero", "st.dtype.u8"]
    run = project.judge_source(source, "--case", *cases)
    assert [run.outcomes[it] for it in cases] == ["pass", "refused-valid", "pass", "pass"]


@only_on_linux("there is no cap elsewhere")
def test_a_subject_that_cannot_run_under_the_cap_is_judged_without_it(project):
    source = """
        import numpy
        from tensorproof import reference
        def load_safetensors(path):
            numpy.empty(2**31, "u1")
            return reference.load_safetensors(path)
    """
    run = project.judge_source(source, "-k", "st.file")
    assert run.code == 0
    assert any("cap" in note for note in run.report["not_checked"])


@not_on_windows("POSIX signals")
@pytest.mark.parametrize(
    "ending",
    ["SIGINT", pytest.param("SIGKILL", marks=only_on_linux("only there a child dies with its parent"))],
)
def test_an_ended_run_leaves_no_worker_and_ctrl_c_leaves_a_partial_report(project, ending):
    ending = signal.Signals[ending]
    source = """
        import os, time
        from tensorproof import reference
        def load_safetensors(path):
            if not path.stat().st_size:
                open(f"{os.getpid()}.pid", "w").close()
                time.sleep(600)
            return reference.load_safetensors(path)
    """
    project.write("mylib.py", source)
    command = [sys.executable, "-m", "pytest", "--impl=mylib", "--report=report.json", "--case-timeout=500"]
    process = subprocess.Popen(command, cwd=project.path, preexec_fn=heed_ctrl_c)
    while not (marks := list(project.path.glob("*.pid"))):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(ending)
    assert process.wait(60) != 0
    deadline = time.monotonic() + 30
    while is_running(int(marks[0].stem)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    if ending is signal.SIGINT:
        report = json.loads((project.path / "report.json").read_text())
        assert not report["complete"]
        assert [case["id"] for case in report["cases"]] == ST_CASES[: ST_CASES.index("st.file.empty")]
