"""One fault is one message."""

from xml.etree import ElementTree

import pytest
from support.helpers import findings

ROUNDS = """
    import numpy as np
    from tensorproof import reference
    def dequantize(dtype, data):
        with np.errstate(all="ignore"):
            return reference.dequantize(dtype, data).astype("f2").astype("f4")
"""
TWO_SLIPS = """
    from tensorproof import reference
    def load_safetensors(path):
        loaded = reference.load_safetensors(path)
        assert all(name.isascii() for name in loaded.tensors)
        assert all(all(it.shape) for it in loaded.tensors.values())
        return loaded
"""
SOME = ["-k", "(q4-0 or q4-k or q8-0 or decode.f32) and not scales and not shapes"]


@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_one_cause_is_one_example_and_one_declaration(project, parallel):
    run = project.judge_source(ROUNDS, *SOME, "--junitxml=junit.xml", *parallel)
    assert (run.code, len(run.failed) > 20, len(run.out.splitlines()) < 50) == (1, True, True)
    assert run.out.count("WRONG VALUE") == 1
    summary = run.out[run.out.index("= tensorproof:") :].splitlines()
    assert summary[1] == f"{len(run.failed)} failures in 1 group:"
    assert f" {len(run.failed)} failed" in summary[-1]
    junit = ElementTree.parse(project.path / "junit.xml")
    assert {case.get("name") for case in junit.findall(".//testcase[failure]")} == run.failed
    (advice,) = [line for line in summary if "Declares(" in line]
    declaration = advice[advice.index("Declares(") : advice.index(")") + 1]
    project.write(
        "mended.py", f"from mylib import *\nfrom tensorproof import Declares\nDECLARES = {declaration}"
    )
    assert project.judge("mended", *SOME).code == 0


def test_the_example_needs_the_declaration_that_the_group_does(project):
    source = "from decoders import in_half\ndequantize = in_half('F16')"
    run = project.judge_source(source, "--case", "decode.q4-0", "decode.q4-k")
    assert (len(run.failed), 'Declares(compute="F16")' in run.out, "outputs=" in run.out) == (2, True, False)


def test_without_a_cause_the_line_that_raised_tells_faults_apart(project):
    run = project.judge_source(TWO_SLIPS, "-k", "st.name or st.shape")
    assert (run.out.count("REFUSED VALID"), len(run.failed) > 4) == (2, True)
    assert {run.cases[it]["place"][-6:] for it in run.failed} == {"line 5", "line 6"}


@pytest.mark.parametrize("body", ["raise ValueError", "misspelt"])
def test_a_failed_basic_file_blocks_its_kin(project, body):
    run = project.judge_source(f"def load_gguf(path): {body}", "-m", "gguf")
    assert (run.code, run.failed) == (1, {"gguf.basic"})
    assert {case["blocked_by"] for case in run.report["cases"] if not case["fails"]} == {"gguf.basic"}
    assert f"this blocks {len(run.cases) - 1} more cases" in run.out


@pytest.mark.parametrize(
    ("hook", "prefix"),
    [("save_gguf", "writer.gguf.dtype."), ("slice_safetensors", "slice.dtype."), ("quantize", "quantize.q")],
)
def test_every_hook_that_only_hangs_is_given_up_alike(project, hook, prefix):
    adapter = project.write("mylib.py", f"import time\ndef {hook}(*arguments): time.sleep(600)")
    found = findings(str(adapter), lambda case: case.id.startswith(prefix) and not case.twin, seconds=0.05)
    outcomes = [finding.outcome for finding in found.values()]
    assert outcomes == ["timeout"] * 4 + ["blocked"] * (len(found) - 4)
    assert len(found) > 10


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("ctypes.PyDLL(None).sleep(600)", "timeout"),
        ("while True: hoard.append(b'x' * 2**24)", "memory"),
        ("bytes(2**60)", "memory"),
        ("ctypes.string_at(0)", "crash"),
    ],
)
def test_a_lost_worker_says_where_the_subject_was(project, body, outcome):
    source = f"""
        import ctypes
        from tensorproof import reference
        def parse(hoard):
            {body}
        def load_gguf(path):
            return reference.load_gguf(path) if path.stat().st_size else parse([])
    """
    seconds = 1 if outcome == "timeout" else 60
    adapter = str(project.write("mylib.py", source))
    (finding,) = findings(adapter, lambda case: case.id == "gguf.cut.empty", seconds=seconds).values()
    assert (finding.outcome, finding.place) == (outcome, "in parse, mylib.py, line 5")
    assert finding.evidence["called"] == "in load_gguf, mylib.py, line 7"
