import json

import pytest
from support.reports import case, invoke, report, timed

BASIC = case("gguf.basic")


@pytest.fixture
def compare(tmp_path):
    return lambda old, new, *options: invoke("compare", tmp_path, old, new, options=options)


@pytest.mark.parametrize(
    ("old", "new", "code", "label"),
    [
        ("pass", "wrong-value", 1, "NEW FAILURE"),
        ("unsupported", "crash", 1, "NEW FAILURE"),
        ("wrong-value", "crash", 1, "NEW FAILURE"),
        (None, "timeout", 1, "NEW FAILURE"),
        ("wrong-value", "wrong-value", 0, "0 new failures"),
        ("crash", "memory", 0, "0 new failures"),
        ("pass", "lenient", 0, "0 new failures"),
        ("pass", "advisory", 0, "0 new failures"),
        ("crash", "pass", 0, "fixed"),
        ("crash", "skipped", 0, "unchecked"),
        ("pass", "skipped", 0, "unchecked"),
        ("pass", "unsupported", 1, "LOST"),
        ("advisory", "blocked", 1, "LOST"),
    ],
)
def test_outcomes(compare, old, new, code, label):
    done = compare(report(BASIC, *[case("x.y", old)] * bool(old)), report(BASIC, case("x.y", new)))
    assert (done.exit_code, done.stdout.startswith(label)) == (code, True), done.stdout


@pytest.mark.parametrize(
    ("new", "code"),
    [
        (report(BASIC, hooks=["load_gguf"], selection=["-k basic"]), 1),
        (report(BASIC, hooks=["load_gguf", "dequantize"], selection=[]), 1),
        (report(BASIC, hooks=["load_gguf", "dequantize"], selection=["-m gguf"]), 0),
        (report(BASIC, hooks=["load_gguf", "dequantize"], selection=[], complete=False), 0),
    ],
    ids=["hook-gone", "case-gone", "fewer-selected", "interrupted"],
)
def test_an_absent_case_is_lost_unless_it_was_left_out(compare, new, code):
    old = report(BASIC, case("decode.f16"), hooks=["load_gguf", "dequantize"], selection=[])
    assert compare(old, new).exit_code == code


def test_leniency_fails_only_a_pedantic_run(compare):
    new = report(case("x.y", "lenient"), pedantic=True)
    assert compare(report(case("x.y")), new).exit_code == 1
    assert compare(report(case("x.y", "lenient")), new).exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "options", "label"),
    [
        (timed(0.1), timed(0.12), (), "SLOWER"),
        (timed(0.1), timed(0.108), (), "0 new"),
        (timed(0.1), timed(0.108), ("--threshold", "5%"), "SLOWER"),
        (timed(0.1), timed(0.12), ("--threshold", "25"), "0 new"),
        (timed(0.12), timed(0.1), (), "faster"),
        (timed(0.1, spread=0.4), timed(0.12, spread=0.4), (), "too noisy"),
        (timed(0.1, spread=0.4), timed(0.2, spread=0.4), (), "SLOWER"),
        # The machine was slower: by its arithmetic, by its queue, or by its memory.
        (timed(0.1), timed(0.12, probe=0.0012), (), "too noisy"),
        (timed(0.1, idle=0.9), timed(0.12, probe=0.0012, idle=0.9), (), "SLOWER"),
        (timed(0.1), timed(0.2, waiting=0.5), (), "too noisy"),
        (timed(0.05), timed(0.06, copy_gb_per_s=16), (), "too noisy"),
        # Memory cannot explain work that is far from the copy's rate.
        (timed(5), timed(6, copy_gb_per_s=16), (), "SLOWER"),
        (timed(0.1), timed(0.12, seconds_min=0.098), (), "too noisy"),
        (timed(0.1), timed(6.4, bytes=64 * 10**9), (), "0 new"),
        (timed(6.4, bytes=64 * 10**9), timed(0.12), (), "SLOWER"),
    ],
)
def test_timings(compare, old, new, options, label):
    done = compare(report(old), report(new), *options)
    assert (done.exit_code, done.stdout.startswith(label)) == (label == "SLOWER", True), done.stdout


def test_the_json_of_any_project_that_uses_pytest_benchmark(compare):
    def run(seconds, cpu):
        stats = {"min": seconds, "q1": seconds, "median": seconds, "q3": seconds * 1.01, "rounds": 9}
        benchmarks = [{"name": "test_a", "fullname": "tests/x.py::test_a", "stats": stats}]
        return {"machine_info": {"cpu": {"brand_raw": cpu}}, "benchmarks": benchmarks}

    done = compare(run(1, "Zen 4"), run(1.2, "Zen 5"))
    assert (done.exit_code, done.stdout.split()[:2]) == (1, ["SLOWER", "tests/x.py::test_a"])
    assert done.stderr == "warning: the hardware differs: cpu was Zen 4, and is Zen 5\n"


def test_warnings_leave_the_exit_code_alone(compare):
    old = report(BASIC, case("x.y"), environment={"gpu": "H100"})
    done = compare(old, report(BASIC, name="other", complete=False))
    assert done.exit_code == 0
    for words in ("gpu was H100, and is none", "implementations differ", "did not finish", "lacks 1 case"):
        assert words in done.stderr


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (report(case("other.case")), "nothing was compared"),
        (report(case("gguf.basic", "skipped")), "nothing was compared"),
        (
            report(BASIC, case("x.y", "wrnog-value")),
            "cases[1].outcome has 'wrnog-value', which is none of pass",
        ),
        (report(BASIC, timed(float("nan"))), "cases[1].measurements.seconds is NaN"),
        (report(BASIC, schema=2), "has schema 2"),
        (report(cases={}), "cases is an object, not a list"),
        (json.dumps(report(BASIC)).encode()[:-9], "is not JSON"),
        (b"", "it is empty"),
        (b"\xff\x00\xfe", "is not JSON"),
        (b"[" * 10**5, "nests too deeply"),
        ([1], "is no report"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_cannot_be_compared_is_a_wrong_call(compare, new, words):
    done = compare(report(BASIC), new)
    assert (done.exit_code, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("threshold", ["-1", "nan", "much"])
def test_a_bad_threshold(compare, threshold):
    assert compare(report(BASIC), report(BASIC), "--threshold", threshold).exit_code == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_an_editor_saved(compare, encoding):
    saved = json.dumps(report(case("gguf.basic", "crash", "\x1b[2Jgone")), indent=1).replace("\n", "\r\n")
    done = compare(report(BASIC), saved.encode(encoding))
    assert (done.exit_code, "\\x1b[2Jgone" in done.stdout) == (1, True)
