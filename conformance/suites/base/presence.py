"""Whether this machine has the GPU that a hook needs. Only the worker ever touches CUDA."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tensorproof.conformance.arrays.device import (
    Card,
    NoDevice,
    driver_has_device,
    is_interpreting,
    runtime_for,
    wants_device,
)
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Execution, Finding, Outcome
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.worker.handle import IMPORT_LIMITS, Worker
from tensorproof.reference.declares import Declares
from tensorproof.reference.text import counted


@dataclass(frozen=True)
class Presence:
    """What is `missing`, or else how GPU code will be run, if the hook has any."""

    missing: str = ""
    execution: Execution | None = None
    card: Card | None = None

    @property
    def skip(self) -> Finding | None:
        return Finding(Outcome.SKIPPED, self.missing) if self.missing else None


_EXECUTIONS = {
    "compiled": "compiled, and not run",
    "emulated": "emulated on the CPU, not run on a GPU",
    "device": "run on a device",
}
_FOUND: WeakKeyDictionary[Worker, dict[tuple[str, str], Presence]] = WeakKeyDictionary()


def presence(worker: Worker, declares: Declares) -> Presence:
    """The worker is asked once for each array library and device."""
    # A hook that takes host arrays to a GPU of its own can only be taken at its word.
    if declares.runs_on or (declares.arrays, declares.device) == ("numpy", "cpu"):
        return Presence(execution=declares.runs_on)
    found, key = _FOUND.setdefault(worker, {}), (declares.arrays, declares.device)
    if key not in found:
        reply = worker.call(IMPORT_LIMITS, _probe, declares)
        found[key] = (
            reply if isinstance(reply, Presence) else Presence(f"CUDA did not start: {reply.message}")
        )
    return found[key]


def require_device(worker: Worker) -> None:
    """Raises `SetupError` if there is none. Emulation does not count."""
    wanted = [it for it in worker.profile.hooks.values() if wants_device(it) or it.runs_on]
    for declares in wanted or [Declares(device="cuda")]:
        found = presence(worker, declares)
        if found.execution != "device":
            raise SetupError(f"--require-device: {found.missing or 'the kernels would only be emulated'}")


def device_excuse(declares: Declares, needs_graphs: bool) -> Finding | None:
    """Say why a check of streams or graphs cannot be made on this hook."""
    if declares.arrays == "numpy":
        return Finding(Outcome.UNSUPPORTED, "the hook takes NumPy arrays, which are on the host")
    if needs_graphs and not declares.graphs:
        return Finding(Outcome.UNSUPPORTED, "graphs=True is not declared")
    return None


def execution_notes(subject: str, findings: Sequence[Finding]) -> Iterator[str]:
    """Lines for the summary: how GPU code was run, and why any was not."""
    for execution, count in Counter(finding.execution for finding in findings if finding.execution).items():
        yield f"{subject}: {counted(count, 'case')} {_EXECUTIONS[execution]}"
    reasons = Counter(finding.headline for finding in findings if finding.outcome is Outcome.SKIPPED)
    for reason, count in reasons.items():
        yield f"{subject}: {counted(count, 'case')} skipped: {reason}"


def _probe(subject: Subject, declares: Declares) -> Presence:
    try:
        runtime = runtime_for(declares)
    except NoDevice as error:
        return Presence(str(error))
    if runtime:
        return Presence(execution=runtime.execution, card=runtime.card)
    if wants_device(declares) and not driver_has_device():
        return Presence("the CUDA driver is absent, or finds no GPU")
    return Presence(
        execution="emulated" if is_interpreting() else "device" if wants_device(declares) else None
    )
