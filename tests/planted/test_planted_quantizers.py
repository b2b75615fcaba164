"""Block quantizers and exporters, which are held to the same laws."""

import planted_exporters
import planted_quantizers
import pytest
from support.helpers import findings_of_entry

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.message import detail_of

PREFIXES = {planted_quantizers: "quantize", planted_exporters: "export"}


def each_of(table):
    entries = [
        pytest.param((module.__name__, table, name), prefix, row[1:], id=f"{prefix}: {name}")
        for module, prefix in PREFIXES.items()
        for name, row in getattr(module, table).items()
    ]
    return pytest.mark.parametrize(("entry", "prefix", "row"), entries)


def judged(worker, entry, prefix, cases):
    return findings_of_entry(worker, entry, [f"{prefix}.{case}" for case in cases.split()]).values()


@each_of("FAULTS")
def test_a_planted_fault_is_caught_and_diagnosed(switchable, entry, prefix, row):
    case, diagnosis = row
    (finding,) = judged(switchable, entry, prefix, case)
    assert finding.outcome is Outcome.WRONG_VALUE
    assert diagnosis in detail_of(finding)


@each_of("UNTRUE_CAUSES")
def test_a_cause_that_fits_by_chance_is_not_given(switchable, entry, prefix, row):
    case, untrue = row
    (finding,) = judged(switchable, entry, prefix, case)
    assert finding.outcome is Outcome.WRONG_VALUE
    assert untrue not in detail_of(finding)


@each_of("SOUND")
def test_a_sound_style_draws_no_alarm(switchable, entry, prefix, row):
    found = judged(switchable, entry, prefix, *row)
    assert [detail_of(finding) for finding in found if finding.outcome is not Outcome.PASS] == []
