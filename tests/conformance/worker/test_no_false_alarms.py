"""The worker blames a sound subject for nothing."""

import subprocess
import sys

import pytest
from support.helpers import findings

WITH_CHILDREN = """
    import os, subprocess, sys, time
    from tensorproof import reference
    def helper():
        code = "import sys; held = b'x' * (600 << 20); print(flush=True); sys.stdin.read()"
        child = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child.stdout.readline()
        return child
    def fork():
        if not os.fork():
            time.sleep(0.6)
            os._exit(0)
    kept = {at_import}
    def load_gguf(path):
        if not path.stat().st_size:
            started = {in_the_call}
            time.sleep(0.5)
        return reference.load_gguf(path)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's share of a page")
@pytest.mark.parametrize(
    ("at_import", "in_the_call", "outcome"),
    [
        ("helper()", "None", "pass"),
        ("b'x' * (300 << 20)", "[fork() for _ in range(4)]", "pass"),
        ("None", "helper()", "memory"),
    ],
    ids=["idle-helper", "pool-of-forks", "hungry-child"],
)
def test_children_count_by_what_they_add(project, at_import, in_the_call, outcome):
    adapter = project.write("mylib.py", WITH_CHILDREN.format(at_import=at_import, in_the_call=in_the_call))
    (finding,) = findings(str(adapter), lambda case: case.id == "gguf.cut.empty").values()
    assert finding.outcome == outcome


@pytest.mark.parametrize(
    "declares",
    [
        "Declares(schemes={'awq-int4': 1}.keys())",
        "Declares(schemes=(name for name in ['awq-int4']))",
        "Own(schemes=[Name.AWQ], arrays=Name.NUMPY, compute=Name.F32)",
    ],
)
def test_declarations_of_any_kind_reach_the_suite(project, declares):
    source = f"""
        import enum
        from tensorproof import Declares
        from tensorproof.reference import dequantize_packed
        class Own(Declares): ...
        Name = enum.Enum("Name", dict(AWQ="awq-int4", NUMPY="numpy", F32="F32"), type=str)
        DECLARES = {declares}
    """
    run = project.judge_source(source, "--case", "packed.awq-int4", "packed.bnb-nf4")
    assert (run.code, list(run.outcomes.values())) == (0, ["pass", "unsupported"])
    assert run.report["implementation"]["declarations"] == {"dequantize_packed": {"schemes": ["awq-int4"]}}


def test_an_object_of_the_subjects_never_leaves_the_worker():
    import pickle

    from tensorproof.conformance.worker.pipes import plain_reply

    replies = [
        pickle.loads(plain_reply({"a": [value]})) for value in (subprocess.PIPE, pytest.approx(1), {}.keys())
    ]
    assert [getattr(reply, "outcome", reply) for reply in replies] == [
        {"a": [-1]},
        "adapter-error",
        "adapter-error",
    ]


def test_pipes_that_cannot_be_widened_will_do(monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "fcntl", refuse)
    (finding,) = findings("reference", lambda case: case.id == "st.basic/megabytes").values()
    assert finding.outcome == "pass"


@pytest.mark.parametrize(
    ("markers", "is_listed"), [("not property", False), ("property", True), ("codec", True)]
)
def test_a_codecs_search_is_a_property(project, markers, is_listed):
    run = project.run("pytest", "--impl=reference", "--collect-only", "-q", "-m", markers, "-k", "codec")
    assert (run.code, "codec.property/" in run.out) == (0, is_listed)
