"""What is inside a timing, and what is never timed. The subjects keep their own clock."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import switch
from clocked import CALL, LATER
from support.helpers import suite_for
from support.reports import invoke

from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.suites.bench import disturbance, tasks
from tensorproof.conformance.suites.bench.plan import Plan, Samples
from tensorproof.conformance.worker.handle import IMPORT_LIMITS, Worker
from tensorproof.generators.bench.inputs import TILE_ELEMENTS
from tensorproof.generators.catalogue import CATALOGUE

PLAN = Plan(min_rounds=3, max_time=0, timer="clocked.clock", parts=8)
DECODE, LOAD, SAVE = "bench.decode.q8-0", "bench.load.safetensors/f32", "bench.save.safetensors/f32"
CLOCKED = ("--benchmark-timer=clocked.clock", "--benchmark-max-time=0", "--benchmark-min-rounds=2")


@pytest.fixture
def bench(switchable):
    def run(name, case_id, plan=PLAN):
        switchable.profile = switchable.call(IMPORT_LIMITS, switch.become, "clocked", "SUBJECTS", name)
        switchable.warm.clear()
        judge = Judge(switchable, 30, None, lambda *_: False)
        judge.expand([it for it in CATALOGUE.values() if switchable.profile.hooks.keys() & it.hooks])
        judge.checker(judge.cases[case_id]).plan = plan
        return judge.judge(judge.cases[case_id])[0]

    return run


@pytest.mark.parametrize(
    ("name", "case_id", "seconds", "size"),
    [
        ("sound", f"{DECODE}/into-f32", CALL, 8 * TILE_ELEMENTS * (34 / 32 + 4)),
        ("lazy", DECODE, CALL + LATER, 8 * TILE_ELEMENTS * (34 / 32 + 4)),
        ("lazy_loader", LOAD, CALL + 8 * LATER, 8 * 2**21),
        ("lazy_loader", "bench.open.safetensors/tensors", CALL + 8 * 160 * LATER, None),
        ("writer", SAVE, CALL, 8 * 2**21),
        ("codec", "bench.codec.encode/half", CALL, 8 * TILE_ELEMENTS * 6),
        ("codec", "bench.codec.decode/half", 2 * CALL + LATER, 8 * TILE_ELEMENTS * 6),
    ],
)
def test_a_timing_holds_one_call_and_its_lazy_work(bench, name, case_id, seconds, size):
    finding = bench(name, case_id)
    figures = finding.measurements
    assert (finding.outcome, figures.get("rounds")) == ("pass", 3), finding
    assert (figures["seconds"], figures["waiting"]) == (pytest.approx(seconds), 0)
    assert size is None or figures["bytes"] == pytest.approx(size, rel=1e-3)
    assert figures["gb_per_s"] == pytest.approx(figures["bytes"] / seconds / 1e9)


@pytest.mark.parametrize(
    ("name", "case_id", "outcome", "words"),
    [
        ("misreads_small_scales", DECODE, "blocked", "since decode.q8-0/"),
        ("wrong_at_size", DECODE, "wrong-value", "1 of 249,856 elements differ"),
        ("short_at_size", DECODE, "wrong-value", "shape [487, 4096]"),
        ("refuses_at_size", DECODE, "refused-valid", "too many"),
        ("sound", "bench.decode.q4-k", "unsupported", "not declared"),
        ("view", "bench.decode.f16", "unsupported", "a view of the input"),
        ("drops_a_tensor", LOAD, "wrong-value", "1 tensor missing"),
        ("cuts_large_files", SAVE, "wrong-value", "cannot be read"),
        ("codec_wrong_at_size", "bench.codec.encode/half", "wrong-value", "more than the bound"),
        ("codec_lost_at_size", "bench.codec.encode/half", "wrong-value", "the values are lost"),
    ],
)
def test_only_right_work_is_timed(bench, name, case_id, outcome, words):
    finding = bench(name, case_id)
    assert (finding.outcome, finding.measurements) == (outcome, {}), finding
    assert words in finding.headline


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows memory that is freed within a call")
def test_the_peak_includes_scratch_memory(bench):
    assert 64 * 2**20 <= bench("hungry", DECODE).measurements["peak_bytes"] < 96 * 2**20


def test_a_slow_subject_is_timed_on_one_part(bench):
    finding = bench("sound", DECODE, replace(PLAN, parts=10**9))
    assert finding.measurements["bytes"] == TILE_ELEMENTS * (34 / 32 + 4)
    assert "of the input" in finding.headline


def test_rounds_end_once_the_mean_is_precise(bench):
    plan = replace(PLAN, parts=1, max_time=2, precision=0.01, confidence=0.95, min_time=2.5 * CALL)
    finding = bench("sound", DECODE, plan)
    assert finding.evidence["rounds"] == "3 of 3 calls"
    assert finding.measurements["seconds"] == pytest.approx(CALL)


def test_the_figures_of_some_rounds():
    samples = Samples(8 * 10**9, {}, 1, [4, 1, 2, 3, 9], [0.5, 1, 1.5], [2, 0, 0, 1.5, 7], [0], [0.1])
    figures = samples.measurements()
    names = ("seconds", "seconds_min", "spread", "gb_per_s", "copy_gb_per_s", "copy_share", "waiting")
    assert [figures[name] for name in names] == pytest.approx([3, 1, 2 / 3, 8 / 3, 8, 1 / 3, 1 / 3])


def test_the_reference_runs_every_kind_of_benchmark():
    kinds = ("open", "load", "save", "decode.f6-e3m2", "decode.nvfp4")
    with suite_for("reference", markers="bench") as suite:
        cases = [it for it in suite.cases if it.id.startswith(tuple(f"bench.{kind}" for kind in kinds))]
        cases += [it for it in suite.cases if it.id.startswith("bench.codec")][:2]
        suite.judge.checker(cases[0]).plan = Plan(min_rounds=1, max_time=0, parts=1)
        found = {case.id: suite.judge.judge(case)[0] for case in cases}
    assert len(found) == 19
    assert {case_id: it for case_id, it in found.items() if "copy_share" not in it.measurements} == {}


def test_an_emulated_kernel_is_never_timed(emulation, monkeypatch):
    monkeypatch.syspath_prepend(emulation)
    with suite_for("cupy", cases=[DECODE]) as suite:
        finding = suite.judge.judge(suite.cases[0])[0]
    assert (finding.outcome, finding.execution, finding.measurements) == ("skipped", "emulated", {})


@pytest.mark.parametrize("case_id", [DECODE, f"{DECODE}/into-f32"])
def test_the_device_path_uses_events_and_outgrows_the_cache(emulation, tmp_path, case_id):
    worker, case = Worker("cupy", [emulation, *sys.path]), CATALOGUE[case_id]
    # This timer never moves, so a time above zero came from events.
    plan, declares = replace(PLAN, parts=1, timer="os.getpid"), worker.profile.hooks[case.hook]
    try:
        prepared = worker.call(IMPORT_LIMITS, tasks.prepare, case, declares, plan, tmp_path)
        samples = worker.call(IMPORT_LIMITS, tasks.measure, plan)
    finally:
        worker.close()
    assert list(prepared.tiles) == [0]
    assert samples.size > 8 * 2**20, "the stand-in has 1 MiB of L2"
    assert min(samples.rounds + samples.copies) > 0
    assert list(samples.peaks) == ["peak_device_bytes"]


def test_compare_catches_a_slowdown_and_a_broken_kernel_in_either_kind_of_file(project):
    old = project.judge("clocked", "--case", DECODE, *CLOCKED).report
    project.env["CLOCKED_SECONDS"] = "1.2"
    slow = project.judge("clocked", "--case", DECODE, *CLOCKED, "--benchmark-json=bench.json").report
    project.env["CLOCKED_WRONG"] = "1"
    wrong = project.judge("clocked", "--case", DECODE, *CLOCKED)
    assert (wrong.code, wrong.outcomes) == (5, {DECODE: "blocked"})

    theirs = json.loads((project.path / "bench.json").read_text())
    (timed,) = theirs["benchmarks"]
    assert (timed["name"], timed["stats"]["data"]) == (DECODE, pytest.approx([1.2, 1.2]))
    assert {"gb_per_s", "spread", "peak_bytes", "copy_share"} <= timed["extra_info"].keys()
    same = invoke("compare", project.path, slow, theirs)
    assert (same.exit_code, same.stderr) == (0, "")
    # The probe is on the real clock.
    for figures in (timed["extra_info"], old["cases"][0]["measurements"]):
        figures["probe"] = 1
    for new, label in ((theirs, "SLOWER"), (wrong.report, "NEW FAILURE")):
        done = invoke("compare", project.path, old, new)
        assert (done.exit_code, done.stdout.startswith(label)) == (1, True), done.stdout


def test_the_other_options_of_pytest_benchmark(project):
    options = (
        "--benchmark-only",
        "-k",
        "q8-0 and into",
        "--benchmark-cprofile=cumtime",
        "--benchmark-autosave",
    )
    run = project.judge("clocked", *CLOCKED, *options)
    assert (run.code, run.outcomes) == (0, {f"{DECODE}/into-f32": "pass"})
    assert "clocked.py" in run.out.partition("cProfile")[2]
    (saved,) = (project.path / ".benchmarks").rglob("*.json")
    assert json.loads(saved.read_text())["tensorproof"]["implementation"]["name"] == "clocked"
    run = project.judge("clocked", "--case", DECODE, "--benchmark-disable")
    assert (run.cases[DECODE]["outcome"], run.cases[DECODE]["measurements"]) == ("pass", {})


@pytest.mark.parametrize("selection", [("-m", "decode or bench"), ("--case", DECODE)])
def test_xdist_is_refused(project, selection):
    run = project.judge("clocked", "-n", "2", *selection)
    assert (run.code, "drop -n" in run.err) == (4, True)


def test_the_probe_leaves_out_the_cost_of_a_cold_start(monkeypatch):
    costs, spent = iter([5, 2]), []
    monkeypatch.setattr(disturbance, "_arithmetic", lambda: spent.append(next(costs)))
    monkeypatch.setattr(disturbance, "time", SimpleNamespace(thread_time=lambda: sum(spent)))
    assert disturbance.probe_seconds() == 2
