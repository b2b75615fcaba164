"""The examiner of the device cases. The values are judged as in any decode case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorproof.conformance.decoding.decoders import Decoder, Filling, Returning
from tensorproof.conformance.decoding.routes import Route, judge_by_all
from tensorproof.conformance.device import ordering, scale
from tensorproof.conformance.device.presence import execution_notes
from tensorproof.conformance.device.runtime import wants_device
from tensorproof.conformance.device.trials import Observation, Trial
from tensorproof.conformance.examiner import Context, Examiner
from tensorproof.conformance.outcomes import Finding, Outcome, Result, worst
from tensorproof.conformance.worker.protocol import Fault, Limits, Refusal
from tensorproof.generators.decode.samples import DTypeCase, Rows
from tensorproof.generators.device.cases import DeviceCase

_GRAPH = "device.graph"


class OnDevice(Decoder):
    def judge(self, case: DTypeCase) -> Finding:
        if not isinstance(case, DeviceCase):
            return super().judge(case)
        if self.declares.arrays == "numpy":
            return Finding(Outcome.UNSUPPORTED, "the hook takes NumPy arrays, which are on the host")
        if case.rule == _GRAPH and not self.declares.graphs:
            return Finding(Outcome.UNSUPPORTED, "graphs=True is not declared")
        if not self.excuse(case.dtype) and (basic := self._basic_of(case)).outcome.fails():
            # Wrong values would be blamed on the stream or the size.
            return Finding(Outcome.BLOCKED, f"{case.twin} ends in {basic.outcome}")
        return super().judge(case)

    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal:
        if not isinstance(case, DeviceCase):
            return super().attempt(case, rows)
        findings = []
        for output in self._outputs(case.dtype):
            reply = self._observe(case, Trial(self.hook, case.dtype.name, rows, self.declares, output))
            if isinstance(reply, Refusal):
                return reply
            if isinstance(reply, list):
                reply = worst([self._judge_observation(case, rows, it) for it in reply])
            finding = reply.finding if isinstance(reply, Fault) else reply
            findings.append(finding if finding.outcome is Outcome.PASS else finding.adding(out=output))
            if finding.outcome.fails():
                break
        return worst(findings)

    def _observe(self, case: DeviceCase, trial: Trial) -> list[Observation] | Finding | Refusal | Fault:
        if case.tiles > 1:
            # Where host and device share their memory, the arrays count as the worker's.
            memory = self.limits.memory + 2 * scale.bytes_needed(trial, case.tiles)
            limits = Limits(3 * self.limits.seconds, memory)
            return self.worker.call(limits, scale.at_scale, trial, case.tiles, case.suspect)
        if case.rule != _GRAPH:
            return self.worker.call(self.limits, ordering.on_a_side_stream, trial)
        reply = self.worker.call(self.limits, ordering.in_a_graph, trial)
        if isinstance(reply, Refusal):
            # A capture that was broken off can leave the library's allocator in capture mode.
            self.worker.discard()
        return reply

    def _judge_observation(self, case: DeviceCase, rows: Rows, observation: Observation) -> Finding:
        finding, _ = self.compare(case.dtype, rows.array, observation.produced)
        if finding.outcome is Outcome.PASS or observation.produced.trespass:
            return finding
        if finding.outcome.fails() and observation.cause:
            # The formula is right, since the basic case passed.
            first = {label: line for label, line in finding.evidence.items() if label == "first"}
            finding = replace(finding, evidence=first).adding(cause=observation.cause)
        return finding.adding(seen=observation.seen)


class ReturningOnDevice(OnDevice, Returning):
    pass


class FillingOnDevice(OnDevice, Filling):
    pass


class DeviceExaminer(Examiner[DeviceCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hooks = context.worker.profile.hooks
        self._routes: list[Route] = [
            kind(context.worker, context.seconds)
            for kind in (ReturningOnDevice, FillingOnDevice)
            if kind.hook in hooks and wants_device(hooks[kind.hook])
        ]

    def judge(self, case: DeviceCase) -> Finding:
        if not self._routes:
            return Finding(Outcome.UNSUPPORTED, 'no decoder declares device="cuda"')
        return judge_by_all(case, self._routes)

    def applies(self, case: DeviceCase) -> bool:
        return bool(self._routes)

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        return execution_notes("device checks", results)


EXAMINER = DeviceExaminer
