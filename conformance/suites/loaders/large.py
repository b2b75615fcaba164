"""The checker of loaders on huge files."""

import errno
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.core.stamps import stamps
from tensorproof.conformance.core.work import sparse_file
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.loaders.containers import CHANGED_INPUT, ContainerJudge
from tensorproof.conformance.suites.loaders.loader import loader_of
from tensorproof.conformance.suites.loaders.marks import load_marked
from tensorproof.generators.builders.tree import Sparse, Tree
from tensorproof.generators.cases import Verdict
from tensorproof.generators.loaders.large import LargeCase, Tensors
from tensorproof.reference.storage.atomic import is_out_of_space

_PROBE_BYTES = 2**24


class LargeChecker(Checker[LargeCase]):
    def judge(self, case: LargeCase) -> Finding:
        judge = ContainerJudge(loader_of(self.context, case.format), self.context.finding_of)
        return judge.hook.attempt(case, lambda: self._try(case, judge))

    def _try(self, case: LargeCase, judge: ContainerJudge) -> Finding:
        if gate := judge.hook.gate(case.format.basic, self.context.finding_of(case.format.basic)):
            return gate
        if judge.lacking([case.dtype]):
            return Finding(Outcome.UNSUPPORTED, f"no {case.dtype}")
        tree, tensors = case.make()
        with self.context.worker.folder() as root:
            try:
                _check_holes(root)
                path = tree.write(root)
            except OSError as error:
                # A file system may limit the size of one file without being full.
                if is_out_of_space(error) and error.errno != errno.EFBIG:
                    raise
                return Finding(
                    Outcome.SKIPPED, f"cannot write a huge sparse file; TMPDIR says where: {error}"
                )
            try:
                return self._load(case, tree, root, path, tensors)
            finally:
                # Gigabytes must not count against the next case's memory.
                self.context.worker.discard()

    def _load(self, case: LargeCase, tree: Tree, root: Path, path: Path, tensors: Tensors) -> Finding:
        before = stamps(root)
        loader = loader_of(self.context, case.format)
        size = sum(it.size for it in tree.files.values() if isinstance(it, Sparse))
        work = sparse_file(size)
        files = [root / name for name in tree.files]
        reply = loader.hook.call(work, load_marked, case.format, path, files, tensors, loader.declares)
        if isinstance(reply, Fault):
            if reply.outcome is Outcome.MEMORY and work.is_short_of_memory:
                return Finding(Outcome.SKIPPED, f"this machine has too little free memory: {reply.message}")
            return reply.finding
        if stamps(*before) != before:
            return CHANGED_INPUT
        if isinstance(reply, Refusal):
            finding = loader.hook.judge_refusal(
                reply, Need.MANDATORY if case.verdict.is_valid else Need.DISPUTED
            )
            return _blame_32_bits(finding) if size > 2**31 else finding
        if case.verdict is Verdict.STRICT:
            return Finding(Outcome.LENIENT, "loaded a file that the format forbids")
        if loader.is_blind:
            return replace(PASSED, loaded=True)
        loader.note_offsets(reply.aspects)
        if reply.outcome is Outcome.PASS:
            return replace(reply, loaded=True)
        return _blame_32_bits(reply) if size > 2**31 else reply


def _blame_32_bits(finding: Finding) -> Finding:
    """Small files load, so the size is what went wrong."""
    note = "small files load, so an offset, size or single read may be limited to 32 bits"
    return finding.adding(note=note) if finding.outcome.fails() and not finding.cause else finding


def _check_holes(folder: Path) -> None:
    probe = Tree({"probe": Sparse(_PROBE_BYTES, {_PROBE_BYTES - 1: b"x"})}, "probe").write(folder)
    used = 512 * getattr(probe.stat(), "st_blocks", _PROBE_BYTES)
    probe.unlink()
    if used >= _PROBE_BYTES:
        raise OSError("this file system does not show that it keeps holes")


CHECKER = LargeChecker
