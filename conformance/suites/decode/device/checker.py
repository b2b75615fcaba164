"""The checker of the device cases. The values are judged as in any decode case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Cause, Finding, Outcome, worst
from tensorproof.conformance.core.work import device_arrays
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.presence import device_excuse, execution_notes
from tensorproof.conformance.suites.decode.decoders import Decoder, Filling, Returning
from tensorproof.conformance.suites.decode.device import ordering, scale
from tensorproof.conformance.suites.decode.device.trials import Observation, Trial
from tensorproof.conformance.suites.decode.routes import Route, judge_by_all
from tensorproof.generators.decode.device import DeviceCase
from tensorproof.generators.decode.samples import DTypeCase, Rows

_GRAPH = "device.graph"


class OnDevice(Decoder):
    def reason_to_skip(self, case: DTypeCase) -> Finding | None:
        if not isinstance(case, DeviceCase):
            return super().reason_to_skip(case)
        if excuse := device_excuse(self.declares, needs_graphs=case.rule == _GRAPH):
            return excuse
        assert case.twin
        # Wrong values would be blamed on the stream or the size.
        return self.excuse(case.dtype) or self.hook.gate(case.twin, self.basic(case.twin), must_be_right=True)

    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal:
        if not isinstance(case, DeviceCase):
            return super().attempt(case, rows)
        findings = []
        for output in self._outputs(case.dtype):
            reply = self._observe(case, Trial(self.hook_name, case.dtype.name, rows, self.declares, output))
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
            work = device_arrays(scale.bytes_needed(trial, case.tiles))
            suspect = Cause(case.rule.replace(".", "-"), case.suspect)
            return self.hook.call(work, scale.at_scale, trial, case.tiles, suspect)
        if case.rule != _GRAPH:
            return self.hook.call(self.hook.work, ordering.on_a_side_stream, trial)
        reply = self.hook.call(self.hook.work, ordering.in_a_graph, trial)
        if isinstance(reply, Refusal):
            # A capture that was broken off can leave the library's allocator in capture mode.
            self.hook.worker.discard()
        return reply

    def _judge_observation(self, case: DeviceCase, rows: Rows, observation: Observation) -> Finding:
        finding, _ = self.compare(case.dtype, rows.array, observation.produced)
        if finding.outcome is Outcome.PASS or observation.produced.trespass:
            return finding
        if finding.outcome.fails() and observation.cause:
            # The formula is right, since the basic case passed.
            first = {label: line for label, line in finding.evidence.items() if label == "first"}
            finding = replace(finding, evidence=first).because(observation.cause)
        return finding.adding(seen=observation.seen)


class ReturningOnDevice(OnDevice, Returning):
    pass


class FillingOnDevice(OnDevice, Filling):
    pass


class DeviceChecker(Checker[DeviceCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hooks = context.worker.profile.hooks
        self._routes: list[Route] = [
            kind(context)
            for kind in (ReturningOnDevice, FillingOnDevice)
            if kind.hook_name in hooks and wants_device(hooks[kind.hook_name])
        ]

    def judge(self, case: DeviceCase) -> Finding:
        if not self._routes:
            return Finding(Outcome.UNSUPPORTED, 'no decoder declares device="cuda"')
        return judge_by_all(case, self._routes)

    def applies(self, case: DeviceCase) -> bool:
        return bool(self._routes)

    def notes(self, judged: Sequence[tuple[DeviceCase, Finding]]) -> Iterator[str]:
        return execution_notes("device checks", [finding for _, finding in judged])


CHECKER = DeviceChecker
