"""`compare` on three or more runs, and `report` on the runs of one subject."""

import json

import pytest
from support.histories import PLANTED, night, nights, parsed
from support.pages import rendered, row
from support.paths import DATA, ROOT
from support.reports import case, invoke, report, timed
from typer.testing import CliRunner

from tensorproof.cli import app
from tensorproof.scoreboard.changes import TIME, compare_reports

BASIC = case("gguf.basic")
ERROR = "quantize.q4-0"


@pytest.fixture
def compare(tmp_path):
    def run(reports, *options):
        done = invoke("compare", tmp_path, *reports, options=options)
        return done.exit_code, done.stdout.replace(f"{tmp_path}/", "").replace(f"{tmp_path}\\", "")

    return run


def with_cases(*cases):
    """A night for each. None is a night without the case."""
    return [night(number, BASIC, *filter(None, [it])) for number, it in enumerate(cases, start=1)]


def with_errors(*errors):
    return with_cases(*(case(ERROR, measurements={"relative_rms_error": error}) for error in errors))


def test_five_nights_of_six_percent_fail_although_no_two_in_a_row_do(compare):
    history = nights([1.06**number for number in range(5)])
    assert [compare(history[start : start + 2])[0] for start in range(4)] == [0] * 4
    code, out = compare(history)
    assert (code, out.split()[:2]) == (1, ["SLOWER", PLANTED])
    assert "; a creep since 1.json (night 2, 2026-03-02, commit 02020202)\n" in out
    assert compare(history, "--threshold=30")[0] == 0


@pytest.mark.parametrize("step", range(3, 11))
def test_a_step_is_named_however_long_it_has_lasted(compare, step):
    code, out = compare(nights([1] * (step - 1) + [1.25] * (11 - step), noise=0.01, others=3, seed=step))
    assert (code, out.count("SLOWER")) == (1, 1)
    assert f"; a step at {step - 1}.json (night {step}, " in out


@pytest.mark.parametrize(
    ("factors", "found"),
    [
        ([1, 1, 1, 1.6, 1, 1, 1.3, 1.3], "a step at 6.json"),
        ([1, 1, 1, 1.3, 1.3, 2.5, 1.3], "a step at 3.json"),
        ([1, 0.7, 1, 1, 1, 1.3, 1.3], "a step at 5.json"),
        ([1, 1, 1, 0.7, 0.7, 0.7, 1], "a step at 6.json"),
        ([1] * 8 + [1.01**number for number in range(1, 20)], "a creep since 8.json"),
        # A kernel that is being tuned has real changes in most nights.
        ([3, 2, 2, 1, 1, 2], "a step at 5.json"),
        ([2, 1.5, 1, 1, 1.5], "a step at 4.json"),
        ([1, 1.2, 1.2, 1.5, 1.5], "a step at 3.json"),
        ([1, 1.15, 1, 1, 1.15, 1, 1, 1, 1, 1.15], None),
        ([1, 1, 0.7, 1, 1, 1], None),
        ([1, 1, 1, 1, 0.7, 1], None),
        ([1, 1, 1.5, 1.5, 1.5, 1], None),
        ([1.5, 1.5, 1.5, 1, 1, 1], None),
        ([1.07, 0.93] * 4 + [1.07], None),
        ([0.93, 1.07] * 5, None),
    ],
)
def test_odd_nights_neither_hide_a_change_nor_make_one(compare, factors, found):
    code, out = compare(nights(factors))
    assert (code, found in out) == (1, True) if found else (code, "SLOWER" in out) == (0, False), out


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.05])
def test_ten_equal_noisy_nights_are_quiet(noise):
    histories = [parsed(nights([1] * 10, noise, others=19, seed=seed)) for seed in range(10)]
    assert [compare_reports(runs, threshold=0.1).slower for runs in histories] == [[]] * 10
    # Without the earlier nights, this much noise would be taken for slower code.
    assert noise < 0.05 or any(compare_reports(runs[-2:], threshold=0.1).slower for runs in histories)


def test_noise_does_not_hide_a_large_step():
    for seed in range(10):
        runs = parsed(nights([1] * 7 + [1.6] * 3, noise=0.05, others=9, seed=seed))
        assert compare_reports(runs, threshold=0.1).moves[PLANTED, TIME].summary == "a step at night 8"


def test_times_count_by_the_byte_and_on_the_newest_hardware(compare):
    smaller = with_cases(*[timed(0.1, bytes=10**9 // 64)] * 3, timed(6.4), timed(6.4))
    assert compare(smaller)[0] == 0
    moved = [night(n, timed(0.1 if n < 4 else 0.3), environment={"gpu": f"{n < 4}"}) for n in range(1, 7)]
    assert compare(moved)[0] == 0
    assert compare([*moved, night(7, timed(0.4), environment={"gpu": "False"})])[0] == 1


@pytest.mark.parametrize(
    ("outcomes", "start", "since"),
    [
        ("pass pass crash crash crash", "NEW FAILURE  x.y  pass -> crash", 3),
        ("pass unsupported unsupported", "LOST         x.y  pass -> unsupported", 2),
        ("pass skipped - wrong-value", "NEW FAILURE", 4),
        ("unsupported crash crash", "NEW FAILURE", 2),
        ("crash pass crash", "NEW FAILURE", 3),
        ("- - crash", "NEW FAILURE  x.y  not run -> crash", 3),
        ("crash crash wrong-value", "NEW FAILURE", 3),
        ("crash - crash", "0 new", None),
        ("crash skipped crash", "0 new", None),
        ("wrong-value timeout wrong-value", "0 new", None),
        ("pass crash pass", "fixed", None),
    ],
)
def test_a_failure_or_a_loss_does_not_fade(compare, outcomes, start, since):
    code, out = compare(
        with_cases(*(case("x.y", word) if word != "-" else None for word in outcomes.split()))
    )
    assert (code, out.startswith(start)) == (bool(since), True), out
    assert not since or f"; since {since - 1}.json (night {since}," in out


def test_a_lost_hook_does_not_fade(compare):
    both = case("decode.f16", by_hook={"dequantize": "pass", "dequantize_into": "pass"})
    one = case("decode.f16", by_hook={"dequantize": "pass", "dequantize_into": "unsupported"})
    assert "no longer works by dequantize_into; since 1.json" in compare(with_cases(both, one, one))[1]
    before = [
        night(number, BASIC, case("decode.f16"), hooks=["load_gguf", "dequantize"]) for number in (1, 2)
    ]
    code, out = compare([*before, night(3, BASIC), night(4, BASIC)])
    assert (code, out.count("LOST")) == (1, 1)
    assert "dequantize is gone, by which 1 case worked: decode.f16; since 2.json" in out


@pytest.mark.parametrize(
    ("errors", "found"),
    [
        ([0.08 * 1.03**number for number in range(6)], "a creep since 1.json"),
        ([0.08, 0.08, 0.09, 0.09, 0.09, 0.09], "0.08 -> 0.09; a step at 2.json"),
        ([0.08, 0.09, 0.09, 0.09, 0.09], "0.08 -> 0.09; a step at 1.json"),
        ([0.08, 0.0801, 0.1, 0.08, 0.0799], None),
    ],
)
def test_a_figure_of_quality_has_a_level_too(compare, errors, found):
    code, out = compare(with_errors(*errors))
    assert (code, found in out) == (1, True) if found else code == 0, out


def test_a_lucky_night_is_no_level(compare):
    figures = [{"error_normal": error, "stochastic": 1} for error in (0.02, 0.02, 0.01, 0.02, 0.02)]
    assert compare(with_cases(*(case("codec.quality.error/it", measurements=it) for it in figures)))[0] == 0
    code, out = compare(nights([2, 2, 2, 2, 1, 1.9]))
    assert (code, out.startswith("too noisy"), "only the run before was so fast" in out) == (0, True, True)


def test_a_figure_that_is_no_longer_finite_stays_worse(compare):
    drifts = [{"drift_plain": 0.01}] * 2 + [{"diverged": 1}] * 4
    code, out = compare(with_cases(*(case("codec.quality.drift/it", measurements=it) for it in drifts)))
    assert (code, "0.01 -> not finite or not measured; a step at 2.json" in out) == (1, True), out


def test_the_manual_shows_real_lines(compare, render):
    out = compare(nights([1] * 6 + [1.25] * 4))[1].replace("6.json", "07.json")
    markdown, _ = render(*nights([1, 1, 1, 2, 2]))
    assert out.splitlines()[0] in (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert " | ".join(row(markdown, f"`{PLANTED}`")) in (ROOT / "docs" / "reports.md").read_text(
        encoding="utf-8"
    )


def test_stored_reports_start_a_history(compare):
    stored = [(DATA / "stored" / name).read_bytes() for name in ("report-1.json", "compact-report-1.json")]
    assert compare([*stored, stored[0]])[0] == 0


def test_one_report_is_a_wrong_call(tmp_path):
    done = invoke("compare", tmp_path, report(BASIC))
    assert (done.exit_code, "two or more reports" in done.stderr) == (2, True)


def test_the_order_of_a_glob_does_not_leave_the_newest_night_unjudged(tmp_path):
    for number, members in enumerate(nights([1] * 9 + [2]), start=1):
        (tmp_path / f"night-{number}.json").write_text(json.dumps(members))
    done = CliRunner().invoke(app, ["compare", *sorted(map(str, tmp_path.iterdir()))])
    assert (done.exit_code, "night-10.json is later than" in done.stderr) == (2, True)
    done = invoke("compare", tmp_path, *nights([1, 1, 1])[::-1])
    assert (done.exit_code, "but is given before it" in done.stderr) == (0, True)


def lines_of(page):
    return [attributes["points"].split() for tag, attributes in page.elements if tag == "polyline"]


def test_each_benchmark_and_figure_is_drawn_over_time(render):
    history = [
        night(number, timed(seconds), case(ERROR, measurements={"relative_rms_error": 0.08, "unknown": 1}))
        for number, seconds in enumerate([0.1, 0.1, 0.1, 0.2, 0.2], start=1)
    ]
    markdown, page = render(history[3], *history[:3], history[4])
    assert row(markdown, f"`{PLANTED}`")[1:] == ["`▁▁▁██`", "100 ms", "200 ms", "a step at night 4 |"]
    assert row(markdown, f"`{ERROR} relative_rms_error`")[2:4] == ["0.08", "0.08"]
    step, flat = lines_of(page)
    assert step == ["0.0,100.0", "25.0,100.0", "50.0,100.0", "75.0,0.0", "100.0,0.0"]
    assert {point.split(",")[1] for point in flat} == {"50.0"}
    assert [line["d"] for line in page.having("onset")] == ["M75.0 0V100"]
    assert row(markdown, "night 2")[1:] == ["2026-03-02", "1.0", "02020202", "2 checked, 0 failed |"]


def test_a_night_without_a_figure_is_a_gap(render):
    blocked = case(PLANTED, "blocked")
    markdown, page = render(*with_cases(timed(1), timed(1), blocked, timed(1), blocked))
    assert row(markdown, f"`{PLANTED}`")[1:4] == ["`▅▅·▅·`", "1 s", "none"]
    assert list(map(len, lines_of(page))) == [2, 1]


def test_the_newest_run_stands_for_a_history(render):
    history = nights([1, 1, 1])
    assert row(render(*history)[0], "Area")[1:] == ["mylib (night 3) |"]
    for markdown in (
        render(*history, options=["--side-by-side"])[0],
        render(*history[:2], night(3, BASIC))[0],
    ):
        assert len(row(markdown, "Area")) == 4
    assert "## History" not in render(*history, options=["--side-by-side"])[0]


def test_a_history_hides_no_failure(render):
    wrong = case("gguf.basic", "wrong-value")
    markdown, _ = render(night(1, timed(1), wrong), night(2, timed(1)), night(3, timed(1)))
    assert "1 silent" in row(markdown, "mylib (night 1)")[1]
    markdown, _ = render(night(1, timed(1), wrong), night(2, timed(1), wrong), night(3, timed(1), BASIC))
    assert "one of 3 runs, of which 2 had failures" in row(markdown, "mylib (night 3)")[3]


@pytest.mark.parametrize("other", [{"name": "other"}, {"environment": {"gpu": "H100"}}])
def test_another_subject_or_machine_is_no_part_of_a_history(render, other):
    markdown, page = render(*nights([1, 1, 1]), night(4, timed(9), **other))
    assert (list(map(len, lines_of(page))), len(row(markdown, "Area"))) == ([3], 3)


def test_the_benchmarks_of_any_project_have_a_history(render, compare):
    history = [
        {"benchmarks": [{"name": "a", "stats": {"median": seconds}}], "commit_info": {"id": f"{number}" * 40}}
        for number, seconds in enumerate([1, 1, 2, 2])
    ]
    assert "a step at 2.json (commit 22222222)" in compare(history)[1]
    assert row(render(*history)[0], "`a`")[1] == "`▁▁██`"


def test_extreme_figures_can_be_drawn(render, compare):
    history = with_errors(0, 5e-324, -1e308, 1e308, 1e308, 0, 1e308)
    markdown, page = render(*history)
    assert row(markdown, f"`{ERROR}")[1] == "`▅▅···▅·`"
    assert not any("nan" in point for line in lines_of(page) for point in line)
    assert compare(history)[0] == 1


def test_hostile_labels_and_commits_stay_text(render, compare):
    def with_text(text):
        history = [night(n, timed(1 + n // 3, case_id=text), label=text, name=text) for n in range(1, 5)]
        for members in history:
            members["implementation"]["commit"] = text
        return *render(*history), compare(history)[1]

    markdown, page, out = with_text(
        '</title></svg><script>a</script>" x="[a](http://b.test) | `c`\n# d\x1b[2J'
    )
    tame_markdown, tame_page, _ = with_text("<tame>")
    assert page.skeleton == tame_page.skeleton
    assert rendered(markdown).skeleton == rendered(tame_markdown).skeleton
    assert (len(out.splitlines()), "\x1b" in out + markdown + page.text) == (2, False)
