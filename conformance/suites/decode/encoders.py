"""Trying `quantize` on the inputs of a case."""

from dataclasses import replace

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.decode import tasks
from tensorproof.conformance.suites.decode.encoded import judge_encoded
from tensorproof.conformance.suites.decode.routes import Route, as_file
from tensorproof.generators.decode.samples import DTypeCase, QuantizeCase, Rows
from tensorproof.reference.tensors import Tensor


class Encoding(Route):
    hook_name = "quantize"

    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal:
        assert isinstance(case, QuantizeCase)
        reply = self.hook.call(
            self.hook.work, tasks.call_returning, self.hook_name, case.dtype.name, rows, self.declares
        )
        if isinstance(reply, Refusal):
            return reply
        finding = (
            reply.finding
            if isinstance(reply, Fault)
            else judge_encoded(case, rows.array, reply, self.declares)
        )
        if finding.outcome is Outcome.PASS:
            return finding
        return replace(
            finding,
            input=as_file({"values": Tensor("F32", rows.array.shape, rows.array.tobytes())}, gguf=False),
        )
