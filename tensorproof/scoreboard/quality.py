"""Which way each quality figure is worse, and by how much it must move to be clearly so."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tensorproof.conformance.core.results import Outcome
from tensorproof.scoreboard.records import Entry, Report


@dataclass(frozen=True)
class Margin:
    """A distance from the ideal is clearly greater if it exceeds the other by both of these together."""

    relative: float
    absolute: float

    def parts(self, smaller: float, greater: float) -> bool:
        return greater > smaller * (1 + self.relative) + self.absolute


@dataclass(frozen=True)
class Figure:
    margin: Margin
    # For a stochastic codec. None where rare draws decide the figure, so that no margin would be safe.
    at_random: Margin | None = None
    # Further from this is worse.
    ideal: float = 0
    # Beyond this the run has diverged, and chance decides how far.
    ceiling: float = math.inf
    # The one rule whose figure counts, if several have it.
    rule: str = ""

    def distance(self, value: float | None) -> float:
        """A report has no figure that is not finite, so one that a working case lacks counts as infinite."""
        return math.inf if value is None else abs(value - self.ideal)


# The first pattern that fits a key holds. Not compared are `diverged`, `rise`, `decay` and `free_decay`,
# which repeat other figures; `worst_gradient`, `standard_errors` and `stochastic`, which have no worse side;
# and `inexact_share`, which the order of a machine's operations decides.
FIGURES = {
    # On one input, processors differ only in ties and last bits; a poorer Q4_0 scale costs 8%.
    # Random rounding moves the error of a few hundred values by a tenth, and one bit less doubles it.
    "relative_rms_error": Figure(Margin(0.05, 1e-6), Margin(0.5, 1e-6)),
    # A handful of values hold nearly all of this one.
    "error_log_normal": Figure(Margin(0.05, 1e-6)),
    "error_*": Figure(Margin(0.05, 1e-6), Margin(0.5, 1e-6)),
    # Sizes are exact. Twice as many scales add 1.5% to 8 bits in blocks of 256.
    "bits_per_element": Figure(Margin(0.01, 0.01), Margin(0.1, 0.01)),
    "state_bytes*": Figure(Margin(0.01, 0.001)),
    # Largest errors, as a share of a block's largest value. Under 1e-6 they are float32's own rounding.
    "zero": Figure(Margin(0.5, 1e-6)),
    "largest_change": Figure(Margin(0.5, 1e-6)),
    # Shares of values. Those that one last bit can move have the wider margin.
    "changed": Figure(Margin(0, 0.1), Margin(0, 0.25)),
    "asymmetric": Figure(Margin(0.5, 0.005)),
    "scale_dependent": Figure(Margin(0.1, 0.005)),
    "zeroed_*": Figure(Margin(0.1, 0.001), Margin(0.5, 0.05)),
    # Counts. NaN may take its block with it, which is better than hiding it.
    "hidden": Figure(Margin(0, 0.5), Margin(0, 0.5)),
    "spoiled": Figure(Margin(0, 0.5), Margin(0, 0.5), rule="codec.quality.infinity"),
    # The suite advises at 1%. A random walk of 100 steps can end anywhere.
    "extreme_left": Figure(Margin(0.1, 0.01), ideal=1),
    # Shares of float32's move. With three levels and random rounding, runs are up to 0.1 from the ideal.
    "*_progress": Figure(Margin(0, 0.05), Margin(0, 0.5), ideal=1),
    # In learning rates, where a sound step is about 1. One moment that rounds to zero decides them.
    "spike": Figure(Margin(0.5, 0.5)),
    "largest_spike": Figure(Margin(0.5, 0.5)),
    "largest_step*": Figure(Margin(0.5, 0.5)),
    # BF16 parameters may be rounded at random, and those that stall have a drift of 1.
    "drift_bf16": Figure(Margin(0.5, 0.1)),
    # Hundreds of steps magnify a last bit, and one bit less doubles the drift.
    "drift*": Figure(Margin(0.5, 0.0005), ceiling=1),
    # 8-bit states cost 6% of the loss, and 4-bit ones 54%.
    "loss_ratio": Figure(Margin(0.1, 0), ceiling=10),
    # A square, which one bit less multiplies by 4, as does a 16-bit sum in a quarter as many lanes.
    # Float32 sums in any order stay under 1e-10.
    "nmse": Figure(Margin(4, 1e-10)),
}


@dataclass(frozen=True)
class Shift:
    """A figure that moved beyond its margin. If it is not certain, chance may have moved it."""

    line: str
    is_worse: bool
    is_certain: bool


def figure_of(key: str, entry: Entry) -> Figure | None:
    figure = next((row for pattern, row in FIGURES.items() if fnmatchcase(key, pattern)), None)
    return figure if figure and figure.rule in ("", entry.rule) else None


def has_say(before: Entry, key: str) -> bool:
    """Whether an earlier run tells the figure. An earlier release may not have measured the case at all."""
    return key in before.measurements or (before.outcome.works and bool(before.measurements))


def shift(before: Entry, after: Entry, key: str, figure: Figure, is_random: bool) -> Shift | None:
    old, new = before.measurements.get(key), after.measurements.get(key)
    smaller, greater = sorted(map(figure.distance, (old, new)))
    margin = figure.at_random if is_random else figure.margin
    if smaller > figure.ceiling or not (margin or figure.margin).parts(smaller, greater):
        return None
    line = f"{after.id}  {key} {_shown(old)} -> {_shown(new)}"
    return Shift(line, is_worse=figure.distance(new) > figure.distance(old), is_certain=margin is not None)


def is_random(report: Report, entry: Entry) -> bool:
    """Whether the figures are a stochastic codec's, by their mark or by what the codec's laws show."""
    if "stochastic" in entry.measurements:
        return True
    codec = entry.id.partition("/")[2] if entry.id.startswith("codec.") else None
    declared, repeated = (report.entries.get(f"codec.{law}/{codec}") for law in ("stochastic", "repeatable"))
    is_declared = declared is not None and not declared.outcome.is_unchecked
    return is_declared or (repeated is not None and repeated.outcome is Outcome.WRONG_VALUE)


def _shown(value: float | None) -> str:
    return "not finite or not measured" if value is None else f"{value:.4g}"
