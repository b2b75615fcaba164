"""Annotations and the step summary, as GitHub's runner would read them."""

import json
import os
import sys

import pytest
from markdown_it import MarkdownIt
from support.commands import run
from support.workflows import commands_in, in_a_workflow

from tensorproof import Tensor, check, reference
from tensorproof.conformance.session.github.annotations import annotations
from tensorproof.conformance.session.github.faults import ShownFault
from tensorproof.conformance.session.github.lines import Line
from tensorproof.conformance.session.github.step_summary import MAX_BYTES, append_summary, summary_blocks

FORGED = "::error::forged\n  ::warning::forged\nx ##[error]forged ``` <img src=x> 100%0A"
FAULTY = f"""
import os
from tensorproof import reference

def dequantize(dtype, data):
    if dtype == "Q5_0":
        print({FORGED!r})
        os.abort()
    return reference.dequantize(dtype, data) * (dtype != "Q4_0")

def load_gguf(path):
    raise ValueError({FORGED!r})
"""


def fault(number, text="", file="a.py"):
    return ShownFault(title=f"fault {number}", example=f"{text}\nagain", again="again", line=Line(file, 1))


def test_each_fault_is_annotated_once_at_its_hook_and_the_worst_first(project):
    summary = in_a_workflow(project)
    summary.write_text("an earlier paragraph")
    project.write("ci/adapter.py", FAULTY)
    cases = ["gguf.basic", "decode.q4-0", "decode.q4-0/bits", "decode.q5-0", "decode.q8-0"]
    done = project.judge("ci/adapter.py", "-n1", "-rA", "--case", *cases)
    commands = commands_in(done.out + done.err)
    assert done.code == 1
    assert [(command.kind, command.message.split()[0], command.place) for command in commands] == [
        ("error", "CRASH", ("ci/adapter.py", "5")),
        ("error", "WRONG", ("ci/adapter.py", "5")),
        ("error", "REFUSED", ("ci/adapter.py", "11")),
    ]
    assert "100%0A" in commands[0].message
    page = MarkdownIt("commonmark").enable("table").render(summary.read_text("utf-8"))
    assert page.startswith("<p>an earlier paragraph</p>\n<h2>tensorproof: <code>ci/adapter.py</code> failed")
    assert (page.count("<h2>"), page.count("<table>"), page.count("<img")) == (1, 1, 0)
    assert "<h3>Not checked</h3>\n<ul>\n<li>load_safetensors, " in page
    for case_id in ("gguf.basic", "decode.q4-0", "decode.q5-0"):
        assert f'"language-sh">pytest --impl=ci/adapter.py --case {case_id}\n' in page


def test_a_known_failure_is_no_error_but_a_stale_one_is(project):
    summary = in_a_workflow(project)
    project.write("mylib.py", FAULTY.partition("def load_gguf")[0])
    options = ["--known-failures=known.txt", "--case", "decode.q4-0", "decode.q8-0"]
    project.write("known.txt", "wrong-value decode.q4-0")
    done = project.judge("mylib", *options)
    assert (done.code, commands_in(done.out)) == (0, [])
    assert "`mylib` passed" in summary.read_text("utf-8")
    project.write("known.txt", "wrong-value decode.q4-0\nwrong-value decode.q8-0\ncrash no.such-case")
    stale, orphan = commands_in(project.judge("mylib", *options).out)
    assert (stale.place, "listed as failing" in stale.properties["title"]) == (("mylib.py", "5"), True)
    assert "'no.such-case' matches no case" in orphan.message
    assert "`mylib` failed" in summary.read_text("utf-8")


@pytest.mark.parametrize(
    ("source", "options", "code", "reason"),
    [
        (f"raise ImportError({FORGED!r})", [], 4, "importing mylib failed"),
        ("", ["--no-such-option"], 4, "unrecognized arguments"),
        ("dequantize = divmod", ["-m", "gguf"], 5, "this run checked nothing"),
        (
            "def dequantize(*_): raise KeyboardInterrupt",
            ["--no-isolate", "--case=decode.f16"],
            2,
            "interrupted",
        ),
    ],
    ids=["import", "option", "nothing", "interrupted"],
)
def test_every_other_reason_for_a_red_run_is_annotated(project, source, options, code, reason):
    summary = in_a_workflow(project)
    done = project.judge_source(source, *options)
    (error,) = commands_in(done.out + done.err)
    assert (done.code, error.kind, reason in error.message) == (code, "error", True)
    heading, rest = summary.read_text("utf-8").strip().split("\n", 1)
    assert ("failed" in heading, reason in rest) == (True, True)


def test_a_program_is_annotated_in_its_toml_file_and_its_secret_stays_masked(project):
    summary = in_a_workflow(project)
    # Longer than a line of the terminal's summary, and with what `printable` spells out.
    secret = "s3cr3t" * 15 + "##[s3cr3t"
    script = "import sys; sys.exit(sys.argv[1].partition(chr(61))[2])"
    words = [sys.executable, "-c", script, f"--token={secret}", "{file}"]
    project.write("adapter.toml", f"[hooks]\nload_gguf = {json.dumps(words)}")
    done = project.judge("adapter.toml", "--case=gguf.basic")
    assert [error.place for error in commands_in(done.out)] == [("adapter.toml", "2")]
    assert "s3cr3t" not in done.out + summary.read_text("utf-8")


def test_a_summary_that_cannot_be_written_costs_neither_verdict_nor_report(project):
    in_a_workflow(project).mkdir()
    source = f"def dequantize(dtype, data):\n    print({FORGED!r})\n    return data"
    done = project.judge_source(source, "--no-isolate", "--case=decode.q8-0")
    error, warning = commands_in(done.out)
    assert (done.code, done.failed, error.place) == (1, {"decode.q8-0"}, ("mylib.py", "1"))
    assert (warning.kind, warning.message.partition(":")[0]) == ("warning", "cannot write the step summary")


def test_check_stays_quiet_and_its_report_holds_no_command(project, monkeypatch, capfd):
    summary = in_a_workflow(project)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.chdir(project.path)

    def load_gguf(path):
        raise ValueError(FORGED)

    report = check(load_gguf, cases="gguf.basic", isolate=False)
    assert "forged" in report
    assert (commands_in(report + "".join(capfd.readouterr())), summary.exists()) == ([], False)


def test_the_planted_faults_of_these_tests_are_not_annotated(project):
    assert "GITHUB_ACTIONS" not in os.environ | project.env


@pytest.mark.parametrize("options", [[], ["--json"], ["--markdown"]])
def test_the_names_in_a_file_are_no_commands(tmp_path, options):
    tensor = Tensor("U8", (1,), b"\0")
    names = ["::error::forged", "a ##[error]forged"]
    reference.save_safetensors(tmp_path / "model.safetensors", dict.fromkeys(names, tensor), {})
    shown = run("inspect", tmp_path / "model.safetensors", *options).stdout
    assert (shown.count("forged") >= 2, commands_in(shown)) == (True, [])
    if options == ["--json"]:
        assert all(name in json.dumps(json.loads(shown)) for name in names)


def test_annotations_keep_to_the_limits_of_the_runner():
    faults = [fault(number, "😀%" * 5000, "a,b:c%.py") for number in range(14)]
    *errors, notice = commands_in("\n".join(annotations(faults, ["nothing of a file was compared"])))
    assert [error.place for error in errors] == [("a,b:c%.py", "1")] * 9 + [(None, None)]
    assert all(len(error.message.encode("utf-16-le")) <= 2 * 4096 for error in errors)
    assert errors[0].message.endswith("\nagain")
    assert (notice.kind, notice.message.split("\n")) == ("notice", [f"fault {it}" for it in range(9, 14)])


def test_the_summary_fits_beside_what_is_there(tmp_path):
    path = tmp_path / "summary.md"
    path.write_bytes(b"x" * (MAX_BYTES // 2))
    faults = [fault(number, "é" * 10**5) for number in range(100)]
    append_summary(path, list(summary_blocks("mylib", 1, None, faults, [])))
    text = path.read_text("utf-8")
    assert MAX_BYTES * 0.9 < path.stat().st_size <= MAX_BYTES
    assert ("### fault 0" in text, text.count("```") % 2) == (True, 0)
    assert text.splitlines()[-1].startswith("The rest does not fit")
    path.write_bytes(b"x" * MAX_BYTES)
    with pytest.raises(OSError, match="it is full"):
        append_summary(path, ["more"])
