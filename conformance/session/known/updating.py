"""Bringing a known-failure file up to date. Comments stay, as do the lines of cases that did not run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import Finding, Outcome, aspects_of
from tensorproof.conformance.session.known.braces import compressed
from tensorproof.conformance.session.known.records import UPDATE, VERSION, KnownFailures, Line
from tensorproof.reference.text import abridged

_HEADING = "# Known failures for tensorproof: an outcome, a case id (or glob), and how the case fails."
_WORKS_HEADING = f"# What works, by hook. A run fails if any of it is lost. {UPDATE} writes the rest."


@dataclass(frozen=True)
class Update:
    known: KnownFailures
    # Those of the cases that ran, by id.
    findings: Mapping[str, Finding]
    # The subject's hooks, and the id of every case that a run could have.
    hooks: Collection[str]
    catalogue: Collection[str]
    pedantic: bool

    @property
    def data(self) -> bytes:
        texts = [] if self.known.lines else [_HEADING]
        texts += [text for revised in self._revised.values() for text in revised]
        while texts and not texts[-1].strip():
            texts.pop()
        written = {text.partition("#")[0].strip() for text in texts}
        texts += [text for case_id in self.findings for text in self._new(case_id) if text not in written]
        texts += ["", _WORKS_HEADING, f"version {VERSION}"]
        texts += [f"works {hook} {word}" for hook in HOOKS for word in compressed(self._works[hook])]
        return "".join(text + self.known.newline for text in texts).encode(errors="surrogateescape")

    def notes(self) -> Iterator[str]:
        """What the user should know of the changes."""
        lost = {case_id for hook, was in self.known.works.items() for case_id in was - self._works[hook]}
        if lost:
            yield f"no longer recorded as working ({len(lost):,}): {' '.join(abridged(sorted(lost)))}"
        comments = [line for line in self.known.lines if self._revised[line] == [_retired(line)]]
        if comments:
            yield "kept as comments, since they no longer apply:"
            yield from (f"  {line.text.strip()}" for line in comments)

    @cached_property
    def _works(self) -> dict[str, set[str]]:
        works = {hook: set(self.known.works.get(hook, ())) for hook in HOOKS}
        for hook, case_ids in self.known.gone(self.hooks, self.catalogue):
            works[hook] -= set(case_ids)
        for case_id, finding in self.findings.items():
            outcomes = {part.hook: part.outcome for part in finding.parts}
            for hook, case_ids_now in works.items():
                if hook in outcomes and outcomes[hook].works:
                    case_ids_now.add(case_id)
                elif outcomes.get(hook, finding.outcome) is not Outcome.SKIPPED:
                    case_ids_now.discard(case_id)
        for hook, aspects in aspects_of(self.findings.values()).items():
            works[hook] = (works[hook] - aspects.keys()) | {name for name in aspects if aspects[name]}
        return works

    @cached_property
    def _revised(self) -> dict[Line, list[str]]:
        """What takes the place of each line."""
        orphans = self.known.orphans(self.catalogue)
        revised = {}
        for line in self.known.lines:
            if line.outcome and line not in orphans:
                texts = self._revise(line)
            elif line.outcome or line.is_generated or line.text == _WORKS_HEADING:
                texts = []
            else:
                texts = [line.text]
            has_comment = line.comment and line.text != _WORKS_HEADING
            revised[line] = texts or ([_retired(line)] if has_comment else [])
        return revised

    def _revise(self, line: Line) -> list[str]:
        covered = [
            case_id for case_id in dict.fromkeys([*self.catalogue, *self.findings]) if line.covers(case_id)
        ]
        ran = {case_id: self.findings[case_id] for case_id in covered if case_id in self.findings}
        stale = [case_id for case_id, finding in ran.items() if self.known.is_stale(case_id, finding)]
        # A line that does not say how its cases fail learns that now.
        signatures = {
            case_id: sorted(
                {line.signature or part.signature for part in finding.parts if line.describes(part)}
            )
            for case_id, finding in ran.items()
        }
        seen = {signature for found in signatures.values() for signature in found}
        if not stale and seen <= {line.signature}:
            return [line.text]
        if not stale and len(seen) == 1:
            return [_commented(_text(line.outcome, line.pattern, seen.pop()), line)]
        texts = []
        for case_id in covered:
            if case_id in stale:
                texts += self._new(case_id)
            else:
                found = signatures.get(case_id) or [line.signature]
                texts += [_text(line.outcome, case_id, signature) for signature in found]
        return [_commented(text, line) for text in texts]

    def _new(self, case_id: str) -> list[str]:
        """The lines for a case's failures that are not listed."""
        texts = [
            _text(part.outcome, case_id, part.signature)
            for part in self.findings[case_id].parts
            if part.outcome.fails(self.pedantic) and not self.known.knows(case_id, part)
        ]
        return list(dict.fromkeys(texts))


def _text(outcome: Outcome | None, pattern: str, signature: str) -> str:
    return f"{outcome} {pattern} {signature}".rstrip()


def _commented(text: str, line: Line) -> str:
    return f"{text}  {line.comment}".rstrip()


def _retired(line: Line) -> str:
    """A line that goes away, kept for the sake of its comment."""
    return f"# was: {line.text.strip()}"
