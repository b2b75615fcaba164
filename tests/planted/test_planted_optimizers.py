"""Each planted fault is caught by a named case, and the sound originals pass."""

import pytest
from planted_optimizers import FAULTS
from support.optimizer_runs import having, judged

from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.catalogue import CATALOGUE

pytest.importorskip("torch")

RULES = [case.id for case in CATALOGUE.values() if case.family == "optimizer"]
LAWS = [rule for rule in RULES if not rule.startswith(("optimizer.quality.", "optimizer.size.large"))]
# The styles differ where they round, store and save.
OF_ROUNDING = [f"optimizer.{rule}" for rule in ("independence", "strides.both", "bf16", "resume.bf16")]
OF_RULE = [f"optimizer.{rule}" for rule in ("basic", "lossless", "lossless.settings", "signs", "size.ragged")]
# For each original, the rules that it is tried on, and those that end as advisory.
ORIGINALS = {
    "adamw": (LAWS, set()),
    "sgd": (LAWS, set()),
    "lion": ([*OF_RULE, "optimizer.unused", "optimizer.resume"], set()),
    "no-rule": (LAWS, set()),
    "stochastic": (OF_ROUNDING, set()),
    "kahan": (OF_ROUNDING, set()),
    "only-bf16": (OF_RULE + OF_ROUNDING, {"basic", "resume.bf16"}),
    "half-state": (OF_RULE, {"lossless", "lossless.settings", "size.ragged"}),
    "wrapper": ([*OF_RULE, "optimizer.scheduler", "optimizer.resume"], set()),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    load, case_id, outcome, sign = FAULTS[name]
    worker = Worker(name, [], adapter=load(), isolate=False)
    try:
        judge = Judge(worker, 30, None, lambda *_: False)
        judge.expand([CATALOGUE[rule] for rule in RULES])
        finding, _ = judge.judge(judge.cases[case_id])
    finally:
        worker.close()
    assert finding.outcome == outcome, detail_of(finding)
    assert sign == finding.signature or sign in detail_of(finding), detail_of(finding)


@pytest.mark.parametrize("name", ORIGINALS)
def test_an_original_is_sound(name):
    from sound_optimizers import OPTIMIZERS

    rules, advisory = ORIGINALS[name]
    found = judged({name: OPTIMIZERS[name]}, *rules)
    assert {
        it.id: it.detail for it in found.values() if it.outcome not in ("pass", "advisory", "unsupported")
    } == {}
    assert having(found, "advisory") == advisory
    assert len(having(found, "pass", "advisory")) > 0.6 * len(rules)
