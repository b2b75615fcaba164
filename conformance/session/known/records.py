"""What a known-failure file says, and what that means for a case."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from tensorproof.conformance.core.results import ASPECTS, Finding, Outcome
from tensorproof.conformance.session.selection import is_glob
from tensorproof.generators.user_model.cases import is_file_case

VERSION = 2
UPDATE = "--update-known-failures"


@dataclass(frozen=True)
class Line:
    """One line. Only that of a failure has an outcome."""

    text: str
    number: int
    outcome: Outcome | None = None
    # A case id or a glob.
    pattern: str = ""
    # How the case fails, as `Finding.signature` has it, or a glob. Without one, any way will do.
    signature: str = ""
    # It is the version, or lists what works. Updating writes such lines anew.
    is_generated: bool = False

    @property
    def comment(self) -> str:
        return self.text[self.text.index("#") :] if "#" in self.text else ""

    def covers(self, case_id: str) -> bool:
        return fnmatchcase(case_id, self.pattern) if is_glob(self.pattern) else case_id == self.pattern

    def describes(self, finding: Finding) -> bool:
        if self.outcome is None or not finding.outcome.matches(self.outcome):
            return False
        return fnmatchcase(finding.signature, self.signature or "*")


@dataclass(frozen=True)
class KnownFailures:
    lines: tuple[Line, ...] = ()
    # For each hook, the ids of the cases that work by it, and the `ASPECTS` that it gives.
    works: Mapping[str, frozenset[str]] = field(default_factory=dict)
    version: int = VERSION
    newline: str = "\n"

    def listing(self, case_id: str) -> list[Line]:
        return [line for line in self.lines if line.outcome and line.covers(case_id)]

    def knows(self, case_id: str, finding: Finding) -> bool:
        return any(line.describes(finding) for line in self.listing(case_id))

    def worked(self, case_id: str) -> list[str]:
        """The hooks by which the case is recorded as working."""
        return [hook for hook, case_ids in self.works.items() if case_id in case_ids]

    def is_stale(self, case_id: str, finding: Finding) -> bool:
        """Whether the case is listed as failing, ran, and ended otherwise by every hook."""
        if finding.outcome in (Outcome.SKIPPED, Outcome.BLOCKED) or not self.listing(case_id):
            return False
        return not any(self.knows(case_id, part) for part in finding.parts)

    def news(self, case_id: str, finding: Finding, pedantic: bool) -> Finding | None:
        """The finding by which the case fails the run, if there is one, with a word on what is listed.

        One hook's known failure, or its pass, does not cover for another hook.
        """
        for part in (finding, *finding.by_hook):
            if part.outcome.fails(pedantic) and not self.knows(case_id, part):
                return self._with_listing(case_id, replace(part, by_hook=finding.by_hook))
        hooks = self.worked(case_id)
        lost = [part for part in finding.by_hook if part.hook in hooks and part.outcome.fails(pedantic)]
        lost += [part for part in finding.parts if part.hook in hooks and part.outcome.is_lacking]
        if lost or (hooks and finding.outcome.is_lacking):
            first = replace(next(iter(lost), finding), by_hook=finding.by_hook)
            return first.adding(known=f"it used to work; {UPDATE} accepts the loss")
        return self._with_listing(case_id, finding) if self.is_stale(case_id, finding) else None

    def orphans(self, catalogue: Collection[str]) -> list[Line]:
        """The lines of failures that match no case. Those for `--file` cases cannot be checked."""
        lines = [line for line in self.lines if line.outcome and not is_file_case(line.pattern)]
        return [
            line for line in lines if line.pattern not in catalogue and not any(map(line.covers, catalogue))
        ]

    def gone(self, hooks: Collection[str], catalogue: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        """For each hook, the cases that worked and that no run has now, as when it or a codec is removed."""
        for hook, case_ids in self.works.items():
            absent = [
                case_id
                for case_id in sorted(case_ids)
                if hook not in hooks
                or not (case_id in catalogue or case_id in ASPECTS or is_file_case(case_id))
            ]
            if absent:
                yield hook, absent

    def _with_listing(self, case_id: str, finding: Finding) -> Finding:
        listed = " or ".join(f"{line.outcome} {line.signature}".strip() for line in self.listing(case_id))
        if not listed:
            return finding
        found = f"{finding.outcome} {finding.signature}".strip()
        return finding.adding(known=f"listed as {listed}, but it is {found}; {UPDATE} corrects the file")
