"""The summary says what was seen and what was left out, in few lines."""

import numpy as np

from tensorproof import check, reference
from tensorproof.conformance.core.contract import HOOKS

NARROW = """
    from tensorproof import Declares, reference
    DECLARES = Declares(dtypes={"Q4_0", "Q4_1"})
    def dequantize(dtype, data):
        if dtype == "Q4_1":
            raise NotImplementedError
        return reference.dequantize(dtype, data)
"""


def test_what_a_narrow_subject_leaves_out_is_counted_and_not_listed(project):
    run = project.judge_source(NARROW, "-q", "--case", "decode.q?-?")
    untried = [case for case in run.report["cases"] if case["id"] not in ("decode.q4-0", "decode.q4-1")]
    text = " ".join(run.out.split())
    assert run.out.splitlines()[0] == ".F"
    assert f"{len(untried)} skipped" in text
    assert f"and {len(untried) - 5} more" in text
    assert f"not checked: the {len(HOOKS) - 1} hooks other than dequantize (not defined)" in text
    assert "load_gguf" in run.report["not_checked"][0]


def test_each_broken_file_that_loads_is_named():
    def load_safetensors(path):
        try:
            return reference.load_safetensors(path)
        except ValueError:
            return {}

    report = check(load_safetensors, cases=["st.file.cut*", "st.name.dup*"], isolate=False)
    loaded = [result.id for result in report.results if result.outcome == "accepted-invalid"]
    assert len(" ".join(loaded)) > 80
    assert set(loaded) <= set(str(report).partition(" failures in ")[2].split())


def test_an_advisory_says_what_was_seen():
    def dequantize(dtype, data):
        return np.nan_to_num(reference.dequantize(dtype, data))

    report = check(dequantize, cases="decode.q4-0/disputed-scales", isolate=False)
    (result,) = report.results
    assert f"advisory: {result.id}: {result.detail.splitlines()[0]}" in " ".join(str(report).split())
