"""In the worker: whether a hook's work is ordered with its caller's.

Until the true input arrives, the buffer holds a decoy: the same rows in the other order. A sound hook
passes however the timing falls; the delays only make sure that an unsound one shows.
"""

import time

from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.device.trials import Observation, Trial
from tensorproof.conformance.suites.decode.tasks import Call, Produced

_SHORTEST_DELAY, _LONGEST_DELAY = 0.02, 1.0
EARLY = Cause(
    "wrong-stream",
    "these are the values of the input before its producer ran: the work is not on the current stream",
)
LATE = Cause(
    "wrong-stream",
    "the current stream did not wait for the work: it is on another, such as the default stream",
)
STALE = Cause(
    "graph-stale",
    "these are the values of an earlier input: the graph holds a copy of it, or none of the work",
)
MISSED = Cause(
    "graph-incomplete",
    "the replay did not do all the work: some ran at capture, on the host or on another stream",
)


def on_a_side_stream(subject: Subject, trial: Trial) -> list[Observation]:
    runtime, true = trial.runtime, trial.rows.array
    with runtime.side_stream():
        call = trial.call(subject)
        staged = runtime.allocate(len(call.given.mirror))
        runtime.copy(staged, call.given.mirror)
        decoy, delay = _warm_up(trial, call)
        runtime.delay(delay)
        runtime.copy(call.given.mirror, staged)
        call.start()
        behind = call.produced(true)
        _warm_up(trial, call)
        call.load(true)
        with runtime.default_stream():
            runtime.delay(delay)
        call.start()
        beside = call.produced(true)
        runtime.synchronize()
    return [
        Observation(behind, "behind a delayed producer", EARLY if behind.tensor == decoy.tensor else LATE),
        Observation(beside, "while the default stream was busy", LATE),
    ]


def in_a_graph(subject: Subject, trial: Trial) -> list[Observation]:
    runtime, true = trial.runtime, trial.rows.array
    observations = []
    with runtime.side_stream():
        call = trial.call(subject)
        decoy, _ = _warm_up(trial, call)
        replay = runtime.capture(call.start)
        runtime.synchronize()
        for count, array in enumerate((true, true[::-1], true), start=1):
            call.load(array)
            replay()
            runtime.synchronize()
            if array is true:
                produced = call.produced(true)
                cause = STALE if produced.tensor == decoy.tensor else MISSED
                observations.append(Observation(produced, f"after replay {count}, with changed input", cause))
    return observations


def _warm_up(trial: Trial, call: Call) -> tuple[Produced, float]:
    """The decoy's values, and a delay that outlasts a call. The decoy is left in place.

    A first call compiles and allocates, and both can wait for the whole device. Memory that the hook
    reuses is left with the decoy's values, so it cannot be right by accident.
    """
    decoy = trial.rows.array[::-1]
    trial.runtime.synchronize()
    call.load(decoy)
    call.run()
    start = time.perf_counter()
    call.run()
    seconds = time.perf_counter() - start
    produced = call.produced(decoy)
    call.load(decoy)
    return produced, delay_for(seconds)


def delay_for(seconds: float) -> float:
    """A delay that outlasts a call of so many seconds."""
    return min(max(10 * seconds, _SHORTEST_DELAY), _LONGEST_DELAY)
