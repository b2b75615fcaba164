"""Benchmarks of a server, which says how long its own work took. Passing files is then in no timing."""

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.subjects.programs.server import Server
from tensorproof.conformance.suites.bench.peaks import host_peak
from tensorproof.conformance.suites.bench.sites import Host
from tensorproof.conformance.suites.bench.workload import Call
from tensorproof.reference.declares import Declares

NO_TIME = Finding(
    Outcome.UNSUPPORTED, "the server reports no time; answer `tensorproof 0 SECONDS`", symptom="no-time"
)


class Served(Host):
    # A call takes far longer than the time that it reports, so many in a round would outlast any limit.
    most_iterations = 1
    is_this_thread = False

    def __init__(self, declares: Declares, server: Server) -> None:
        super().__init__(declares, "time.perf_counter")
        self._server = server

    def objection(self) -> Finding | None:
        return None if self._server.timing.reported else NO_TIME

    def subject_seconds(self, call: Call) -> float:
        call()
        return self._server.timing.seconds()

    def peaks(self, call: Call) -> dict[str, float]:
        members = self._server.resident.family.members if self._server.resident else []
        return {"peak_bytes": host_peak(call, members)}
