"""The columns of the scoreboard. Reports of one implementation share a column if no case is in both."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from tensorproof.conformance.core.command_lines import prefix_of
from tensorproof.scoreboard.records import Entry, Report


@dataclass(eq=False)
class Contender:
    """`number` is its place among the columns, and `label` is unique among them."""

    number: int
    label: str
    reports: list[Report] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.reports[0].name

    @property
    def version(self) -> str:
        return self.reports[0].version

    @property
    def release(self) -> str:
        """Its version and commits, as far as they are known."""
        commits = dict.fromkeys(report.short_commit for report in self.reports)
        return " ".join(filter(None, [self.version, *commits]))

    @property
    def hooks(self) -> set[str]:
        return {hook for report in self.reports for hook in report.hooks}

    @property
    def warnings(self) -> Iterator[str]:
        for report in self.reports:
            if not report.complete:
                yield f"{report.file} is incomplete: not every selected case ran"
            if all(entry.outcome.is_unchecked for entry in report.entries.values()):
                yield f"{report.file} checked nothing"

    @property
    def remarks(self) -> list[str]:
        errors = (f"error: {problem}" for report in self.reports for problem in report.problems)
        return list(
            dict.fromkeys([*errors, *(remark for report in self.reports for remark in report.remarks)])
        )

    @property
    def environments(self) -> list[str]:
        """One line for each report: when and where it ran."""
        described = (
            [report.day, *(f"{name} {value}" for name, value in report.environment.items())]
            for report in self.reports
        )
        return list(dict.fromkeys(", ".join(filter(None, it)) or "not recorded" for it in described))

    def takes(self, report: Report) -> bool:
        first = self.reports[0]
        if (report.name, report.version) != (first.name, first.version):
            return False
        if first.label and report.label and first.label != report.label:
            return False
        return self.entries.keys().isdisjoint(report.entries)


def contenders_of(reports: Sequence[Report], in_histories: Container[Report | None] = ()) -> list[Contender]:
    contenders: list[Contender] = []
    seen: Counter[str] = Counter()
    for report in reports:
        contender = next((other for other in contenders if other.takes(report)), None)
        if contender is None:
            label = _label_of(report, is_one_of_several=report in in_histories)
            seen[label] += 1
            again = f" ({seen[label]}: {report.file})" * (seen[label] > 1)
            contenders.append(contender := Contender(len(contenders), label + again))
        contender.reports.append(report)
        contender.entries |= report.entries
    return contenders


def _label_of(report: Report, is_one_of_several: bool) -> str:
    """A file or a command is a poor name, so a label replaces it, unless that names a run of a history."""
    if not report.label:
        return report.name
    is_file_or_command = prefix_of(report.name) or report.name.endswith((".py", ".toml"))
    return report.label if is_file_or_command and not is_one_of_several else f"{report.name} ({report.label})"
