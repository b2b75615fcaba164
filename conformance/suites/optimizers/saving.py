"""The laws of a state that is saved, loaded or copied."""

from contextlib import suppress
from dataclasses import replace

from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.optimizers.laws import advisory
from tensorproof.conformance.suites.optimizers.misses import described, earliest, unequal, unlike_twin
from tensorproof.conformance.suites.optimizers.probe import Probe
from tensorproof.conformance.suites.optimizers.traces import Footprint, Refused, Resumed, Saved, Trace
from tensorproof.generators.optimizers.runs import Run


def resume(probe: Probe, run: Run) -> Finding:
    assert run.saved_at
    saved = probe.saved.pop(run.dtype, None) or _save_and_restart(probe, run)
    resumed: Resumed = probe.call("resume", run, saved)
    # This comes last, so that it leaves nothing in the process for the loaded run to find.
    whole = probe.play(run)
    if finding := _changed_state(saved, resumed):
        return finding.adding(given=described(run))
    claim = f"differ from a run that was not saved and loaded before step {run.saved_at + 1}"
    loading = _unlike_whole(probe, run, resumed.trace, saved.trace, run.saved_at, claim)
    if loading.outcome.fails() and (new := resumed.trace.scalar_dtypes - saved.trace.scalar_dtypes):
        loading = loading.adding(state=f"only the loaded one has scalars of {' and '.join(sorted(new))}")
    saving = _unlike_whole(probe, run, saved.trace, whole, 0, "differ from a run without state_dict()")
    if (finding := worst([loading, saving])).outcome is not Outcome.PASS:
        return finding
    if resumed.needs_trust:
        return Finding(Outcome.ADVISORY, "torch.load takes the state only with weights_only=False")
    return Finding(Outcome.PASS, "in this process, since there is no worker") if _is_local(probe) else PASSED


def deepcopy(probe: Probe, run: Run) -> Finding:
    try:
        probe.call("copy_state", run)
    except Refused as refused:
        if refused.at != "copy.deepcopy":
            raise
        finding = refused.refusal.as_finding(Outcome.ADVISORY)
        return replace(finding, headline=f"copy.deepcopy(optimizer.state_dict()) raised {finding.headline}")
    return PASSED


def _is_local(probe: Probe) -> bool:
    return probe.hook.worker.local is not None


def _save_and_restart(probe: Probe, run: Run) -> Saved:
    """A fresh process takes seconds to import torch, so the state for the BF16 case is saved now too."""
    saved: Saved = probe.call("save", run)
    if run.dtype != "BF16" and not _is_local(probe):
        # Its own case reports any trouble.
        with suppress(Refused, Stop):
            probe.saved["BF16"] = probe.call("save", replace(run, dtype="BF16"))
    probe.hook.worker.discard()
    return saved


def _changed_state(saved: Saved, resumed: Resumed) -> Finding | None:
    moments = {"after loading": (saved.footprint, resumed.footprint)}
    moments["at the end"] = (saved.trace.footprint, resumed.trace.footprint)
    for when, (want, got) in moments.items():
        # An optimizer may unpack what it has loaded only in its next step.
        if got == want or (not got and when == "after loading"):
            continue
        cause = None
        if got and got.keys() != want.keys() and when == "after loading":
            cause = Cause("state-cast", "saving or loading casts the state to another dtype")
        headline = f"{when}, the state is {_in_words(got)}, and not {_in_words(want)}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="state", cause=cause)
    return None


def _in_words(footprint: Footprint) -> str:
    return " and ".join(f"{size:,} bytes of {dtype}" for dtype, size in footprint.items()) or "empty"


def _unlike_whole(probe: Probe, run: Run, trace: Trace, whole: Trace, start: int, claim: str) -> Finding:
    """The trace begins before the step `start`."""
    wanted = [values[start:] for values in whole.values]
    if not (miss := unequal(trace.values, wanted)):
        return PASSED
    finding = miss.finding(run, claim, first_step=start)
    if not _has_own_generator(probe, run):
        return finding
    # A tiny parameter says too little of the noise.
    pairs = [(index, *it) for index, it in enumerate(zip(trace.values, wanted, strict=True))]
    if earliest([unlike_twin(probe, run, *pair) for pair in pairs if pair[1].shape == wanted[0].shape]):
        return finding
    return advisory(finding, "it rounds at random, by a generator that is neither torch's nor in the state")


def _has_own_generator(probe: Probe, run: Run) -> bool:
    if not probe.rounds_at_random(run.dtype):
        return False
    first, again, reseeded = (probe.play(replace(run, seed=seed)).values for seed in (0, 0, 7))
    return bool(unequal(first, again)) or not unequal(first, reseeded)
