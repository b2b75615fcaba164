"""Judging a loader on the user's own model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import psutil
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from tensorproof.conformance.containers import CHANGED_INPUT, ContainerJudge
from tensorproof.conformance.loader import FIRST_CALL_MEMORY
from tensorproof.conformance.outcomes import Finding, Outcome, worst
from tensorproof.conformance.user_files import UserFileCase, read_model
from tensorproof.conformance.worker import models
from tensorproof.conformance.worker.protocol import Fault, Limits, Refusal
from tensorproof.reference.mapped import Reading
from tensorproof.reference.text import counted

# A slow disk or an interpreted decoder manages this many bytes a second.
_SLOWEST_RATE = 2**20
# Weights of one bit grow this much as float32, and a loader may hold a second copy.
_LARGEST_GROWTH = 64


def judge_model(case: UserFileCase, judge: ContainerJudge) -> Finding:
    _, reading = read_model(case.path)
    before = _stamp(case.path)
    try:
        reply = _compare(case, judge, reading)
    finally:
        # A whole model must not count against the next case's memory.
        judge.loader.worker.discard()
    if _stamp(case.path) != before:
        return CHANGED_INPUT
    if isinstance(reply, Refusal):
        return _judge_refusal(reply, reading, judge)
    return reply.finding if isinstance(reply, Fault) else reply


def _compare(case: UserFileCase, judge: ContainerJudge, reading: Reading) -> Finding | Refusal | Fault:
    loader, size = judge.loader, case.path.stat().st_size
    memory = min(FIRST_CALL_MEMORY + _LARGEST_GROWTH * size, psutil.virtual_memory().available)
    limits = Limits(round(6 * loader.seconds + size / _SLOWEST_RATE), memory, maps_files=True)
    findings = []
    with _progress_bar() as progress:
        bar = progress.add_task(case.id, total=None)
        opened = loader.worker.call(limits, models.open_model, case.format.hook, case.path.absolute())
        if isinstance(opened, Refusal | Fault):
            return opened
        header, names, gave_metadata = opened
        loader.gave_tensors, loader.gave_metadata = True, loader.gave_metadata or gave_metadata
        sizes = {name: len(reading.checkpoint.tensors[name].data) for name in names}
        progress.update(bar, total=sum(sizes.values()))
        for name in names:
            reply = loader.worker.call(limits, models.compare_one, name, loader.declares)
            if isinstance(reply, Refusal | Fault):
                return reply
            findings.append(reply)
            progress.advance(bar, sizes[name])
    return _sum_up(header, findings)


def _sum_up(header: Finding, tensors: Sequence[Finding]) -> Finding:
    finding = worst([*tensors, header] if header.outcome is Outcome.PASS else [header, *tensors])
    if finding.outcome is Outcome.PASS:
        return replace(finding, headline=f"{counted(len(tensors), 'tensor')} compared")
    right = sum(it.outcome is Outcome.PASS for it in tensors)
    return finding.adding(tensors=f"{right:,} of the {len(tensors):,} compared are right")


def _judge_refusal(refusal: Refusal, reading: Reading, judge: ContainerJudge) -> Finding:
    lacking = judge.lacking({tensor.dtype for tensor in reading.checkpoint.tensors.values()})
    if lacking:
        return Finding(Outcome.UNSUPPORTED, f"no {', '.join(lacking)}: {refusal.message}")
    if reading.disputed:
        note = f"a loader may refuse this file under {', '.join(reading.disputed)}"
        return Finding(Outcome.UNSUPPORTED, refusal.message, {"note": note})
    return Finding(Outcome.REFUSED_VALID, refusal.message)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
