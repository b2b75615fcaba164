"""The codecs' figures in the summary: a row for each codec, then a line for each lesser measurement."""

from collections.abc import Iterator, Sequence

from tensorproof.conformance.core.columns import aligned
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.generators.codecs.cases import QUALITY, CodecCase

# By heading: the measurement, its figure and the figure's format.
_COLUMNS = {
    "bits": ("error", "bits_per_element", ".2f"),
    "error": ("error", "relative_rms_error", ".2%"),
    "v zeroed": ("underflow", "zeroed_squared_normal", ".2%"),
    "decay": ("stall", "decay_progress", "z.0%"),
    "spike": ("spike", "largest_spike", ",.1f"),
    "drift": ("drift", "drift_plain", ".2g"),
    "diverged": ("drift", "diverged", ".0f"),
}
_LINES = {
    "a zero becomes": ("zero", "zero", ".2g"),
    "changed by a second round trip": ("idempotence", "changed", ".1%"),
    "left of an extreme after 100 trips": ("extreme", "extreme_left", ".2g"),
    "asymmetric values": ("symmetry", "asymmetric", ".1%"),
    "hides NaN": ("nan", "hidden", ""),
    "hides or spreads infinity": ("infinity", "hidden", ""),
    "depends on the scale": ("scaling", "scale_dependent", ""),
}
# A state may hide its size. Any other figure is left out only if it is not finite.
_OPTIONAL = ("bits_per_element",)
# From here on a figure is shown with an exponent, to keep its column narrow.
_WIDEST = 1e9


def summary_notes(judged: Sequence[tuple[CodecCase, Finding]]) -> Iterator[str]:
    found = {
        (case.rule.removeprefix(QUALITY), case.codec): finding
        for case, finding in judged
        if case.is_measurement and finding.outcome.works
    }
    codecs = list(dict.fromkeys(codec for _, codec in found))

    def figure(codec: str, rule: str, key: str, form: str) -> str:
        if (rule, codec) not in found:
            return "-"
        if (value := found[rule, codec].measurements.get(key)) is None:
            return "-" if key in _OPTIONAL else "not finite"
        return format(value, form if abs(value) < _WIDEST else ".2g")

    rows = [[codec, *(figure(codec, *column) for column in _COLUMNS.values())] for codec in codecs]
    if rows := [row for row in rows if set(row[1:]) != {"-"}]:
        yield from aligned([["codec", *_COLUMNS], *rows], right_aligned=[False] + [True] * len(_COLUMNS))
    for label, (rule, key, form) in _LINES.items():
        poor = [it for it in codecs if (rule, it) in found and found[rule, it].outcome is Outcome.ADVISORY]
        if poor:
            yield f"{label}: " + " ".join(
                f"{it}={figure(it, rule, key, form)}" if form else it for it in poor
            )
