import json
import re

import pytest
from support.paths import DATA, ROOT
from support.reports import case, invoke, report, timed

from tensorproof.scoreboard.quality import FIGURES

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


ERROR, DRIFT, STALL = (f"codec.quality.{rule}/it" for rule in ("error", "drift", "stall"))


@pytest.mark.parametrize(
    ("case_id", "key", "old", "near", "worse"),
    [
        ("quantize.q4-0", "relative_rms_error", 0.084, 0.085, 0.091),
        (ERROR, "relative_rms_error", 0, 1e-8, 2e-4),
        (ERROR, "error_log_normal", 0.0079, 0.008, 0.016),
        (ERROR, "error_uniform", 0.0066, 0.0067, 0.0075),
        (ERROR, "bits_per_element", 8.125, 8.126, 8.25),
        ("codec.quality.zero/it", "zero", 0, 1e-8, 2.1e-5),
        ("codec.quality.idempotence/it", "changed", 0, 0.01, 0.496),
        ("codec.quality.idempotence/it", "largest_change", 0, 6e-8, 0.007),
        ("codec.quality.extreme/it", "extreme_left", 1, 0.999, 0.494),
        ("codec.quality.extreme/it", "extreme_left", 1, 1.001, 2),
        ("codec.quality.symmetry/it", "asymmetric", 0, 0.001, 0.01),
        ("codec.quality.scaling/it", "scale_dependent", 0.17, 0.18, 0.37),
        ("codec.quality.nan/it", "hidden", 0, 0, 1),
        ("codec.quality.infinity/it", "spoiled", 0, 0, 255),
        ("codec.quality.underflow/it", "zeroed_squared_normal", 0.001, 0.0011, 0.0036),
        (STALL, "decay_progress", 0.98, 1.01, 0.01),
        (STALL, "rise_progress", 1, 0.97, 1.5),
        ("codec.quality.spike/it", "spike", 0.046, 0.5, 12730),
        ("codec.quality.spike/it", "largest_spike", 0.67, 1, 14869),
        (DRIFT, "drift_plain", 0.0094, 0.011, 0.031),
        (DRIFT, "drift_sparse", 0.02, 0.025, 2e15),
        (DRIFT, "loss_ratio", 1.003, 1.06, 1.54),
        ("matmul.q4-0", "nmse", 6e-16, 1e-12, 1e-7),
        ("matmul.q4-0", "nmse", 2e-5, 5e-5, 3e-4),
        ("optimizer.size/it", "state_bytes", 2.03, 2.031, 8),
        ("optimizer.size/it", "state_bytes_ragged", 2.03, 2.031, 2.1),
        ("optimizer.step/it", "largest_step_sparse", 3.2, 3.5, 12730),
        ("optimizer.drift/it", "drift", 0, 0.0001, 0.01),
        ("optimizer.drift/it", "drift_bf16", 0.002, 0.03, 1),
    ],
)
def test_a_figure_that_is_clearly_worse(compare, case_id, key, old, near, worse):
    old, near, worse = (report(case(case_id, measurements={key: value})) for value in (old, near, worse))
    for pair, code, start in (
        ((old, worse), 1, f"WORSE        {case_id}  {key} "),
        ((worse, old), 0, f"better       {case_id}  {key} "),
        ((old, near), 0, "0 new"),
    ):
        done = compare(*pair)
        assert (done.exit_code, done.stdout.startswith(start)) == (code, True), done.stdout


@pytest.mark.parametrize(
    ("case_id", "old", "new", "outcome", "start"),
    [
        (DRIFT, {"drift_plain": 0.01}, {}, "advisory", "WORSE"),
        (DRIFT, {"drift_plain": 0.01}, {}, "skipped", "unchecked"),
        (DRIFT, {"diverged": 1}, {"diverged": 0, "drift_plain": 0.01}, "pass", "better"),
        (DRIFT, {}, {"drift_plain": 0.01}, "pass", "0 new"),
        # Version 0.1.0 counted only the drifts that were not finite.
        (DRIFT, {"drift_plain": 22, "diverged": 0}, {"drift_plain": 2e15, "diverged": 1}, "pass", "0 new"),
        ("codec.quality.nan/it", {"hidden": 1, "spoiled": 0}, {"hidden": 0, "spoiled": 9}, "pass", "better"),
        (DRIFT, {"drift_plain": 0.02}, {"drift_plain": 50, "stochastic": 1}, "advisory", "too noisy"),
        (ERROR, {"error_normal": 0.01, "stochastic": 1}, {"error_normal": 0.011}, "pass", "0 new"),
        (ERROR, {"error_normal": 0.01, "stochastic": 1}, {"error_normal": 0.02}, "pass", "WORSE"),
        (STALL, {"decay_progress": 0.99, "stochastic": 1}, {"decay_progress": 0}, "advisory", "WORSE"),
        ("tests/x.py::test_a", {"seconds": 1, "drift": 0}, {"seconds": 1, "drift": 1}, "pass", "0 new"),
    ],
)
def test_figures_that_are_missing_or_random(compare, case_id, old, new, outcome, start):
    done = compare(
        report(BASIC, case(case_id, measurements=old)),
        report(BASIC, case(case_id, outcome, measurements=new)),
    )
    assert (done.exit_code, done.stdout.startswith(start)) == (start == "WORSE", True), done.stdout


@pytest.mark.parametrize(
    ("law", "outcome", "code"),
    [("stochastic", "pass", 0), ("repeatable", "wrong-value", 0), ("stochastic", "unsupported", 1)],
)
def test_the_laws_tell_a_random_codec_where_its_figures_do_not(compare, law, outcome, code):
    old, new = (
        report(case(f"codec.{law}/it", outcome), case(DRIFT, measurements={"drift_mixed": drift}))
        for drift in (0.02, 50)
    )
    assert compare(old, new).exit_code == code


@pytest.mark.parametrize("name", ["report-1.json", "compact-report-1.json"])
def test_a_stored_report_is_a_baseline_of_quality(compare, name):
    stored = (DATA / "stored" / name).read_bytes()
    assert compare(stored, stored).exit_code == 0
    done = compare(stored, re.sub(rb"0\.084398\d*", b"0.091", stored))
    assert done.exit_code == 1
    assert done.stdout.startswith("WORSE        quantize.q4-0  relative_rms_error 0.0844 -> 0.091\n")


def test_the_manual_has_every_figure():
    page = (ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    assert [key for key in FIGURES if f"`{key}`" not in page] == []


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
