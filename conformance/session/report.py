"""The JSON report. `report.schema.json` describes it."""

import json
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import numpy as np

from tensorproof import __version__
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import Result, aspects_of
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.subjects.subject import Profile
from tensorproof.generators.catalogue import CATALOGUE, CORPUS_VERSION
from tensorproof.reference.declares import changed_fields

SCHEMA_VERSION = 1
# Our member of pytest-benchmark's JSON: a report without the cases that were timed.
EMBEDDED = "tensorproof"
# The members of `environment` on which timings depend.
HARDWARE = ("machine", "cpu", "cores", "memory_gib", "gpu")


@dataclass(frozen=True, kw_only=True)
class Run:
    """A finished or interrupted run. `problems` fail it although they belong to no case.

    `again` has the command for each case that failed or drew a remark. `selection` has the options that
    chose the cases, if they are known.
    """

    redactor: Redactor
    profile: Profile
    results: Sequence[Result]
    selected: int
    pedantic: bool
    selection: Sequence[str] | None = None
    label: str = ""
    commit: str = ""
    # What was not checked, apart from the hooks that the subject lacks.
    omissions: Sequence[str] = ()
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    hardware: Mapping[str, object] = field(default_factory=dict)
    again: Mapping[str, str] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        return 0 < self.selected == len(self.results)

    @property
    def ok(self) -> bool:
        return self.complete and not self.problems and not any(result.fails for result in self.results)

    @property
    def undefined(self) -> list[str]:
        absent = [hook for hook in HOOKS if hook not in self.profile.hooks]
        return [f"{', '.join(absent)} (not defined)"] if absent else []

    @property
    def not_checked(self) -> list[str]:
        return [*self.undefined, *self.omissions]

    @property
    def declarations(self) -> dict[str, dict[str, object]]:
        return {
            hook: changed
            for hook, declares in self.profile.hooks.items()
            if (changed := changed_fields(declares))
        }


def render_report(run: Run) -> bytes:
    report = {
        "schema": SCHEMA_VERSION,
        **({"label": run.label} if run.label else {}),
        "implementation": {
            "name": run.redactor.impl,
            "version": run.profile.version,
            **({"commit": run.commit} if run.commit else {}),
            "hooks": list(run.profile.hooks),
            "declarations": run.declarations,
            "gave": aspects_of(result.finding for result in run.results),
            **({"picked": run.profile.picked} if run.profile.picked else {}),
        },
        "environment": {
            "tensorproof": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "system": platform.system(),
            "machine": platform.machine(),
            **run.hardware,
        },
        "corpus": {"version": CORPUS_VERSION, "cases": len(CATALOGUE)},
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "complete": run.complete,
        "selected": run.selected,
        **({} if run.selection is None else {"selection": list(run.selection)}),
        "pedantic": run.pedantic,
        "outcomes": Counter(result.outcome for result in run.results),
        "not_checked": list(run.not_checked),
        "problems": list(run.problems),
        "cases": [_case(result, run.again.get(result.id)) for result in run.results],
    }
    return json.dumps(run.redactor.public_report(report), indent=1, allow_nan=False).encode() + b"\n"


def _case(result: Result, again: str | None) -> dict[str, object]:
    finding = result.finding
    always = {
        "id": result.id,
        "rule": result.rule,
        "area": result.area,
        "outcome": result.outcome,
        "detail": detail_of(finding),
        "fails": result.fails,
        "known": result.known,
        "confirmed": result.confirmed,
        "input": result.input,
        "measurements": finding.measurements,
        "execution": finding.execution,
    }
    if_any = {
        "hook": finding.hook,
        "by_hook": {part.hook: part.outcome for part in finding.by_hook},
        "dtype": result.dtype,
        "scheme": result.scheme,
        "raised": finding.raised and asdict(finding.raised),
        "place": finding.place,
        "cause": finding.cause and asdict(finding.cause),
        "signature": finding.signature,
        "blocked_by": finding.blocked_by,
        "again": again,
    }
    return always | {name: value for name, value in if_any.items() if value}
