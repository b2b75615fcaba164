"""Count the faults in the reports, and write the lists of docs/findings.md: `python results/findings.py`.

One reproducer is one fault, unless a line of its docstring starts with one of these:

    Same as: gguf/lenient.py    it is that script's fault, seen through another front end or library
    By design: REASON           the library documents it, or chose it
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from make import ADAPTERS, IMPLS, REPORTS, RESULTS

from tensorproof.conformance.core.markdown import table_lines
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN
from tensorproof.reference.storage.atomic import write_atomically
from tensorproof.scoreboard.faults import Fault, Harm, faults_of
from tensorproof.scoreboard.reader import read_report
from tensorproof.scoreboard.records import Report
from tensorproof.scoreboard.reproducers import Reproducer, reproducers_beside

PAGE = RESULTS.parent / "docs" / "findings.md"
# The kinds that count as faults, as the page's markers name them: the heading, and the meaning.
KINDS = {
    "silent": ("Silent", "A wrong result, with no error"),
    "unreadable": ("Unreadable files", "Saving succeeds, but the file is invalid"),
    "crashes": ("Crashes", "The process ends, hangs or runs out of memory"),
    "accepted": ("Accepted invalid input", "A broken file loads without an error"),
    "refused": ("Refused valid input", "Valid input gives an error"),
}
_KIND_OF = {
    Harm.SILENT: "silent",
    Harm.UNREADABLE: "unreadable",
    Harm.CRASH: "crashes",
    Harm.ACCEPTS: "accepted",
    Harm.REFUSES: "refused",
    Harm.DESIGN: "design",
    Harm.LENIENT: "lenient",
}
_PLACE = re.compile(r"(<!-- findings:(\w+) -->\n).*?(<!-- /findings:\2 -->)", re.DOTALL)


class Unconfirmed(Exception):
    """A failure that cannot be counted."""


@dataclass
class Finding:
    """One reproducer. `also` has the scripts that show the same thing elsewhere."""

    library: str
    script: Reproducer
    kind: str
    also: list[Reproducer] = field(default_factory=list)


def library_of(report: Report) -> str:
    """Front ends, processors and devices of one library share its name."""
    name = report.path.stem
    if name in ADAPTERS:
        return ADAPTERS[name][0]
    return BUILT_IN[IMPLS[name]].distribution or IMPLS[name]


def kind_of(fault: Fault) -> str:
    if not fault.reproducer or fault.harm not in _KIND_OF:
        raise Unconfirmed(f"{fault.entries[0].id} has no reproducer, or is the adapter's fault")
    return _KIND_OF[fault.harm]


def findings_of(reports: Iterable[Report]) -> list[Finding]:
    """Each once, by library. A script that covers no failing case is advisory."""
    found: dict[str, Finding] = {}
    for report in reports:
        scripts = reproducers_beside(report)[0]
        kinds = {fault.reproducer: kind_of(fault) for fault in faults_of(report.entries.values(), scripts)}
        for script in scripts:
            if script in kinds or script.name not in found:
                found[script.name] = Finding(library_of(report), script, kinds.get(script, "advisory"))
    distinct = []
    for finding in found.values():
        if original := finding.script.note("Same as"):
            found[f"reproducers/{original}"].also.append(finding.script)
        else:
            distinct.append(finding)
    return sorted(distinct, key=lambda finding: (finding.library.lstrip("@"), finding.script.name))


def link(text: str, script: Reproducer) -> str:
    return f"[{text}](../results/reports/{script.name})"


def links_of(finding: Finding) -> str:
    others = (f" (also {link(Path(script.name).parent.name, script)})" for script in finding.also)
    return link(Path(finding.script.name).name, finding.script) + "".join(others)


def count_cases(reports: Iterable[Report], outcome: Outcome) -> Counter[str]:
    """By library. A case that several of its reports share counts once."""
    cases = {
        (library_of(report), entry.id)
        for report in reports
        for entry in report.entries.values()
        if entry.outcome is outcome
    }
    return Counter(library for library, _ in cases)


def lenient_cases(findings: list[Finding], reports: list[Report]) -> Counter[str]:
    """By library, without those that only pass on another's leniency."""
    cases = count_cases(reports, Outcome.LENIENT)
    return Counter(
        {finding.library: cases[finding.library] for finding in findings if finding.kind == "lenient"}
    )


def count_lines(findings: list[Finding], reports: list[Report]) -> Iterator[str]:
    faults = [finding for finding in findings if finding.kind in KINDS]
    kinds = Counter(finding.kind for finding in findings)
    yield (
        f"**tensorproof finds {len(faults)} distinct, confirmed faults in"
        f" {len({fault.library for fault in faults})} of the {len(set(map(library_of, reports)))} libraries"
        f" that it has judged. {kinds['silent']} of them are silent.**"
    )
    yield ""
    rows = [
        (
            f"[{heading}](#{heading.lower().replace(' ', '-')})",
            meaning,
            str(kinds[kind]),
            str(len({fault.library for fault in faults if fault.kind == kind})),
        )
        for kind, (heading, meaning) in KINDS.items()
    ]
    yield from table_lines(("Kind", "Meaning", "Faults", "Libraries"), rows, (False, False, True, True))
    yield ""
    lenient, advisory = lenient_cases(findings, reports), count_cases(reports, Outcome.ADVISORY)
    yield (
        f"Not counted as faults: {kinds['design']} behaviours that are [documented or chosen](#by-design),"
        f" {lenient.total()} [lenient](#lenient) cases in {len(lenient)} libraries,"
        f" and {advisory.total()} [advisory](#advisory) cases in {len(advisory)}."
    )


def fault_lines(findings: list[Finding]) -> list[str]:
    rows = [(finding.library, finding.script.title, links_of(finding)) for finding in findings]
    return table_lines(("Library", "Fault", "Script"), rows)


def design_lines(findings: list[Finding]) -> list[str]:
    rows = []
    for finding in findings:
        reason = finding.script.note("By design")
        rows.append(
            (finding.library, finding.script.title, reason[0].upper() + reason[1:], links_of(finding))
        )
    return table_lines(("Library", "Behaviour", "Why it is not counted", "Script"), rows)


def lenient_lines(findings: list[Finding], reports: list[Report]) -> list[str]:
    rows = []
    for library, cases in lenient_cases(findings, reports).items():
        scripts = [links_of(finding) for finding in findings if finding.library == library]
        rows.append((library, str(cases), ", ".join(scripts)))
    return table_lines(("Library", "Cases", "Scripts"), rows, (False, True, False))


def library_lines(findings: list[Finding], reports: list[Report]) -> list[str]:
    versions = {library_of(report): report.version for report in reports}
    rows = []
    for library in sorted(versions, key=lambda name: name.lstrip("@")):
        kinds = [finding.kind for finding in findings if finding.library == library and finding.kind in KINDS]
        rows.append((library, versions[library], str(len(kinds)), str(kinds.count("silent"))))
    return table_lines(("Library", "Version", "Faults", "Silent"), rows, (False, False, True, True))


def lists_of(reports: list[Report]) -> dict[str, list[str]]:
    findings = findings_of(reports)

    def having(kind: str) -> list[Finding]:
        return [finding for finding in findings if finding.kind == kind]

    return {kind: fault_lines(having(kind)) for kind in KINDS} | {
        "count": list(count_lines(findings, reports)),
        "design": design_lines(having("design")),
        "lenient": lenient_lines(having("lenient"), reports),
        "advisory": [
            f"- {finding.library}: {finding.script.title} ({links_of(finding)})"
            for finding in having("advisory")
        ],
        "libraries": library_lines(findings, reports),
    }


def read_reports(folder: Path = REPORTS) -> list[Report]:
    return [read_report(path) for path in sorted(folder.glob("*.json")) if path.stem != "reference"]


def with_lists(page: str, lists: dict[str, list[str]]) -> str:
    return _PLACE.sub(lambda place: "\n".join([place[1], *lists[place[2]], "", place[3]]), page)


def main() -> None:
    try:
        lists = lists_of(read_reports())
    except Unconfirmed as error:
        sys.exit(f"the findings were not written: {error}")
    write_atomically(PAGE, with_lists(PAGE.read_text("utf-8"), lists).encode())
    print(lists["count"][0].strip("*"))


if __name__ == "__main__":
    main()
