"""Judging a loader on files that Hypothesis generates."""

from collections.abc import Callable
from dataclasses import replace

from tensorproof.conformance.compare.headers import read_headers
from tensorproof.conformance.core.results import PASSED, Finding
from tensorproof.conformance.suites.base.hook import blocked_by
from tensorproof.conformance.suites.base.search import Depth, search
from tensorproof.conformance.suites.loaders.containers import MANDATORY_DTYPE, ContainerJudge
from tensorproof.generators.cases import GGUF, PropertyCase, Sample, Verdict
from tensorproof.generators.loaders.duties import Duty
from tensorproof.generators.loaders.gguf import strategies as gguf_strategies
from tensorproof.generators.loaders.safetensors import strategies as safetensors_strategies
from tensorproof.generators.loaders.strategies import Damaged
from tensorproof.reference.dtypes.table import DTYPES, GGML_DTYPES, SAFETENSORS_DTYPES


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
        return judge.judge_sample(case, Sample(damaged.data, damaged.label), _duty(case, damaged))

    def judge_mutated(damaged: Damaged) -> Finding:
        finding = judge.judge_sample(case, Sample(bytes(damaged.data), damaged.label))
        return finding if finding.outcome.is_loss else PASSED

    if case.verdict is Verdict.ACCEPT:
        return search(strategies.valid(dtypes), lambda image: judge.judge_sample(case, Sample(image)), depth)
    if case.verdict is Verdict.REJECT:
        if judge.loader.declares.header_only:
            # It need not know the size of a type under a byte, and so whether a range fits.
            dtypes = {name for name in dtypes if DTYPES[name].bits >= 8}
        return search(strategies.damaged(dtypes), judge_damaged, depth)
    return search(strategies.mutated(dtypes), judge_mutated, depth)


def _duty(case: PropertyCase, damaged: Damaged) -> Duty:
    """The duty of the rule that the damage breaks."""
    # A damaged count or length would take GGUF's other bytes for types.
    if case.format is GGUF and not damaged.needs_data:
        return Duty.REFUSE
    headers = read_headers(case.format.name, [damaged.data])
    if any(entry.dtype is None for header in headers for entry in header.entries):
        return Duty.NEEDS_TYPES
    return Duty.NEEDS_SIZE if damaged.needs_data else Duty.REFUSE
