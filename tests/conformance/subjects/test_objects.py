"""Which objects are subjects, and what of them reaches the worker."""

import sys
import threading
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
from support.checks import Q8, outcomes, scaled_by
from support.platforms import not_on_windows

from tensorproof import check, reference

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
SETTINGS = {"factor": 1}


def dequantize(dtype, data):
    return reference.dequantize(dtype, data) * np.float32(SETTINGS["factor"])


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


@not_on_windows("loads the process's own C library")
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
