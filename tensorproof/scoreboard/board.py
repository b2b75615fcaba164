"""Everything that the scoreboard shows, for either of its forms."""

from collections.abc import Sequence

from tensorproof.scoreboard.contenders import contenders_of
from tensorproof.scoreboard.faults import Harm
from tensorproof.scoreboard.findings import findings_of
from tensorproof.scoreboard.grids import area_rows, dtype_grids
from tensorproof.scoreboard.history import histories_of
from tensorproof.scoreboard.overview import kinds_of
from tensorproof.scoreboard.plots import codec_points, speed_plots
from tensorproof.scoreboard.records import Report

MEANINGS = {
    "fail": "broke a rule",
    "pass": "met the rule",
    "lenient": "loaded a file that the format forbids, but that can be read",
    "advisory": "differs where sound implementations disagree, or measures poorly",
    "unsupported": "the implementation lacks the feature",
    "skipped": "the machine lacked something",
    "blocked": "a case that it depends on did not pass",
    "not run": "the run left the case out, or it does not apply",
}


class Board:
    def __init__(self, reports: Sequence[Report], side_by_side: bool = False) -> None:
        """With `side_by_side`, no reports are taken for a history."""
        self.histories = [] if side_by_side else list(histories_of(reports))
        standing = {run: shown for history in self.histories for run, shown in history.standing().items()}
        shown = filter(None, (standing.get(report, report) for report in reports))
        self.contenders = contenders_of(list(shown), in_histories=standing.values())
        self.areas = area_rows(self.contenders)
        self.dtypes = list(dtype_grids(self.contenders))
        self.findings = [findings_of(contender) for contender in self.contenders]
        self.kinds = kinds_of(self.findings)
        self.speeds = speed_plots(self.contenders)
        self.timed = list(dict.fromkeys(it for plot in self.speeds for it in plot.contenders))
        self.codecs = codec_points(self.contenders)

    @property
    def warnings(self) -> list[str]:
        return [warning for findings in self.findings for warning in findings.warnings]

    @property
    def harms(self) -> list[Harm]:
        """The kinds of fault that need explaining here."""
        found = {fault.harm for findings in self.findings for fault in findings.faults}
        return [harm for harm in Harm if harm in found]
