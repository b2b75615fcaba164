"""In the worker: whether a product's work is ordered with its caller's, as for a decoder.

Until the true activations arrive, the buffers hold a decoy: those of the probe's second call. The
weights are prepared on another stream than they are used on, as in an engine.
"""

import time

from tensorproof.conformance.arrays.device import Runtime, open_runtime
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.device.ordering import EARLY, LATE, MISSED, STALE, delay_for
from tensorproof.conformance.suites.decode.device.trials import Observation
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.conformance.suites.matmul.tasks import Call, Calls, Given, Linear
from tensorproof.reference.declares import Declares

_TRUE, _DECOY = 0, 1


def on_a_side_stream(subject: Subject, given: Given, calls: Calls, declares: Declares) -> list[Observation]:
    runtime, linear = open_runtime(declares.arrays), Linear(subject, given, declares)
    runtime.synchronize()
    with runtime.side_stream():
        call = Call(linear, calls)
        mirrors = [operand.buffer.mirror for operand in call.operands]
        decoy, delay = _warm_up(runtime, call)
        staged, decoys = _copies(runtime, call, _TRUE), _copies(runtime, call, _DECOY)
        # The operands expect the true bits, and the device holds the decoy's until the delay is over.
        call.load(_TRUE)
        for mirror, copy in zip(mirrors, decoys, strict=True):
            runtime.copy(mirror, copy)
        runtime.synchronize()
        runtime.delay(delay)
        for mirror, copy in zip(mirrors, staged, strict=True):
            runtime.copy(mirror, copy)
        call.start()
        behind = call.produced()
        # A result that was read too soon may hold the decoy's too, but not for long.
        runtime.synchronize()
        is_early = call.produced().tensor == decoy.tensor
        _warm_up(runtime, call)
        call.load(_TRUE)
        with runtime.default_stream():
            runtime.delay(delay)
        call.start()
        beside = call.produced()
        runtime.synchronize()
    return [
        Observation(behind, "behind a delayed producer", EARLY if is_early else LATE),
        Observation(beside, "while the default stream was busy", LATE),
    ]


def in_a_graph(subject: Subject, given: Given, calls: Calls, declares: Declares) -> list[Observation]:
    runtime, linear, observations = open_runtime(declares.arrays), Linear(subject, given, declares), []
    runtime.synchronize()
    with runtime.side_stream():
        call = Call(linear, calls)
        decoy, _ = _warm_up(runtime, call)
        replay = runtime.capture(call.start)
        runtime.synchronize()
        for count, contents in enumerate((_TRUE, _DECOY, _TRUE), start=1):
            call.load(contents)
            replay()
            runtime.synchronize()
            if contents == _TRUE:
                produced = call.produced()
                cause = STALE if produced.tensor == decoy.tensor else MISSED
                observations.append(Observation(produced, f"after replay {count}, with changed x", cause))
    return observations


def _copies(runtime: Runtime, call: Call, contents: int) -> list[object]:
    call.load(contents)
    copies = [runtime.allocate(len(operand.buffer.mirror)) for operand in call.operands]
    for copy, operand in zip(copies, call.operands, strict=True):
        runtime.copy(copy, operand.buffer.mirror)
    return copies


def _warm_up(runtime: Runtime, call: Call) -> tuple[Produced, float]:
    """The decoy's result, and a delay that outlasts a call. The decoy is left in place."""
    runtime.synchronize()
    call.load(_DECOY)
    call.run()
    start = time.perf_counter()
    call.run()
    seconds = time.perf_counter() - start
    return call.produced(), delay_for(seconds)
