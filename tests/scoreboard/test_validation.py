"""A report is read whole, or refused in one line."""

import copy
import json
import subprocess
import sys

import pytest
from support.paths import TESTS
from support.reports import case, invoke, report, timed

from tensorproof.scoreboard.reader import ReportError, read_report

BASIC = case("gguf.basic")
WHOLE = report(
    case(
        "gguf.type.q8-1",
        "wrong-value",
        "240 bytes, not 216\nfirst   element 3",
        known=True,
        area="GGUF types",
        again="pytest --impl=mylib --case gguf.type.q8-1",
        signature="shape",
        by_hook={"load_gguf": "wrong-value"},
        execution="device",
    ),
    case("codec.quality.error/int8", measurements={"bits_per_element": 8.125, "relative_rms_error": 0.011}),
    timed(0.5, idle=0, peak_bytes=0),
    selected=3,
    selection=["-m gguf"],
    not_checked=["a"],
    problems=["b"],
    pedantic=False,
    finished="2026-01-01",
    folded=[{"outcome": "pass", "ids": ["st.basic"], "area": "c", "by_hook": {"load_gguf": "pass"}}],
)
WHOLE["implementation"] |= {"gave": {"load_gguf": {"data": True}}, "declarations": {"quantize": {"a": 1}}}
OUR_BENCHMARKS = json.loads((TESTS / "data" / "stored" / "benchmarks-1.json").read_text())
DAMAGES = [None, "x", "", 0, -1, 10**400, 5e-324, float("inf"), float("nan"), True, [[]], {"a": {}}]


def benchmarks(*names, median=1, **more):
    listed = [
        {"name": name, "fullname": f"x.py::{name}", "stats": {"median": median}} | more for name in names
    ]
    return {"machine_info": {}, "benchmarks": listed}


def places(value, path=()):
    if not isinstance(value, dict | list):
        return
    for name, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, name)
        yield from places(member, (*path, name))


def changed(whole, place, value):
    """A copy with another value at one place. An ellipsis takes the member out."""
    member = variant = copy.deepcopy(whole)
    for name in place[:-1]:
        member = member[name]
    if value is ...:
        del member[place[-1]]
    else:
        member[place[-1]] = value
    return variant


def refusal_of(path, document):
    path.write_text(json.dumps(document))
    try:
        read_report(path)
    except ReportError as error:
        return str(error)
    return None


@pytest.mark.parametrize("whole", [WHOLE, OUR_BENCHMARKS], ids=["report", "benchmarks"])
@pytest.mark.parametrize("damage", [*DAMAGES, ...], ids=lambda damage: repr(damage)[:9])
def test_any_damaged_member_is_refused_or_does_no_harm(tmp_path, whole, damage):
    path = tmp_path / "damaged.json"
    variants = [changed(whole, place, damage) for place in places(whole)]
    refusals = [refusal_of(path, variant) for variant in variants]
    assert any(refusals)
    for refusal in filter(None, refusals):
        assert refusal.startswith(f"{path} ")
        assert refusal.isprintable()
        assert len(refusal) < len(str(path)) + 300
    valid = [variant for variant, refusal in zip(variants, refusals, strict=True) if not refusal]
    options = ["--html", tmp_path / "page.html"]
    if whole is WHOLE:
        options += ["--compact", tmp_path / "small"]
    assert invoke("report", tmp_path, *valid, options=options).exit_code == 0


@pytest.mark.parametrize("damage", [*DAMAGES, 1e18], ids=lambda damage: repr(damage)[:9])
def test_a_damaged_time_cannot_hide_a_slowdown(tmp_path, damage):
    for old, place in (
        (report(BASIC, timed(1)), ("cases", 1, "measurements", "seconds")),
        (benchmarks("a", "b"), ("benchmarks", 1, "stats", "median")),
    ):
        done = invoke("compare", tmp_path, old, changed(old, place, damage))
        assert (done.exit_code, done.stdout, f".{place[-1]} is " in done.stderr) == (2, "", True)


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ({"cases": [{"id": "gguf.basic", "outcome": "pass"}], "selected": 9}, "it lacks the member 'schema'"),
        (report({"id": "a", "rule": "a", "detail": ""}), "cases[0] lacks the member 'outcome'"),
        (report(case("")), "cases[0].id cannot be ''"),
        (report(BASIC, complete="yes"), "complete is 'yes', not true or false"),
        (report(case("a", by_hook={"load_gguf": "odd"})), "cases[0].by_hook.load_gguf has 'odd', which is"),
        (report(case("a", execution="<b>\x1b[2J")), "cases[0].execution has '<b>\\x1b[2J', which is"),
        (
            report(case("a", measurements={"\x1b\n": "1"})),
            "measurements.\\x1b\\n is '1', not a finite number",
        ),
        (report(case("a", measurements={"drift": 10**400})), "cases[0].measurements.drift is 1000"),
        (report(timed(0)), "cases[0].measurements.seconds is 0, but must be above 1e-15"),
        (report(timed(1, bytes=1e200)), "cases[0].measurements.bytes is 1e+200, but must be below 1e+18"),
        (report(timed(1, waiting=2)), "cases[0].measurements.waiting is 2, but must be at most 1"),
        (report(case("gguf.basic", "crash"), BASIC), "the case 'gguf.basic' is listed twice"),
        (report(BASIC, folded=[{"outcome": "pass", "ids": ["gguf.basic"]}]), "'gguf.basic' is listed twice"),
        (benchmarks("a", "a"), "the case 'x.py::a' is listed twice"),
        (benchmarks("a", stats={}), "benchmarks[0].stats lacks the member 'median'"),
        (benchmarks("bench.a") | {"tensorproof": report(case("bench.a"))}, "'bench.a' is listed twice"),
        (benchmarks() | {"tensorproof": report(timed(float("nan")))}, "tensorproof.cases[0].measurements"),
        (benchmarks() | {"tensorproof": {"schema": 2}}, "has schema 2"),
        (benchmarks("a", extra_info={"bytes": "8"}) | {"tensorproof": report()}, "extra_info.bytes is '8'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_the_member_and_the_cause(tmp_path, document, problem):
    for command, contents in (
        ("report", [document]),
        ("compare", [document, report(BASIC)]),
        ("compare", [report(BASIC), document]),
    ):
        done = invoke(command, tmp_path, *contents)
        (line,) = done.stderr.splitlines()
        assert (done.exit_code, done.stdout) == (2, "")
        assert line.startswith(f"tensorproof: {tmp_path / str(contents.index(document))}.json ")
        assert problem in line


def test_a_refusal_keeps_an_older_reports_secrets(tmp_path):
    document = report(BASIC, name="exec:env KEY=hunter2 ./dump {file}", problems="no key hunter2")
    assert refusal_of(tmp_path / "old.json", document).endswith("problems is 'no key ...', not a list")


def test_a_later_release_may_add_members(tmp_path):
    later = copy.deepcopy(WHOLE)
    for members in (later, later["implementation"], later["environment"], *later["cases"], *later["folded"]):
        members["later"] = {"a": [None]}
    # These are known only of a case.
    later["folded"][0] |= {"detail": 1, "measurements": []}
    assert invoke("report", tmp_path, later).stdout == invoke("report", tmp_path, WHOLE).stdout != ""


def test_figures_that_a_poor_subject_or_a_coarse_timer_gives(tmp_path):
    poor = case("codec.quality.error/x", measurements={"bits_per_element": 4, "relative_rms_error": 1e305})
    document = report(poor, timed(1, seconds_min=0, probe=0, waiting=-1e-16))
    assert invoke("report", tmp_path, document, options=["--html", tmp_path / "page.html"]).exit_code == 0


def test_another_project_may_record_anything_beside_its_times(tmp_path):
    def run(median):
        extra = {"bytes": "12 MB", "loss": float("nan"), "execution": ["eager"], "seconds": 0, "probe": 1e300}
        names = ["a" * 2000 + ending for ending in "bc"]
        made = benchmarks(*names, median=median, extra_info=extra, params={"limit": float("inf")})
        return made | {"machine_info": {"cpu": "Zen 4", "system": None}}

    done = invoke("compare", tmp_path, run(1), run(2))
    assert (done.exit_code, done.stdout.count("SLOWER"), done.stderr) == (1, 2, "")


def test_only_reading_a_report_imports_jsonschema():
    code = "import sys, tensorproof.cli, tensorproof.scoreboard.reader; sys.exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_nesting_that_python_can_read_but_not_write_again(tmp_path):
    template = json.dumps(changed(WHOLE, ("implementation", "declarations", "quantize", "a"), "NESTED"))
    for depth in range(sys.getrecursionlimit() - 120, sys.getrecursionlimit()):
        content = template.replace('"NESTED"', "[" * depth + "]" * depth).encode()
        done = invoke("report", tmp_path, content, options=["--compact", tmp_path / "small", "--force"])
        assert done.exit_code == 0 or "nests too deeply" in done.stderr
