"""Judging decoders on the tensors of the user's own model, some rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod

from tensorproof.conformance.core.progress import progress_bar
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.decode.checker import DecodeChecker
from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.decode.samples import DecodeCase, Rows
from tensorproof.reference.chunking import StoredTensor, plan
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS
from tensorproof.reference.storage.parts import Model
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, counted

_CHUNK_BUDGET = 48 * 2**20


def judge_decoding(label: str, model: Model, context: Context) -> Finding:
    """Only block types and small floats have anything to decode."""
    checker, findings, unchecked = DecodeChecker(context), [], Counter[str]()
    tensors = {
        name: it
        for name, it in model.checkpoint.tensors.items()
        if len(it.data) and (DTYPES[it.dtype].is_block or DTYPES[it.dtype] in SMALL_FLOATS)
    }
    with progress_bar(label, sum(len(it.data) for it in tensors.values())) as advance:
        for name, tensor in tensors.items():
            finding = checker.judge(_as_case(name, tensor))
            if finding.blocked_by in CATALOGUE:
                basic = finding.blocked_by
                finding = context.finding_of(basic).adding(
                    case=f"{basic}, so no {tensor.dtype} tensor was tried"
                )
            if finding.outcome.is_unchecked:
                unchecked[tensor.dtype] += 1
            else:
                findings.append(replace(finding, input=None, by_hook=()))
            if finding.outcome.is_loss:
                break
            advance(len(tensor.data))
    left = ", ".join(f"{count:,} of {dtype}" for dtype, count in unchecked.items())
    if not findings:
        return Finding(Outcome.UNSUPPORTED, f"no tensor was decoded{': ' + left if left else ''}")
    finding, right = worst(findings), sum(not it.outcome.fails() for it in findings)
    if finding.outcome is Outcome.PASS:
        return Finding(Outcome.PASS, f"{counted(right, 'tensor')} decoded", hook=finding.hook).adding(
            lacking=left
        )
    return finding.adding(tensors=f"{right:,} of the {len(findings):,} decoded are right", lacking=left)


def _as_case(name: str, tensor: Tensor) -> DecodeCase:
    dtype = DTYPES[tensor.dtype]
    return DecodeCase(
        id=name,
        verdict=Verdict.OPTIONAL,
        authority="",
        summary="",
        twin=f"decode.{dtype.slug}",
        dtype=dtype,
        make=partial(_chunks, name, tensor),
        only=("dequantize", "dequantize_into"),
    )


def _chunks(name: str, tensor: Tensor, dtype: DType) -> Iterator[Rows]:
    """A row that ends inside a byte is no input for a decoder, so such a tensor is taken as one row."""
    columns = (
        tensor.shape[-1]
        if tensor.shape and not dtype.stored_bits(tensor.shape[-1:]) % 8
        else prod(tensor.shape)
    )
    stored = StoredTensor.of(replace(tensor, shape=(prod(tensor.shape) // columns, columns)))
    for origin, chunk in plan(stored, _CHUNK_BUDGET).chunks(stored):
        yield Rows(f"tensor {brief(name)}, from element {list(origin)}", chunk.little_endian())
