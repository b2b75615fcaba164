"""The columns of the scoreboard. Reports of one implementation share a column if no case is in both."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tensorproof.scoreboard.records import Entry, Report, as_line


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
    def hooks(self) -> set[str]:
        return {hook for report in self.reports for hook in report.hooks}

    @property
    def warnings(self) -> Iterator[str]:
        for report in self.reports:
            file = as_line(report.path.name)
            if not report.complete:
                yield f"{file} is incomplete: not every selected case ran"
            if all(entry.outcome.is_unchecked for entry in report.entries.values()):
                yield f"{file} checked nothing"

    @property
    def remarks(self) -> list[str]:
        return list(dict.fromkeys(remark for report in self.reports for remark in report.remarks))

    @property
    def environments(self) -> list[str]:
        """One line for each report: when and where it ran."""
        described = (
            [report.finished[:10], *(f"{name} {value}" for name, value in report.environment.items())]
            for report in self.reports
        )
        return list(dict.fromkeys(", ".join(filter(None, it)) or "not recorded" for it in described))

    def takes(self, report: Report) -> bool:
        same = (report.name, report.version) == (self.name, self.version)
        return same and self.entries.keys().isdisjoint(report.entries)


def contenders_of(reports: Sequence[Report]) -> list[Contender]:
    contenders: list[Contender] = []
    seen: Counter[str] = Counter()
    for report in reports:
        contender = next((it for it in contenders if it.takes(report)), None)
        if contender is None:
            seen[report.name] += 1
            again = f" ({seen[report.name]}: {as_line(report.path.name)})" * (seen[report.name] > 1)
            contenders.append(contender := Contender(len(contenders), report.name + again))
        contender.reports.append(report)
        contender.entries |= report.entries
    return contenders
