"""What the optimizer suite says beside pass and fail, and how it fits into a run."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from support.helpers import suite_for
from support.optimizer_runs import having, judged, wait_in
from support.paths import ROOT

import tensorproof
from tensorproof import Declares, Optimizer
from tensorproof.conformance.core.replies import Limits, SetupError
from tensorproof.conformance.suites.bench.plan import Plan
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.catalogue import CATALOGUE


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def originals(torch):
    import sound_optimizers

    return sound_optimizers


def results_of(adapter, *cases, plan=None, **options):
    with suite_for("it", adapter=adapter, isolate=False, cases=cases, **options) as suite:
        if plan:
            suite.judge.checker(suite.cases[0]).plan = plan
        results = [suite.run(case) for case in suite.cases]
        return {it.id: it.finding for it in results}, suite.conclude(results, len(results), [])


def adapter(**optimizers):
    return type("Adapter", (), {"OPTIMIZERS": optimizers})()


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ([Optimizer(dict)], "must map names to Optimizer records, but it is a list"),
        ({"a": dict}, r"OPTIMIZERS\['a'\] is the class dict, not a tensorproof.Optimizer\("),
        ({3: Optimizer(dict)}, "the key 3, which is no name"),
        ({"": Optimizer(dict)}, "which is no name"),
    ],
)
def test_a_bad_table_is_a_setup_error(listed, words):
    with pytest.raises(SetupError, match=words):
        results_of(type("Adapter", (), {"OPTIMIZERS": listed})())


def test_names_are_made_fit_for_ids(torch):
    found = judged(dict.fromkeys(["../my adam", "a", "A"], Optimizer(torch.optim.SGD)), "optimizer.basic")
    assert [case_id[:13] for case_id in found] == ["basic/my-adam", "basic/a", "basic/A-559ae"]


def test_a_setting_that_is_refused_is_left_out_and_named(torch):
    def make(params, weight_decay=0, **settings):
        if weight_decay:
            raise ValueError("no decay")
        return torch.optim.SGD(params, **settings)

    rules = ("optimizer.basic", "optimizer.no-gradient", "optimizer.lossless.decay")
    found, run = results_of(adapter(it=Optimizer(make, rule="sgd")), *rules)
    assert [it.outcome for it in found.values()] == ["pass", "pass", "unsupported"]
    assert run.notes == ["it: the constructor takes no weight_decay"]


@pytest.mark.parametrize(("rule", "lacks"), [("sgd", "weight_decay or momentum"), (None, "weight_decay")])
def test_a_setting_that_ends_unread_in_kwargs_is_one_that_it_lacks(torch, rule, lacks):
    class Plain(torch.optim.Optimizer):
        def __init__(self, params, lr, **unread):
            super().__init__(params, {"lr": lr})

        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    parameter.data -= group["lr"] * parameter.grad

    make = Plain if rule else lambda params, lr, **unread: torch.optim.SGD(params, lr)
    laws = ("optimizer.basic", "optimizer.lossless.decay", "optimizer.groups")
    found, run = results_of(adapter(it=Optimizer(make, rule=rule)), *laws)
    assert [it.outcome for it in found.values()] == ["pass", "unsupported", "pass"]
    assert run.notes == [f"it: the constructor takes no {lacks}"]


def test_a_decay_that_a_wrapper_drops_still_breaks_the_rule(torch):
    dropping = Optimizer(lambda params, lr, **unread: torch.optim.AdamW(params, lr, weight_decay=0), "adamw")
    (result,) = judged({"it": dropping}, "optimizer.first-step.decay").values()
    assert (result.outcome, "weight_decay=0.0, not 0.1" in result.detail) == ("wrong-value", True)


def test_a_scalar_may_have_a_16_bit_state_too(originals):
    class HalfBuffer(originals.SGD):
        def store(self, parameter, values):
            super().store(parameter, values)
            self.state[parameter]["buffer"] = self.state[parameter]["buffer"].bfloat16()

    found = judged({"it": Optimizer(HalfBuffer, rule="sgd")}, "optimizer.size.degenerate")
    assert having(found, "advisory") == {"size.degenerate"}


@pytest.mark.parametrize(
    ("leak", "has_generator", "law", "outcome"),
    [
        (0, False, "independence", "pass"),
        (100, False, "independence", "wrong-value"),
        (0, True, "repeatable", "advisory"),
    ],
)
def test_random_rounding_may_turn_a_few_of_lions_steps(torch, originals, leak, has_generator, law, outcome):
    generator = torch.Generator() if has_generator else None

    class Rounding(originals.Base):
        def moved(self, values, gradient, state, group, lr):
            moment = state.get("moment", torch.zeros(())).float()
            bits = (0.99 * moment + 0.01 * gradient).view(torch.int32)
            bits += torch.randint(2**16, bits.shape, generator=generator)
            state["moment"] = (bits & -(2**16)).view(torch.float32).bfloat16()
            values[0, :leak] += lr * (len(group["params"]) - 1)
            return values - lr * (0.9 * moment + 0.1 * gradient).sign()

    optimizer = Optimizer(lambda params, lr: Rounding(params, {"lr": lr}))
    assert having(judged({"it": optimizer}, f"optimizer.{law}"), outcome) == {law}


def test_much_noise_does_not_hide_that_the_rate_counts(torch, originals):
    class Noisy(originals.Base):
        def moved(self, values, gradient, state, group, lr):
            return values - lr * (gradient + torch.randn_like(gradient))

    optimizer = Optimizer(lambda params, lr: Noisy(params, {"lr": lr}))
    assert having(judged({"it": optimizer}, "optimizer.scheduler"), "pass") == {"scheduler"}


def test_an_averaged_momentum_is_not_blamed_on_the_rate(torch):
    def make(params, lr, momentum):
        return torch.optim.SGD(params, lr * (1 - momentum), momentum)

    found, _ = results_of(adapter(it=Optimizer(make, rule="sgd")), "optimizer.lossless")
    assert [(it.outcome, it.cause) for it in found.values()] == [("wrong-value", None)]


def test_a_scalar_that_loading_casts_is_shown(torch):
    """torch casts NAdam's float32 `mu_product` to the parameter's dtype."""
    (result,) = judged({"it": Optimizer(torch.optim.NAdam)}, "optimizer.resume.bf16").values()
    assert (result.outcome, "has scalars of bfloat16" in result.detail) == ("wrong-value", True)


@pytest.mark.skipif(sys.platform == "win32", reason="a worker there cannot show its stack")
def test_only_a_worker_in_a_compiler_gets_the_long_wait():
    limits = Limits(seconds=0.3, memory=2**30, seconds_if_compiling=60)
    with closing(Worker("reference", sys.path)) as worker:
        assert worker.call(limits, wait_in, "torch/_inductor/codecache.py") == "done"
        assert worker.call(limits, wait_in, "torch/_dynamo/eval_frame.py").message == "no answer within 0.3 s"


def test_what_is_no_optimizer_breaks_the_contract(torch):
    found = judged({"it": Optimizer(lambda params, lr: None)}, "optimizer.basic", "optimizer.resume")
    assert [it.outcome for it in found.values()] == ["adapter-error", "blocked"]


def test_without_torch_the_cases_are_skipped_and_the_run_is_not_green(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    found, run = results_of(adapter(it=Optimizer(dict, rule="sgd")), "optimizer.*", "bench.optimizer.step")
    assert ({it.outcome for it in found.values()}, run.ok) == ({"skipped"}, False)
    assert "skipped: torch is not ready" in run.notes[0]


def test_the_suites_own_process_needs_no_torch():
    modules = (
        "tensorproof.conformance.suites.optimizers.checker, tensorproof.conformance.suites.bench.checker"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )


def test_state_outside_the_file_is_lost_in_a_fresh_process(torch):
    counts = {}

    class Counting(torch.optim.SGD):
        def step(self):
            # Each optimizer has its own count, which is found again by a key in its file.
            key = self.param_groups[0].setdefault("key", len(counts))
            counts[key] = counts.get(key, 0) + 1
            with torch.no_grad():
                for parameter in self.param_groups[0]["params"]:
                    if parameter.grad is not None:
                        parameter -= self.param_groups[0]["lr"] * parameter.grad / counts[key]

    subject = adapter(it=Optimizer(Counting))
    with suite_for("it", adapter=subject, cases=["optimizer.resume"]) as suite:
        finding = suite.run(suite.cases[0]).finding
    # A count of 1 in place of 6. The process that saved would have gone on from 11.
    before, gradient = (float(it.split()[-1]) for it in finding.evidence["before"].split(","))
    got = float(finding.evidence["first"].split()[-1])
    assert (finding.outcome, got) == ("wrong-value", pytest.approx(before - 0.005 * gradient, abs=1e-6))


def test_a_declared_gpu_is_needed(torch):
    if torch.cuda.is_available():
        pytest.skip("this is about a machine without a GPU")
    subject = adapter(it=Optimizer(torch.optim.SGD))
    subject.DECLARES = {"OPTIMIZERS": Declares(device="cuda")}
    found, run = results_of(subject, "optimizer.basic", "optimizer.resume")
    assert ({it.outcome for it in found.values()}, run.ok) == ({"skipped"}, False)
    assert "finds no GPU" in run.notes[0]
    with pytest.raises(SetupError, match=r"--require-device: torch .* finds no GPU"):
        results_of(subject, require_device=True)


def test_parameters_go_to_the_runtimes_device(torch, monkeypatch):
    """torch's "meta" device stands in for a GPU. It has no values, so the case ends at the first reading."""
    from tensorproof.conformance.arrays import device, with_torch

    runtime = object.__new__(with_torch.TorchRuntime)
    vars(runtime).update(device="meta", card=None, is_stand_in=True, synchronize=lambda: waits.append(1))
    monkeypatch.setitem(device._OPEN, "torch", runtime)
    seen, waits = set(), []

    def make(params, **settings):
        seen.update(parameter.device.type for parameter in params)
        return torch.optim.SGD(params, **settings)

    subject = adapter(it=Optimizer(make))
    subject.DECLARES = Declares(device="cuda")
    found, _ = results_of(subject, "optimizer.basic")
    assert (seen, bool(waits), found["optimizer.basic/it"].execution) == ({"meta"}, True, "emulated")


def test_the_hosts_generators_and_threads_are_left_alone(torch):
    before = torch.get_rng_state(), torch.get_num_threads()
    assert having(judged({"it": Optimizer(torch.optim.SGD)}, "optimizer.basic"), "pass")
    assert (torch.equal(torch.get_rng_state(), before[0]), torch.get_num_threads()) == (True, before[1])


@pytest.mark.parametrize(
    ("edits", "name", "rule", "words"),
    [
        (("                    continue", "                    self.state[parameter]['step'] = self.state[parameter].get('step', 0) + 1\n                    continue"), "adamw", "no-gradient.pause", "count of steps goes on"),  # noqa: E501
        (("values = values * (1 - lr * decay)", "", "return values - lr * first / (1 - beta1**count) / root", "return (values - lr * first / (1 - beta1**count) / root) * (1 - lr * decay)"), "adamw", "lossless.decay", "decay follows the move"),  # noqa: E501
        (('"nesterov": nesterov}', "}", 'group["nesterov"]', "False"), "sgd", "lossless.nesterov", "neither keeps nor uses"),  # noqa: E501
        (('gradient = gradient + group["weight_decay"]', 'gradient += group["weight_decay"]'), "sgd", "gradient", "in place"),  # noqa: E501
        (("gradient.clone()", "gradient + 1e-6 * gradient.max()"), "sgd", "unused", "without ever"),
        (("parameter.copy_(values)", "parameter.data = values"), "sgd", "view.gaps", "updates a copy"),
        (("gradient.clone()", "gradient.clone()\n            state['it'] = (it for it in ())"), "sgd", "deepcopy", "cannot pickle"),  # noqa: E501
        (("gradient.clone()", "gradient.clone()\n            state['it'] = range(3)"), "sgd", "resume", "weights_only"),  # noqa: E501
    ],
)  # fmt: skip
def test_where_sound_libraries_differ_it_is_advisory(torch, edits, name, rule, words):
    from switch import edited

    optimizer = edited("sound_optimizers", *edits)().OPTIMIZERS[name]
    (result,) = judged({name: optimizer}, f"optimizer.{rule}").values()
    assert (result.outcome, words in result.detail) == ("advisory", True), result.detail


def test_the_measurements_see_inside_torchaos_states(torch):
    """Without torch.compile, which would take minutes."""
    optim = pytest.importorskip("torchao.optim")
    subject = adapter(it=Optimizer(optim.AdamW8bit, rule="adamw"))
    laws = ["optimizer.quality.*", "optimizer.lossless.blocks", "optimizer.resume.bf16", "optimizer.deepcopy"]
    with torch.compiler.set_stance("force_eager"):
        found, run = results_of(subject, *laws)
    figures = {key: it for finding in found.values() for key, it in finding.measurements.items()}
    # Two states, each with a byte for an element, a float for 256, and a table of 256 floats.
    assert figures["state_bytes"] == pytest.approx(2 * (1 + 4 / 256 + 1024 / 8192), abs=1e-3)
    assert figures["state_bytes_ragged"] == pytest.approx(8, abs=1e-3)
    assert 1 < figures["largest_step"] < 1.1 < 1000 < figures["largest_step_mixed"]
    assert (0.005 < figures["drift"] < 0.05, figures["drift_bf16"]) == (True, 1)
    advisory = {case_id.split(".", 1)[1] for case_id, it in found.items() if it.outcome == "advisory"}
    assert (run.ok, advisory) == (True, {"quality.step/it", "quality.drift/it", "deepcopy/it"})
    assert run.notes[1].split()[:3] == ["it", "2.28", "8"]


def test_only_a_right_step_is_timed(originals, monkeypatch):
    class WrongAmongMany(originals.SGD):
        def store(self, parameter, values):
            parameters = self.param_groups[0]["params"]
            if len(parameters) < 4 or parameter is not parameters[3]:
                super().store(parameter, values)

    monkeypatch.setattr(
        "tensorproof.conformance.suites.bench.checks._OPTIMIZER_LAWS", ("basic", "first-step")
    )
    sound = originals.OPTIMIZERS["sgd"]
    subject = adapter(
        sound=sound, many=replace(sound, make=WrongAmongMany), misnamed=replace(sound, rule="lion")
    )
    found, _ = results_of(subject, "bench.optimizer.step", plan=Plan(min_rounds=2, max_time=0, parts=4))
    sound, many, misnamed = found.values()
    # Parameters and buffers are read and written, and gradients are read.
    assert (sound.outcome, sound.measurements["bytes"]) == ("pass", 4 * 2**20 * 5)
    assert sound.measurements["copy_share"] > 0
    assert (many.outcome, many.evidence["where"]) == ("wrong-value", "in parameter 4 of 4")
    assert (misnamed.outcome, misnamed.blocked_by) == ("blocked", "optimizer.first-step/misnamed")


def test_known_failures_and_the_rerun_name_one_optimizer(torch, tmp_path):
    subject = {"OPTIMIZERS": {"adam": Optimizer(partial(torch.optim.Adam, foreach=True), rule="adamw")}}
    check = partial(tensorproof.check, subject, cases="optimizer.first-step.decay", isolate=False)
    assert "cases=['optimizer.first-step.decay/adam']" in str(check())
    check(known_failures=tmp_path / "known", update_known_failures=True)
    assert "wrong-value optimizer.first-step.decay/adam coupled-decay" in (tmp_path / "known").read_text()
    assert check(known_failures=tmp_path / "known").ok


def test_the_page_names_every_rule():
    page = (ROOT / "docs" / "optimizers.md").read_text()
    rules = [case.id.removeprefix("optimizer.") for case in CATALOGUE.values() if case.family == "optimizer"]
    assert [rule for rule in rules if f"`{rule}`" not in page] == []
