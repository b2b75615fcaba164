"""Ordinary products in a special situation: beside other calls, on a stream, in a graph."""

from dataclasses import replace

import numpy as np

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.decode.device.trials import Observation
from tensorproof.conformance.suites.matmul import ordering, tasks
from tensorproof.conformance.suites.matmul.diagnosis import describe
from tensorproof.conformance.suites.matmul.products import (
    Multiplier,
    Product,
    Reply,
    calls_of,
    given_of,
    read_reply,
)
from tensorproof.generators.matmul.cases import Focus
from tensorproof.generators.matmul.probes import Probe
from tensorproof.reference.products.arithmetic import Arithmetic

SITUATIONS = (Focus.REPEATS, Focus.STREAM, Focus.GRAPH)
_SHARED = Cause(
    "shared-state", "it is right alone, so it keeps something of another layer or of an earlier x"
)


def judge(multiplier: Multiplier, focus: Focus, probe: Probe, arithmetic: Arithmetic) -> Reply:
    """A product that is wrong without the situation too comes back as it is, for the usual diagnosis."""
    hook, declares = multiplier.hook, multiplier.declares
    sample = probe.sample(arithmetic, most_calls=1)
    multiplier.forget()
    if not isinstance(alone := multiplier.multiply(sample, arithmetic), Product) or not alone.is_right:
        return alone
    # The second call is the decoy.
    experts = None if sample.experts is None else np.concatenate([sample.experts, sample.experts[::-1]])
    calls = calls_of(replace(sample, x=np.concatenate([sample.x, -sample.x]), experts=experts), arithmetic)
    given, work = given_of(sample.weights), multiplier.work(sample)
    seen: list[Observation] | Refusal | Fault
    if focus is Focus.REPEATS:
        other = given_of(probe.sample(arithmetic, 1, label="another layer").weights)
        reply = hook.call(work, tasks.multiply_among_others, given, calls, declares, other)
        seen = (
            [Observation(reply[0], "between calls on another layer", _SHARED)]
            if isinstance(reply, list)
            else reply
        )
    else:
        task = ordering.in_a_graph if focus is Focus.GRAPH else ordering.on_a_side_stream
        seen = hook.call(work, task, given, calls, declares)
    if isinstance(seen, Refusal) and focus is Focus.GRAPH:
        # A capture that was broken off can leave the library's allocator in capture mode.
        hook.worker.discard()
    if isinstance(seen, Refusal):
        return hook.judge_refusal(seen, Need.EXPECTED, probe.source.feature)
    if isinstance(seen, Fault):
        return seen.finding
    for observation in seen:
        product = read_reply(sample, arithmetic, [observation.produced])
        if not isinstance(product, Product):
            return product
        if not product.is_right:
            return describe(product).adding(seen=observation.seen).because(observation.cause)
    return alone
