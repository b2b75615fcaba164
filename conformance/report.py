"""The JSON report. `report.schema.json` describes it."""

import json
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import numpy as np

from tensorproof import __version__
from tensorproof.conformance.outcomes import Result
from tensorproof.conformance.worker.subject import Profile
from tensorproof.generators.catalogue import CATALOGUE, CORPUS_VERSION
from tensorproof.reference.declares import changed_fields

SCHEMA_VERSION = 1
# The members of `environment` on which timings depend.
HARDWARE = ("machine", "cpu", "cores", "memory_gib", "gpu")


@dataclass(frozen=True)
class Run:
    """A finished or interrupted run. `problems` fail it although they belong to no case.

    `again` has the command for each case that failed or drew a remark.
    """

    impl: str
    profile: Profile
    results: Sequence[Result]
    selected: int
    pedantic: bool
    not_checked: Sequence[str]
    problems: Sequence[str]
    notes: Sequence[str]
    hardware: Mapping[str, object] = field(default_factory=dict)
    again: Mapping[str, str] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        return 0 < self.selected == len(self.results)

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
        "implementation": {
            "name": run.impl,
            "version": run.profile.version,
            "hooks": list(run.profile.hooks),
            "declarations": run.declarations,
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
        "pedantic": run.pedantic,
        "outcomes": Counter(result.outcome for result in run.results),
        "not_checked": list(run.not_checked),
        "problems": list(run.problems),
        "cases": [_case(result, run.again.get(result.id)) for result in run.results],
    }
    return json.dumps(report, indent=1, allow_nan=False).encode() + b"\n"


def _case(result: Result, again: str | None) -> dict[str, object]:
    return asdict(result) | ({"again": again} if again else {})
