"""The workloads of matrix products. The weights that a call needs count, and so do x and y."""

from functools import partial
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.bench.sites import Device, Host
from tensorproof.conformance.suites.bench.workload import Call, Prepared, Workload, in_turn
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.conformance.suites.matmul import tasks
from tensorproof.conformance.suites.matmul.diagnosis import describe
from tensorproof.conformance.suites.matmul.products import Product, calls_of, given_of, read_reply
from tensorproof.generators.bench.cases import MatmulBench
from tensorproof.generators.bench.products import input_type_of, outputs_in, timed_sample
from tensorproof.generators.matmul.probes import Sample
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.products.arithmetic import Arithmetic, arithmetic_of


def multiplying(subject: Subject, case: MatmulBench, site: Host, parts: int) -> Workload:
    declares, batch = site.declares, case.batch
    arithmetic = arithmetic_of(
        declares, case.source.feature, input_type_of(declares), batch, bool(case.source.usual_experts)
    )
    sample = timed_sample(case.source, batch, outputs_in(parts, case.outputs), arithmetic)
    given, calls = given_of(sample.weights), calls_of(sample, arithmetic)
    outputs, inputs = sample.weights.shape[-2:]
    stored = sum(len(tensor.data) for tensor in given.layer.tensors.values())
    read = int(stored * _share_in_use(sample))
    # Beside the weights: x and y, and the dense product's matrix.
    turns = site.turns(read, held=stored + 4 * batch * (inputs + outputs), beside=4 * outputs * inputs)
    layers = [tasks.Linear(subject, given, declares) for _ in range(turns)]
    callers = [tasks.Call(layer, calls) for layer in layers]

    last = len(sample.x) // batch - 1
    produced = [_produce(callers[0], index) for index in range(last)]
    # Each copy is called before the clock starts, since a kernel may finish preparing in its first call.
    for caller in callers:
        timed = _produce(caller, last)
    results = tasks.with_trespass([*produced, timed], layers[0].trespass())

    arrays = [operand.array for operand in callers[0].operands]
    size = read + calls.x[:batch].nbytes + len(timed.tensor.data)
    # The host's dense product is no yardstick for a hook that takes host arrays to a GPU of its own.
    is_elsewhere = not isinstance(site, Device) and (wants_device(declares) or bool(declares.runs_on))
    return Workload(
        first=Prepared(_judge(sample, arithmetic, results)),
        call=in_turn([partial(_multiply, layer, site, arrays) for layer in layers]),
        size=size,
        copied=size // 2,
        turns=turns,
        flops=2 * batch * outputs * inputs,
        make_dense=None if is_elsewhere else partial(_dense, site, batch, outputs, inputs, arithmetic.input),
    )


def _share_in_use(sample: Sample) -> float:
    """Of a stack, the timed call reads only the experts that its rows choose."""
    if sample.experts is None:
        return 1
    return len(np.unique(sample.experts[-sample.batch :])) / sample.weights.shape[0]


def _produce(caller: tasks.Call, index: int) -> Produced:
    caller.load(index)
    caller.run()
    return caller.produced()


def _multiply(layer: tasks.Linear, site: Host, arrays: list[Any]) -> Any:
    result = layer.multiply(*arrays)
    site.force(result)
    return result


def _judge(sample: Sample, arithmetic: Arithmetic, results: list[Produced]) -> Finding:
    with np.errstate(all="ignore"):
        product = read_reply(sample, arithmetic, results)
        if not isinstance(product, Product):
            assert isinstance(product, Finding)
            return product
        if not product.is_judged.any():
            return Finding(Outcome.UNSUPPORTED, "the declared types do not reach so far")
        if product.is_right:
            return PASSED
        outputs, inputs = sample.weights.shape[-2:]
        given = f"M={sample.batch} N={outputs} K={inputs}, x in {arithmetic.input}"
        return describe(product.first_wrong_call()).adding(given=given)


def _dense(site: Host, batch: int, outputs: int, inputs: int, input_type: str) -> Call:
    """`x @ W.T` by the hook's array library. Most processors have no quick product of half types."""
    dtype = "F16" if isinstance(site, Device) and input_type != "F32" else "F32"
    values = (np.random.default_rng(0).random((max(batch, outputs), inputs), np.float32) - 0.5).astype(
        numpy_type(dtype)
    )
    codes = values.view(f"u{values.itemsize}")
    x, size = site.place(codes[:batch], dtype), codes[:outputs].nbytes
    matrices = [site.place(codes[:outputs], dtype).T for _ in range(site.turns(size, held=size))]
    return in_turn([partial(x.__matmul__, matrix) for matrix in matrices])
