"""Judging a loader on files that Hypothesis generates."""

from collections.abc import Callable
from dataclasses import replace

from tensorproof.conformance.core.results import PASSED, Finding
from tensorproof.conformance.suites.base.hook import blocked_by
from tensorproof.conformance.suites.base.search import Depth, search
from tensorproof.conformance.suites.loaders.containers import MANDATORY_DTYPE, ContainerJudge
from tensorproof.generators.cases import GGUF, PropertyCase, Sample, Verdict
from tensorproof.generators.loaders.gguf import strategies as gguf_strategies
from tensorproof.generators.loaders.safetensors import strategies as safetensors_strategies
from tensorproof.generators.loaders.strategies import Damaged
from tensorproof.reference.dtypes.table import GGML_DTYPES, SAFETENSORS_DTYPES


def judge_property(
    case: PropertyCase, judge: ContainerJudge, finding_of: Callable[[str], Finding], depth: Depth
) -> Finding:
    if case.twin and (gate := judge.hook.gate(case.twin, finding_of(case.twin))):
        return gate
    strategies = gguf_strategies if case.format is GGUF else safetensors_strategies
    names = [dtype.name for dtype in (GGML_DTYPES if case.format is GGUF else SAFETENSORS_DTYPES).values()]
    # A dtype that fails its own case has been reported, and would hide whatever else there is to find.
    dtypes = {name for name in names if finding_of(case.format.dtype_basic(name)).outcome.works}
    dtypes.add(MANDATORY_DTYPE)

    def judge_damaged(damaged: Damaged) -> Finding:
        twin = judge.judge_sample(replace(case, verdict=Verdict.ACCEPT), Sample(damaged.twin))
        if not twin.loaded:
            return blocked_by(f"{case.format.prefix}.property.valid", twin)
        return judge.judge_sample(case, Sample(damaged.data, damaged.label), damaged.needs_data)

    def judge_mutated(damaged: Damaged) -> Finding:
        finding = judge.judge_sample(case, Sample(bytes(damaged.data), damaged.label))
        return finding if finding.outcome.is_loss else PASSED

    if case.verdict is Verdict.ACCEPT:
        return search(strategies.valid(dtypes), lambda image: judge.judge_sample(case, Sample(image)), depth)
    if case.verdict is Verdict.REJECT:
        return search(strategies.damaged(dtypes), judge_damaged, depth)
    return search(strategies.mutated(dtypes), judge_mutated, depth)
