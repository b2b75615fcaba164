"""A report as `compare` and `report` see it. Every text in it is printable, and every number finite."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tensorproof.conformance.core.results import Cause, Outcome
from tensorproof.conformance.session.report import HARDWARE
from tensorproof.reference.text import printable

MAX_LINE = 1000
MAX_TEXT = 20_000
# Arithmetic on a figure outside these bounds could overflow. The schema holds a case's time within them,
# but not a codec's error, nor what another project's benchmark calls its bytes.
_LEAST, _MOST = 1e-15, 1e18


def as_text(text: str, limit: int = MAX_TEXT) -> str:
    return printable(text[:limit]) + "..." * (len(text) > limit)


def as_line(text: str) -> str:
    return as_text(text.replace("\n", "\\n"), MAX_LINE)


def plausible(number: float | None) -> float | None:
    """The number, if it could be a measured time, size or rate."""
    return number if number is not None and _LEAST < number < _MOST else None


@dataclass(frozen=True)
class Timing:
    """Seconds for one call. `size` is its bytes, and `copy_rate` the GB/s of a copy of as many.

    `probe` is the time of some fixed arithmetic, and `waiting` the share of a call spent queueing for a core.
    `idle` is the share for which it needed none. A matrix product has `flops`, and `dense_rate` is the
    GFLOP/s of a product of plain floats.
    """

    best: float
    q1: float
    median: float
    q3: float
    rounds: float
    size: float | None
    copy_rate: float | None
    peak: float | None
    probe: float | None
    waiting: float
    idle: float
    flops: float | None = None
    dense_rate: float | None = None

    @property
    def rate(self) -> float | None:
        return self.size and self.size / self.median / 1e9

    @property
    def share(self) -> float | None:
        return self.rate and self.copy_rate and self.rate / self.copy_rate

    @property
    def flop_rate(self) -> float | None:
        return self.flops and self.flops / self.median / 1e9

    @property
    def dense_share(self) -> float | None:
        return self.flop_rate and self.dense_rate and self.flop_rate / self.dense_rate

    @property
    def spread(self) -> float:
        return (self.q3 - self.q1) / self.median


@dataclass(frozen=True)
class Entry:
    """One case. `failed` holds also for a known failure, and `again` is the command that the run gave."""

    id: str
    area: str
    outcome: Outcome
    failed: bool = False
    detail: str = ""
    known: bool = False
    again: str = ""
    execution: str = ""
    measurements: dict[str, float] = field(default_factory=dict)
    # How it fails, and each hook's own outcome where several were tried. Older reports have neither.
    signature: str = ""
    by_hook: dict[str, Outcome] = field(default_factory=dict)
    # What tells its fault from others: the hook, the subject's line, and the cause. Nor have they these.
    hook: str = ""
    place: str = ""
    cause: Cause | None = None

    @property
    def rule(self) -> str:
        return self.id.partition("/")[0]

    @property
    def headline(self) -> str:
        return self.detail.partition("\n")[0]

    @property
    def timing(self) -> Timing | None:
        def figure(name: str) -> float | None:
            return plausible(self.measurements.get(name))

        if (median := figure("seconds")) is None or self.outcome is not Outcome.PASS:
            return None
        return Timing(
            best=min(figure("seconds_min") or median, median),
            q1=min(figure("seconds_q1") or median, median),
            median=median,
            q3=max(figure("seconds_q3") or median, median),
            rounds=max(figure("rounds") or 1, 1),
            size=figure("bytes"),
            copy_rate=figure("copy_gb_per_s"),
            flops=figure("flops"),
            dense_rate=figure("dense_gflop_per_s"),
            probe=figure("probe"),
            waiting=min(figure("waiting") or 0, 0.99),
            idle=min(figure("idle") or 0, 1),
            peak=self.measurements.get("peak_device_bytes", self.measurements.get("peak_bytes")),
        )


@dataclass(frozen=True, eq=False)
class Report:
    """`remarks` is what the run said of itself."""

    path: Path
    name: str
    version: str
    commit: str
    label: str
    hooks: list[str]
    # By hook and aspect, such as "metadata", whether a loader gave it.
    gave: dict[tuple[str, str], bool]
    environment: dict[str, str]
    finished: str
    complete: bool
    # The options that chose the cases, or None if they are not known.
    selection: list[str] | None
    entries: dict[str, Entry]
    remarks: list[str]
    # What failed the run outside any case.
    problems: list[str]
    # If it stands for earlier runs too, what is to be said of them.
    history_note: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def hardware(self) -> tuple[str | None, ...]:
        """Without the memory, of which a new kernel may leave one machine a GiB less."""
        return tuple(self.environment.get(name) for name in HARDWARE if name != "memory_gib")

    @property
    def time(self) -> datetime | None:
        try:
            time = datetime.fromisoformat(self.finished)
        except ValueError:
            return None
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    def is_later_than(self, other: "Report") -> bool:
        return self.time is not None and other.time is not None and self.time > other.time

    @property
    def day(self) -> str:
        return self.finished[:10]

    @property
    def short_commit(self) -> str:
        return re.sub(r"^([0-9a-f]{8})[0-9a-f]{32,}", r"\1", self.commit)

    @property
    def file(self) -> str:
        return as_line(self.path.name)

    @property
    def short_name(self) -> str:
        return self.label or f"{self.day} {self.short_commit or self.file}".strip()

    @property
    def verdict(self) -> str:
        checked = sum(not entry.outcome.is_unchecked for entry in self.entries.values())
        failed = sum(entry.failed for entry in self.entries.values())
        text = f"{checked:,} checked, {failed:,} failed"
        return text + ", incomplete" * (not self.complete) + ", with errors" * bool(self.problems)

    @property
    def description(self) -> str:
        """All that tells the run from others."""
        facts = filter(None, [self.label, self.day, self.commit and f"commit {self.short_commit}"])
        return f"{as_line(str(self.path))} ({', '.join(facts)})".removesuffix(" ()")
