"""A known-failure file holds on to what works, and to how each case fails."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import run as command
from support.paths import DATA

from tensorproof.generators.catalogue import CATALOGUE

SUBJECT = """
    import numpy as np
    from tensorproof import Checkpoint, Codec, Unsupported, reference
    def decode(dtype, data):
        values = reference.dequantize(dtype, data)
        return values.astype("f2").astype("f4") if dtype == "Q4_K" else values
    def dequantize(dtype, data): return decode(dtype, data)
    def dequantize_into(dtype, data, out): out[...] = decode(dtype, data)
    def load_gguf(path):
        loaded = reference.load_gguf(path)
        tensors = {name: floats(it) if it.dtype == "Q5_0" else it for name, it in loaded.tensors.items()}
        return Checkpoint(tensors, loaded.metadata)
    def floats(it): return reference.dequantize(it.dtype, np.frombuffer(it.data, "u1")).reshape(it.shape)
    CODECS = {name: Codec(np.copy, np.copy) for name in ("a", "b")}
"""
RUN = [
    "--known-failures=known.txt",
    "-k",
    "basic or codec.zeros or q4-k/random or q8-0/random or q5-0/random",
]
UPDATE = [*RUN, "--update-known-failures"]
NOT_Q4_K, CHANGED = "(dtype != 'Q4_K')", {"decode.q4-k/random"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    from support.project import Project

    project = Project(tmp_path_factory.mktemp("recorded"))
    assert project.judge_source(SUBJECT, *UPDATE).code == 0
    return project.path


@pytest.fixture
def changed(project, recorded):
    """Runs the subject with more lines at its end, against what it did before."""

    def run(more, *options):
        shutil.copy(recorded / "known.txt", project.path)
        return project.judge_source((recorded / "mylib.py").read_text() + more, *(options or RUN))

    return run


def test_the_same_subject_stays_green_and_the_file_stays_as_it_is(project, recorded, changed):
    run = changed("")
    assert (run.code, "version 1" in run.out) == (0, False)
    assert changed("", "--known-failures=known.txt", "--update-known-failures", "--case=gguf.basic").code == 0
    text = (project.path / "known.txt").read_text()
    assert text == (recorded / "known.txt").read_text()
    assert "works dequantize decode.{q5-0/random,q8-0/random}\n" in text


def refusing(hook, condition):
    return (
        f"old = {hook}\ndef {hook}(*given):\n    if {condition}: raise Unsupported\n    return old(*given)\n"
    )


@pytest.mark.parametrize(
    ("more", "failed", "problem"),
    [
        (refusing("decode", "given[0] == 'Q8_0'"), {"decode.q8-0/random"}, ""),
        (refusing("dequantize_into", "given[0] == 'Q8_0'"), {"decode.q8-0/random"}, ""),
        ("del dequantize_into", set(), "worked by dequantize_into, which is gone"),
        ("del CODECS['b']", set(), "codec.basic/b"),
        ("def Checkpoint(tensors, metadata): return tensors", set(), "load_gguf gave metadata"),
        ("def floats(it): return it", {"decode.q5-0/random"}, ""),
        (f"old = decode\ndef decode(dtype, data): return old(dtype, data) * {NOT_Q4_K}", CHANGED, ""),
        (f"def dequantize_into(dtype, data, out): out[...] = decode(dtype, data) * {NOT_Q4_K}", CHANGED, ""),
    ],
    ids=[
        "dtype",
        "one-hooks-dtype",
        "hook",
        "codec",
        "metadata",
        "loaders-floats",
        "cause",
        "one-hooks-cause",
    ],
)
def test_a_loss_or_another_cause_fails_until_it_is_accepted(
    project, recorded, changed, more, failed, problem
):
    run = changed(more)
    assert (run.code, run.failed) == (1, failed)
    assert [problem in it for it in run.report["problems"]] == [True] * bool(problem)
    assert command("compare", recorded / "report.json", project.path / "report.json").exit_code == 1
    assert project.judge("mylib", *UPDATE).code == 0
    assert project.judge("mylib", *RUN).code == 0


def test_a_hook_that_worked_may_not_take_on_the_known_failure_of_another(project):
    source = (
        "from tensorproof import reference\ndef dequantize(*given): return -reference.dequantize(*given)\n"
    )
    source += "def dequantize_into(dtype, data, out): out[...] = {}dequantize(dtype, data)"
    options = ["--known-failures=known.txt", "--case=decode.q4-0"]
    assert project.judge_source(source.format("reference."), *options, "--update-known-failures").code == 0
    run = project.judge_source(source.format(""), *options)
    assert (run.code, run.cases["decode.q4-0"]["hook"]) == (1, "dequantize_into")


def test_a_case_that_is_blocked_now_has_lost_too(changed):
    run = changed(
        "old = decode\ndef decode(dtype, data): return misspelt if dtype == 'Q8_0' else old(dtype, data)"
    )
    assert (run.code, run.failed, run.outcomes["decode.q8-0/random"]) == (
        1,
        {"decode.q8-0/random"},
        "blocked",
    )


def test_a_file_of_version_1_opens_and_is_updated(project):
    known = Path(shutil.copy(DATA / "stored/known-failures-1.txt", project.path))
    options = [
        f"--known-failures={known.name}",
        "--case",
        "gguf.basic",
        "gguf.type.q8-1",
        "gguf.cut.in-last-array",
    ]
    run = project.judge("gguf", *options)
    assert (run.code, sum("--update-known-failures" in line for line in run.out.splitlines())) == (0, 1)
    before = known.read_text().splitlines()
    assert project.judge("gguf", *options, "--update-known-failures").code == 0
    before[1] += " " + run.cases["gguf.type.q8-1"]["signature"]
    after = known.read_text().splitlines()
    assert (after[: len(before)], after[-3], after[-1]) == (before, "version 2", "works load_gguf gguf.basic")


def test_no_comment_is_dropped(project):
    comments = ["fixed", "changed", "orphan", "on works", "alone", "on the version"]
    text = "crash gguf.basic # fixed\ncrash gguf.type.q8-1 # changed\ncrash absent # orphan\n"
    text += "works load_gguf gguf.cut.empty # on works\n# alone\nversion 2 # on the version\n"
    known = project.write("known.txt", text)
    options = [
        "--known-failures=known.txt",
        "--update-known-failures",
        "--case",
        "gguf.basic",
        "gguf.type.q8-1",
    ]
    run = project.judge("gguf", *options)
    lines = known.read_text().splitlines()
    assert [line.rpartition("# ")[2] for line in lines[:6]] == comments
    assert (lines[1].startswith("wrong-value gguf.type.q8-1 "), "crash absent # orphan" in run.out) == (
        True,
        True,
    )


@given(
    st.sets(st.sampled_from(sorted(CATALOGUE)), max_size=40), st.sampled_from(["decode.q", "device.s", "st."])
)
def test_braces_stand_for_exactly_the_ids(some, prefix):
    from tensorproof.conformance.session.known.braces import compressed, expanded

    case_ids = some ^ {case_id for case_id in CATALOGUE if case_id.startswith(prefix)} | {"file/a.b/decode"}
    words = list(compressed(case_ids))
    assert sorted(case_id for word in words for case_id in expanded(word, 10**4)) == sorted(case_ids)
    assert len(words) < len(case_ids) / 2
