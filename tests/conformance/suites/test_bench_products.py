"""What is inside the timing of a matrix product, and what is never timed."""

import sys
from dataclasses import replace

import pytest
import switch
from clocked import CALL, LATER
from support.paths import SUBJECTS
from support.reports import invoke, report, timed

from tensorproof.conformance.core.results import PASSED
from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.suites.bench import tasks
from tensorproof.conformance.suites.bench.checks import checks_of
from tensorproof.conformance.suites.bench.plan import Plan, Samples
from tensorproof.conformance.worker.handle import IMPORT_LIMITS, Worker
from tensorproof.generators.catalogue import CATALOGUE

# A dense product takes no time on this clock, so a least time would repeat it thousands of times.
PLAN = Plan(min_rounds=3, min_time=0, max_time=0, timer="clocked.clock", parts=1)
M1, M16 = "bench.matmul.q8-0/m1", "bench.matmul.q8-0/m16"
WEIGHTS = 256 * 4096


@pytest.fixture
def judge_of(switchable):
    def make(name):
        switchable.profile = switchable.call(IMPORT_LIMITS, switch.become, "layer_products", "TIMED", name)
        switchable.warm.clear()
        return Judge(switchable, 30, None, lambda *_: False)

    return make


@pytest.fixture
def bench(judge_of):
    def run(name, case_id, plan=PLAN, with_checks=False):
        judge, case = judge_of(name), CATALOGUE[case_id]
        if not with_checks:
            judge.context.finding_of = lambda _: PASSED
        judge.checker(case).plan = plan
        return judge.judge(case)[0]

    return run


@pytest.mark.parametrize(
    ("name", "case_id", "seconds", "size"),
    [
        ("sound", M16, CALL, WEIGHTS * 34 / 32 + 16 * 4 * (4096 + 256)),
        ("lazy", M1, CALL + LATER, WEIGHTS * 34 / 32 + 4 * (4096 + 256)),
        ("minds_zeros", M1, CALL, WEIGHTS * 34 / 32 + 4 * (4096 + 256)),
        ("likes_f16", M1, CALL, WEIGHTS * 34 / 32 + 2 * 4096 + 4 * 256),
        ("experts", "bench.matmul.mxfp4-gptoss/m1", CALL, WEIGHTS * 17 / 32 + 4 * (4096 + 256)),
    ],
)
def test_a_timing_holds_one_dense_call(bench, name, case_id, seconds, size):
    finding = bench(name, case_id)
    figures = finding.measurements
    assert finding.outcome == "pass", finding
    assert (figures["seconds"], figures["bytes"]) == (pytest.approx(seconds), size)
    assert figures["flops"] == 2 * CATALOGUE[case_id].batch * WEIGHTS
    assert {"copy_share", "dense_share"} <= figures.keys()


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("wrong_at_size", "wrong-value", "1 of 256 outputs differ"),
        ("zeros_under_a_loose_bound", "wrong-value", "outputs differ"),
        ("refuses_at_size", "unsupported", "no kernel"),
        ("zeros", "blocked", "since matmul.q8-0 ends in wrong-value"),
    ],
)
def test_only_right_products_are_timed(bench, name, outcome, words):
    finding = bench(name, M1, with_checks=outcome == "blocked")
    assert (finding.outcome, finding.measurements, words in finding.headline) == (outcome, {}, True), finding


def test_a_kernel_without_zero_points_is_timed_on_symmetric_layers(bench):
    finding = bench("symmetric", "bench.matmul.gptq-v1-int4/m1")
    assert (finding.outcome, finding.evidence.get("setting")) == ("pass", "symmetric"), finding


def test_a_slow_subject_gets_fewer_outputs(bench):
    finding = bench("sound", M1, replace(PLAN, parts=4 * 10**9))
    assert (finding.measurements["flops"], "on 1/1000000000 of" in finding.headline) == (2 * WEIGHTS, True)


def test_only_what_is_declared_is_listed(judge_of):
    judge = judge_of("sound")
    cases = [CATALOGUE[case_id] for case_id in (M1, "bench.matmul.q4-0/m1")]
    assert [judge.checker(case).applies(case) for case in cases] == [True, False]


def test_the_stream_is_checked_only_on_a_card():
    on_host, on_card = (checks_of(CATALOGUE[M1], on_card) for on_card in (False, True))
    assert (on_host[0], "matmul.q8-0/batches" in on_host) == ("matmul.q8-0", True)
    assert set(on_card) - set(on_host) == {"matmul.q8-0/stream", "matmul.q8-0/graph"}


def test_the_figures_of_a_product():
    figures = Samples(1, {}, rounds=[4], copies=[1], flops=8 * 10**9, dense=[1, 2, 9]).measurements()
    assert [figures[name] for name in ("gflop_per_s", "dense_gflop_per_s", "dense_share")] == [2, 4, 0.5]


def test_on_a_card_the_copies_of_the_weights_take_turns(emulation, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLED_COPIES", str(log := tmp_path / "called"))
    worker = Worker("switch", [emulation, str(SUBJECTS), *sys.path])
    # This timer never moves, so a time above zero came from events.
    plan = replace(PLAN, timer="os.getpid", min_rounds=8)
    try:
        declares = worker.call(IMPORT_LIMITS, switch.become, "layer_products", "DEVICE", "sound").hooks[
            "linear"
        ]
        prepared = worker.call(IMPORT_LIMITS, tasks.prepare, CATALOGUE[M1], declares, plan, tmp_path)
        log.unlink()
        samples = worker.call(IMPORT_LIMITS, tasks.measure, plan)
    finally:
        worker.close()
    assert prepared.finding.outcome == "pass"
    assert min(samples.rounds + samples.copies + [min(samples.dense)]) > 0
    # The stand-in has 1 MiB of L2, which is a little less than the weights.
    assert log.read_text().split()[:8] == list("12301230")


def test_compare_and_the_scoreboard_count_operations(tmp_path):
    whole = timed(1, case_id=M16, flops=16e9, bytes=1e9, dense_gflop_per_s=64)
    # A sixteenth of the work, but half of the bytes.
    part = timed(1 / 8, case_id=M16, flops=1e9, bytes=0.5e9)
    assert "SLOWER" in invoke("compare", tmp_path, report(whole), report(part)).stdout
    board = invoke("report", tmp_path, report(whole)).stdout
    assert "Matrix products" in board
    assert "16 GFLOP/s (25% of dense)" in board
