"""The three ways in which a subject can decode: two hooks, and a loader that returns floats."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from tensorproof.conformance.arrays.snapshot import Snapshot
from tensorproof.conformance.compare.tensors import values_in
from tensorproof.conformance.compare.values import F6_ORDER, BlockComparison, compare_plain, from_the_top
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import PASSED, Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.decode import tasks
from tensorproof.conformance.suites.decode.batches import Reply, Runner, batches_of, exact_type
from tensorproof.conformance.suites.decode.routes import Attempts, Route, as_file
from tensorproof.conformance.suites.decode.tasks import Produced, Step
from tensorproof.conformance.suites.loaders.loader import loader_of
from tensorproof.generators.builders.gguf import QUANTIZED, GgufFile
from tensorproof.generators.cases import GGUF, Verdict
from tensorproof.generators.decode.samples import DecodeCase, DTypeCase, Rows
from tensorproof.reference.declares import declared_for
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape, dequantize
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

_NAME = "a.weight"
_WIDE = 16


class Decoder(Route):
    @abstractmethod
    def _call(self, dtype: DType, rows: Rows, output: str) -> Reply: ...

    def _outputs(self, dtype: DType) -> list[str]:
        """The output types to ask for, where the hook can be asked."""
        return [""]

    def _roundings(self, dtype: DType, returned: str) -> list[str]:
        """The types to which a plain dtype's values may have been rounded."""
        declared = [
            *declared_for(self.declares, "outputs", dtype.name),
            declared_for(self.declares, "compute", dtype.name),
        ]
        return [name for name in declared if name != "F32" and dtype.kind != "complex"]

    def skips(self, rows: Rows) -> bool:
        unwanted = rows.view.is_strided and not self.declares.strided
        # torch has no negative strides.
        return unwanted or (rows.view.data == "reversed rows" and self.declares.arrays == "torch")

    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal:
        return self._judge_replies(case.dtype, rows, partial(self._call, case.dtype, rows))

    def _judge_replies(
        self, dtype: DType, rows: Rows, reply_for: Callable[[str], Reply | None]
    ) -> Finding | Refusal:
        """`reply_for` makes the call for an output. It gives None for a result that is known to be right."""
        findings = []
        for output in self._outputs(dtype):
            if (reply := reply_for(output)) is None:
                continue
            if isinstance(reply, Refusal):
                return reply
            finding, block = self.compare(dtype, rows.array, reply)
            if finding.outcome is not Outcome.PASS:
                finding = self._with_input(dtype, rows, output, finding.adding(out=output), block)
            findings.append(finding)
            if finding.outcome.fails():
                break
        return worst(findings)

    def compare(self, dtype: DType, data: Array, reply: Produced | Fault) -> tuple[Finding, int | None]:
        """The finding, and the first wrong block."""
        if isinstance(reply, Fault):
            return reply.finding, None
        got, shape = reply.tensor, decoded_shape(dtype, data)
        if reply.trespass:
            return Finding(Outcome.WRONG_VALUE, reply.trespass, symptom="trespass"), None
        if misfit := _misfit(dtype, got, shape):
            return Finding(Outcome.WRONG_VALUE, misfit, symptom="shape"), None
        if not data.size:
            return PASSED, None
        values = values_in(got).reshape(shape)
        if not dtype.is_block:
            return self._judge_plain(dtype, data, values, got.dtype), None
        comparison = BlockComparison(dtype, got.dtype, self.declares)
        comparison.add(data, values)
        return comparison.finding(), comparison.first_wrong_block

    def _judge_plain(self, dtype: DType, data: Array, values: Array, returned: str) -> Finding:
        basic = self.hook.basics.get(f"decode.{dtype.slug}")
        finding = compare_plain(
            dtype,
            data,
            values,
            self._roundings(dtype, returned),
            compute=declared_for(self.declares, "compute", dtype.name),
            suspect=basic.cause.id if basic and basic.cause else "",
        )
        if (
            dtype.bits == 6
            and finding.outcome.fails()
            and np.array_equal(from_the_top(dtype, data), values.ravel())
        ):
            return replace(finding, outcome=Outcome.ADVISORY).because(F6_ORDER)
        return finding

    def _with_input(
        self, dtype: DType, rows: Rows, output: str, finding: Finding, block: int | None
    ) -> Finding:
        """Attach the smallest input that shows the fault: one block, if that fails alone."""
        data = rows.array
        if block is not None and data.size > dtype.bits // 8 and finding.outcome.fails():
            alone = replace(rows, array=data.reshape(-1, dtype.bits // 8)[block : block + 1])
            reply = self._call(dtype, alone, output)
            if isinstance(reply, Produced) and self.compare(dtype, alone.array, reply)[0].outcome.fails():
                data, finding = alone.array, finding.adding(saved=f"block {block}, which is also wrong alone")
        want = dequantize(dtype.name, data)
        tensors = {_NAME: Tensor(dtype.name, want.shape, data.tobytes())}
        if want.dtype == np.float32:
            tensors["expected"] = Tensor("F32", want.shape, want.tobytes())
        return replace(finding, input=as_file(tensors, dtype.ggml_id is not None))


def _misfit(dtype: DType, got: Tensor, shape: tuple[int, ...]) -> str:
    returned = DTYPES.get(got.dtype)
    needs_floats = dtype.is_block or dtype.kind == "float"
    if returned is None or returned.is_block or (needs_floats and returned.kind != "float"):
        return f"the result is {brief(got.dtype)}, which is not the decoded values of {dtype.name}"
    # Nothing can be wrong with an empty result, however it is shaped.
    if tuple(got.shape) != shape and (all(shape) or all(got.shape)):
        return f"the result has shape {brief(list(got.shape))}, not {list(shape)}: (rows, elements in a row)"
    if len(got.data) != returned.stored_bytes(shape):
        return f"the result has {len(got.data):,} bytes, which does not fit its shape"
    return ""


class InMemory(Decoder):
    """A hook that is given arrays. Its calls go in batches."""

    def attempts(self, case: DTypeCase, inputs: Iterable[Rows]) -> Attempts:
        dtype, trays = case.dtype, self.hook.worker.trays
        if not trays or not isinstance(case, DecodeCase):
            yield from super().attempts(case, inputs)
            return
        types = {output: self.expected_type(dtype, output) for output in self._outputs(dtype)}
        with closing(batches_of(dtype, inputs, types, trays)) as batches:
            for batch in batches:
                runner = Runner(self.hook, dtype, batch)
                for rows, steps in batch.inputs:
                    reply_for = partial(self._reply_for, dtype, rows, runner, steps)
                    yield rows, self._judge_replies(dtype, rows, reply_for)

    def expected_type(self, dtype: DType, output: str) -> str:
        """The likeliest type of the result, among those in which `compare` passes the nearest values."""
        first: str = declared_for(self.declares, "outputs", dtype.name)[0]
        return output or (first if first in self._roundings(dtype, first) else exact_type(dtype))

    def _reply_for(
        self, dtype: DType, rows: Rows, runner: Runner, steps: Mapping[str, Step], output: str
    ) -> Reply | None:
        if runner.has_made(steps[output]):
            return runner.reply_to(steps[output])
        return self._call(dtype, rows, output)


class Returning(InMemory):
    hook_name = "dequantize"

    def skips(self, rows: Rows) -> bool:
        return super().skips(rows) or rows.view.out != "dense"

    def _call(self, dtype: DType, rows: Rows, output: str) -> Reply:
        return self.hook.call(
            self.hook.work, tasks.call_returning, self.hook_name, dtype.name, rows, self.declares
        )


class Filling(InMemory):
    hook_name = "dequantize_into"

    def excuse(self, dtype: DType) -> Finding | None:
        if dtype.kind == "complex":
            return Finding(Outcome.UNSUPPORTED, "out is never complex")
        return super().excuse(dtype)

    def _outputs(self, dtype: DType) -> list[str]:
        outputs: list[str] = list(declared_for(self.declares, "outputs", dtype.name))
        # Conversions from wide types to half types round once or twice, and both are sound.
        return outputs if dtype.is_block or dtype.bits <= _WIDE or dtype.name == "F32" else outputs[:1]

    def _roundings(self, dtype: DType, returned: str) -> list[str]:
        return [returned, declared_for(self.declares, "compute", dtype.name)]

    def _call(self, dtype: DType, rows: Rows, output: str) -> Reply:
        return self.hook.call(self.hook.work, tasks.call_into, dtype.name, rows, self.declares, output)


class Loading(Decoder):
    hook_name = GGUF.hook

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._loader = loader_of(context, GGUF)
        self._finding_of = context.finding_of

    def excuse(self, dtype: DType) -> Finding | None:
        if self._finding_of(GGUF.dtype_basic(dtype.name)).decoded:
            return None
        return Finding(Outcome.UNSUPPORTED, f"{self.hook_name} does not return {dtype.name} as floats")

    def need(self, case: DTypeCase) -> Need:
        """The loader has shown that it has the dtype."""
        return Need.PERMITTED if case.verdict is Verdict.EITHER else Need.MANDATORY

    def _call(self, dtype: DType, rows: Rows, output: str) -> Reply:
        shape = decoded_shape(dtype, rows.array)
        file = GgufFile([(_NAME, Tensor(dtype.name, shape, rows.array.tobytes()))]).with_keys(QUANTIZED)
        reply = self._loader.load([file.build()], valid=True).reply
        if not isinstance(reply, Snapshot):
            return reply  # type: ignore[no-any-return]
        got = reply.tensors.get(_NAME)
        if got is None or got.data is None:
            return Fault(Outcome.WRONG_VALUE, f"the tensor {_NAME} is missing")
        padding = got.shape[:-2] if self.declares.pads_rank else ()
        return Produced(replace(got, shape=got.shape[-2:]) if set(padding) == {1} else got)
